#pragma once

/* The reader and the builder of an import, one after the other in one process. */

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "convert/builder.h"
#include "convert/reader.h"

typedef struct Conversion {
    const char *tag;
    uint64_t room;
    bool as_layer;

    int files[IMAGE_LAYERS_MAX];
    size_t file_count;
    Draft result;
    Message manifest;
    Error error;
} Conversion;

static inline void conversion_done(Conversion *conversion) {
    while (conversion->file_count > 0)
        fd_close(conversion->files[--conversion->file_count]);
    draft_done(&conversion->result);
}

static inline int conversion_new_file(void *userdata, Error *error) {
    Conversion *conversion = userdata;

    return dup(conversion->files[conversion->file_count++] = memfd_create("layer", 0));
}

static inline int conversion_report(void *userdata, Draft *draft, Error *error) {
    draft_done(draft);
    return 0;
}

static inline Message message_of(Draft *draft) {
    Message message;

    if (draft_seal(draft, 0) < 0 ||
        message_parse(buffer_data(&draft->buffer), draft->buffer.size, MESSAGE_SIZE_MAX, &message) <= 0)
        abort();
    return message;
}

static inline Draft conversion_order(const Conversion *conversion) {
    Draft order = draft_new(MESSAGE_SPEC, 0);

    draft_number(&order, FIELD_SIZE, conversion->room ?: GIB);
    draft_number(&order, FIELD_AS_LAYER, conversion->as_layer);
    draft_text(&order, FIELD_SOURCE_TAG, conversion->tag);
    return order;
}

/* The builder alone, on a file of the reader's messages. */
static inline int conversion_build(Conversion *conversion, int channel) {
    AUTO(draft_done) Draft draft = conversion_order(conversion);
    Message order = message_of(&draft);

    conversion_done(conversion);
    if (lseek(channel, 0, SEEK_SET) < 0)
        abort();
    int r = builder_run(channel, &order, &(Store){conversion_new_file, conversion_report, conversion},
                        &conversion->result, &conversion->error);
    if (r >= 0)
        conversion->manifest = message_of(&conversion->result);
    return r;
}

/* Takes over the source. `channel` is an empty file. */
static inline int conversion_run_through(Conversion *conversion, int source, int channel) {
    AUTO_CLOSE int spool = memfd_create("spool", MFD_CLOEXEC), in = source;
    AUTO(draft_done) Draft draft = conversion_order(conversion);
    Message order = message_of(&draft);

    reader_run(in, spool, &order, channel);
    return conversion_build(conversion, channel);
}

static inline int conversion_run(Conversion *conversion, int source) {
    AUTO_CLOSE int channel = memfd_create("channel", MFD_CLOEXEC);

    return conversion_run_through(conversion, source, channel);
}
