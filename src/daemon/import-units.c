/* The units of an import, and where its source comes from. */

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "daemon/import.h"
#include "daemon/properties.h"
#include "daemon/task.h"
#include "policy/egress.h"

#define LOGINS CORDON_CONFIG_DIR "/" IMAGE_LOGINS
#define IMPORT_PATIENCE_USEC (6 * USEC_PER_HOUR)

enum {
    COMMIT_EXPORT = 1,
    COMMIT_ATTACH,
    COMMIT_WAIT
};

/* Begins a unit whose stdin is a socket to us. */
static int add_unit(Import *import, Properties *unit, const char *role, LinkMessageHandler *handler, int output,
                    Link **ret) {
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int theirs = pair[1];

    properties_begin_unit(unit, import->manager->bus, name_format("cordon-%s-%s", role, import->unit.text).text);
    properties_add(unit, "Description", "s", name_format("cordon: %s the image %s", role, import->name.text).text);
    properties_add(unit, "CollectMode", "s", "inactive-or-failed");
    properties_add(unit, "BindsTo", "as", 1, "cordond.service");
    properties_add_program(unit, name_format("cordon-%s", role).text);
    properties_add_streams(unit, theirs, output);
    properties_add(unit, "RuntimeMaxUSec", "t", IMPORT_PATIENCE_USEC);
    properties_add(unit, "TimeoutStopUSec", "t", 5 * USEC_PER_SEC);
    properties_add(unit, "MemoryMax", "t", 2 * GIB);
    properties_add(unit, "MemorySwapMax", "t", UINT64_C(0));
    properties_add(unit, "TasksMax", "t", UINT64_C(128));
    properties_add(unit, "Nice", "i", 5);
    properties_add_rlimit(unit, "LimitCORE", 1);
    properties_add_rlimit(unit, "LimitFSIZE", import->room);
    properties_add(unit, "NoNewPrivileges", "b", true);
    properties_add(unit, "PrivateDevices", "b", true);
    properties_add(unit, "RestrictNamespaces", "t", UINT64_C(0));
    properties_add(unit, "SystemCallFilter", "(bas)", true, 1, "@system-service");
    properties_add(unit, "SystemCallErrorNumber", "i", EPERM);
    return link_new(import->manager->event, stream_new(pair[0], IMAGE_MANIFEST_MAX, false), handler, import_on_close,
                    import, ret);
}

static void add_stranger(Properties *unit) {
    properties_add(unit, "DynamicUser", "b", true);
    properties_add(unit, "CapabilityBoundingSet", "t", UINT64_C(0));
    properties_add(unit, "ProtectHome", "s", "yes");
    properties_add(unit, "ProtectProc", "s", "invisible");
}

/* It cannot make a socket of any family, so it has no network and reaches no service. */
static void forbid_sockets(Properties *unit) {
    properties_add(unit, "RestrictAddressFamilies", "(bas)", true, 0);
    properties_add(unit, "SystemCallArchitectures", "as", 1, "native");
}

static int add_converter(Import *import, Properties *unit, int source, Error *error) {
    AUTO_CLOSE int spool = image_store_new_file(error);
    if (spool < 0)
        return spool;

    int r = add_unit(import, unit, "convert", import_on_converter, -1, &import->converter);
    add_stranger(unit);
    forbid_sockets(unit);
    properties_add(unit, "PrivateNetwork", "b", true);
    properties_add(unit, "MemoryDenyWriteExecute", "b", true);
    if (r >= 0)
        r = link_send_fds(import->converter, &import->order, (int[]){source, spool}, 2);
    return r < 0 ? error_errno(error, r, "cannot start cordon-convert") : 0;
}

/* A refusal leaves no unit, so the sockets close by themselves. */
static int on_units_started(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);
    Error error;

    if (refusal) {
        error_format(&error, ERROR_FAILED, "systemd refused the import's unit: %s", refusal->message ?: refusal->name);
        import_fail(userdata, &error);
    }
    return 0;
}

static void on_departure(void *userdata) {
    import_fail(userdata, &(Error){ERROR_FAILED, "the caller has left"});
}

static int start_units(Import *import, Properties *units, Error *error) {
    int r = departure_watch(&import->departure, sd_bus_message_get_sender(import->call), on_departure, import);

    if (r >= 0)
        r = properties_send(units, on_units_started, import, &import->systemd_call);
    return r < 0 ? error_errno(error, r, "cannot start the import's unit") : 0;
}

int import_from_fd(Import *import, int source, Error *error) {
    AUTO(properties_done) Properties units = {0};

    import->fed = !import->feeder;
    int r = add_converter(import, &units, source, error);
    return r < 0 ? r : start_units(import, &units, error);
}

static int on_fetcher(Link *link, const Message *message, void *userdata) {
    Import *import = userdata;
    Error error;

    import->fed = message->type == MESSAGE_REPLY;
    if (message->type == MESSAGE_IMAGE_PROGRESS)
        import->progress.bytes = message_number(message, FIELD_BYTES, 0);
    if (message->type == MESSAGE_ERROR) {
        message_error(message, &error);
        import_fail_feeder(import, &error);
    }
    return 0;
}

static int add_fetcher(Import *import, Properties *unit, int output) {
    AUTO(draft_done) Draft order = draft_new(MESSAGE_SPEC, 0);

    int r = add_unit(import, unit, "fetch", on_fetcher, output, &import->feeder);
    if (startswith(import->source, IMAGE_REGISTRY_PREFIX)) {
        add_stranger(unit);
        if (access(LOGINS, F_OK) == 0)
            properties_add(unit, "LoadCredential", "a(ss)", 1, IMAGE_LOGINS, LOGINS);
    } else {
        properties_add(unit, "User", "s", name_format("%u", import->uid).text);
        /* CAP_DAC_READ_SEARCH, which only root will have. */
        properties_add(unit, "CapabilityBoundingSet", "t", UINT64_C(1) << 2);
        properties_add(unit, "ProtectSystem", "s", "strict");
        forbid_sockets(unit);
    }
    draft_text(&order, FIELD_SOURCE, import->source);
    draft_number(&order, FIELD_SIZE, import->room);
    return r < 0 ? r : link_send(import->feeder, &order);
}

int import_from_source(Import *import, Error *error) {
    AUTO(properties_done) Properties units = {0};
    int pair[2];

    if (pipe2(pair, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");
    AUTO_CLOSE int source = pair[0], output = pair[1];
    (void) fcntl(source, F_SETPIPE_SZ, (int) MIB);

    int r = add_converter(import, &units, source, error);
    if (r < 0)
        return r;
    properties_add(&units, "Wants", "as", 1, name_format("cordon-fetch-%s", import->unit.text).text);
    r = add_fetcher(import, &units, output);
    return r < 0 ? error_errno(error, r, "cannot start cordon-fetch") : start_units(import, &units, error);
}

static int ask_about_job(Link *keeper, MessageType type, uint64_t id, const Message *started) {
    Draft draft = draft_new(type, id);

    draft_copy(&draft, started, FIELD_HANDLE);
    return link_send(keeper, &draft);
}

static int on_keeper(Link *link, const Message *message, void *userdata) {
    Import *import = userdata;
    Error error = {0};

    if (message->type == MESSAGE_REPLY && message->id == COMMIT_EXPORT)
        return ask_about_job(link, MESSAGE_ATTACH, COMMIT_ATTACH, message)
                   ?: ask_about_job(link, MESSAGE_WAIT, COMMIT_WAIT, message);
    if (message->type == MESSAGE_REPLY && message->id == COMMIT_ATTACH) {
        if (import_from_fd(import, link_stream(link)->fds[STDOUT_FILENO], &error) >= 0)
            return 0;
        import->converter = link_free(import->converter);
    } else if (message->type == MESSAGE_ERROR)
        message_error(message, &error);
    else if (message->type != MESSAGE_REPLY)
        return 0;
    else if (message_number(message, FIELD_STATUS, 1) != 0)
        error_format(&error, ERROR_FAILED, "the task's files were cut short: %s",
                     message_text(message, FIELD_MESSAGE) ?: "it ended, or was told to stop");

    import->fed = !error.message[0];
    if (!import->fed)
        import_fail_feeder(import, &error);
    /* That closes the link. */
    return -ECONNRESET;
}

/* What setup made for this task alone, in case the task has changed it. */
static void exclude_generated(Draft *request, const Message *spec) {
    static const char *const always[] = {"/etc/cordon", "/etc/hostname",    "/etc/hosts", "/etc/machine-id",
                                         "/etc/mtab",   "/etc/resolv.conf", NULL};
    static const char *const users[] = {"/etc/passwd", "/etc/passwd-", "/etc/group", "/etc/group-", NULL};
    static const char *const trust[] = {IMAGE_BUNDLES, IMAGE_KEYSTORE, "/etc/ssl/certs/*.[0-9]", "/etc/gitconfig",
                                        NULL};

    draft_texts(request, FIELD_EXCLUDE, (char *const *) always);
    if (!message_flag(spec, FIELD_AS_ROOT))
        draft_texts(request, FIELD_EXCLUDE, (char *const *) users);
    if (egress_needs_inspection(spec))
        draft_texts(request, FIELD_EXCLUDE, (char *const *) trust);
}

/* On a connection of its own, whose answers are for no bus call. */
int import_from_task(Import *import, const Task *task, Error *error) {
    AUTO(draft_done) Draft request = draft_new(MESSAGE_EXPORT, COMMIT_EXPORT);
    const Message *spec = &task->spec.message;

    import->task = name_format("%s", task->spec.id);
    image_copy(&import->order, spec);
    draft_number(&import->order, FIELD_ON_HOST, image_is_on_host(spec));
    draft_number(&import->order, FIELD_AS_LAYER, true);
    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_LAYER)
            import_hold(import, value.data);

    draft_text(&request, FIELD_CALLER, import->caller.text);
    draft_text(&request, FIELD_PATH, "/");
    draft_number(&request, FIELD_AS_LAYER, true);
    exclude_generated(&request, spec);

    int r = layout_connect(task->spec.id, RUNTIME_CONTROL);
    if (r >= 0)
        r = link_new(import->manager->event, stream_new(r, MESSAGE_SIZE_MAX, true), on_keeper, import_on_close, import,
                     &import->feeder);
    if (r >= 0)
        r = link_send(import->feeder, &request);
    return r < 0 ? error_errno(error, r, "cannot reach task %s", task->spec.id) : 0;
}
