/* Following the processes of gVisor's sandbox in its trace. */

#include "unit.h"

#include <errno.h>

#include "audit/census.h"
#include "wire/sandbox.h"

static Buffer records;

static void keep(Seen *seen, void *userdata) {
    Record record = seen_describe(seen, 0);

    buffer_append(&records, buffer_data(&record.fields), record.fields.size);
    record_done(&record);
}

static int free_records(void **state) {
    buffer_done(&records);
    return 0;
}

static int send_trace(Census *census, TraceType type, const char *body, size_t size) {
    char message[256] = {8, 0, (char) type};

    memcpy(message + 8, body, size);
    return census_take(census, message, 8 + size);
}
#define TAKE(census, type, ...) send_trace(census, type, (const char[]){__VA_ARGS__}, sizeof((char[]){__VA_ARGS__}))
#define BY(pid) 0x0a, 2, 0x20, (pid)
#define CALL(number) 0x20, (char) ((number) | 0x80), (char) ((number) >> 7)

static void announce(Census *census, char pid, char handle) {
    assert_int_equal(TAKE(census, TRACE_SYSCALL, BY(pid), CALL(SANDBOX_CALL_ANNOUNCE), 0x28, handle), 0);
}

static void start(Census *census, char parent, char child) {
    assert_int_equal(TAKE(census, TRACE_CLONE, BY(parent), 0x20, child), 0);
}

static void returns(Census *census, int call, char error) {
    assert_int_equal(TAKE(census, TRACE_SYSCALL, 0x12, 2, 0x10, error, CALL(call)), 0);
}

/* As runsc sends it, for process 4. */
static const char exec[] = "\n\x09 \x04\x42\x05/a/bc\x12\r/usr/bin/echo\x1a\x04"
                           "echo\x1a\x03x y\"\x0aTOKEN=hush";

static void a_process_belongs_to_the_command_that_init_announced_and_so_do_its_children(void **state) {
    AUTO(census_done) Census census = {keep};

    announce(&census, 1, 7);
    start(&census, 1, 2);
    announce(&census, 1, 8);
    announce(&census, 2, 9);
    start(&census, 1, 3);
    start(&census, 2, 4);
    assert_int_equal(census_find(&census, 3)->handle, 8);
    assert_int_equal(census_find(&census, 4)->handle, 7);
    assert_int_equal(TAKE(&census, TRACE_CLONE, BY(50), 0x20, 51), -ESRCH);
}

static void a_program_is_recorded_without_its_environment_and_ends_with_its_last_thread(void **state) {
    AUTO(census_done) Census census = {keep};

    announce(&census, 1, 7);
    start(&census, 1, 4);
    assert_int_equal(send_trace(&census, TRACE_EXEC, exec, sizeof(exec) - 1), 0);
    assert_non_null(strstr(buffer_data(&records), "CORDON_EXECUTABLE=/usr/bin/echo\nCORDON_ARGV=echo 'x y'\n"
                                                  "CORDON_DIRECTORY=/a/bc\nCORDON_PID=4\n"));
    assert_null(strstr(buffer_data(&records), "hush"));

    start(&census, 4, 4);
    assert_int_equal(TAKE(&census, TRACE_THREAD_EXIT, BY(4)), 0);
    assert_null(strstr(buffer_data(&records), "CORDON_STATUS"));
    assert_int_equal(TAKE(&census, TRACE_THREAD_EXIT, BY(4), 0x10, (char) 0x80, 6), 0);
    assert_non_null(strstr(buffer_data(&records), "CORDON_STATUS=3\n"));
    assert_int_equal(census.count, 0);
}

static void an_exec_that_returns_undescribed_is_lost(void **state) {
    AUTO(census_done) Census census = {keep};

    start(&census, 1, 4);
    for (const char *error = (const char[]){0, EINTR, -1}; *error != (char) -1; error++) {
        assert_int_equal(send_trace(&census, TRACE_EXEC, exec, sizeof(exec) - 1), 0);
        returns(&census, SYS_execve, *error);
    }
    returns(&census, SYS_execve, ENOENT);
    assert_int_equal(census.lost, 0);
    returns(&census, SYS_execveat, 0);
    assert_int_equal(census.lost, 1);
}

static void the_doomed_pass_it_on_and_their_refused_forks_are_no_limit(void **state) {
    AUTO(census_done) Census census = {keep};

    start(&census, 1, 2);
    returns(&census, SYS_clone, EAGAIN);
    *census_find(&census, 2) = (Member){.pid = 2, .threads = 1, .doomed_at = 5, .is_told = true};
    start(&census, 2, 3);
    returns(&census, SYS_clone, EAGAIN);
    assert_int_equal(census.refused_forks, 1);
    assert_int_equal(census_find(&census, 3)->doomed_at, 5);
    assert_false(census_find(&census, 3)->is_told);
}

static void a_malformed_message_is_an_error(void **state) {
    AUTO(census_done) Census census = {keep};

    assert_int_equal(census_take(&census, "\x08\0\x02", 3), -EBADMSG);
    assert_int_equal(census_take(&census, "\x09\0\x02\0\0\0\0", 8), -EBADMSG);
    assert_int_equal(send_trace(&census, TRACE_EXEC, exec, sizeof(exec) - 2), -EBADMSG);
    assert_int_equal(TAKE(&census, TRACE_CLONE, 0x20, (char) 0x80), -EBADMSG);
    assert_int_equal(TAKE(&census, TRACE_CLONE, 0x23), -EBADMSG);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_belongs_to_the_command_that_init_announced_and_so_do_its_children),
        cmocka_unit_test(a_program_is_recorded_without_its_environment_and_ends_with_its_last_thread),
        cmocka_unit_test(an_exec_that_returns_undescribed_is_lost),
        cmocka_unit_test(the_doomed_pass_it_on_and_their_refused_forks_are_no_limit),
        cmocka_unit_test(a_malformed_message_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, free_records);
}
