/* A whole import: the input is a source, and also what a reader that was taken over might send the builder. */

#include "fuzz.h"

#include "../unit/conversion.h"
#include "tar.h"

static int file_of(const Buffer *contents) {
    int fd = memfd_create("input", MFD_CLOEXEC);

    require(fd_write_all(fd, buffer_data(contents), contents->size) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

static void check(Conversion *conversion, int outcome) {
    require(outcome < 0 ? conversion->error.message[0] : image_check(&conversion->manifest, &conversion->error) == 0);
    for (size_t i = 0; i < conversion->file_count; i++)
        require(lseek(conversion->files[i], 0, SEEK_END) <= (off_t) conversion->room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(conversion_done) Conversion conversion = {.room = MIB, .as_layer = size % 2};
    AUTO(buffer_done) Buffer input = {0};

    buffer_append(&input, data, size);
    AUTO_CLOSE int messages = file_of(&input);
    check(&conversion, conversion_build(&conversion, messages));

    /* A hole can claim any size, and no builder is there yet to refuse it. */
    AUTO_CLOSE int channel = memfd_create("channel", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    require(ftruncate(channel, MIB) == 0 && fcntl(channel, F_ADD_SEALS, F_SEAL_GROW) == 0);
    mend_checksums((char *) buffer_data(&input), input.size);
    check(&conversion, conversion_run_through(&conversion, file_of(&input), channel));
    return 0;
}
