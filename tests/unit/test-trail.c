#include "records.h"

#include <errno.h>

#include "trail/metrics.h"
#include "trail/order.h"
#include "trail/query.h"

#define ROOT "_UID=0|_GID=0|_PID=100|"
#define KEEPER "_UID=61200|_PID=100|"
#define GATE "_UID=61300|_PID=200|"
#define OLD_START ROOT "CORDON_EVENT=start|CORDON_OWNER_UID=1000|CORDON_KEEPER_UID=61200|CORDON_GATE_UID=61300"
#define START OLD_START "|CORDON_GATE_PID=200"
#define CONNECT "CORDON_EVENT=connect"

static int judge_make(void **state) {
    Judge *judge = *state = malloc(sizeof(Judge));

    *judge = (Judge){json_object(), VIEWER_ALL};
    return 0;
}

static int judge_remove(void **state) {
    json_decref(((Judge *) *state)->tasks);
    free(*state);
    return 0;
}
#define test_with_judge(test) cmocka_unit_test_setup_teardown(test, judge_make, judge_remove)

static Judgement judge(void **state, const char *fields) {
    char all[512];
    Judgement judgement;

    snprintf(all, sizeof(all), "%s|_BOOT_ID=one|_TRANSPORT=journal|CORDON_TASK=" TASK_ID, fields);
    Envelope envelope = envelope_of(all);
    assert_int_equal(judge_entry(*state, &envelope, &judgement), 0);
    return judgement;
}

static Judgement judge_number(void **state, const char *writer, unsigned number) {
    char fields[256];

    snprintf(fields, sizeof(fields), "%s" CONNECT "|CORDON_SEQUENCE=%u", writer, number);
    return judge(state, fields);
}

static void only_the_named_processes_write_and_only_between_start_and_stop(void **state) {
    static const char *const forgeries[] = {
        "_UID=1000|_PID=100|" CONNECT,              /* another user */
        "_UID=61200|_PID=101|" CONNECT,             /* a command of the task */
        "_UID=61300|_PID=201|" CONNECT,             /* the next holder of the gate's UID */
        "_UID=61300|_PID=100|" CONNECT,             /* one's UID and the other's PID */
        "_PID=100|" CONNECT,                        /* nobody knows who */
        KEEPER CONNECT "|_BOOT_ID=two",             /* the same numbers after a reboot */
        KEEPER CONNECT "|CORDON_TASK=zzzzzzzzzzzz", /* for another task */
        ROOT CONNECT "|_TRANSPORT=stdout",          /* what a root service printed */
        "_UID=0|_GID=1000|_PID=300|" CONNECT,       /* what a user had a set-user-ID program print */
        "_UID=0|_GID=1000|_PID=300|CORDON_EVENT=stop",
        KEEPER "CORDON_EVENT=stop",
        KEEPER "CORDON_EVENT=start|CORDON_KEEPER_UID=1000",
        GATE "CORDON_EVENT=exec|SYSLOG_IDENTIFIER=cordon-keeper",
    };

    assert_false(judge(state, KEEPER CONNECT).shown);
    assert_true(judge(state, START).shown);
    for (size_t i = 0; i < ELEMENTSOF(forgeries); i++)
        if (judge(state, forgeries[i]).shown)
            fail_msg("believed: %s", forgeries[i]);
    assert_true(judge(state, KEEPER CONNECT).shown);
    assert_true(judge(state, GATE CONNECT).shown);
    assert_true(judge(state, ROOT "CORDON_EVENT=stop").shown);
    assert_false(judge(state, KEEPER CONNECT).shown);
    assert_false(judge(state, GATE CONNECT).shown);
}

static void a_gate_without_a_known_pid_goes_by_its_unit_until_it_dies(void **state) {
    judge(state, OLD_START);
    assert_true(judge(state, GATE CONNECT).shown);
    assert_true(judge(state, GATE CONNECT "|_SYSTEMD_UNIT=cordon-gate-" TASK_ID ".service").shown);
    assert_false(judge(state, GATE CONNECT "|_SYSTEMD_UNIT=cordon-gate-zzzzzzzzzzzz.service").shown);
    assert_true(judge(state, KEEPER "CORDON_EVENT=gate-exit").shown);
    assert_false(judge(state, GATE CONNECT).shown);
}

static void look_ahead(void **state, json_t *started, const char *fields) {
    char all[512];

    snprintf(all, sizeof(all), "%s|_BOOT_ID=one|_TRANSPORT=journal|CORDON_TASK=" TASK_ID, fields);
    Envelope envelope = envelope_of(all);
    assert_int_equal(judge_look_ahead(*state, started, &envelope), 0);
}

static void roots_stop_record_stands_in_for_a_start_record_that_is_gone(void **state) {
#define STOP "CORDON_EVENT=stop|CORDON_KEEPER_UID=61200|CORDON_KEEPER_PID=100"
    json_auto_t *started = json_object();

    look_ahead(state, started, KEEPER STOP);
    look_ahead(state, started, START);
    look_ahead(state, started, "_UID=0|_PID=300|" STOP);
    assert_false(judge(state, KEEPER CONNECT).shown);

    look_ahead(state, started, "_UID=0|_PID=300|" STOP);
    assert_int_equal(judge_number(state, KEEPER, 8).missing, 7);
    assert_false(judge(state, "_UID=61200|_PID=300|" CONNECT).shown);
    assert_false(judge(state, GATE CONNECT).shown);
}

static void a_viewer_sees_their_own_tasks_whatever_a_keeper_claims(void **state) {
    Judge *alice = *state;
    Judgement judgement;

    alice->viewer = 1001;
    assert_false(judge(state, START).shown);
    assert_false(judge(state, KEEPER CONNECT "|CORDON_OWNER_UID=1001").shown);
    assert_false(judge(state, ROOT "CORDON_EVENT=approval|CORDON_OWNER_UID=1001").shown);
    alice->viewer = 1000;
    assert_true(judge(state, KEEPER CONNECT).shown);
    assert_true(judge(state, ROOT "CORDON_EVENT=stop").shown);

    static const struct {
        const char *fields;
        bool shown;
    } refusals[] = {{ROOT "CORDON_OWNER_UID=1000", true},
                    {ROOT "CORDON_OWNER_UID=1001", false},
                    {ROOT "CORDON_CALLER_UID=1000", false},
                    {"_UID=1000|_PID=5|CORDON_OWNER_UID=1000", false}};
    for (size_t i = 0; i < ELEMENTSOF(refusals); i++) {
        Envelope envelope = envelope_of(refusals[i].fields);

        envelope_add(&envelope, BYTES("_TRANSPORT=journal"));
        envelope_add(&envelope, BYTES("CORDON_EVENT=refusal"));
        assert_int_equal(judge_entry(alice, &envelope, &judgement), 0);
        assert_int_equal(judgement.shown, refusals[i].shown);
    }
}

static void each_writer_has_its_own_numbers_and_a_repeat_is_dropped(void **state) {
    judge(state, START);
    assert_false(judge(state, START).shown);
    assert_int_equal(judge_number(state, KEEPER, 3).missing, 2);
    assert_int_equal(judge_number(state, GATE "SYSLOG_IDENTIFIER=cordon-keeper|", 900).missing, 899);
    assert_int_equal(judge_number(state, KEEPER "SYSLOG_IDENTIFIER=cordon-recorder|", 1).missing, 0);
    assert_false(judge_number(state, "_UID=1000|_PID=7|", 900).shown);
    assert_true(judge_number(state, KEEPER, 4).shown);
    assert_false(judge_number(state, KEEPER, 4).shown);

    /* Sent again after journald died: what had not arrived is shown, once. */
    assert_true(judge_number(state, KEEPER, 1).shown);
    assert_true(judge_number(state, KEEPER, 2).shown);
    assert_false(judge_number(state, KEEPER, 2).shown);
    assert_false(judge_number(state, KEEPER, 3).shown);
    assert_int_equal(judge_number(state, KEEPER, 5).missing, 0);
}

static void records_that_were_skipped_on_purpose_are_no_gap(void **state) {
    judge(state, START);
    judge_resume(*state);
    assert_int_equal(judge_number(state, KEEPER, 50).missing, 0);
    assert_int_equal(judge_number(state, KEEPER, 52).missing, 1);
    ((Judge *) *state)->skipping = true;
    assert_int_equal(judge_number(state, KEEPER, 99).missing, 0);
    judge_forget_other_boots(*state, "two");
    assert_false(judge_number(state, KEEPER, 100).shown);
}

static void a_record_keeps_its_released_form(void **state) {
    json_auto_t *record = record_at(5, "file|PATH=a\033[2J\xff|LABEL=k=v=w|ID=mine|TIME_USEC=9|TASK=other|LABELS=x");

    assert_int_equal(entry_record_add(record, BYTES("MESSAGE=Two\nlines")), 0);
    assert_int_equal(entry_record_add(record, BYTES("_CMDLINE=private")), 0);
    AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);
    assert_string_equal(text, "{\"id\":\"" TASK_ID "\",\"time_usec\":5,\"labels\":{\"k\":\"v=w\"},\"event\":\"file\","
                              "\"path\":\"a\\\\x1b[2J\\\\xff\",\"message\":\"Two\\\\nlines\"}");
}

static void a_field_that_repeats_is_also_a_list(void **state) {
    json_auto_t *record = record_at(5, "start|VOLUME=a:/a|VOLUME=b:/b"), *both = json_pack("[ss]", "a:/a", "b:/b");

    assert_true(json_equal(json_object_get(record, "volumes"), both));
}

static void a_records_time_is_the_kernels_but_never_after_its_arrival(void **state) {
    Envelope plain = envelope_of("_SOURCE_REALTIME_TIMESTAMP=80");
    Envelope seen = envelope_of("_SOURCE_REALTIME_TIMESTAMP=80|CORDON_TIME_USEC=70");

    assert_int_equal(envelope_time(&plain, 90), 80);
    assert_int_equal(envelope_time(&seen, 90), 70);
    assert_int_equal(envelope_time(&seen, 60), 60);
}

static void what_the_kernel_saw_moves_ahead_but_not_of_its_command(void **state) {
    static const char *const expected[] = {"command", "exec", "file", "connect", "note"};
    AUTO(order_done) Order order = {0};

    order_put(&order, record_at(20, "command|HANDLE=1"), 1, false);
    order_put(&order, record_at(40, "connect"), 1, false);
    order_put(&order, record_at(10, "exec|HANDLE=1"), 1, true);
    order_put(&order, record_at(30, "file|HANDLE=1"), 1, true);
    order_put(&order, record_at(5, "note"), 1, false);
    assert_false(order_is_full(&order));
    for (size_t i = 0; i < ELEMENTSOF(expected); i++) {
        json_auto_t *record = order_take(&order);

        assert_string_equal(member_text(record, "event"), expected[i]);
    }
    assert_null(order_take(&order));

    order_put(&order, record_at(1, "note"), 9 * MIB, false);
    assert_true(order_is_full(&order));
}

static void filters_of_one_kind_are_alternatives_and_all_kinds_must_hold(void **state) {
    json_auto_t *record = record_at(50, "connect|VERDICT=deny|HOST=no.test|HANDLE=2|OWNER=al|AGENT=a|LABEL=k=\tv");
    static const struct {
        const char *options[3][2];
        bool matches;
    } cases[] = {
        {{{"Events", "dns"}, {"Events", "connect"}, {"Denied", "yes"}}, true},
        {{{"Events", "dns"}, {"Denied", "yes"}}, false},
        {{{"SinceUSec", "50"}, {"UntilUSec", "50"}}, true},
        {{{"SinceUSec", "51"}}, false},
        {{{"UntilUSec", "49"}}, false},
        {{{"Owner", "1000"}, {"Agent", "a"}, {"Host", "NO.test"}}, true},
        {{{"Owner", "al"}, {"Labels", "k=\tv"}, {"Handle", "2"}}, true},
        {{{"Labels", "k=\tv"}, {"Labels", "other="}}, false},
        {{{"Process", "2"}}, false},
    };
    Error error;

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(query_done) Query query = query_new(TASK_ID, 0, VIEWER_ALL);

        for (size_t j = 0; j < 3 && cases[i].options[j][0]; j++)
            assert_int_equal(query_set(&query, cases[i].options[j][0], cases[i].options[j][1], &error), 0);
        assert_int_equal(query_check(&query, &error), 0);
        assert_int_equal(query_covers(&query, record, 1000) && query_selects(&query, record), cases[i].matches);
    }
}

static void a_bad_filter_is_named(void **state) {
    AUTO(query_done) Query query = query_new(NULL, 0, VIEWER_ALL);
    Error error;

    assert_int_equal(query_set(&query, "Event", "dns", &error), -EINVAL);
    assert_contains(error.message, "Events");
    assert_int_equal(query_set(&query, "Handle", "01", &error), -EINVAL);
    assert_int_equal(query_set(&query, "Handle", "1", &error), 0);
    assert_int_equal(query_check(&query, &error), -EINVAL);
    assert_contains(error.message, "within a task");
    for (int i = 0; i < 64; i++)
        assert_int_equal(query_set(&query, "Host", "h", &error), 0);
    assert_int_equal(query_set(&query, "Host", "h", &error), -EINVAL);
}

static void count(json_t *counts, uint64_t owner, const char *fields) {
    json_auto_t *record = record_at(1, "%s|OWNER=al|PROFILE=p", fields);

    assert_int_equal(metrics_count(counts, record, owner), 0);
}

static void metrics_add_up_and_stay_with_their_owner(void **state) {
    AUTO(buffer_done) Buffer all = {0}, own = {0};
    json_auto_t *counts = json_object();

    count(counts, 1000, "start|STARTUP_USEC=100000");
    count(counts, 1000, "start|STARTUP_USEC=100001");
    count(counts, 1001, "start");
    count(counts, 1000, "lost|COUNT=7");
    count(counts, 1000, "lost|COUNT=0");
    count(counts, 1000, "syscall|VERDICT=deny|COUNT=5|PRIORITY=4");
    count(counts, 1000, "syscall|VERDICT=deny|COUNT=9|PRIORITY=6");
    count(counts, 1001, "limit|LIMIT=a\"}\\b");
    count(counts, 1000, "stop|RESULT=timeout|CPU_USEC=1500000");
    count(counts, UNLIMITED, "refusal|VERDICT=deny|CALLER=eve|ERROR=io.cordon1.Error.Busy|COUNT=3");
    metrics_format(counts, VIEWER_ALL, &all);
    metrics_format(counts, 1000, &own);

#define AL "{owner=\"al\",profile=\"p\""
    static const char *const lines[] = {
        "\ncordon_tasks_started_total" AL "} 3\n",
        "\ncordon_task_start_seconds_bucket" AL ",le=\"0.05\"} 0\n",
        "\ncordon_task_start_seconds_bucket" AL ",le=\"0.1\"} 1\n",
        "\ncordon_task_start_seconds_bucket" AL ",le=\"0.25\"} 2\n",
        "\ncordon_task_start_seconds_sum" AL "} 0.200001\n",
        "\ncordon_task_start_seconds_count" AL "} 2\n",
        "\ncordon_denials_total" AL ",event=\"connect\"} 0\n",
        "\ncordon_denials_total" AL ",event=\"syscall\"} 5\n",
        "\ncordon_limit_hits_total" AL ",limit=\"a___b\"} 1\n",
        "\ncordon_lost_records_total" AL "} 8\n",
        "\ncordon_task_cpu_seconds_total" AL "} 1.500000\n",
        "\ncordon_refusals_total{caller=\"eve\",error=\"Busy\"} 3\n",
    };
    for (size_t i = 0; i < ELEMENTSOF(lines); i++)
        assert_contains(buffer_data(&all), lines[i]);
    assert_contains(buffer_data(&own), "\ncordon_tasks_started_total" AL "} 2\n");
    assert_lacks(buffer_data(&own), "eve\"");
    assert_lacks(buffer_data(&own), "a___b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_judge(only_the_named_processes_write_and_only_between_start_and_stop),
        test_with_judge(a_gate_without_a_known_pid_goes_by_its_unit_until_it_dies),
        test_with_judge(roots_stop_record_stands_in_for_a_start_record_that_is_gone),
        test_with_judge(a_viewer_sees_their_own_tasks_whatever_a_keeper_claims),
        test_with_judge(each_writer_has_its_own_numbers_and_a_repeat_is_dropped),
        test_with_judge(records_that_were_skipped_on_purpose_are_no_gap),
        cmocka_unit_test(a_record_keeps_its_released_form),
        cmocka_unit_test(a_field_that_repeats_is_also_a_list),
        cmocka_unit_test(a_records_time_is_the_kernels_but_never_after_its_arrival),
        cmocka_unit_test(what_the_kernel_saw_moves_ahead_but_not_of_its_command),
        cmocka_unit_test(filters_of_one_kind_are_alternatives_and_all_kinds_must_hold),
        cmocka_unit_test(a_bad_filter_is_named),
        cmocka_unit_test(metrics_add_up_and_stay_with_their_owner),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
