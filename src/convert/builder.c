#include "convert/builder.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/strv.h"
#include "convert/channel.h"
#include "convert/layer.h"

#define MESSAGE_MAX (4 * MIB)
#define PROGRESS_INTERVAL_USEC (250 * USEC_PER_MSEC)

typedef struct Builder {
    const Message *order;
    const Store *store;
    Buffer input;
    Layer *layer;
    int file;
    char **hashes;
    bool on_host;
    uint64_t room, unpacked, layer_count;
    struct {
        uint64_t layer, layers, bytes, sent;
    } progress;
    Draft *manifest;
} Builder;

static void builder_done(Builder *builder) {
    buffer_done(&builder->input);
    layer_free(builder->layer);
    fd_close(builder->file);
    strv_free(builder->hashes);
}

static int report_progress(Builder *builder, bool at_once, Error *error) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    if (!at_once && now < builder->progress.sent + PROGRESS_INTERVAL_USEC)
        return 0;
    builder->progress.sent = now;
    Draft draft = channel_progress(builder->progress.layer, builder->progress.layers, builder->progress.bytes);
    return builder->store->report(builder->store->userdata, &draft, error);
}

static int on_progress(Builder *builder, const Message *message, Error *error) {
    uint64_t layer = MIN(message_number(message, FIELD_OFFSET, 0), IMAGE_LAYERS_MAX);
    bool is_next = layer > builder->progress.layer;

    builder->progress.layer = MAX(layer, builder->progress.layer);
    builder->progress.layers = MIN(message_number(message, FIELD_LENGTH, 0), IMAGE_LAYERS_MAX);
    builder->progress.bytes = message_number(message, FIELD_BYTES, 0);
    return report_progress(builder, is_next, error);
}

static int open_layer(Builder *builder, Error *error) {
    if (builder->layer)
        return 0;
    if (++builder->layer_count > IMAGE_LAYERS_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the image has more than %d layers", IMAGE_LAYERS_MAX);

    builder->file = builder->store->new_file(builder->store->userdata, error);
    if (builder->file < 0)
        return builder->file;
    builder->layer = layer_new(builder->file, builder->room);
    return builder->layer ? 0 : error_oom(error);
}

static int on_entry(Builder *builder, const Message *message, Error *error) {
    Entry entry = {
        .path = message_text(message, FIELD_PATH) ?: "",
        .mode = (mode_t) message_number(message, FIELD_MODE, 0),
        .target = message_text(message, FIELD_TARGET) ?: "",
        .size = message_number(message, FIELD_SIZE, 0),
        .modified = message_number(message, FIELD_MODIFIED, 0),
        .of_layer = message_flag(message, FIELD_AS_LAYER),
    };

    builder->unpacked = saturating_add(builder->unpacked, entry.size);
    if (builder->unpacked > IMAGE_UNPACKED_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "with \"%.300s\", the image's files are larger than %s",
                         entry.path, quantity_format(QUANTITY_SIZE, IMAGE_UNPACKED_MAX).text);

    int r = open_layer(builder, error);
    return r < 0 ? r : layer_add(builder->layer, &entry, error);
}

static int on_data(Builder *builder, const Message *message, Error *error) {
    Value data = message_value(message, FIELD_DATA);

    int r = open_layer(builder, error);
    if (r >= 0)
        r = layer_append(builder->layer, data.data, data.size, error);
    builder->progress.bytes += data.size;
    return r < 0 ? r : report_progress(builder, false, error);
}

static int on_layer(Builder *builder, const Message *message, Error *error) {
    uint64_t size;
    Hash hash;

    int r = open_layer(builder, error);
    if (r < 0)
        return r;
    if (layer_is_opaque(builder->layer)) {
        builder->hashes = strv_free(builder->hashes);
        builder->on_host = false;
    }
    r = layer_finish(builder->layer, &size, error);
    if (r < 0)
        return r;
    builder->layer = layer_free(builder->layer);
    builder->room -= MIN(size, builder->room);

    /* A layer is named by its own bytes, not by what its source claims, so no image can stand in for another's. */
    AUTO_CLOSE int file = TAKE_FD(builder->file);
    r = hash_of_blob((Blob){file, 0, size}, &hash);
    if (r < 0 || fsync(file) < 0)
        return error_errno(error, r < 0 ? r : errno, "cannot write a layer");
    if (strv_append(&builder->hashes, hash.text) < 0)
        return error_oom(error);

    Draft draft = draft_new(MESSAGE_IMAGE_LAYER, 0);
    draft_text(&draft, FIELD_LAYER, hash.text);
    return builder->store->report(builder->store->userdata, &draft, error);
}

static void add_and_digest(Draft *manifest, Buffer *digested, Field field, const char *label, const char *text) {
    if (!text)
        return;
    draft_text(manifest, field, text);
    buffer_printf(digested, "%s %s%c", label, text, 0);
}

static int on_image(Builder *builder, const Message *message, Error *error) {
    /* A commit keeps the settings of the image below it. */
    const Message *settings = message_flag(builder->order, FIELD_AS_LAYER) ? builder->order : message;
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_IMAGE, 0);
    AUTO(buffer_done) Buffer digested = {0};
    Message manifest;

    if (builder->layer)
        return error_set(error, ERROR_FAILED, "the reader left a layer unfinished");
    draft_number(&draft, FIELD_ON_HOST, builder->on_host);
    buffer_printf(&digested, "base %s%c", builder->on_host ? IMAGE_HOST : "none", 0);
    STRV_FOREACH (hash, builder->hashes)
        add_and_digest(&draft, &digested, FIELD_LAYER, "layer", *hash);
    FIELD_FOREACH (value, settings)
        if (value.field == FIELD_IMAGE_ENVIRONMENT)
            add_and_digest(&draft, &digested, value.field, "env", value.data);
    add_and_digest(&draft, &digested, FIELD_IMAGE_DIRECTORY, "cwd", message_text(settings, FIELD_IMAGE_DIRECTORY));
    draft_text(&draft, FIELD_IMAGE_DIGEST,
               name_format(DIGEST_PREFIX "%s", hash_of(buffer_data(&digested), digested.size).text).text);
    draft_text(&draft, FIELD_SOURCE_DIGEST, message_text(message, FIELD_SOURCE_DIGEST));

    if (digested.failed || draft_seal(&draft, 0) < 0 ||
        message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &manifest) <= 0)
        return error_oom(error);
    int r = image_check(&manifest, error);
    if (r < 0)
        return r;
    *builder->manifest = draft;
    draft = (Draft){0};
    return 1;
}

static int on_error(Builder *builder, const Message *message, Error *error) {
    message_error(message, error);
    return -EINVAL;
}

/* 1 after the last. */
static int dispatch(Builder *builder, const Message *message, Error *error) {
    static int (*const handlers[])(Builder *, const Message *, Error *) = {
        [MESSAGE_IMAGE_ENTRY] = on_entry, [MESSAGE_DATA] = on_data,   [MESSAGE_IMAGE_LAYER] = on_layer,
        [MESSAGE_IMAGE] = on_image,       [MESSAGE_ERROR] = on_error, [MESSAGE_IMAGE_PROGRESS] = on_progress,
    };

    if (message->type >= ELEMENTSOF(handlers) || !handlers[message->type])
        return error_set(error, ERROR_FAILED, "the reader broke the protocol");

    int r = handlers[message->type](builder, message, error);
    if (r == -EDQUOT)
        return error_set(error, ERROR_QUOTA_EXCEEDED, "the image needs more than the %s that there is room for",
                         quantity_format_rounded(QUANTITY_SIZE, message_number(builder->order, FIELD_SIZE, 0)).text);
    return r;
}

int builder_run(int in, const Message *order, const Store *store, Draft *ret_manifest, Error *error) {
    AUTO(builder_done)
    Builder builder = {order,
                       store,
                       .file = -1,
                       .on_host = message_flag(order, FIELD_ON_HOST),
                       .room = message_number(order, FIELD_SIZE, 0),
                       .manifest = ret_manifest};
    Message message;
    int r = 0;

    FIELD_FOREACH (value, order)
        if (value.field == FIELD_LAYER && strv_append(&builder.hashes, value.data) < 0)
            return error_oom(error);
    builder.layer_count = strv_length(builder.hashes);

    while (r == 0) {
        ssize_t size = message_parse(buffer_data(&builder.input), builder.input.size, MESSAGE_MAX, &message);

        if (size > 0) {
            r = dispatch(&builder, &message, error);
            buffer_consume(&builder.input, (size_t) size);
        } else if (size < 0 || fd_read_some(in, &builder.input, 2 * CHANNEL_CHUNK) <= 0)
            r = error_set(error, ERROR_BAD_IMAGE, "the process that reads the source failed without a word");
    }
    return MIN(r, 0);
}
