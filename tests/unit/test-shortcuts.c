/* Libraries that are loaded late, the relay between pipes, and the timeline of a start. */

#include "unit.h"

#include <fcntl.h>
#include <math.h>

#include "base/fd.h"
#include "base/library.h"
#include "base/relay.h"
#include "unit/timeline.h"

#define PRESENT(X) X(floor) X(ceil)
#define PARTLY(X) X(relay_open) X(floor)
LIBRARY(maths, "libm.so.6", PRESENT)
LIBRARY(lacking, "libm.so.6", PARTLY)
LIBRARY(absent, "libcordon-absent.so.1", PRESENT)

static void a_library_is_loaded_whole_or_the_error_names_what_is_missing(void **state) {
    Error error;

    for (int attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(maths_load(&error), 0);
        assert_true(maths.floor(1.5) < maths.ceil(1.5));
        assert_true(lacking_load(&error) < 0);
        assert_contains(error.message, "relay_open");
        assert_true(absent_load(&error) < 0);
        assert_contains(error.message, "cannot load libcordon-absent.so.1");
    }
}

static void a_relay_keeps_the_order_of_what_a_full_pipe_has_not_taken(void **state) {
    AUTO(buffer_done) Buffer received = {0};
    AUTO(relay_done) Relay relay = RELAY_NONE;
    static uint32_t sent[8 * KIB];
    int from[2], to[2];

    for (uint32_t i = 0; i < ELEMENTSOF(sent); i++)
        sent[i] = i;
    assert_true(pipe2(from, O_NONBLOCK) == 0 && pipe2(to, O_NONBLOCK) == 0 && fcntl(to[0], F_SETPIPE_SZ, 1) > 0);
    assert_int_equal(relay_open(&relay, from[0]), 0);
    assert_true(relay_fill(&relay, from[0]) < 0 && errno == EAGAIN);

    assert_int_equal(fd_write_all(from[1], sent, sizeof(sent) - 4), 0);
    assert_int_equal(relay_fill(&relay, from[0]), sizeof(sent) - 4);
    assert_int_equal(fd_write_all(from[1], &sent[ELEMENTSOF(sent) - 1], 4), 0);
    assert_true(relay_drain(&relay, to[1]) > 0);
    assert_true(fd_read_some(to[0], &received, sizeof(sent)) > 0);

    assert_int_equal(relay_take_rest(&relay, from[0], &received), 0);
    assert_int_equal(received.size, sizeof(sent));
    assert_memory_equal(buffer_data(&received), sent, sizeof(sent));

    closep(&from[1]);
    assert_int_equal(relay_fill(&relay, from[0]), 0);
}

static void a_timeline_adds_up_and_never_runs_backwards(void **state) {
    Timeline timeline = {0};

    timeline_book_until(&timeline, STEP_QUEUE, 100);
    timeline_book_until(&timeline, STEP_ROOT, 130);
    timeline_book_until(&timeline, STEP_GATE, 120);
    timeline_book_until(&timeline, STEP_ROOT, 135);
    assert_int_equal(timeline.usec[STEP_QUEUE], 0);
    assert_int_equal(timeline.usec[STEP_GATE], 0);
    assert_int_equal(timeline.usec[STEP_ROOT], 35);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_is_loaded_whole_or_the_error_names_what_is_missing),
        cmocka_unit_test(a_relay_keeps_the_order_of_what_a_full_pipe_has_not_taken),
        cmocka_unit_test(a_timeline_adds_up_and_never_runs_backwards),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
