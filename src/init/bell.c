#include "init/bell.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"

_Noreturn static void listen_to(int pipe) {
    unsigned char signal;
    sigset_t all;

    sigfillset(&all);
    (void) sigprocmask(SIG_SETMASK, &all, NULL);
    (void) prctl(PR_SET_NAME, "cordon-terminal");
    if (setpgid(0, 0) < 0 || fd_arrange(0, (int[]){STDIN_FILENO, pipe}, 2) < 0)
        _exit(EXIT_FAILURE);
    while (read(1, &signal, 1) == 1) {
        pid_t group = tcgetpgrp(STDIN_FILENO);

        if (group > 1)
            (void) kill(-group, signal);
    }
    _exit(EXIT_SUCCESS);
}

int bell_start(int pipe) {
    AUTO_CLOSE int own = pipe;

    /* As init's child, so that the command has none that it did not start. */
    long pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        listen_to(own);
    return pid < 0 ? -errno : 0;
}

void bell_ring(int pipe, int signal) {
    if (pipe >= 0)
        (void) !write(pipe, &(unsigned char){(unsigned char) signal}, 1);
}

size_t bell_sift(int pipe, int terminal, const char *input, size_t size) {
    static const int keys[][2] = {{VINTR, SIGINT}, {VQUIT, SIGQUIT}, {VSUSP, SIGTSTP}};
    struct termios settings;

    if (pipe < 0 || tcgetattr(terminal, &settings) < 0 || !(settings.c_lflag & ISIG))
        return size;
    for (size_t at = 0; at < size; at++)
        for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
            if (input[at] == _POSIX_VDISABLE || (cc_t) input[at] != settings.c_cc[keys[i][0]])
                continue;
            if (at == 0)
                bell_ring(pipe, keys[i][1]);
            return at;
        }
    return size;
}
