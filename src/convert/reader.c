#include "convert/reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include "convert/channel.h"
#include "convert/oci.h"

#define LEADING_MAX 16

static int begin_layer(size_t index, size_t count, int out, Error *error) {
    Draft draft = channel_progress(index + 1, count, 0);

    return channel_send(out, &draft, error);
}

static int end_layer(int out, Error *error) {
    Draft draft = draft_new(MESSAGE_IMAGE_LAYER, 0);

    return channel_send(out, &draft, error);
}

static int check_hash(const Hash *actual, const Hash *wanted, const char *what, Error *error) {
    if (!streq(actual->text, wanted->text))
        return error_set(error, ERROR_BAD_IMAGE, "%s the digest sha256:%s, and should have sha256:%s", what,
                         actual->text, wanted->text);
    return 0;
}

static int send_layer(const OciLayer *layer, int out, Error *error) {
    AUTO(tar_done) Tar tar = {layer->blob, .may_end_early = true};
    Hash hash;
    int r;

    if (layer->packed.text[0]) {
        if ((r = hash_of_blob(layer->blob, &hash)) < 0)
            return error_errno(error, r, "cannot read it");
        if ((r = check_hash(&hash, &layer->packed, "it has", error)) < 0)
            return r;
    }

    r = tar_open(&tar, error);
    while (r >= 0 && (r = tar_next(&tar, error)) > 0)
        r = tar_send_entry(&tar, true, out, error);
    if (r < 0 || (r = tar_finish(&tar, &hash, error)) < 0 ||
        (r = check_hash(&hash, &layer->unpacked, "its contents have", error)) < 0)
        return r;
    return end_layer(out, error);
}

static int send_image(Tar *tar, Blob source, int spool, const Message *order, int out, Error *error) {
    AUTO(oci_image_done) OciImage image = {0};
    AUTO(bundle_done) Bundle bundle = {0};
    int r;

    if ((r = bundle_read(&bundle, tar, source, spool, message_number(order, FIELD_SIZE, 0), out, error)) < 0 ||
        (r = oci_find(&bundle, message_text(order, FIELD_SOURCE_TAG), &image, error)) < 0)
        return r;

    for (size_t i = 0; i < image.layer_count; i++)
        if ((r = begin_layer(i, image.layer_count, out, error)) < 0 ||
            (r = send_layer(&image.layers[i], out, error)) < 0) {
            error_prefix(error, "layer %zu of %zu", i + 1, image.layer_count);
            return r;
        }
    return channel_send(out, &image.settings, error);
}

/* `more` says whether the archive is at an entry. */
static int send_root(Tar *tar, int more, bool is_layer, int out, Error *error) {
    Hash hash;

    int r = begin_layer(0, 1, out, error);
    for (; r >= 0 && more > 0; more = r < 0 ? 0 : tar_next(tar, error)) {
        if (!is_layer && (streq(tar_name(tar), "oci-layout") || streq(tar_name(tar), "repositories")))
            return error_set(error, ERROR_BAD_IMAGE, "it has an image's \"%s\", but other files come before it",
                             tar_name(tar));
        r = tar_send_entry(tar, is_layer, out, error);
    }
    if (r < 0 || (r = more) < 0 || (r = tar_finish(tar, &hash, error)) < 0 || (r = end_layer(out, error)) < 0)
        return r;

    Draft draft = draft_new(MESSAGE_IMAGE, 0);
    if (!is_layer)
        draft_text(&draft, FIELD_SOURCE_DIGEST, name_format(DIGEST_PREFIX "%s", hash.text).text);
    return channel_send(out, &draft, error);
}

static Blob blob_of(int fd) {
    off_t start = lseek(fd, 0, SEEK_CUR);
    struct stat status;

    if (start < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || start > status.st_size)
        return (Blob){fd, 0, BLOB_STREAM};
    return (Blob){fd, (uint64_t) start, (uint64_t) (status.st_size - start)};
}

static int send_source(Blob source, int spool, const Message *order, int out, Error *error) {
    bool is_layer = message_flag(order, FIELD_AS_LAYER);
    AUTO(tar_done) Tar tar = {source};

    /* The first entry below the top tells the kinds apart. */
    int r = tar_open(&tar, error);
    for (int i = 0; r >= 0 && (r = tar_next(&tar, error)) > 0 && isempty(tar_name(&tar)) && i < LEADING_MAX;)
        i++;
    if (r < 0)
        return r;

    if (!is_layer && r == 0)
        return error_set(error, ERROR_BAD_IMAGE, "it is empty");
    if (!is_layer && bundle_starts_with(tar_name(&tar)))
        return send_image(&tar, source, spool, order, out, error);
    if (message_text(order, FIELD_SOURCE_TAG))
        return error_set(error, ERROR_INVALID_ARGUMENT, "it is a root file system, which has no tags");
    return send_root(&tar, r, is_layer, out, error);
}

void reader_run(int source, int spool, const Message *order, int out) {
    Error error;

    if (send_source(blob_of(source), spool, order, out, &error) < 0) {
        Draft draft = draft_new_error(0, &error);

        (void) channel_send(out, &draft, &error);
    }
}
