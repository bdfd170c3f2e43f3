#include "audit/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"

#define RETRY_USEC (20 * USEC_PER_MSEC)

struct Journal {
    struct sockaddr_un address;
    int fd;
    Record common;
    Buffer queue; /* datagrams, each behind its size */
    uint64_t queued, sequence, lost;
    sd_event_source *retry;
};

static int send_datagram(Journal *journal, const char *data, size_t size) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr header = {.msg_name = &journal->address,
                            .msg_namelen = sizeof(journal->address),
                            .msg_iov = &(struct iovec){(void *) data, size},
                            .msg_iovlen = 1};

    if (sendmsg(journal->fd, &header, MSG_NOSIGNAL) >= 0)
        return 0;
    if (errno != EMSGSIZE && errno != ENOBUFS)
        return -errno;

    /* What is too large for a datagram goes in a sealed file. */
    AUTO_CLOSE int file = memfd_create("record", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || fd_write_all(file, data, size) < 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return -EIO;
    memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
    header.msg_iovlen = 0;
    header.msg_control = &control;
    header.msg_controllen = sizeof(control);
    return sendmsg(journal->fd, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static bool enqueue(Journal *journal, Record *record) {
    const AuditEventInfo *info = &audit_events[record->event];

    record_text(record, "MESSAGE_ID", info->message_id);
    record_text(record, "CORDON_EVENT", info->name);
    record_number(record, "PRIORITY", (uint64_t) record->priority);
    record_number(record, "CORDON_SEQUENCE", ++journal->sequence);
    if (record->truncated)
        record_number(record, "CORDON_TRUNCATED", 1);
    buffer_append(&record->fields, buffer_data(&journal->common.fields), journal->common.fields.size);

    /* An empty queue takes a record of any size, or one that escaping has blown up could never be written. */
    size_t size = record->fields.size;
    bool fits = !record->fields.failed && (journal->queued == 0 || journal->queue.size + size <= JOURNAL_QUEUE_MAX) &&
                buffer_reserve(&journal->queue, sizeof(size) + size);
    if (fits) {
        buffer_append(&journal->queue, &size, sizeof(size));
        buffer_append(&journal->queue, buffer_data(&record->fields), size);
        journal->queued++;
    }
    journal->queue.failed = false;
    record_done(record);
    return fits;
}

static bool send_queue(Journal *journal) {
    for (size_t size; journal->queued > 0; journal->queued--) {
        memcpy(&size, buffer_data(&journal->queue), sizeof(size));
        if (send_datagram(journal, buffer_data(&journal->queue) + sizeof(size), size) < 0)
            return false;
        buffer_consume(&journal->queue, sizeof(size) + size);
    }
    return true;
}

/* Returns whether nothing is left to do. */
static bool drain(Journal *journal) {
    if (!send_queue(journal))
        return false;
    if (journal->lost == 0)
        return true;

    Record record = record_new(AUDIT_LOST, "%" PRIu64 " records were lost.", journal->lost);
    record_number(&record, "CORDON_COUNT", journal->lost);
    if (enqueue(journal, &record) && send_queue(journal)) {
        journal->lost = 0;
        return true;
    }

    /* Take it back: the count may still grow, and until it is sent it belongs to journal_flush()'s answer. */
    buffer_truncate(&journal->queue, 0);
    journal->queued = 0;
    journal->sequence--;
    return false;
}

static void retry_later(Journal *journal, uint64_t delay) {
    if (journal->retry && sd_event_source_get_enabled(journal->retry, NULL) == 0 &&
        sd_event_source_set_time_relative(journal->retry, delay) >= 0)
        (void) sd_event_source_set_enabled(journal->retry, SD_EVENT_ONESHOT);
}

static int on_retry(sd_event_source *source, uint64_t now, void *userdata) {
    if (!drain(userdata))
        retry_later(userdata, RETRY_USEC);
    return 0;
}

int journal_new(const char *socket_path, const char *program, const Message *spec, sd_event *event, Journal **ret) {
    AUTO(journal_freep) Journal *journal = calloc(1, sizeof(Journal));
    if (!journal)
        return -ENOMEM;

    journal->address.sun_family = AF_UNIX;
    snprintf(journal->address.sun_path, sizeof(journal->address.sun_path), "%s", socket_path);
    journal->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (journal->fd < 0)
        return -errno;

    record_text(&journal->common, "SYSLOG_IDENTIFIER", program);
    record_text(&journal->common, "CORDON_TASK", message_text(spec, FIELD_TASK));
    record_text(&journal->common, "CORDON_NAME", message_text(spec, FIELD_NAME));
    record_text(&journal->common, "CORDON_OWNER", message_text(spec, FIELD_OWNER));
    record_text(&journal->common, "CORDON_AGENT", message_text(spec, FIELD_AGENT) ?: spec->size > 0 ? "" : NULL);
    record_text(&journal->common, "CORDON_PROFILE", message_text(spec, FIELD_PROFILE));
    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_LABEL)
            record_text(&journal->common, "CORDON_LABEL", value.data);
    /* journald may look for the unit of a process that has already gone. From root, it takes our word. */
    if (geteuid() == 0 && spec->size > 0)
        buffer_printf(&journal->common.fields, "OBJECT_SYSTEMD_UNIT=cordon-task-%s.service\n",
                      message_text(spec, FIELD_TASK) ?: "");
    if (journal->common.fields.failed)
        return -ENOMEM;

    if (event) {
        int r = sd_event_add_time(event, &journal->retry, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_retry, journal);
        if (r < 0)
            return r;
    }
    *ret = TAKE_PTR(journal);
    return 0;
}

Journal *journal_free(Journal *journal) {
    if (!journal)
        return NULL;
    sd_event_source_disable_unref(journal->retry);
    buffer_done(&journal->queue);
    record_done(&journal->common);
    fd_close(journal->fd);
    free(journal);
    return NULL;
}

void journal_write(Journal *journal, Record *record) {
    /* journald may have caught up since the last try. */
    if (journal->queue.size + record->fields.size > JOURNAL_QUEUE_MAX / 2)
        (void) send_queue(journal);
    if (!enqueue(journal, record))
        journal->lost++;
    if (!send_queue(journal) || journal->lost > 0)
        retry_later(journal, RETRY_USEC);
}

bool journal_is_behind(const Journal *journal) {
    return journal->queue.size > JOURNAL_QUEUE_MAX / 2;
}

void journal_count_lost(Journal *journal, uint64_t count) {
    journal->lost += count;
    /* Not at once, or a flood of dropped records would become a flood of "lost" ones. */
    retry_later(journal, USEC_PER_SEC);
}

uint64_t journal_flush(Journal *journal, uint64_t timeout_usec) {
    uint64_t deadline = saturating_add(now_usec(CLOCK_MONOTONIC), timeout_usec);

    while (!drain(journal) && now_usec(CLOCK_MONOTONIC) < deadline)
        (void) poll(NULL, 0, RETRY_USEC / USEC_PER_MSEC);
    return journal->queued + journal->lost;
}
