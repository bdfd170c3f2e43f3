#include "ctl/terminal.h"

#include <signal.h>
#include <termios.h>
#include <unistd.h>

static struct termios original;
static volatile sig_atomic_t changed;

bool terminal_size(struct winsize *ret) {
    for (int fd = 0; fd < 3; fd++)
        if (ioctl(fd, TIOCGWINSZ, ret) >= 0 && ret->ws_row > 0 && ret->ws_col > 0)
            return true;
    return false;
}

static bool is_ours(void) {
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground <= 0 || foreground == getpgrp();
}

void terminal_restore(void) {
    if (changed && is_ours())
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    changed = false;
}

static void on_fatal_signal(int number) {
    terminal_restore();
    raise(number);
}

static void catch_fatal_signals(void) {
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    const struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = (int) SA_RESETHAND};

    for (int number = 1; number < NSIG; number++) {
        struct sigaction current;
        bool fatal = sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_DFL;

        for (size_t i = 0; i < ELEMENTSOF(harmless); i++)
            fatal &= number != harmless[i];
        if (fatal)
            sigaction(number, &action, NULL);
    }
}

bool terminal_make_raw(void) {
    if (!is_ours())
        return false;
    if (!changed && tcgetattr(STDIN_FILENO, &original) < 0)
        return true;

    struct termios raw = original;
    cfmakeraw(&raw);
    catch_fatal_signals();
    changed = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    return true;
}
