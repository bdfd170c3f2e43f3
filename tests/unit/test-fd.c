#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

static void a_file_is_created_once_and_read_within_a_limit(void **state) {
    AUTO(buffer_done) Buffer text = {0};
    Path path = path_in(state, "f");

    assert_int_equal(file_printf(AT_FDCWD, path.text, "x"), -ENOENT);
    assert_int_equal(file_create(AT_FDCWD, path.text, 0600, BYTES("hello")), 0);
    assert_int_equal(file_create(AT_FDCWD, path.text, 0600, BYTES("again")), -EEXIST);
    assert_int_equal(file_printf(AT_FDCWD, path.text, "%c", 'j'), 0);
    assert_int_equal(file_read(AT_FDCWD, path.text, &text, 5), 0);
    assert_buffer(&text, BYTES("jello"));
    assert_int_equal(file_read(AT_FDCWD, path.text, &text, 4), -EFBIG);
    assert_int_equal(file_read(AT_FDCWD, "/dev/zero", &text, MIB), -EFBIG);
}

static void parents_are_made_but_not_the_path_itself(void **state) {
    assert_int_equal(file_make_parents(AT_FDCWD, path_in(state, "a//b/c//").text, 0755), 0);
    assert_int_equal(access(path_in(state, "a/b/.").text, F_OK), 0);
    assert_int_equal(access(path_in(state, "a/b/c").text, F_OK), -1);

    assert_int_equal(file_create(AT_FDCWD, path_in(state, "f").text, 0600, "", 0), 0);
    assert_int_equal(file_make_parents(AT_FDCWD, path_in(state, "f/a/b").text, 0755), -ENOTDIR);
}

static bool is_inherited_and(int fd, int access_mode) {
    return fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == access_mode;
}

static void arranging_swaps_descriptors_and_closes_the_rest(void **state) {
    int ends[2], status;

    pid_t pid = fork();
    if (pid == 0)
        _exit(!(pipe(ends) == 0 && dup3(ends[0], 100, O_CLOEXEC) >= 0 && dup3(ends[1], 101, O_CLOEXEC) >= 0 &&
                dup2(ends[0], 102) >= 0 && fd_arrange(100, (int[]){101, 100}, 2) == 0 &&
                is_inherited_and(100, O_WRONLY) && is_inherited_and(101, O_RDONLY) && fcntl(102, F_GETFD) < 0));
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_directory(a_file_is_created_once_and_read_within_a_limit),
        test_in_directory(parents_are_made_but_not_the_path_itself),
        cmocka_unit_test(arranging_swaps_descriptors_and_closes_the_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
