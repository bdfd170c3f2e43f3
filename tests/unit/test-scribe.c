/* From a ring buffer's bytes to records. */

#include "unit.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "audit/ring.h"
#include "audit/scribe.h"
#include "audit/syscalls.h"

#define TAG(number) (1ULL << 63 | (unsigned long long) (number) << 21)

static void collect(Record *record, void *userdata) {
    buffer_append(userdata, buffer_data(&record->fields), record->fields.size);
    buffer_append_string(userdata, record->truncated ? "cut\n\n" : "\n");
    record_done(record);
}

static void feed(Scribe *scribe, Sighting sighting, const char *rest, size_t size) {
    AUTO(buffer_done) Buffer sample = {0};

    buffer_append(&sample, &sighting, sizeof(sighting));
    buffer_append(&sample, rest, size);
    scribe_take(buffer_data(&sample), sample.size, scribe);
}

static void a_program_gets_its_paths_and_its_arguments_quoted(void **state) {
    AUTO(buffer_done) Buffer seen = {0};
    AUTO(scribe_done) Scribe scribe = {collect, &seen, .epoch = 100};

    feed(&scribe,
         (Sighting){.time = 5000,
                    .process = 2,
                    .parent = 1,
                    .handle = 3,
                    .pid = 9,
                    .kind = SIGHTING_EXEC,
                    .flags = SIGHTING_CUT_ARGUMENTS,
                    .sizes = {4, 7, 0},
                    .arguments_at = 12,
                    .arguments_size = 11},
         BYTES("./s\0sh\0bin\0?sh\0\0a b\0cut"));
    assert_string_equal(buffer_data(&seen),
                        "MESSAGE=Process 2 runs /bin/sh: sh '' 'a b' cut\nCORDON_PATH=./s\n"
                        "CORDON_EXECUTABLE=/bin/sh\nCORDON_ARGV=sh '' 'a b' cut\nCORDON_DIRECTORY=/\n"
                        "CORDON_PID=9\nCORDON_PARENT=1\nCORDON_PROCESS=2\nCORDON_HANDLE=3\n"
                        "CORDON_TIME_USEC=105\ncut\n\n");
}

static void a_size_that_leaves_the_sample_is_counted_as_lost(void **state) {
    static const Sighting bad[] = {
        {.sizes = {5}},       {.sizes = {2, 2, 2}},          {.sizes = {1}},
        {.arguments_at = 5},  {.kind = SIGHTING_KIND_COUNT}, {.arguments_at = 2, .arguments_size = UINT32_MAX},
        {.slot = FOLD_SLOTS},
    };
    AUTO(buffer_done) Buffer seen = {0};
    AUTO(scribe_done) Scribe scribe = {collect, &seen};

    for (size_t i = 0; i < ELEMENTSOF(bad); i++)
        feed(&scribe, bad[i], BYTES("a\0b\0"));
    scribe_take("short", 5, &scribe);
    assert_int_equal(scribe.lost, ELEMENTSOF(bad) + 1);
    assert_int_equal(seen.size, 0);
}

static void write_to(Scribe *scribe, const char *name, uint64_t fold, uint64_t displaced) {
    feed(scribe,
         (Sighting){.process = 1,
                    .kind = SIGHTING_WRITE,
                    .flags = SIGHTING_FOLDS,
                    .slot = 7,
                    .fold = fold,
                    .displaced = displaced,
                    .sizes = {2}},
         name, 2);
}

static void repeats_are_written_when_their_fold_is_displaced_or_settled(void **state) {
    AUTO(buffer_done) Buffer seen = {0};
    AUTO(scribe_done) Scribe scribe = {collect, &seen};
    __u64 folds[FOLD_SLOTS] = {[7] = TAG(2) + 1};

    write_to(&scribe, "a", TAG(1), 0);
    write_to(&scribe, "b", TAG(2), TAG(1) + 41);
    assert_contains(buffer_data(&seen),
                    "wrote to /a 41 more times.\nCORDON_OPERATION=write\nCORDON_PATH=/a\nCORDON_COUNT=41\n");
    scribe_settle(&scribe, folds, 0);
    assert_contains(buffer_data(&seen), "wrote to /b 1 more time.\n");
    assert_int_equal(folds[7], 0);
    assert_int_equal(scribe.lost, 0);
}

static void repeats_of_what_was_lost_are_not_put_down_to_another_file(void **state) {
    AUTO(buffer_done) Buffer seen = {0};
    AUTO(scribe_done) Scribe scribe = {collect, &seen};

    write_to(&scribe, "a", TAG(1), 0);
    write_to(&scribe, "c", TAG(3), TAG(2) + 5);
    write_to(&scribe, "e", TAG(5), TAG(4));
    assert_null(strstr(buffer_data(&seen), "more time"));
    assert_int_equal(scribe.lost, 1);
}

static void a_fold_that_begins_while_the_ring_is_drained_is_not_lost(void **state) {
    AUTO(buffer_done) Buffer seen = {0};
    AUTO(scribe_done) Scribe scribe = {collect, &seen};
    __u64 folds[FOLD_SLOTS] = {0};

    scribe_mark(&scribe, folds);
    folds[7] = TAG(1) + 3;
    scribe_settle(&scribe, folds, 0);
    assert_int_equal(folds[7], TAG(1) + 3);

    scribe_mark(&scribe, folds);
    write_to(&scribe, "a", TAG(1), 0);
    scribe_settle(&scribe, folds, 0);
    assert_contains(buffer_data(&seen), "wrote to /a 3 more times.\n");
    /* It was displaced, and began again, before that word was taken. */
    write_to(&scribe, "b", TAG(2), TAG(1) + 8);
    assert_contains(buffer_data(&seen), "wrote to /a 8 more times.\n");
    assert_int_equal(scribe.lost, 0);

    /* This one's Sighting had its chance to come. */
    folds[7] = TAG(3) + 1;
    scribe_mark(&scribe, folds);
    scribe_settle(&scribe, folds, 0);
    assert_int_equal(folds[7], 0);
    assert_int_equal(scribe.lost, 1);
}

static void a_refusal_names_its_call_and_its_rule(void **state) {
    static const char *const cases[][3] = {
        {"bpf", "EPERM", "seccomp's [Refuse @bpf]"},
        {"prlimit64", "EPERM", "seccomp's [Refuse init]"},
        {"prlimit64", "none", "seccomp's [Refuse core-dumps]"},
        {"socket", "EAFNOSUPPORT", "seccomp's Families= or [Refuse @socket-protocols]"},
        {"kcmp", "ENOSYS", "not in seccomp's [Allow]"},
        {"", "ENOSYS", "not in seccomp's [Allow]"},
        {"read", "ENOSYS", "a filter of the process's own"},
        {"bpf", "EIO", "a filter of the process's own"},
    };

    assert_string_equal(syscall_name(SYS_bpf, false), "bpf");
    assert_string_equal(syscall_name(11, true), "execve");
    assert_null(syscall_name(UINT32_MAX, false));
    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_string_equal(syscall_rule(cases[i][0], cases[i][1]), cases[i][2]);
}

static void append_sample(const void *sample, size_t size, void *userdata) {
    buffer_append(userdata, sample, size);
}

static void a_ring_gives_each_sample_whole_and_stops_at_an_unfinished_one(void **state) {
    _Alignas(8) char data[256];
    uint64_t consumed = 0, produced = 0, seed = 3;
    AUTO(ring_done) Ring ring = {&consumed, &produced, data, sizeof(data)};
    AUTO(buffer_done) Buffer sent = {0}, received = {0};

    for (int round = 0; round < 2000; round++) {
        uint32_t size = random_below(&seed, 200), *header = (uint32_t *) (data + produced % sizeof(data));
        bool is_discarded = random_below(&seed, 8) == 0;

        for (size_t i = 0; i < size; i++) {
            char *byte = &data[(produced + BPF_RINGBUF_HDR_SZ + i) % sizeof(data)];

            *byte = (char) random_below(&seed, 256);
            buffer_append(&sent, byte, !is_discarded);
        }
        *header = size | BPF_RINGBUF_BUSY_BIT;
        produced += (BPF_RINGBUF_HDR_SZ + size + 7) / 8 * 8;
        assert_false(ring_drain(&ring, append_sample, &received));
        *header = size | (is_discarded ? BPF_RINGBUF_DISCARD_BIT : 0);
        assert_true(ring_drain(&ring, append_sample, &received));
        assert_int_equal(consumed, produced);
    }
    assert_buffer(&received, buffer_data(&sent), sent.size);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_gets_its_paths_and_its_arguments_quoted),
        cmocka_unit_test(a_size_that_leaves_the_sample_is_counted_as_lost),
        cmocka_unit_test(repeats_are_written_when_their_fold_is_displaced_or_settled),
        cmocka_unit_test(repeats_of_what_was_lost_are_not_put_down_to_another_file),
        cmocka_unit_test(a_fold_that_begins_while_the_ring_is_drained_is_not_lost),
        cmocka_unit_test(a_refusal_names_its_call_and_its_rule),
        cmocka_unit_test(a_ring_gives_each_sample_whole_and_stops_at_an_unfinished_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
