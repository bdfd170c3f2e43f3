#include "daemon/image.h"

#include "daemon/import.h"
#include "daemon/pool.h"
#include "daemon/task.h"
#include "policy/settings.h"

#define IMAGES_MAX 4096

typedef struct Wishes {
    const char *const *known;
    Draft order;
    bool replace, all;
} Wishes;

static void wishes_done(Wishes *wishes) {
    draft_done(&wishes->order);
}

static int on_option(const Option *option, void *userdata, Error *error) {
    Spelling spelling = {.wrong = option->name};
    Wishes *wishes = userdata;
    const char *value;
    uint64_t flag = 0;

    if (!strv_contains((char *const *) wishes->known, option->name)) {
        for (const char *const *name = wishes->known; *name; name++)
            spelling_offer(&spelling, *name);
        return option_refuse(&spelling, error);
    }

    int r = option_single(option, &value, error);
    if (r >= 0 && streq(option->name, "Tag")) {
        if (isempty(value) || strlen(value) > IMAGE_TEXT_MAX)
            return error_set(error, ERROR_INVALID_ARGUMENT, "it is empty, or longer than %d bytes", IMAGE_TEXT_MAX);
        draft_text(&wishes->order, FIELD_SOURCE_TAG, value);
    } else if (r >= 0 && (r = quantity_parse(QUANTITY_BOOLEAN, value, &flag, error)) >= 0)
        *(streq(option->name, "All") ? &wishes->all : &wishes->replace) = flag;
    return r;
}

static int check_name(const char *name, bool replace, Error *error) {
    AUTO(strv_freep) char **names = NULL;
    int r;

    if ((r = image_name_check(name, error)) < 0 || (r = image_store_names(&names, error)) < 0)
        return r;
    if (strv_contains(names, name))
        return replace ? 0
                       : error_set(error, ERROR_NAME_IN_USE, "there is an image \"%s\" already; --replace replaces it",
                                   name);
    if (strv_length(names) >= IMAGES_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "there are %d images, which is the limit", IMAGES_MAX);
    return 0;
}

static int check_source(const char *source, Error *error) {
    const char *reference = startswith(source, IMAGE_REGISTRY_PREFIX);

    if (!reference && source[0] != '/')
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.100s\" is neither an absolute path nor of the form docker://REGISTRY/NAME:TAG", source);
    if (reference && (isempty(reference) || reference[strspn(reference, LETTERS DIGITS "._-/:@[]")]))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not a reference to an image", source);
    return 0;
}

static int find_task(Manager *manager, const Caller *caller, const char *id, Task **ret, Error *error) {
    int r = manager_get_task(manager, caller, ROLE_RUN, id, ret, error);

    if (r >= 0 && (*ret)->phase != PHASE_CONNECTED)
        return error_set(error, ERROR_TASK_ENDED, "task %s has ended", (*ret)->spec.id);
    if (r >= 0 && !image_is_overlaid(&(*ret)->spec.message))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "task %s has no root of its own to commit; start one with --writable-root", (*ret)->spec.id);
    return r;
}

int image_import(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    bool is_commit = sd_bus_message_is_method_call(call, NULL, "CommitImage");
    bool has_fd = sd_bus_message_is_method_call(call, NULL, "ImportImageFd");
    AUTO(wishes_done) Wishes wishes = {(const char *[]){"Replace", is_commit ? NULL : "Tag", NULL}};
    AUTO(import_freep) Import *import = NULL;
    const char *name, *source;
    Task *task = NULL;
    int fd = -1, r;

    if ((r = sd_bus_message_read(call, "ss", &name, &source)) < 0 ||
        (has_fd && (r = sd_bus_message_read(call, "h", &fd)) < 0))
        return error_errno(error, r, "cannot read the arguments");
    if (strlen(source) > IMAGE_TEXT_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the source is longer than %d bytes", IMAGE_TEXT_MAX);
    if ((r = options_read(call, on_option, &wishes, error)) < 0 || (r = check_name(name, wishes.replace, error)) < 0 ||
        (r = is_commit ? find_task(manager, caller, source, &task, error)
             : has_fd  ? 0
                       : check_source(source, error)) < 0)
        return r;

    Name origin = name_format("task %s", task ? task->spec.id : "");
    r = import_new(manager, call, caller, name, task ? origin.text : source, &import, error);
    if (r < 0)
        return r;
    buffer_append(&import->order.buffer, buffer_data(&wishes.order.buffer), wishes.order.buffer.size);

    r = task     ? import_from_task(import, task, error)
        : has_fd ? import_from_fd(import, fd, error)
                 : import_from_source(import, error);
    if (r >= 0)
        import = NULL;
    return r;
}

static bool is_used_by(const Task *task, const char *name) {
    return task_is_live(task) && !task->standby.is_one && streq(message_text(&task->spec.message, FIELD_IMAGE), name);
}

static int append_users(sd_bus_message *reply, const Manager *manager, const Caller *caller, const char *name) {
    AUTO(strv_freep) char **ids = NULL;
    const Task *task;
    int r = 0;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (r >= 0 && is_used_by(task, name) && caller_may(caller, ROLE_READ, manager_owner_of(task)))
            r = strv_append(&ids, task->spec.id);
    if (r < 0 || (r = sd_bus_message_open_container(reply, 'e', "sv")) < 0 ||
        (r = sd_bus_message_append(reply, "s", "tasks")) < 0 ||
        (r = sd_bus_message_open_container(reply, 'v', "as")) < 0 || (r = sd_bus_message_append_strv(reply, ids)) < 0 ||
        (r = sd_bus_message_close_container(reply)) < 0)
        return r;
    return sd_bus_message_close_container(reply);
}

/* One that is damaged is listed too, so that it can be found and removed. */
static int append_image(sd_bus_message *reply, const Manager *manager, const Caller *caller, const char *name) {
    static const struct {
        const char *key;
        Field field;
    } texts[] = {{"digest", FIELD_IMAGE_DIGEST},
                 {"source", FIELD_SOURCE},
                 {"source_digest", FIELD_SOURCE_DIGEST},
                 {"working_directory", FIELD_IMAGE_DIRECTORY}};
    AUTO(manifest_done) Manifest manifest = {0};
    uint64_t size = 0, layers = 0;
    int r;

    if (image_store_load(name, &manifest, &(Error){0}) < 0)
        manifest.message = (Message){.body = ""};
    FIELD_FOREACH (value, &manifest.message)
        if (value.field == FIELD_LAYER) {
            size += image_store_layer_size(value.data);
            layers++;
        }

    if ((r = sd_bus_message_open_container(reply, 'r', "sa{sv}")) >= 0 &&
        (r = sd_bus_message_append(reply, "s", name)) >= 0)
        r = sd_bus_message_open_container(reply, 'a', "{sv}");
    for (size_t i = 0; i < ELEMENTSOF(texts) && r >= 0; i++)
        r = sd_bus_message_append(reply, "{sv}", texts[i].key, "s",
                                  message_text(&manifest.message, texts[i].field) ?: "");
    if (r < 0 ||
        (r = sd_bus_message_append(reply, "{sv}{sv}{sv}{sv}", "size", "t", size, "layers", "t", layers, "on_host", "b",
                                   message_flag(&manifest.message, FIELD_ON_HOST), "created_usec", "t",
                                   message_number(&manifest.message, FIELD_MODIFIED, 0))) < 0 ||
        (r = append_users(reply, manager, caller, name)) < 0 || (r = sd_bus_message_close_container(reply)) < 0)
        return r;
    return sd_bus_message_close_container(reply);
}

int image_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    AUTO(strv_freep) char **names = NULL;
    Settings settings;
    uint64_t size;
    int r;

    if ((r = image_store_names(&names, error)) < 0 || (r = image_store_size(&size, error)) < 0 ||
        (r = settings_load(NULL, &settings, error)) < 0)
        return r;

    if ((r = sd_bus_message_new_method_return(call, &reply)) >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(sa{sv})");
    STRV_FOREACH (name, names)
        if (r >= 0)
            r = append_image(reply, manager, caller, *name);
    if (r < 0 || (r = sd_bus_message_close_container(reply)) < 0 ||
        (r = sd_bus_message_append(reply, "a{sv}", 2, "size", "t", size, "size_max", "t",
                                   settings.of[SETTING_IMAGE_STORE])) < 0 ||
        (r = caller_send(call, reply, strv_length(names) * KIB)) < 0)
        return error_errno(error, r, "cannot list the images");
    return 0;
}

int image_list_imports(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const Import *import;
    int r;

    if ((r = sd_bus_message_new_method_return(call, &reply)) >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(sttt)");
    TAILQ_FOREACH (import, &manager->imports, link)
        if (r >= 0)
            r = sd_bus_message_append(reply, "(sttt)", import->name.text, import->progress.layer,
                                      import->progress.layers, import->progress.bytes);
    if (r < 0 || (r = sd_bus_message_close_container(reply)) < 0 || (r = caller_send(call, reply, MIB)) < 0)
        return error_errno(error, r, "cannot list the imports");
    return 0;
}

static bool is_held(const char *hash, void *userdata) {
    const Manager *manager = userdata;
    const Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task_is_live(task))
            FIELD_FOREACH (value, &task->spec.message)
                if (value.field == FIELD_LAYER && streq(value.data, hash))
                    return true;
    return imports_hold(manager, hash);
}

int image_sweep(Manager *manager, uint64_t *freed, Error *error) {
    pools_drop_stale(manager);
    return image_store_sweep(is_held, manager, freed, error);
}

void image_record(Manager *manager, const char *caller, const char *operation, const char *name,
                  const Message *manifest, const char *source) {
    Record record = source ? record_new(AUDIT_IMAGE, "%s made the image %s from %s.", caller, name, source)
                           : record_new(AUDIT_IMAGE, "%s removed the image %s.", caller, name);

    record_text(&record, "CORDON_OPERATION", operation);
    record_text(&record, "CORDON_CALLER", caller);
    record_text(&record, "CORDON_IMAGE", name);
    record_text(&record, "CORDON_IMAGE_DIGEST", message_text(manifest, FIELD_IMAGE_DIGEST));
    record_text(&record, "CORDON_SOURCE", source);
    record_text(&record, "CORDON_SOURCE_DIGEST", message_text(manifest, FIELD_SOURCE_DIGEST));
    manager_record(&record, manager);
}

static int remove_unused(Manager *manager, const Caller *caller, const char *name, Error *error) {
    AUTO(manifest_done) Manifest manifest = {0};
    const Task *task;

    int r = image_name_check(name, error);
    if (r < 0)
        return r;
    TAILQ_FOREACH (task, &manager->tasks, link)
        if (is_used_by(task, name))
            return error_set(error, ERROR_IMAGE_IN_USE, "task %s is using the image \"%s\"", task->spec.id, name);

    if (image_store_load(name, &manifest, error) < 0)
        manifest.message = (Message){.body = ""};
    r = image_store_remove(name, error);
    if (r >= 0)
        image_record(manager, caller->name, "remove", name, &manifest.message, NULL);
    return r;
}

int image_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    const char *name;

    int r = sd_bus_message_read(call, "s", &name);
    if (r < 0)
        return error_errno(error, r, "cannot read the image's name");
    r = remove_unused(manager, caller, name, error);
    if (r < 0)
        return r;
    if (image_sweep(manager, &(uint64_t){0}, error) < 0)
        log_warning("Cannot free the layers of the image %s: %s", name, error->message);
    (void) sd_bus_reply_method_return(call, NULL);
    return 0;
}

int image_prune(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(wishes_done) Wishes wishes = {(const char *[]){"All", NULL}};
    AUTO(strv_freep) char **names = NULL;
    uint64_t freed = 0, removed = 0;

    int r = options_read(call, on_option, &wishes, error);
    if (r < 0 || (wishes.all && (r = image_store_names(&names, error)) < 0))
        return r;
    STRV_FOREACH (name, names) {
        r = remove_unused(manager, caller, *name, error);
        if (r < 0 && error->kind != ERROR_IMAGE_IN_USE)
            return r;
        removed += r >= 0;
    }
    r = image_sweep(manager, &freed, error);
    if (r >= 0)
        (void) sd_bus_reply_method_return(call, "tt", removed, freed);
    return r;
}
