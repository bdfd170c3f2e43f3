#include "init/child.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "init/bell.h"
#include "init/file.h"
#include "init/tier.h"
#include "wire/confine.h"
#include "wire/job.h"

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

static int prepare(const Message *setup, const Message *request, Error *error) {
    rlim_t descriptors = message_number(setup, FIELD_DESCRIPTORS_MAX, 1024);
    bool is_command = message_number(request, FIELD_OPERATION, 0) == OPERATION_COMMAND;
    const char *directory = message_text(request, FIELD_DIRECTORY);
    sigset_t none;

    sigemptyset(&none);
    if (setsid() < 0 || (message_flag(request, FIELD_TERMINAL) && ioctl(0, TIOCSCTTY, 0) < 0) ||
        signal(SIGPIPE, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        (is_command && setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors, descriptors}) < 0))
        return error_errno(error, errno, "cannot prepare the process");

    int r =
        confine_to_cpus(message_number(setup, FIELD_FIRST_CPU, 0), message_number(setup, FIELD_CPU_COUNT, UNLIMITED));
    if (r >= 0)
        r = confine_from_message(setup, FIELD_COMMAND_FILTER);
    if (r < 0)
        return error_errno(error, r, "cannot confine the process");
    if (directory && chdir(directory) < 0)
        return file_error(error, errno, "use the working directory", directory);
    return 0;
}

/* Puts the command before every init in the eyes of the OOM killer. Only a process that others may trace can write its
 * score, so this comes last, when it holds nothing that the command will not. */
static void raise_oom_score(void) {
    fd_close(CHILD_FD_REPORT);
    if (prctl(PR_SET_DUMPABLE, 1) >= 0)
        (void) file_printf(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
}

/* execvp() tries every directory with execve(), which makes an address space before it looks for the file. This runs
 * the first file of that name, and leaves all other cases to it. */
static void try_first_on_path(char *const *argv) {
    for (const char *at = getenv("PATH"); at && *at == '/' && !strchr(argv[0], '/');) {
        int length = (int) strcspn(at, ":");
        char path[PATH_MAX];

        if (snprintf(path, sizeof(path), "%.*s/%s", length, at, argv[0]) >= (int) sizeof(path))
            return;
        if (access(path, F_OK) == 0 || errno != ENOENT) {
            execv(path, argv);
            return;
        }
        at += length + (at[length] == ':');
    }
}

/* Fails as a shell would: with a line on stderr and a status. */
static int run_command(const Message *request, Error *error) {
    AUTO_FREE const char **argv = message_texts(request, FIELD_ARGUMENT);
    AUTO_FREE const char **variables = message_texts(request, FIELD_ENVIRONMENT);
    if (!argv || !argv[0] || !variables)
        return error_oom(error);

    raise_oom_score();
    environ = (char **) variables;
    try_first_on_path((char **) argv);
    execvp(argv[0], (char **) argv);

    int code = errno;
    const char *name = text_escaped(argv[0]);
    dprintf(STDERR_FILENO, "cordon: %s: %s\n", name ?: "?",
            code == ENOENT && !strchr(argv[0], '/') ? "command not found" : strerror(code));
    _exit(code == ENOENT || code == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE);
}

_Noreturn static void run(const Message *setup, const Message *request, const ChildFds *fds) {
    uint64_t operation = message_number(request, FIELD_OPERATION, 0);
    Error error = {0};

    int all[] = {fds->of[0], fds->of[1], fds->of[2], fds->of[3], INIT_FD_ROOT_BASE, INIT_FD_ROOT_UPPER};
    if (fds->bell >= 0)
        all[CHILD_FD_BELL] = fds->bell;
    if (fd_arrange(0, all, operation == OPERATION_COMMAND ? ELEMENTSOF(fds->of) + (fds->bell >= 0) : ELEMENTSOF(all)) <
            0 ||
        fcntl(CHILD_FD_REPORT, F_SETFD, FD_CLOEXEC) < 0)
        _exit(STATUS_NOT_EXECUTABLE);

    int r = prepare(setup, request, &error);
    if (r >= 0 && fds->bell >= 0 && (r = bell_start(CHILD_FD_BELL)) < 0)
        error_format_errno(&error, r, "cannot start the process that signals for the terminal");
    if (r >= 0)
        r = operation == OPERATION_COMMAND ? run_command(request, &error) : file_call(request, &error);
    if (r < 0)
        (void) fd_write_all(CHILD_FD_REPORT, &error, sizeof(error));
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

pid_t child_explain(pid_t forked, Error *error) {
    if (forked < 0 && errno == EAGAIN)
        return error_set(error, ERROR_LIMIT_EXCEEDED,
                         "cannot start a process: the task, or its owner, has as many as TasksMax= allows");
    return forked < 0 ? error_errno(error, errno, "cannot start a process") : forked;
}

pid_t child_start(const Message *setup, const Message *request, const ChildFds *fds, Error *error) {
    pid_t pid = init_tier->fork(request, error);

    if (pid == 0)
        run(setup, request, fds);
    return pid;
}
