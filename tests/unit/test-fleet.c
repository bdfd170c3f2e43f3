/* Several machines: -H's hosts and its ssh, a collector's files, and Slurm's cgroups. */

#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "client/remote.h"
#include "daemon/slurm-text.h"
#include "trail/collector.h"

static void a_host_is_split_as_systemctl_does(void **state) {
    static const char *const good[][3] = {{"node", "node", ""},
                                          {"me@node.example.org:2222", "me@node.example.org", "2222"},
                                          {"::1", "::1", ""},
                                          {"me@[fe80::1%eth0]:22", "me@fe80::1%eth0", "22"},
                                          {"a@b@[::1]", "a@b@::1", ""}};
    static const char *const bad[] = {"",      "@node", "me@",       "-oX=y",    "me@-x",
                                      "[-x]",  "a b",   "$(x)@node", "node:0",   "node:65536",
                                      "node:", "[::1",  "[::1]x",    "node/box", "[]"};
    Remote remote;
    Error error;

    for (size_t i = 0; i < ELEMENTSOF(good); i++) {
        assert_int_equal(remote_parse(good[i][0], &remote, &error), 0);
        assert_string_equal(remote.destination, good[i][1]);
        assert_string_equal(remote.port, good[i][2]);
    }
    for (size_t i = 0; i < ELEMENTSOF(bad); i++)
        if (remote_parse(bad[i], &remote, &error) >= 0)
            fail_msg("\"%s\" was accepted", bad[i]);
}

/* The stand-in does to its stderr what ssh does while it runs. */
static void ssh_is_heard_and_leaves_our_stderr_blocking(void **state) {
    static const char ssh[] = "#!/bin/sh\n/bin/dd oflag=nonblock status=none </dev/null >&2\necho no >&2\nexit 255\n";
    AUTO(buffer_done) Buffer said = {0};
    AUTO_CLOSE int before = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    sd_bus *bus = NULL;
    Error error;
    int pipe[2];

    assert_int_equal(file_create(AT_FDCWD, path_in(state, "ssh").text, 0700, BYTES(ssh)), 0);
    assert_int_equal(setenv("PATH", *state, true) | pipe2(pipe, O_CLOEXEC) | remote_choose("there", &error), 0);
    AUTO_CLOSE int reader = pipe[0];
    dup2(pipe[1], STDERR_FILENO);
    close(pipe[1]);
    int r = remote_connect(&bus, &error), flags = fcntl(STDERR_FILENO, F_GETFL);
    dup2(before, STDERR_FILENO);

    assert_int_equal(r, -EHOSTUNREACH);
    assert_int_equal(flags & O_NONBLOCK, 0);
    assert_true(fd_read_all(reader, &said, KIB) >= 0);
    assert_buffer(&said, BYTES("no\n"));
}

static void a_rotated_file_is_the_same_machines(void **state) {
    static const char *const files[][2] = {
        {"remote-10.0.0.1.journal", "10.0.0.1"},
        {"remote-CN=a@b.journal", "CN=a@b"},
        {"remote-CN=a@0123456789abcdef0123456789abcdef-0000000000000001-0005f0a1b2c3d4e5.journal", "CN=a"},
        {"remote-CN=a@0005f0a1b2c3d4e5-0123456789abcdef.journal~", "CN=a"},
        {"system.journal", ""},
        {"remote-a.txt", ""}};

    for (size_t i = 0; i < ELEMENTSOF(files); i++) {
        const char *machine = "";

        assert_int_equal(collector_machine_of(files[i][0], &machine), strlen(files[i][1]));
        assert_non_null(startswith(machine, files[i][1]));
    }
}

static void only_a_cgroup_that_root_made_names_a_job(void **state) {
    SlurmJob job;

    assert_int_equal(slurm_parse_cgroup("0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0\n", &job), 1);
    assert_int_equal(job.id, 42);
    assert_string_equal(job.cgroup.text, "/system.slice/slurmstepd.scope/job_42");
    assert_int_equal(slurm_parse_cgroup("1:name=a:/\n0::/system.slice/n1_slurmstepd.scope/job_7\n", &job), 1);
    assert_int_equal(job.id, 7);

    assert_int_equal(slurm_parse_cgroup("0::/user.slice/user@1.service/system.slice/slurmstepd.scope/job_1\n", &job),
                     0);
    assert_int_equal(slurm_parse_cgroup("0::/system.slice/mine.service/slurmstepd.scope/job_1\n", &job), 0);
    assert_int_equal(slurm_parse_cgroup("0::/system.slice/notslurmstepd.scope/job_1\n", &job), 0);
    assert_int_equal(slurm_parse_cgroup("0::/system.slice/slurmstepd.scope/job_1x\n", &job), -EBADMSG);
    assert_int_equal(slurm_parse_cgroup("0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00\n", &job), -EBADMSG);
}

static void a_list_of_processors_becomes_a_mask(void **state) {
    uint8_t mask[CPU_MASK_SIZE];

    assert_int_equal(slurm_parse_cpus("0-2,9\n", mask), 2);
    assert_memory_equal(mask, "\x07\x02", 2);
    assert_int_equal(slurm_parse_cpus("\n", mask), -EBADMSG);
    assert_int_equal(slurm_parse_cpus("1,", mask), -EBADMSG);
    assert_int_equal(slurm_parse_cpus("8192", mask), -ERANGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_is_split_as_systemctl_does),
        test_in_directory(ssh_is_heard_and_leaves_our_stderr_blocking),
        cmocka_unit_test(a_rotated_file_is_the_same_machines),
        cmocka_unit_test(only_a_cgroup_that_root_made_names_a_job),
        cmocka_unit_test(a_list_of_processors_becomes_a_mask),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
