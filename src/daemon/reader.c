#include "daemon/reader.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "audit/sync.h"
#include "base/fd.h"
#include "base/strv.h"
#include "base/timer.h"
#include "daemon/properties.h"
#include "daemon/task.h"

#define ANSWER_PATIENCE_USEC (5 * USEC_PER_MINUTE)
#define QUERY_SIZE_MAX (64 * KIB)
#define READER_MEMORY (256 * MIB)

/* From the call until its cordon-reader has exited. */
struct Reader {
    Manager *manager;
    sd_bus_message *call; /* until it is answered */
    MessageType type;
    uid_t uid;
    Name unit;
    Draft request; /* until journald has caught up */
    Buffer gauges;
    Link *link;
    sd_bus_slot *systemd_call;
    sd_event_source *sync, *timer;
    TAILQ_ENTRY(Reader) siblings;
};

static void reader_free(Reader *reader) {
    if (!reader)
        return;
    TAILQ_REMOVE(&reader->manager->readers, reader, siblings);
    sd_event_source_disable_unref(reader->sync);
    sd_event_source_disable_unref(reader->timer);
    sd_bus_slot_unref(reader->systemd_call);
    sd_bus_message_unref(reader->call);
    link_free(reader->link);
    draft_done(&reader->request);
    buffer_done(&reader->gauges);
    free(reader);
}
DEFINE_CLEANUP(Reader *, reader_free)

void readers_done(Manager *manager) {
    while (!TAILQ_EMPTY(&manager->readers))
        reader_free(TAILQ_FIRST(&manager->readers));
}

static int reader_fail(Reader *reader, const char *cause) {
    Error error;

    error_format(&error, ERROR_FAILED, "cannot read the journal: %s (see journalctl -u %s)", cause, reader->unit.text);
    if (reader->call)
        (void) caller_refuse(reader->call, &error);
    unit_stop(reader->manager->bus, reader->unit.text);
    reader_free(reader);
    return 0;
}

static int reply(Reader *reader, const Message *answer, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *message = NULL;
    const char *text = message_text(answer, FIELD_STDOUT) ?: "";

    if (answer->type != MESSAGE_REPLY) {
        message_error(answer, error);
        return -EIO;
    }

    int r = sd_bus_message_new_method_return(reader->call, &message);
    if (r >= 0 && reader->type == MESSAGE_OPEN_AUDIT)
        r = sd_bus_message_append(message, "h", link_stream(reader->link)->fds[0]);
    else if (r >= 0 && reader->type == MESSAGE_READ_AUDIT)
        r = sd_bus_message_append(message, "sa{sv}", text, 1, "truncated", "b", message_flag(answer, FIELD_TRUNCATED));
    else if (r >= 0) {
        buffer_append_string(&reader->gauges, text);
        r = reader->gauges.failed ? -ENOMEM : sd_bus_message_append(message, "s", buffer_data(&reader->gauges));
    }
    if (r >= 0)
        r = caller_send(reader->call, message, answer->size + reader->gauges.size);
    return r < 0 ? error_errno(error, r, "cannot pass on the answer of cordon-reader") : 0;
}

static int on_answer(Link *link, const Message *answer, void *userdata) {
    Reader *reader = userdata;
    Error error;

    if (!reader->call)
        return -EBADMSG;
    if (reply(reader, answer, &error) < 0)
        (void) caller_refuse(reader->call, &error);

    /* Our copy of the pipe would keep it from seeing that its caller has gone. */
    closep(&link_stream(link)->fds[0]);
    reader->call = sd_bus_message_unref(reader->call);
    reader->timer = sd_event_source_disable_unref(reader->timer);
    return 0;
}

static void on_close(Link *link, int code, void *userdata) {
    Reader *reader = userdata;

    if (reader->call || code != -ECONNRESET)
        (void) reader_fail(reader, "cordon-reader failed");
    else
        reader_free(reader);
}

static int on_unit_started(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(message);

    return refusal ? reader_fail(userdata, refusal->message ?: refusal->name) : 0;
}

static int on_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    return reader_fail(userdata, "cordon-reader did not answer in time");
}

/* DynamicUser= has made its file system read-only. It can open no socket, so its caller is its only way out. */
static int start_unit(Reader *reader, int socket) {
    AUTO(properties_done) Properties unit = {0};

    properties_begin_unit(&unit, reader->manager->bus, reader->unit.text);
    properties_add(&unit, "Description", "s", name_format("cordon: read the journal for UID %u", reader->uid).text);
    properties_add(&unit, "Slice", "s", "cordon-readers.slice");
    properties_add(&unit, "CollectMode", "s", "inactive-or-failed");
    properties_add_program(&unit, "cordon-reader");
    properties_add_streams(&unit, socket, -1);
    properties_add(&unit, "DynamicUser", "b", true);
    properties_add(&unit, "SupplementaryGroups", "as", 1, "systemd-journal");
    if (reader->type == MESSAGE_READ_METRICS) {
        properties_add(&unit, "User", "s", "cordon-metrics");
        properties_add(&unit, "StateDirectory", "as", 1, "cordon-metrics");
    }
    properties_add(&unit, "CapabilityBoundingSet", "t", UINT64_C(0));
    properties_add(&unit, "ProtectHome", "s", "yes");
    properties_add(&unit, "RestrictAddressFamilies", "(bas)", true, 0);
    properties_add(&unit, "SystemCallArchitectures", "as", 1, "native");
    properties_add(&unit, "SystemCallFilter", "(bas)", true, 1, "@system-service");
    properties_add(&unit, "SystemCallErrorNumber", "i", EPERM);
    properties_add(&unit, "MemoryMax", "t", READER_MEMORY);
    properties_add(&unit, "TasksMax", "t", UINT64_C(4));
    properties_add_rlimit(&unit, "LimitCORE", 1);
    /* One for each of the journal's files. */
    properties_add_rlimit(&unit, "LimitNOFILE", 16384);
    return properties_send(&unit, on_unit_started, reader, &reader->systemd_call);
}

static int launch(sd_event_source *source, uint64_t now, void *userdata) {
    Reader *reader = userdata;
    sd_event *event = reader->manager->event;
    int pair[2], r;

    reader->sync = sd_event_source_disable_unref(reader->sync);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return reader_fail(reader, strerror(errno));

    AUTO_CLOSE int theirs = pair[1];
    if ((r = link_new(event, stream_new(pair[0], MESSAGE_SIZE_MAX / 2, true), on_answer, on_close, reader,
                      &reader->link)) < 0 ||
        (r = link_send(reader->link, &reader->request)) < 0 ||
        (r = timer_set(event, &reader->timer, ANSWER_PATIENCE_USEC, on_overdue, reader)) < 0 ||
        (r = start_unit(reader, theirs)) < 0)
        return reader_fail(reader, strerror(-r));
    return 0;
}

static int on_synchronized(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    return launch(NULL, 0, userdata);
}

/* A journald that does not answer keeps nobody from what it has written before. */
static int await_journal(Reader *reader) {
    sd_event *event = reader->manager->event;

    AUTO_CLOSE int fd = sync_begin();
    if (fd >= 0 && sd_event_add_io(event, &reader->sync, fd, EPOLLIN, on_synchronized, reader) >= 0)
        (void) sd_event_source_set_io_fd_own(reader->sync, TAKE_FD(fd) >= 0);
    return timer_set(event, &reader->timer, reader->sync ? SYNC_PATIENCE_USEC : 0, launch, reader);
}

/* The reader knows which options there are. */
static int on_option(const Option *option, void *userdata, Error *error) {
    Draft *request = userdata;

    if (strchr(option->name, '='))
        return option_refuse(&(Spelling){.nearest = "Events"}, error);
    STRV_FOREACH (value, option->values) {
        AUTO(buffer_done) Buffer text = {0};

        if (request->buffer.size + strlen(option->name) + strlen(*value) > QUERY_SIZE_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the options are larger than 64K");
        buffer_printf(&text, "%s=%s", option->name, *value);
        draft_text(request, FIELD_ARGUMENT, buffer_data(&text));
        request->buffer.failed |= text.failed;
    }
    return 0;
}

static int read_query(sd_bus_message *call, Draft *request, Error *error) {
    const char *task;

    int r = sd_bus_message_read(call, "s", &task);
    if (r < 0)
        return error_errno(error, r, "cannot read the task");
    if (strlen(task) > KIB)
        return error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"%.100s\"", task);
    draft_text(request, FIELD_TASK, task);
    return options_read(call, on_option, request, error);
}

/* The one metric that the journal cannot give. */
static void describe_tasks(const Manager *manager, const Caller *caller, Buffer *text) {
    uint64_t counts[TASK_STATE_COUNT] = {0};
    const Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (!task->standby.is_one && caller_may(caller, ROLE_READ, manager_owner_of(task)))
            counts[task->ledger.state]++;
    buffer_append_string(text, "# HELP cordon_tasks Tasks that exist now, by state.\n# TYPE cordon_tasks gauge\n");
    for (TaskState state = 0; state < TASK_STATE_COUNT; state++)
        buffer_printf(text, "cordon_tasks{state=\"%s\"} %" PRIu64 "\n", task_state_name(state), counts[state]);
}

static int check_room(const Manager *manager, const Caller *caller, Error *error) {
    size_t all = 0, own = 0;
    const Reader *reader;

    TAILQ_FOREACH (reader, &manager->readers, siblings) {
        all++;
        own += reader->uid == caller->uid;
    }
    if (own >= READERS_PER_USER_MAX)
        return error_set(error, ERROR_BUSY, "you are reading %d trails at once, which is the limit",
                         READERS_PER_USER_MAX);
    if (all >= READERS_MAX)
        return error_set(error, ERROR_BUSY, "%d trails are being read on this host, which is the limit", READERS_MAX);
    return 0;
}

int reader_call(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    MessageType type = sd_bus_message_is_method_call(call, NULL, "OpenAudit")   ? MESSAGE_OPEN_AUDIT
                       : sd_bus_message_is_method_call(call, NULL, "ReadAudit") ? MESSAGE_READ_AUDIT
                                                                                : MESSAGE_READ_METRICS;
    uint64_t random;

    int r = check_room(manager, caller, error);
    if (r < 0)
        return r;
    if (getrandom(&random, sizeof(random), 0) < 0)
        return error_errno(error, errno, "cannot name the reader");

    AUTO(reader_freep) Reader *reader = malloc(sizeof(Reader));
    if (!reader)
        return error_oom(error);
    *reader = (Reader){manager,
                       sd_bus_message_ref(call),
                       type,
                       caller->uid,
                       name_format("cordon-reader-%016" PRIx64 ".service", random),
                       draft_new(type, 0)};
    TAILQ_INSERT_TAIL(&manager->readers, reader, siblings);

    draft_number(&reader->request, FIELD_UID, caller->uid);
    if (!caller_has(caller, ROLE_AUDIT))
        draft_number(&reader->request, FIELD_OWNER_UID, caller->uid);
    if (type == MESSAGE_READ_METRICS)
        describe_tasks(manager, caller, &reader->gauges);
    else if ((r = read_query(call, &reader->request, error)) < 0)
        return r;

    r = await_journal(reader);
    if (r < 0)
        return error_errno(error, r, "cannot wait for journald");
    reader = NULL;
    return 0;
}
