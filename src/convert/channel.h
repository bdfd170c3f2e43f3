#pragma once

/* An import is two processes. The reader parses the source with libarchive and jansson, and can write to nothing that
 * lasts. The builder writes the file systems that the host's kernel will mount, and reads only these messages:
 *
 *   IMAGE_ENTRY     PATH, MODE, SIZE, MODIFIED, TARGET, AS_LAYER; DATA messages with a file's contents follow
 *   IMAGE_LAYER     the entries so far are a layer
 *   IMAGE_PROGRESS  OFFSET, the layer that begins, of LENGTH; or before the first, the BYTES read so far
 *   IMAGE           the end, with IMAGE_ENVIRONMENT, IMAGE_DIRECTORY and SOURCE_DIGEST
 *   ERROR           the end, at any point
 *
 * So a reader that an archive has taken over can choose an image's files, as the archive could anyway, but not the
 * bytes of its file system. The builder in turn asks cordond for each IMAGE_FILE, gives its hash in an IMAGE_LAYER,
 * reports IMAGE_PROGRESS, and ends with the manifest or an ERROR. */

#include "wire/message.h"

#define CHANNEL_CHUNK (128 * KIB)

/* Sends the Draft and frees its contents. */
static inline int channel_send(int out, Draft *draft, Error *error) {
    int r = draft_write(draft, out);

    draft_done(draft);
    return r < 0 ? error_errno(error, r, "cannot pass the image on") : 0;
}

static inline Draft channel_progress(uint64_t layer, uint64_t layers, uint64_t bytes) {
    Draft draft = draft_new(MESSAGE_IMAGE_PROGRESS, 0);

    draft_number(&draft, FIELD_OFFSET, layer);
    draft_number(&draft, FIELD_LENGTH, layers);
    draft_number(&draft, FIELD_BYTES, bytes);
    return draft;
}
