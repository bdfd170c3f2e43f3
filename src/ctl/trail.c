#include "ctl/trail.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "audit/event.h"
#include "base/fd.h"
#include "base/text.h"
#include "ctl/output.h"
#include "policy/name.h"

typedef struct FieldText {
    char text[80];
} FieldText;

struct Trail {
    sd_journal *journal;
    FieldText id;    /* empty for all tasks */
    json_t *writers; /* for each task between its start and its stop: "boot", "keeper" and "gate" */
    uint64_t since;
    bool ended;
};

Trail *trail_free(Trail *trail) {
    if (!trail)
        return NULL;
    sd_journal_close(trail->journal);
    json_decref(trail->writers);
    free(trail);
    return NULL;
}

/* What journalctl --sync does, so that a task that has just ended has its whole trail. Only root may. */
static void synchronize(void) {
    static const struct sockaddr_un address = {AF_UNIX, "/run/systemd/journal/io.systemd.journal"};
    static const char request[] = "{\"method\":\"io.systemd.Journal.Synchronize\",\"parameters\":{}}";
    const struct timeval patience = {.tv_sec = 5};
    char reply[256];

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
        connect(fd, (const struct sockaddr *) &address, sizeof(address)) == 0 &&
        send(fd, request, sizeof(request), MSG_NOSIGNAL) > 0)
        (void) recv(fd, reply, sizeof(reply), 0);
}

/* A short field of the current entry, or "". */
static FieldText field(sd_journal *journal, const char *name) {
    size_t size, skip = strlen(name) + 1;
    FieldText result = {""};
    const void *data;

    if (sd_journal_get_data(journal, name, &data, &size) >= 0 && size - skip < sizeof(result.text))
        memcpy(result.text, (const char *) data + skip, size - skip);
    return result;
}

static int match(sd_journal *journal, const char *name, const char *value) {
    AUTO(buffer_done) Buffer text = {0};

    buffer_printf(&text, "%s=%s", name, value);
    return text.failed ? -ENOMEM : sd_journal_add_match(journal, buffer_data(&text), text.size);
}

/* Only root's start and stop records, and only those with that field, if one is given. */
static int match_bounds(sd_journal *journal, const char *name, const char *value) {
    sd_journal_flush_matches(journal);

    int r = match(journal, "_UID", "0");
    if (r >= 0)
        r = match(journal, "CORDON_EVENT", audit_events[AUDIT_START].name);
    if (r >= 0)
        r = match(journal, "CORDON_EVENT", audit_events[AUDIT_STOP].name);
    return r < 0 || isempty(value) ? r : match(journal, name, value);
}

static int trail_identify(Trail *trail, const char *task) {
    static const char *const names[] = {"CORDON_TASK", "CORDON_NAME"};
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(names) && r == 0 && !isempty(task); i++) {
        r = match_bounds(trail->journal, names[i], task);
        if (r >= 0)
            r = sd_journal_seek_tail(trail->journal);
        if (r >= 0)
            r = sd_journal_previous(trail->journal);
    }
    if (r <= 0)
        return r;

    sd_id128_t boot;
    trail->id = field(trail->journal, "CORDON_TASK");
    /* A task that a power cut ended has no stop record. */
    trail->ended =
        sd_id128_get_boot(&boot) >= 0 && !streq(SD_ID128_TO_STRING(boot), field(trail->journal, "_BOOT_ID").text);
    return 1;
}

/* Whether the current entry is genuine, or a negative errno. Keeps track of who may write for whom. */
static int trail_judge(Trail *trail) {
    sd_journal *journal = trail->journal;
    FieldText id = field(journal, "CORDON_TASK"), event = field(journal, "CORDON_EVENT"), uid = field(journal, "_UID"),
              boot = field(journal, "_BOOT_ID");
    bool starts = streq(event.text, audit_events[AUDIT_START].name);
    bool stops = streq(event.text, audit_events[AUDIT_STOP].name);

    if (!task_id_is_valid(id.text) || isempty(uid.text))
        return false;
    if (!streq(uid.text, "0")) {
        const json_t *writers = json_object_get(trail->writers, id.text);

        return writers && !starts && !stops && streq(boot.text, member_text(writers, "boot")) &&
               (streq(uid.text, member_text(writers, "keeper")) || streq(uid.text, member_text(writers, "gate")));
    }

    if (stops) {
        json_object_del(trail->writers, id.text);
        trail->ended |= streq(id.text, trail->id.text);
    }
    if (starts && json_object_set_new(trail->writers, id.text,
                                      json_pack("{s:o,s:o,s:o}", "boot", json_text(boot.text), "keeper",
                                                json_text(field(journal, "CORDON_KEEPER_UID").text), "gate",
                                                json_text(field(journal, "CORDON_GATE_UID").text))) < 0)
        return -ENOMEM;
    return true;
}

/* Learns who may write from the records that will be skipped, and goes to the first that is wanted. */
static int trail_seek(Trail *trail) {
    sd_journal *journal = trail->journal;
    uint64_t time;

    int r = match_bounds(journal, "CORDON_TASK", trail->id.text) ?: sd_journal_seek_head(journal);
    while (r >= 0 && (r = sd_journal_next(journal)) > 0 && (r = sd_journal_get_realtime_usec(journal, &time)) >= 0 &&
           time < trail->since)
        r = trail_judge(trail);
    if (r < 0)
        return r;

    sd_journal_flush_matches(journal);
    r = isempty(trail->id.text) ? 0 : match(journal, "CORDON_TASK", trail->id.text);
    for (AuditEvent event = 0; event < AUDIT_EVENT_COUNT && r >= 0 && isempty(trail->id.text); event++)
        r = match(journal, "CORDON_EVENT", audit_events[event].name);
    if (r < 0)
        return r;
    return trail->since > 0 ? sd_journal_seek_realtime_usec(journal, trail->since) : sd_journal_seek_head(journal);
}

int trail_open(const char *task, uint64_t since_usec, Trail **ret, Error *error) {
    AUTO(trail_freep) Trail *trail = calloc(1, sizeof(Trail));
    if (!trail || !(trail->writers = json_object()))
        return error_oom(error);
    trail->since = since_usec;

    synchronize();
    int r = sd_journal_open(&trail->journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
    if (r >= 0)
        r = sd_journal_set_data_threshold(trail->journal, 0);
    /* Without the right to them, there simply seem to be no files. */
    if (r >= 0 && geteuid() != 0 && sd_journal_next(trail->journal) <= 0)
        return error_set(error, ERROR_ACCESS_DENIED, "access denied: run this as root, or as a reader of the journal");
    if (r >= 0 && task && (r = trail_identify(trail, task)) == 0)
        return error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"%.100s\", and the journal knows of none", task);
    if (r >= 0)
        r = trail_seek(trail);
    if (r < 0)
        return error_errno(error, r, "cannot read the journal");
    *ret = TAKE_PTR(trail);
    return 0;
}

static int add_field(json_t *record, const char *data, size_t size) {
    AUTO(buffer_done) Buffer text = {0};

    text_append_escaped(&text, data, size);
    AUTO_FREE char *name = buffer_steal(&text);
    if (!name)
        return -ENOMEM;

    char *value = strchr(name, '=');
    if (!value || !(startswith(name, "CORDON_") || startswith(name, "MESSAGE=")))
        return 0;
    *value++ = 0;
    for (char *p = name; *p; p++)
        *p = (char) tolower((unsigned char) *p);

    const char *key = startswith(name, "cordon_") ?: name, *equals = strchrnul(value, '=');
    if (streq(key, "label"))
        return json_object_setn_new(json_object_get(record, "labels"), value, (size_t) (equals - value),
                                    json_text(equals + (*equals == '=')));
    /* What we put there ourselves stays. */
    return streq(key, "task") || json_object_get(record, key) ? 0 : json_object_set_new(record, key, json_text(value));
}

static int read_record(sd_journal *journal, uint64_t time, json_t **ret) {
    json_auto_t *record = json_pack("{s:s,s:o,s:{}}", "id", field(journal, "CORDON_TASK").text, "time_usec",
                                    json_quantity(time), "labels");
    const void *data;
    size_t size;
    int r;

    if (!record)
        return -ENOMEM;
    sd_journal_restart_data(journal);
    while ((r = sd_journal_enumerate_available_data(journal, &data, &size)) > 0)
        if (add_field(record, data, size) < 0)
            return -ENOMEM;
    if (r < 0)
        return r;
    *ret = json_incref(record);
    return 1;
}

int trail_next(Trail *trail, json_t **ret, Error *error) {
    uint64_t time = 0;
    int r;

    while ((r = sd_journal_next(trail->journal)) > 0) {
        r = sd_journal_get_realtime_usec(trail->journal, &time);
        if (r >= 0)
            r = trail_judge(trail);
        if (r > 0)
            r = time < trail->since ? 0 : read_record(trail->journal, time, ret);
        if (r != 0)
            break;
    }
    return r < 0 ? error_errno(error, r, "cannot read the journal") : r;
}

int trail_wait(Trail *trail, Error *error) {
    int r = sd_journal_wait(trail->journal, UINT64_MAX);

    return r < 0 ? error_errno(error, r, "cannot follow the journal") : 0;
}

bool trail_has_ended(const Trail *trail) {
    return trail->ended;
}
