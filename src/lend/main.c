/* cordon-lend serves a microVM's shelf, as the task's user and in QEMU's root. It is PID 1 of QEMU's namespace and ends
 * with their connection, so neither outlives the other. */

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/strv.h"
#include "machine/plan.h"
#include "machine/shelf.h"
#include "policy/filter.h"
#include "unit/image.h"
#include "wire/confine.h"

extern const char lend_seccomp[];

static int open_slots(Slot *slots, size_t count, Error *error) {
    AUTO(strv_freep) char **names = NULL;

    int root = open("/", O_PATH | O_CLOEXEC), files = open(MACHINE_FILES, O_PATH | O_CLOEXEC);
    int catalog = memfd_create("cordon-catalog", MFD_CLOEXEC);
    int r = root < 0 || files < 0 || catalog < 0 ? -errno : directory_list(MACHINE_FILES, &names);
    if (r < 0)
        return error_errno(error, r, "cannot read " MACHINE_FILES);
    if ((r = catalog_write(catalog, files, names, NULL, error)) < 0)
        return r;

    if ((r = slot_open_catalog(&slots[SLOT_SYSTEM], LEND_FD_SYSTEM, root)) < 0)
        (void) !ftruncate(LEND_FD_MARK, 1);
    else
        r = slot_open_catalog(&slots[SLOT_FILES], catalog, files);
    for (size_t i = SLOT_FIRST_LAYER; i < count && r >= 0; i++)
        r = slot_open_layer(&slots[i], LEND_FD_FIRST_LAYER + (int) (i - SLOT_FIRST_LAYER));
    return r < 0 ? error_errno(error, r, "cannot read the image") : 0;
}

static int confine(Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Message filter;

    int r = filter_compile(lend_seccomp, NULL, NULL, &draft, FIELD_TASK_FILTER, error);
    if (r < 0)
        return r;
    if (draft_seal(&draft, 0) < 0 ||
        message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &filter) <= 0)
        return error_oom(error);
    /* The mark is on the host's disk. */
    r = setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, 1}) < 0 ? -errno : confine_from_message(&filter, FIELD_TASK_FILTER);
    return r < 0 ? error_errno(error, r, "cannot confine itself") : 0;
}

static int send_all(Buffer *out) {
    int r = out->failed ? -ENOMEM : fd_write_all(LEND_FD_QEMU, buffer_data(out), out->size);

    buffer_truncate(out, 0);
    return r;
}

static int serve(Slot *slots, size_t count, Buffer *out) {
    AUTO(buffer_done) Buffer in = {0};

    for (ssize_t r; (r = fd_read_some(LEND_FD_QEMU, &in, 4 * KIB)) != 0;) {
        for (; r >= 0 && in.size >= SHELF_REQUEST_SIZE; buffer_consume(&in, SHELF_REQUEST_SIZE)) {
            r = shelf_answer(slots, count, buffer_data(&in), out);
            /* This task has lost the file, but the next one gets a new catalog. */
            if (TAKE_PTR(slots[SLOT_SYSTEM].stale))
                (void) !ftruncate(LEND_FD_MARK, 1);
            if (r >= 0)
                r = send_all(out);
        }
        if (r < 0)
            return r == -ESHUTDOWN || r == -ECONNRESET || r == -EPIPE ? 0 : (int) r;
    }
    return 0;
}

static int run(const char *layers, Error *error) {
    static Slot slots[SLOT_FIRST_LAYER + IMAGE_LAYERS_MAX];
    AUTO(buffer_done) Buffer out = {0};
    uint64_t count;

    int r = quantity_parse_within(QUANTITY_COUNT, layers, 0, IMAGE_LAYERS_MAX, &count, error);
    if (r < 0)
        return r;
    count += SLOT_FIRST_LAYER;

    /* First, so that the guest boots meanwhile. If QEMU has gone, it has said why. */
    shelf_greet(count, &out);
    if (send_all(&out) < 0)
        return 0;
    if ((r = open_slots(slots, count, error)) < 0 || (r = confine(error)) < 0)
        return r;
    r = serve(slots, count, &out);
    return r < 0 ? error_errno(error, r, "cannot answer QEMU") : 0;
}

int main(int argc, char **argv) {
    Error error = {ERROR_FAILED, "only cordon-setup runs this program"};

    (void) prctl(PR_SET_DUMPABLE, 0);
    (void) prctl(PR_SET_NAME, "cordon-lend");
    int r = argc == 2 ? run(argv[1], &error) : -EINVAL;
    if (r < 0)
        log_warning("cordon-lend: %s", error.message);
    /* LeakSanitizer, which would run at exit(), needs calls that the filter refuses. */
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
