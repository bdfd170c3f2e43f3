/* The gate's approval queue, with held connections. The test is cordond, and the rest of the gate. */

#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "gate/warden.h"
#include "unit.h"

static Gate gate;
static Warden warden;
static Stream daemon_end;
static Verdict last;
static unsigned allowed, refused;

void connection_start(Gate *from, int fd, const Target *target, const Verdict *verdict) {
    last = *verdict;
    ++*(verdict_allows(verdict) ? &allowed : &refused);
    fd_close(fd);
}

void intercept_advance(Session *session) {
    fail();
}

void record_request(Record *record, const Exchange *exchange) {
    fail();
}

void describe_request(const Exchange *exchange, Buffer *buffer) {
    fail();
}

static int set_up(void **state) {
    int pair[2];

    allowed = refused = 0;
    gate = (Gate){.limits = limits_default(), .warden = &warden};
    warden = (Warden){&gate, strdup("task")};
    TAILQ_INIT(&warden.questions);
    TAILQ_INIT(&warden.permits);
    if (directory_make(state) < 0 || sd_event_new(&gate.event) < 0 ||
        journal_new(path_in(state, "none").text, "test", &(Message){.body = ""}, NULL, &gate.reporter.journal) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    daemon_end = stream_new(pair[0], MIB, false);
    return link_new(gate.event, stream_new(pair[1], MIB, false), NULL, NULL, NULL, &warden.control);
}

static int tear_down(void **state) {
    questions_close(&warden);
    link_free(warden.control);
    stream_done(&daemon_end);
    journal_free(gate.reporter.journal);
    sd_event_unref(gate.event);
    free(warden.task);
    return directory_remove(state);
}

/* Returns the task's end. */
static int hold(const char *host, const char *rule) {
    Verdict verdict = verdict_new(REASON_ASK, "%s", rule);
    Target target;
    int pair[2];

    assert_true(target_set(&target, host, strlen(host), 443));
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    inspection_hold(&gate, pair[0], &target, &verdict);
    return pair[1];
}

static void approve_for_task(uint64_t number) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_DECISION, number);
    Message message;

    draft_number(&draft, FIELD_APPROVED, 1);
    draft_number(&draft, FIELD_LASTING, 1);
    assert_int_equal(draft_seal(&draft, 0), 0);
    assert_true(message_parse(buffer_data(&draft.buffer), draft.buffer.size, MIB, &message) > 0);
    questions_take_decision(&warden, &message);
}

static void expect_message(MessageType type, uint64_t number) {
    Message message;

    assert_true(stream_receive(&daemon_end, 10 * USEC_PER_SEC, &message) >= 0);
    assert_int_equal(message.type, type);
    assert_int_equal(message.id, number);
}

static void a_lasting_approval_covers_one_rule_on_one_host(void **state) {
    close(hold("a.test", "one"));
    close(hold("a.test", "one"));
    close(hold("b.test", "one"));
    close(hold("a.test", "two"));
    approve_for_task(1);
    approve_for_task(1);
    close(hold("a.test", "one"));
    assert_int_equal(allowed, 3);
    assert_int_equal(warden.question_count, 2);

    questions_deny_all(&warden, "nobody is left");
    assert_int_equal(refused, 2);
    assert_string_equal(last.rule, "two, and nobody is left");
}

static void a_rule_whose_text_was_cut_is_approved_only_once(void **state) {
    AUTO(buffer_done) Buffer rule = {0};

    buffer_printf(&rule, "%0*d", (int) sizeof(last.rule), 1);
    close(hold("a.test", buffer_data(&rule)));
    approve_for_task(1);
    close(hold("a.test", buffer_data(&rule)));
    assert_int_equal(allowed, 1);
    assert_int_equal(warden.question_count, 1);
}

static void no_answer_in_time_means_no(void **state) {
    gate.limits.of[LIMIT_APPROVAL] = USEC_PER_MSEC;
    int task = hold("a.test", "rule");

    while (refused == 0)
        assert_true(sd_event_run(gate.event, 10 * USEC_PER_SEC) > 0);
    assert_contains(last.rule, "ApprovalTimeoutSec=");
    expect_message(MESSAGE_ASK, 1);
    expect_message(MESSAGE_WITHDRAW, 1);
    approve_for_task(1);
    assert_int_equal(allowed, 0);
    close(task);
}

static void only_64_wait_at_once(void **state) {
    for (int i = 0; i < 65; i++)
        close(hold("a.test", "rule"));
    assert_int_equal(refused, 1);
    assert_contains(last.rule, "64 others");
}

static void asking_and_giving_up_without_end_is_refused(void **state) {
    uint64_t number = 0;

    while (refused == 0) {
        assert_in_range(++number, 1, 1000);
        close(hold("a.test", "rule"));
        while (warden.question_count > 0)
            assert_true(sd_event_run(gate.event, 10 * USEC_PER_SEC) > 0);
    }
    assert_true(number > 128);
    assert_contains(last.rule, "too often");
    expect_message(MESSAGE_ASK, 1);
    expect_message(MESSAGE_WITHDRAW, 1);
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_lasting_approval_covers_one_rule_on_one_host),
        test(a_rule_whose_text_was_cut_is_approved_only_once),
        test(no_answer_in_time_means_no),
        test(only_64_wait_at_once),
        test(asking_and_giving_up_without_end_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
