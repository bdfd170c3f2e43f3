#include "daemon/import.h"

#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "daemon/image.h"
#include "daemon/properties.h"
#include "policy/settings.h"
#include "unit/disk.h"

int import_new(Manager *manager, sd_bus_message *call, const Caller *caller, const char *name, const char *source,
               Import **ret, Error *error) {
    const Import *other;
    Settings settings;
    size_t count = 0;
    uint64_t spare;
    int r;

    TAILQ_FOREACH (other, &manager->imports, link)
        if (++count >= IMPORTS_MAX || streq(other->name.text, name))
            return error_set(error, ERROR_BUSY, "the image \"%s\" is being imported, or %d others are", name,
                             IMPORTS_MAX);
    if ((r = settings_load(NULL, &settings, error)) < 0 ||
        (r = disk_spare(IMAGE_LAYERS, settings.of[SETTING_DISK_RESERVE], &spare, error)) < 0)
        return r;

    AUTO(import_freep) Import *import = calloc(1, sizeof(Import));
    if (!import)
        return error_oom(error);
    import->manager = manager;
    import->call = sd_bus_message_ref(call);
    import->name = name_format("%s", name);
    import->unit = name_format("%llx.service", (unsigned long long) now_usec(CLOCK_MONOTONIC));
    import->caller = name_format("%s", caller->name);
    import->uid = caller->uid;
    import->file = -1;
    /* The quota's whole size: which layers the store has already shows only once they are written. */
    import->room = MIN(spare, settings.of[SETTING_IMAGE_STORE]);
    import->order = draft_new(MESSAGE_SPEC, 0);
    draft_number(&import->order, FIELD_SIZE, import->room);
    TAILQ_INSERT_TAIL(&manager->imports, import, link);

    import->source = strdup(source);
    if (!import->source)
        return error_oom(error);
    *ret = TAKE_PTR(import);
    return 0;
}

Import *import_free(Import *import) {
    if (!import)
        return NULL;
    TAILQ_REMOVE(&import->manager->imports, import, link);
    departure_cancel(&import->departure);
    link_free(import->converter);
    link_free(import->feeder);
    sd_bus_slot_unref(import->systemd_call);
    sd_bus_message_unref(import->call);
    fd_close(import->file);
    for (size_t i = 0; i < import->layer_count; i++)
        fd_close(import->layers[i].file);
    draft_done(&import->order);
    buffer_done(&import->manifest);
    free(import->source);
    free(import);
    return NULL;
}

void imports_done(Manager *manager) {
    Error error = {ERROR_RESTARTING, "cordond is restarting, and has given up the import; ask again"};

    while (!TAILQ_EMPTY(&manager->imports)) {
        (void) caller_refuse(TAILQ_FIRST(&manager->imports)->call, &error);
        import_free(TAILQ_FIRST(&manager->imports));
    }
}

static bool import_holds(const Import *import, const char *hash) {
    for (size_t i = 0; i < import->layer_count; i++)
        if (streq(import->layers[i].hash.text, hash))
            return true;
    return false;
}

bool imports_hold(const Manager *manager, const char *hash) {
    const Import *import;

    TAILQ_FOREACH (import, &manager->imports, link)
        if (import_holds(import, hash))
            return true;
    return false;
}

void import_hold(Import *import, const char *hash) {
    ImportedLayer *layer = &import->layers[import->layer_count++];

    memcpy(layer->hash.text, hash, HASH_LENGTH);
    layer->file = -1;
}

void import_fail(Import *import, const Error *error) {
    if (import->failure.message[0])
        return;
    import->failure = *error;
    if (import->converter)
        unit_stop(import->manager->bus, name_format("cordon-convert-%s", import->unit.text).text);
    if (import->feeder && !import->task.text[0])
        unit_stop(import->manager->bus, name_format("cordon-fetch-%s", import->unit.text).text);
}

void import_fail_feeder(Import *import, const Error *error) {
    /* To the converter, that is only an archive that ends too soon. */
    if (import->failure.kind == ERROR_BAD_IMAGE)
        import->failure = *error;
    import_fail(import, error);
}

static int check_quota(const Import *import, Error *error) {
    const Import *other;
    Settings settings;
    uint64_t size;
    int r;

    if ((r = settings_load(NULL, &settings, error)) < 0 || (r = image_store_size(&size, error)) < 0)
        return r;
    TAILQ_FOREACH (other, &import->manager->imports, link)
        size += other->added;
    if (size > settings.of[SETTING_IMAGE_STORE])
        return error_set(error, ERROR_QUOTA_EXCEEDED, "the images would take at least %s, and ImageStoreMax= is %s",
                         quantity_format_rounded(QUANTITY_SIZE, size).text,
                         quantity_format(QUANTITY_SIZE, settings.of[SETTING_IMAGE_STORE]).text);
    return 0;
}

static int give_file(Import *import, Error *error) {
    Draft answer = draft_new(MESSAGE_REPLY, 0);

    fd_close(import->file);
    import->file = image_store_new_file(error);
    int r = import->file < 0 ? import->file : link_send_fds(import->converter, &answer, &import->file, 1);
    draft_done(&answer);
    return r < 0 && import->file >= 0 ? error_errno(error, r, "cannot reach cordon-convert") : r;
}

static int take_layer(Import *import, const char *hash, Error *error) {
    AUTO_CLOSE int file = TAKE_FD(import->file);
    struct stat status;

    if (!hash_is_valid(hash) || file < 0 || fstat(file, &status) < 0 ||
        import->layer_count == ELEMENTSOF(import->layers))
        return error_set(error, ERROR_FAILED, "cordon-convert broke the protocol");
    if (import_holds(import, hash))
        return 0;

    import_hold(import, hash);
    if (image_store_layer_size(hash) > 0)
        return 0;
    import->layers[import->layer_count - 1].file = TAKE_FD(file);
    import->added += (uint64_t) status.st_size;
    return check_quota(import, error);
}

static int take_manifest(Import *import, const Message *manifest, Error *error) {
    int r = image_check(manifest, error);

    FIELD_FOREACH (value, manifest)
        if (r >= 0 && value.field == FIELD_LAYER && !import_holds(import, value.data))
            r = error_set(error, ERROR_FAILED, "cordon-convert named a layer that it did not write");
    buffer_truncate(&import->manifest, 0);
    buffer_append(&import->manifest, manifest->body, manifest->size);
    return r;
}

int import_on_converter(Link *link, const Message *message, void *userdata) {
    Import *import = userdata;
    Error error;
    int r = 0;

    if (import->failure.message[0])
        return 0;
    switch (message->type) {
    case MESSAGE_IMAGE_FILE:
        r = give_file(import, &error);
        break;
    case MESSAGE_IMAGE_LAYER:
        r = take_layer(import, message_text(message, FIELD_LAYER) ?: "", &error);
        break;
    case MESSAGE_IMAGE_PROGRESS:
        import->progress.layer = message_number(message, FIELD_OFFSET, 0);
        import->progress.layers = message_number(message, FIELD_LENGTH, 0);
        import->progress.bytes = message_number(message, FIELD_BYTES, 0);
        /* Others write to this disk too. */
        r = disk_check_room(IMAGE_LAYERS, "the rest of the image, of at least ", MIB, &error);
        break;
    case MESSAGE_IMAGE:
        r = take_manifest(import, message, &error);
        break;
    default:
        message_error(message, &error);
        error_prefix(&error, "cannot import %.200s", import->source);
        r = -EINVAL;
    }
    if (r < 0)
        import_fail(import, &error);
    return 0;
}

static int publish(Import *import, Error *error) {
    Message manifest = {MESSAGE_IMAGE, .body = buffer_data(&import->manifest), .size = import->manifest.size};
    AUTO(draft_done) Draft stored = draft_new(MESSAGE_IMAGE, 0);
    int r = 0;

    if (import->manifest.size == 0 || import->manifest.failed || !import->fed)
        return error_set(error, ERROR_FAILED, "the import ended without a word; see journalctl -u 'cordon-*-%s'",
                         import->unit.text);

    for (const ImportedLayer *layer = import->layers; layer < import->layers + import->layer_count && r >= 0; layer++)
        if (layer->file >= 0)
            r = image_store_add_layer(layer->file, layer->hash.text, error);
    image_copy(&stored, &manifest);
    draft_text(&stored, FIELD_SOURCE, import->source);
    draft_number(&stored, FIELD_MODIFIED, now_usec(CLOCK_REALTIME));
    if (r < 0 || (r = image_store_publish(import->name.text, &stored, error)) < 0)
        return r;

    image_record(import->manager, import->caller.text, import->task.text[0] ? "commit" : "import", import->name.text,
                 &manifest, import->source);
    return 0;
}

void import_on_close(Link *link, int code, void *userdata) {
    Import *import = userdata;
    Manager *manager = import->manager;

    if (link == import->converter)
        import->converter = link_free(link);
    else if (link == import->feeder)
        import->feeder = link_free(link);
    if (import->converter || import->feeder)
        return;

    AUTO(sd_bus_message_unrefp) sd_bus_message *call = sd_bus_message_ref(import->call);
    Error error = import->failure;
    bool failed = error.message[0] || publish(import, &error) < 0;
    Message manifest = {MESSAGE_IMAGE, .body = buffer_data(&import->manifest), .size = import->manifest.size};
    Name digest = name_format("%s", failed ? "" : message_text(&manifest, FIELD_IMAGE_DIGEST));
    uint64_t added = import->added;

    import_free(import);
    /* What an image of the same name had, what another layer hides, or what a failure left. */
    (void) image_sweep(manager, &(uint64_t){0}, &(Error){0});
    if (failed)
        (void) caller_refuse(call, &error);
    else
        (void) sd_bus_reply_method_return(call, "sa{sv}", digest.text, 1, "added_size", "t", added);
}
