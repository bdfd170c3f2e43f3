#include "client/client.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "client/arguments.h"
#include "client/output.h"
#include "client/remote.h"

int client_connect(sd_bus **ret, Error *error) {
    if (remote_is_chosen())
        return remote_connect(ret, error);

    int r = sd_bus_open_system(ret);
    return r < 0 ? error_errno(error, r, "cannot connect to the system bus") : 0;
}

bool client_is_root(void) {
    return (remote_is_chosen() ? remote_uid() : geteuid()) == 0;
}

const char *client_signal_sender(void) {
    return client_is_root() ? BUS_NAME : BUS_NAME ".Signals";
}

static int append_value(sd_bus_message *message, const json_t *value) {
    if (json_is_string(value))
        return sd_bus_message_append(message, "v", "s", json_string_value(value));
    if (json_is_boolean(value))
        return sd_bus_message_append(message, "v", "b", json_is_true(value));
    if (json_is_integer(value))
        return sd_bus_message_append(message, "v", "t", (uint64_t) json_integer_value(value));

    int r = sd_bus_message_open_container(message, 'v', "as");
    if (r >= 0)
        r = sd_bus_message_open_container(message, 'a', "s");
    for (size_t i = 0; r >= 0 && i < json_array_size(value); i++)
        r = sd_bus_message_append(message, "s", json_string_value(json_array_get(value, i)));
    if (r >= 0)
        r = sd_bus_message_close_container(message);
    return r < 0 ? r : sd_bus_message_close_container(message);
}

static int append_options(sd_bus_message *message, const json_t *options) {
    const char *key;
    json_t *value;

    int r = sd_bus_message_open_container(message, 'a', "{sv}");
    json_object_foreach((json_t *) options, key, value) {
        if (r >= 0)
            r = sd_bus_message_open_container(message, 'e', "sv");
        if (r >= 0)
            r = sd_bus_message_append(message, "s", key);
        if (r >= 0)
            r = append_value(message, value);
        if (r >= 0)
            r = sd_bus_message_close_container(message);
    }
    return r < 0 ? r : sd_bus_message_close_container(message);
}

/* Without a path, the call is to the manager. */
static int compose(sd_bus *bus, const char *path, const Call *call, sd_bus_message **ret, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *message = NULL;
    const char *interface = path ? TASK_INTERFACE : "io.cordon1.Manager";

    int r = sd_bus_message_new_method_call(bus, &message, BUS_NAME, path ?: "/io/cordon1", call->interface ?: interface,
                                           call->member);
    if (r >= 0 && call->handle)
        r = sd_bus_message_append(message, "t", *call->handle);
    if (r >= 0 && call->signal)
        r = sd_bus_message_append(message, "i", call->signal);
    if (r >= 0 && call->port)
        r = sd_bus_message_append(message, "q", call->port);
    if (r >= 0 && call->text)
        r = sd_bus_message_append(message, "s", call->text);
    if (r >= 0 && call->second_text)
        r = sd_bus_message_append(message, "s", call->second_text);
    if (r >= 0 && call->secret && (r = sd_bus_message_sensitive(message)) >= 0)
        r = sd_bus_message_append(message, "s", call->secret);
    if (r >= 0 && call->fd)
        r = sd_bus_message_append(message, "h", *call->fd);
    if (r >= 0 && call->argv)
        r = sd_bus_message_append_strv(message, (char **) call->argv);
    if (r >= 0 && call->options)
        r = append_options(message, call->options);
    if (r < 0)
        return error_errno(error, r, "cannot call %s", call->member);
    *ret = TAKE_PTR(message);
    return 0;
}

static json_t *read_basic(sd_bus_message *message, char type) {
    union {
        const char *text;
        uint64_t wide;
        uint32_t narrow;
        int number;
    } value = {0};

    if (sd_bus_message_read_basic(message, type, &value) < 0)
        return NULL;
    switch (type) {
    case 's':
    case 'o':
        return json_text(value.text);
    case 't':
        return json_quantity(value.wide);
    case 'u':
        return json_integer(value.narrow);
    case 'i':
        return json_integer(value.number);
    case 'b':
        return json_boolean(value.number);
    case 'h':
        return json_integer(fcntl(value.number, F_DUPFD_CLOEXEC, 3));
    default:
        return json_null();
    }
}

static json_t *pairs_to_object(const json_t *pairs) {
    json_auto_t *object = json_object();

    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);

        if (json_object_set(object, json_string_value(json_array_get(pair, 0)) ?: "", json_array_get(pair, 1)) < 0)
            return NULL;
    }
    return json_incref(object);
}

/* The rest of the current container, as an array. The bus bounds the depth. */
static json_t *read_values(sd_bus_message *message) {
    json_auto_t *values = json_array();
    const char *contents;
    char type;
    int r;

    while ((r = sd_bus_message_peek_type(message, &type, &contents)) > 0) {
        json_t *value;

        if (contents) {
            bool is_object = type == 'a' && contents[0] == '{';

            if (sd_bus_message_enter_container(message, type, contents) < 0)
                return NULL;
            json_auto_t *inner = read_values(message);
            if (!inner || sd_bus_message_exit_container(message) < 0)
                return NULL;
            value = is_object ? pairs_to_object(inner) : json_incref(type == 'v' ? json_array_get(inner, 0) : inner);
        } else
            value = read_basic(message, type);
        if (json_array_append_new(values, value) < 0)
            return NULL;
    }
    return r < 0 ? NULL : json_incref(values);
}

static int translate(const sd_bus_error *failure, Error *error) {
    const char *name = failure->name ?: "", *message = failure->message ?: name;

    for (ErrorKind kind = 0; kind < ERROR_KIND_COUNT; kind++)
        if (streq(name, error_bus_name(kind)))
            return error_set(error, kind, "%s", message);
    if (streq(name, SD_BUS_ERROR_ACCESS_DENIED))
        return error_set(error, ERROR_ACCESS_DENIED,
                         "access denied by the bus's policy, which lets only root call; see \"cordonctl doctor\"");
    if (streq(name, SD_BUS_ERROR_UNKNOWN_OBJECT))
        return error_set(error, ERROR_NO_SUCH_TASK, "the task is gone");
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_NO_REPLY, SD_BUS_ERROR_SERVICE_UNKNOWN,
                               SD_BUS_ERROR_NAME_HAS_NO_OWNER, SD_BUS_ERROR_TIMEOUT,
                               "org.freedesktop.DBus.Error.TimedOut") ||
        startswith(name, "org.freedesktop.DBus.Error.Spawn.") || startswith(name, "org.freedesktop.systemd1.")) {
        error_format(error, streq(name, SD_BUS_ERROR_NO_REPLY) ? ERROR_RESTARTING : ERROR_FAILED,
                     "cordond does not answer (see \"cordonctl doctor\"): %s", message);
        return -EDAEMON;
    }
    return error_set(error, ERROR_FAILED, "%s", message);
}

int client_read_reply(sd_bus_message *reply, json_t **ret, Error *error) {
    if (sd_bus_message_is_method_error(reply, NULL))
        return translate(sd_bus_message_get_error(reply), error);
    if (ret && !(*ret = read_values(reply)))
        return error_errno(error, EBADMSG, "cannot read the answer of cordond");
    return 0;
}

int call_once(sd_bus *bus, const char *path, const Call *call, json_t **ret, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *message = NULL, *reply = NULL;
    AUTO(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;

    int r = compose(bus, path, call, &message, error);
    if (r < 0)
        return r;
    if (sd_bus_call(bus, message, call->timeout ?: UINT64_MAX, &failure, &reply) < 0)
        return translate(&failure, error);
    return client_read_reply(reply, ret, error);
}

static int call_async(sd_bus *bus, const char *path, const Call *call, sd_bus_message_handler_t handler, void *userdata,
                      Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *message = NULL;

    int r = compose(bus, path, call, &message, error);
    if (r < 0)
        return r;
    r = sd_bus_call_async(bus, NULL, message, handler, userdata, call->timeout ?: UINT64_MAX);
    return r < 0 ? error_errno(error, r, "cannot call %s", call->member) : 0;
}

int task_call_async(const Task *task, const Call *call, sd_bus_message_handler_t handler, void *userdata,
                    Error *error) {
    return call_async(task->bus, task->path, call, handler, userdata, error);
}

int manager_call_async(sd_bus *bus, const Call *call, sd_bus_message_handler_t handler, void *userdata, Error *error) {
    return call_async(bus, NULL, call, handler, userdata, error);
}

bool task_is_gone(const Error *error) {
    return error->kind == ERROR_NO_SUCH_TASK || error->kind == ERROR_TASK_ENDED;
}

Task task_at(sd_bus *bus, const char *id, const char *path) {
    Task task = {.bus = bus};

    snprintf(task.id, sizeof(task.id), "%s", id ?: "");
    snprintf(task.path, sizeof(task.path), "%s", path ?: "");
    return task;
}

int task_find(sd_bus *bus, const char *name, Task *ret, Error *error) {
    json_auto_t *reply = NULL;

    int r = argument_check_text("the task", name, error);
    if (r >= 0)
        r = manager_call(bus, &(Call){.member = "GetTask", .text = name, .repeatable = true}, &reply, error);
    if (r < 0)
        return r;

    const char *path = json_string_value(json_array_get(reply, 0)) ?: "";
    *ret = task_at(bus, basename(path), path);
    return 0;
}

int task_describe(const Task *task, json_t **ret, Error *error) {
    static const char *const names[][2] = {
        {"Id", "id"},       {"Name", "name"},
        {"State", "state"}, {"Result", "result"},
        {"Owner", "owner"}, {"OwnerUID", "owner_uid"},
        {"Agent", "agent"}, {"Profile", "profile"},
        {"Unit", "unit"},   {"Isolation", "isolation"},
        {"Image", "image"}, {"Labels", "labels"},
        {"Usage", "usage"}, {"StartTimestamp", "start_usec"},
    };
    const Call call = {"org.freedesktop.DBus.Properties", "GetAll", .text = TASK_INTERFACE, .repeatable = true};
    json_auto_t *reply = NULL, *description = json_object();

    int r = task_call(task, &call, &reply, error);
    if (r < 0)
        return r;

    const json_t *properties = json_array_get(reply, 0);
    for (size_t i = 0; i < ELEMENTSOF(names) && r >= 0; i++)
        r = json_object_set(description, names[i][1], json_object_get(properties, names[i][0]));
    /* A cordond from before an upgrade has neither. */
    (void) json_object_set(description, "warm", json_object_get(properties, "Warm"));
    (void) json_object_set(description, "startup", json_object_get(properties, "Startup"));
    if (r < 0 || json_object_update(description, json_object_get(properties, "Limits")) < 0)
        return error_errno(error, EBADMSG, "cannot read the properties of task %s", task->id);
    *ret = json_incref(description);
    return 0;
}

int job_start(const Task *task, const Call *call, Job *job, Error *error) {
    json_auto_t *started = NULL, *pipes = NULL;

    int r = task_call(task, call, &started, error);
    if (r < 0)
        return r;
    job->handle = (uint64_t) json_integer_value(json_array_get(started, 0));

    r = task_call(task,
                  &(Call){.member = "Attach", .handle = &job->handle, .repeatable = true, .timeout = call->timeout},
                  &pipes, error);
    if (r >= 0 && json_unpack(pipes, "[iii]", &job->fds[0], &job->fds[1], &job->fds[2]) < 0)
        r = error_errno(error, EBADMSG, "cannot read the answer of cordond");
    for (size_t i = 0; i < ELEMENTSOF(job->fds) && r >= 0; i++)
        if (fcntl(job->fds[i], F_SETFL, 0) < 0)
            r = error_errno(error, errno, "cannot use the pipes of the task");

    /* No one would ever read its output. */
    if (r < 0)
        sd_bus_call_method_async(task->bus, NULL, BUS_NAME, task->path, TASK_INTERFACE, "Signal", NULL, NULL, "ti",
                                 job->handle, SIGKILL);
    return r;
}

void job_done(Job *job) {
    for (size_t i = 0; i < ELEMENTSOF(job->fds); i++)
        job->fds[i] = fd_close(job->fds[i]);
}
