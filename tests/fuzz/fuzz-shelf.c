/* A request of QEMU's, and then the catalog that it is served from. No file can be opened. */

#include "fuzz.h"

#include <sys/mman.h>

#include "base/fd.h"
#include "machine/shelf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer out = {0};
    AUTO(slot_done) Slot slot = {0};

    if (size < SHELF_REQUEST_SIZE)
        return 0;
    AUTO_CLOSE int fd = memfd_create("catalog", MFD_CLOEXEC);
    require(fd_write_all(fd, data + SHELF_REQUEST_SIZE, size - SHELF_REQUEST_SIZE) == 0);

    /* An absolute path would ignore the directory. */
    if (memchr(data + SHELF_REQUEST_SIZE, '/', size - SHELF_REQUEST_SIZE) || slot_open_catalog(&slot, fd, -1) < 0) {
        slot_done(&slot);
        require(slot_open_layer(&slot, fd) == 0);
    }
    int r = shelf_answer(&slot, 1, (const char *) data, &out);
    require(r == 0 ? out.size >= 16 && out.size <= 16 + SHELF_READ_MAX : out.size == 0);
    return 0;
}
