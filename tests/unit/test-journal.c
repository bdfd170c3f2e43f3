/* Records and their queue, against a socket that stands in for journald's. */

#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "audit/journal.h"
#include "base/fd.h"

static int listen_in(void **state) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", (const char *) *state);
    unlink(address.sun_path);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, (struct sockaddr *) &address, sizeof(address)), 0);
    return fd;
}

static Journal *journal_in(void **state, sd_event *event) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Journal *journal;
    Message spec;

    draft_text(&draft, FIELD_TASK, "abc123");
    draft_text(&draft, FIELD_OWNER, "root");
    draft_text(&draft, FIELD_PROFILE, "default");
    draft_text(&draft, FIELD_LABEL, "team=a\nb");
    assert_int_equal(draft_seal(&draft, 0), 0);
    assert_true(message_parse(buffer_data(&draft.buffer), draft.buffer.size, MIB, &spec) > 0);
    assert_int_equal(journal_new(path_in(state, "socket").text, "tester", &spec, event, &journal), 0);
    return journal;
}

/* Gives the next record with a newline before it, so that "\nFIELD=" finds any field. */
static bool receive(int fd, Buffer *record) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control;

    buffer_truncate(record, 0);
    buffer_append_string(record, "\n");
    struct msghdr header = {.msg_iov = &(struct iovec){buffer_reserve(record, 256 * KIB), 256 * KIB},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof(control)};
    ssize_t n = recvmsg(fd, &header, 0);
    if (n < 0)
        return false;
    buffer_commit(record, (size_t) n);

    if (header.msg_controllen > 0) {
        AUTO_CLOSE int file;

        /* journald takes a file only if it comes alone, and from an ordinary user only if it is sealed. */
        memcpy(&file, CMSG_DATA(&control.header), sizeof(file));
        assert_int_equal(n, 0);
        assert_int_equal(fcntl(file, F_GET_SEALS) & 15, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE);
        assert_int_equal(lseek(file, 0, SEEK_SET), 0);
        assert_int_equal(fd_read_all(file, record, 64 * MIB), 0);
    }
    return true;
}

static uint64_t number_of(const Buffer *record, const char *prefix) {
    const char *found = strstr(buffer_data(record), prefix);

    return found ? strtoull(found + strlen(prefix), NULL, 10) : 0;
}

static void write_note(Journal *journal, int width) {
    Record record = record_new(AUDIT_NOTE, "%*s", width, "A note.");

    journal_write(journal, &record);
}

static void a_record_says_whose_it_is(void **state) {
    static const char *const lines[] = {
        "\nMESSAGE=Blocked 3.\n",     "\nMESSAGE_ID=ba51e8d14ded47ea911f9a378315405f\n",
        "\nCORDON_EVENT=connect\n",   "\nCORDON_TASK=abc123\n",
        "\nCORDON_OWNER=root\n",      "\nCORDON_AGENT=\n",
        "\nCORDON_PROFILE=default\n", "\nCORDON_LABEL=team=a\\nb\n",
        "\nCORDON_SEQUENCE=1\n",      "\nSYSLOG_IDENTIFIER=tester\n",
        "\nCORDON_VERDICT=deny\n",    "\nPRIORITY=4\n",
        "\nCORDON_MEMORY_MAX=5\n",    "\nCORDON_N=infinity\n",
    };
    AUTO_CLOSE int fd = listen_in(state);
    AUTO(journal_freep) Journal *journal = journal_in(state, NULL);
    AUTO(buffer_done) Buffer seen = {0};

    Record record = record_new(AUDIT_CONNECT, "Blocked %d.", 3);
    record_verdict(&record, false, "no rule");
    record_keyed_number(&record, "memory_max", 5);
    record_number(&record, "CORDON_N", UNLIMITED);
    journal_write(journal, &record);
    assert_true(receive(fd, &seen));
    for (size_t i = 0; i < ELEMENTSOF(lines); i++)
        assert_contains(buffer_data(&seen), lines[i]);
}

static void no_value_can_start_a_field(void **state) {
    AUTO(record_done) Record record = record_new(AUDIT_NOTE, "%s", "a\nCORDON_TASK=other");

    record_bytes(&record, "F", BYTES("\0\n\x1b"));
    record_text(&record, "G", NULL);
    assert_string_equal(buffer_data(&record.fields), "MESSAGE=a\\nCORDON_TASK=other\nF=\\x00\\n\\x1b\n");
}

static void every_event_has_a_name_and_an_id_of_its_own(void **state) {
    for (size_t i = 0; i < AUDIT_EVENT_COUNT; i++) {
        assert_int_equal(strlen(audit_events[i].message_id), 32);
        assert_int_equal(strspn(audit_events[i].message_id, "0123456789abcdef"), 32);
        for (size_t k = 0; k < i; k++) {
            assert_string_not_equal(audit_events[i].name, audit_events[k].name);
            assert_string_not_equal(audit_events[i].message_id, audit_events[k].message_id);
        }
    }
}

static void a_long_value_is_cut_and_flagged(void **state) {
    AUTO_CLOSE int fd = listen_in(state);
    AUTO(journal_freep) Journal *journal = journal_in(state, NULL);
    AUTO(buffer_done) Buffer seen = {0};

    for (int over = 0; over < 2; over++) {
        write_note(journal, (int) RECORD_VALUE_MAX + over);
        assert_true(receive(fd, &seen));
        assert_int_equal(strcspn(buffer_data(&seen) + strlen("\nMESSAGE="), "\n"), RECORD_VALUE_MAX);
        assert_int_equal(number_of(&seen, "\nCORDON_TRUNCATED="), over);
    }
}

/* The most that Annotate takes, in bytes that escaping makes four times as long. */
static void a_record_larger_than_the_queue_arrives(void **state) {
    static const char zeroes[64 * KIB];
    AUTO_CLOSE int fd = listen_in(state);
    AUTO(journal_freep) Journal *journal = journal_in(state, NULL);
    AUTO(buffer_done) Buffer seen = {0};

    Record record = record_new(AUDIT_NOTE, "A note.");
    for (int i = 0; i < 32; i++)
        record_bytes(&record, "F", zeroes, sizeof(zeroes));
    journal_write(journal, &record);
    assert_true(receive(fd, &seen));
    assert_in_range(seen.size, 8 * MIB, 9 * MIB);
    assert_int_equal(journal_flush(journal, 0), 0);
}

static void each_record_arrives_or_is_counted_as_lost(void **state) {
    AUTO_CLOSE int fd = listen_in(state);
    AUTO(journal_freep) Journal *journal = journal_in(state, NULL);
    AUTO(buffer_done) Buffer seen = {0};
    uint64_t seed = 10, written = 0, arrived = 0, lost = 0, gaps = 0, sequence = 0;

    for (int flood = 0; flood < 3; flood++) {
        for (int i = 0; i < 1500; i++, written++)
            write_note(journal, (int) random_below(&seed, 10000));
        assert_int_not_equal(journal_flush(journal, 0), 0);

        for (uint64_t left = 1; left > 0;)
            for (left = journal_flush(journal, 0); receive(fd, &seen);) {
                uint64_t next = number_of(&seen, "\nCORDON_SEQUENCE="), count = number_of(&seen, "\nCORDON_COUNT=");

                assert_true(next > sequence);
                gaps += next - sequence - 1;
                sequence = next;
                lost += count;
                arrived += count == 0;
            }
        assert_int_equal(arrived + lost, written);
        assert_int_equal(gaps, lost);
    }
    assert_in_range(lost, 1000, 3000);
}

static void records_wait_for_a_journald_that_is_away(void **state) {
    AUTO(sd_event_unrefp) sd_event *event = NULL;
    AUTO(buffer_done) Buffer seen = {0};

    assert_true(sd_event_new(&event) >= 0);
    AUTO(journal_freep) Journal *journal = journal_in(state, event);

    /* First it has never been there, then it has left its socket behind. */
    for (uint64_t sequence = 1; sequence <= 2; sequence++) {
        write_note(journal, 0);
        for (int retry = 0; retry < 2; retry++)
            assert_int_equal(sd_event_run(event, 60 * USEC_PER_SEC), 1);
        assert_int_equal(journal_flush(journal, USEC_PER_MSEC), 1);

        AUTO_CLOSE int fd = listen_in(state);
        assert_int_equal(sd_event_run(event, 60 * USEC_PER_SEC), 1);
        assert_true(receive(fd, &seen));
        assert_int_equal(number_of(&seen, "\nCORDON_SEQUENCE="), sequence);
    }
}

static void a_callers_losses_are_reported_together(void **state) {
    AUTO(journal_freep) Journal *journal = journal_in(state, NULL);
    AUTO(buffer_done) Buffer seen = {0};

    journal_count_lost(journal, LOSS_BUDGET, 3);
    assert_int_equal(journal_flush(journal, 0), 3);
    journal_count_lost(journal, LOSS_BUDGET, 4);

    AUTO_CLOSE int fd = listen_in(state);
    assert_int_equal(journal_flush(journal, 0), 0);
    assert_true(receive(fd, &seen));
    assert_contains(buffer_data(&seen), "\nCORDON_EVENT=lost\n");
    assert_int_equal(number_of(&seen, "\nCORDON_COUNT="), 7);
    assert_false(receive(fd, &seen));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_directory(a_record_says_whose_it_is),
        cmocka_unit_test(no_value_can_start_a_field),
        cmocka_unit_test(every_event_has_a_name_and_an_id_of_its_own),
        test_in_directory(a_long_value_is_cut_and_flagged),
        test_in_directory(a_record_larger_than_the_queue_arrives),
        test_in_directory(each_record_arrives_or_is_counted_as_lost),
        test_in_directory(records_wait_for_a_journald_that_is_away),
        test_in_directory(a_callers_losses_are_reported_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
