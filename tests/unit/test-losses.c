/* Budgets, and a journald that dies, against sockets that stand in for its own. */

#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "audit/journal.h"
#include "base/fd.h"

#define NOTES_MAX 4000

typedef struct Rig {
    void **state;
    int socket;
    Journal *journal;
    unsigned written, lives, copies[NOTES_MAX];
    uint64_t bytes, lost;
    Buffer reasons;
} Rig;

static void rig_done(Rig *rig) {
    fd_close(rig->socket);
    journal_free(rig->journal);
    buffer_done(&rig->reasons);
}

/* The clock may not tick between two lives, so each gets a time of its own. */
static void renew(Rig *rig, const char *name) {
    const struct timespec times[2] = {{0, 0}, {++rig->lives, 0}};

    fd_close(open(path_in(rig->state, name).text, O_CREAT | O_RDONLY | O_CLOEXEC, 0600));
    assert_int_equal(utimensat(AT_FDCWD, path_in(rig->state, name).text, times, 0), 0);
}

static void open_socket(Rig *rig) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path_in(rig->state, "socket").text);
    unlink(address.sun_path);
    rig->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(rig->socket, (struct sockaddr *) &address, sizeof(address)), 0);
    renew(rig, "socket");
}

static Rig rig_new(void **state, uint64_t records_max, uint64_t bytes_max, bool is_strict) {
    Rig rig = {state};

    open_socket(&rig);
    renew(&rig, "io.systemd.journal");
    assert_int_equal(journal_new(path_in(state, "socket").text, "test", &(Message){.body = ""}, NULL, &rig.journal), 0);
    journal_guard(rig.journal, &(JournalTerms){records_max, bytes_max, JOURNAL_QUEUE_MAX, is_strict});
    return rig;
}

static void write_notes(Rig *rig, unsigned count, Portion portion, int width) {
    while (count-- > 0) {
        Record record = record_new(AUDIT_NOTE, "%-*u", width, rig->written++);

        record.portion = portion;
        journal_write(rig->journal, &record);
    }
}

static bool take_one(Rig *rig, bool writes) {
    char record[4096] = "";

    ssize_t size = recv(rig->socket, record, sizeof(record) - 1, 0);
    const char *count = strstr(record, "CORDON_COUNT="), *reason = strstr(record, "CORDON_REASON=");
    if (size > 0 && writes && count && reason) {
        rig->lost += strtoull(strchr(count, '=') + 1, NULL, 10);
        buffer_append(&rig->reasons, strchr(reason, '=') + 1, strcspn(strchr(reason, '='), "\n"));
    } else if (size > 0 && writes) {
        rig->copies[strtoul(strchr(record, '=') + 1, NULL, 10) % NOTES_MAX]++;
        rig->bytes += (uint64_t) size;
    }
    return size >= 0;
}

static void take_all(Rig *rig) {
    for (bool took = true; took;)
        for (took = journal_flush(rig->journal, 0) > 0; take_one(rig, true);)
            took = true;
}

static unsigned arrived(const Rig *rig) {
    unsigned count = 0;

    for (unsigned i = 0; i < rig->written; i++)
        count += rig->copies[i] > 0;
    return count;
}

static void a_flood_of_one_kind_is_counted_and_leaves_room_for_the_others(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state, 1000, UNLIMITED, false);

    write_notes(&rig, 2000, PORTION_FILES, 0);
    write_notes(&rig, 400, PORTION_PROGRAMS, 0);
    write_notes(&rig, 1000, PORTION_NONE, 0);
    take_all(&rig);
    assert_int_equal(arrived(&rig), 350 + 400 + 1000);
    assert_int_equal(rig.lost, 2000 - 350);
    assert_string_equal(buffer_data(&rig.reasons), "budget\n");
    assert_true(journal_is_spent(rig.journal, PORTION_FILES) && !journal_is_spent(rig.journal, PORTION_PROGRAMS));
    assert_null(journal_overrun(rig.journal));
}

static void all_portions_together_stay_within_the_bytes(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state, UNLIMITED, 200 * KIB, false);

    for (Portion portion = PORTION_NONE + 1; portion < PORTION_COUNT; portion++)
        write_notes(&rig, 100, portion, 2000);
    take_all(&rig);
    assert_in_range(rig.bytes, 180 * KIB, 200 * KIB);
    assert_int_equal(arrived(&rig) + rig.lost, rig.written);
}

static void what_a_full_queue_drops_is_charged_and_leaves_room_for_cordons_own_records(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state, 5000, UNLIMITED, false);

    write_notes(&rig, 2001, PORTION_PROGRAMS, 3000);
    assert_true(journal_is_spent(rig.journal, PORTION_PROGRAMS));
    write_notes(&rig, 1, PORTION_NONE, 3000);
    take_all(&rig);
    assert_int_equal(rig.copies[2001], 1);
    assert_int_equal(arrived(&rig) + rig.lost, rig.written);
    assert_string_equal(buffer_data(&rig.reasons), "budget\njournal\n");
}

static void a_strict_writer_loses_nothing_over_its_budget_and_says_so(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state, 100, UNLIMITED, true);

    write_notes(&rig, 35, PORTION_FILES, 0);
    assert_null(journal_overrun(rig.journal));
    write_notes(&rig, 10, PORTION_FILES, 0);
    assert_string_equal(journal_overrun(rig.journal), "it used up its audit budget for files");
    take_all(&rig);
    assert_int_equal(arrived(&rig), 45);
    assert_int_equal(rig.reasons.size, 0);
}

static void a_restart_after_all_was_written_changes_nothing(void **state) {
    for (int is_strict = 0; is_strict < 2; is_strict++) {
        AUTO(rig_done) Rig rig = rig_new(state, UNLIMITED, UNLIMITED, is_strict);

        write_notes(&rig, 30, PORTION_FILES, 0);
        take_all(&rig);
        renew(&rig, "io.systemd.journal");
        write_notes(&rig, 30, PORTION_FILES, 0);
        take_all(&rig);
        for (unsigned i = 0; i < rig.written; i++)
            assert_int_equal(rig.copies[i], 1);
        assert_int_equal(rig.reasons.size, 0);
    }
}

/* It dies with one datagram in its hands, or its socket goes with all that it holds. */
static void what_a_dying_journald_takes_with_it_is_reported_or_sent_again(void **state) {
    uint64_t seed = 5;
    unsigned gaps = 0;

    for (int round = 0; round < 200; round++) {
        bool is_strict = round % 2;
        AUTO(rig_done) Rig rig = rig_new(state, UNLIMITED, UNLIMITED, is_strict);

        for (uint32_t steps = random_below(&seed, 30); steps > 0; steps--) {
            write_notes(&rig, random_below(&seed, 8), PORTION_FILES, 0);
            for (uint32_t takes = random_below(&seed, 12); takes > 0; takes--)
                take_one(&rig, true);
            (void) journal_flush(rig.journal, 0);
        }
        bool closes = random_below(&seed, 2);
        take_one(&rig, false);
        if (closes)
            fd_close(rig.socket);
        for (int look = 0; look < 3; look++)
            (void) journal_flush(rig.journal, 0);
        if (closes)
            open_socket(&rig);
        renew(&rig, "io.systemd.journal");
        take_all(&rig);

        gaps += arrived(&rig) < rig.written;
        if (is_strict)
            assert_true(arrived(&rig) == rig.written && rig.reasons.size == 0);
        else if (arrived(&rig) < rig.written)
            assert_string_equal(buffer_data(&rig.reasons), "journal-restart\n");
    }
    assert_in_range(gaps, 10, 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_directory(a_flood_of_one_kind_is_counted_and_leaves_room_for_the_others),
        test_in_directory(all_portions_together_stay_within_the_bytes),
        test_in_directory(what_a_full_queue_drops_is_charged_and_leaves_room_for_cordons_own_records),
        test_in_directory(a_strict_writer_loses_nothing_over_its_budget_and_says_so),
        test_in_directory(a_restart_after_all_was_written_changes_nothing),
        test_in_directory(what_a_dying_journald_takes_with_it_is_reported_or_sent_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
