#include "daemon/fork.h"

#include <fcntl.h>

#include "base/fd.h"
#include "daemon/room.h"

/* Each has a connection of its own. The new task's keeper ends if we close one before it has its files. */
struct Fork {
    Task *task;
    sd_bus_message *call;
    Link *parent, *child;
};

void fork_remember(Draft *options, const char *name, const char *value) {
    AUTO(buffer_done) Buffer assignment = {0};

    buffer_printf(&assignment, "%s=%s", name, value);
    draft_text(options, FIELD_ORDER, buffer_data(&assignment));
    options->buffer.failed |= assignment.failed;
}

static int inherit_option(Profile *profile, const Limits *maximum, const char *assignment, Draft *options,
                          Error *error) {
    size_t length = strcspn(assignment, "="), size = strlen(assignment);

    AUTO_FREE char *name = strndup(assignment, length);
    if (!name)
        return error_oom(error);
    /* A volume has one writer at a time. */
    if (streq(name, "Volume") && !streq(assignment + size - 3, ":ro"))
        return 0;

    int r = profile_apply_option(profile, maximum, name, assignment + MIN(length + 1, size), error);
    if (r == -ENOENT)
        r = error_set(error, ERROR_INVALID_ARGUMENT, "it is unknown");
    if (r < 0)
        error_prefix(error, "the parent's %s", name);
    draft_text(options, FIELD_ORDER, assignment);
    return r;
}

/* These name things of the caller's. Someone else's fork would get their secret, for a host that the owner chose. */
static bool is_owners(const char *assignment) {
    return startswith(assignment, "Secret=") || startswith(assignment, "Volume=");
}

int fork_inherit(const Task *parent, uid_t caller, Profile *profile, const Limits *maximum, Draft *options,
                 Error *error) {
    Limits limits = limits_from_message(&parent->spec.message);
    AUTO(spec_done) Spec order = {0};

    if (parent->phase != PHASE_CONNECTED)
        return error_set(error, ERROR_TASK_ENDED, "task %s %s", parent->spec.id,
                         task_result_phrase(parent->ledger.result));
    AUTO_CLOSE int fd = open(layout_runtime(parent->spec.id, RUNTIME_ORDER).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT)
        return error_set(error, ERROR_FAILED, "this task was started by an older cordon, which lacks that call");
    int r = fd < 0 ? -errno : spec_read(fd, &order);
    if (r < 0)
        return error_errno(error, r, "cannot read the options of task %s", parent->spec.id);

    FIELD_FOREACH (value, &order.message)
        if (r >= 0 && value.field == FIELD_ORDER && (caller == manager_owner_of(parent) || !is_owners(value.data)))
            r = inherit_option(profile, maximum, value.data, options, error);
    /* Those that it had from the profile, which may have changed since. A hold is never a caller's to choose. */
    for (Limit limit = 0; limit < LIMIT_COUNT && r >= 0; limit++)
        if (limit != LIMIT_HOLD && limits.of[limit] != profile->limits.of[limit])
            r = inherit_option(profile, maximum,
                               name_format("%s=%s", limit_info[limit].key,
                                           quantity_format(limit_info[limit].quantity, limits.of[limit]).text)
                                   .text,
                               options, error);
    return r;
}

int fork_complete_spec(const Task *parent, const char *snapshot, Draft *spec, Error *error) {
    const Message *before = &parent->spec.message;
    Message now;

    if (draft_seal(spec, 0) < 0 ||
        message_parse(buffer_data(&spec->buffer), spec->buffer.size, MESSAGE_SIZE_MAX, &now) <= 0)
        return error_oom(error);
    if (!streq(message_text(before, FIELD_IMAGE_DIGEST) ?: "", message_text(&now, FIELD_IMAGE_DIGEST) ?: "") ||
        message_flag(before, FIELD_WRITABLE_ROOT) != message_flag(&now, FIELD_WRITABLE_ROOT) ||
        message_flag(before, FIELD_AS_ROOT) != message_flag(&now, FIELD_AS_ROOT))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "a fork needs its parent's Image=, WritableRoot= and AsRoot=, and an option, the profile or "
                         "the image has changed one of them");
    draft_text(spec, FIELD_PARENT_TASK, parent->spec.id);
    draft_text(spec, FIELD_SNAPSHOT, snapshot);
    return 0;
}

Fork *fork_free(Fork *fork) {
    if (!fork)
        return NULL;
    if (fork->call)
        (void) caller_refuse(fork->call, &(Error){ERROR_TASK_ENDED, "the fork ended before it had its files"});
    sd_bus_message_unref(fork->call);
    link_free(fork->parent);
    link_free(fork->child);
    free(fork);
    return NULL;
}

static void finish(Fork *fork, Error *failure) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *call = TAKE_PTR(fork->call);
    Task *task = fork->task;

    if (failure) {
        error_prefix(failure, "cannot fork task %s", message_text(&task->spec.message, FIELD_PARENT_TASK));
        (void) caller_refuse(call, failure);
        task->abandoned = true;
    } else {
        (void) sd_bus_reply_method_return(call, "so", task->spec.id, task->path.text);
        task_release_creator(task);
    }
    task->fork = fork_free(fork);
}

static int ask(Link *link, MessageType type, const Task *asked, const Task *task, const int *fds) {
    Draft draft = draft_new(type, 1);

    draft_text(&draft, FIELD_CALLER, message_text(&task->spec.message, FIELD_OWNER));
    draft_text(&draft, FIELD_TASK, task->spec.id);
    draft_copy(&draft, &task->spec.message, FIELD_SNAPSHOT);
    room_grant(asked, &draft);
    return link_send_fds(link, &draft, fds, fds ? 1 : 0);
}

static int on_message(Link *link, const Message *message, void *userdata) {
    Fork *fork = userdata;
    Error error;

    if (message->type == MESSAGE_ERROR) {
        message_error(message, &error);
        finish(fork, &error);
    } else if (message->type == MESSAGE_REPLY && link == fork->child)
        finish(fork, NULL);
    else if (message->type == MESSAGE_REPLY) {
        int r = message->fd_count == 1 ? ask(fork->child, MESSAGE_ADOPT, fork->task, fork->task, link_stream(link)->fds)
                                       : -EBADMSG;
        if (r < 0)
            return r;
        fork->parent = link_free(fork->parent);
    }
    return 0;
}

static void on_close(Link *link, int code, void *userdata) {
    Fork *fork = userdata;
    Error error;

    error_format(&error, ERROR_TASK_ENDED, "%s has ended", link == fork->child ? "the new task" : "it");
    finish(fork, &error);
}

static int connect_to(Fork *fork, const Task *task, Link **ret) {
    int fd = layout_connect(task->spec.id, RUNTIME_CONTROL);

    return fd < 0 ? fd : link_new(task->manager->event, stream_new(fd, MIB, true), on_message, on_close, fork, ret);
}

void fork_start(Task *task, sd_bus_message *call) {
    const Task *parent = manager_find(task->manager, message_text(&task->spec.message, FIELD_PARENT_TASK));
    Error error = {ERROR_TASK_ENDED, "it has ended"};

    Fork *fork = task->fork = calloc(1, sizeof(Fork));
    if (!fork) {
        (void) caller_refuse(call, &(Error){ERROR_FAILED, "cordond is out of memory"});
        task->abandoned = true;
        return;
    }
    *fork = (Fork){task, sd_bus_message_ref(call)};
    if (connect_to(fork, task, &fork->child) < 0 || !parent || connect_to(fork, parent, &fork->parent) < 0 ||
        ask(fork->parent, MESSAGE_SHARE, parent, task, NULL) < 0)
        finish(fork, &error);
}
