/* Stands in for cordon-setup or cordon-sweep, and runs the real one from the directory "real" beside it. If the task
 * has a label fault=STAGE:ACTION:NUMBER, a tracer outside the unit then fails or kills that step of that stage, and
 * lists the steps up to there in a file in /run/faults. A step is any system call that is not known to change nothing,
 * so whatever is added to a stage is covered. */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)

static bool is_step(const struct user_regs_struct *call) {
    static const unsigned harmless[] = {
        SYS_read,
        SYS_pread64,
        SYS_lseek,
        SYS_close,
        SYS_fstat,
        SYS_newfstatat,
        SYS_statx,
        SYS_statfs,
        SYS_fstatfs,
        SYS_access,
        SYS_faccessat,
        SYS_faccessat2,
        SYS_readlink,
        SYS_readlinkat,
        SYS_getdents64,
        SYS_getcwd,
        SYS_uname,
        SYS_brk,
        SYS_mmap,
        SYS_munmap,
        SYS_mprotect,
        SYS_mremap,
        SYS_madvise,
        SYS_futex,
        SYS_arch_prctl,
        SYS_rseq,
        SYS_set_tid_address,
        SYS_set_robust_list,
        SYS_rt_sigaction,
        SYS_rt_sigprocmask,
        SYS_rt_sigreturn,
        SYS_umask,
        SYS_getpid,
        SYS_gettid,
        SYS_getuid,
        SYS_geteuid,
        SYS_getgid,
        SYS_getegid,
        SYS_sysinfo,
        SYS_clock_gettime,
        SYS_clock_nanosleep,
        SYS_poll,
        SYS_ppoll,
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_exit_group,
    };

    for (size_t i = 0; i < sizeof(harmless) / sizeof(*harmless); i++)
        if (call->orig_rax == harmless[i])
            return false;
    return call->orig_rax != SYS_openat || call->rdx & (O_ACCMODE | O_PATH | O_DIRECTORY);
}

/* Runs it to its next stop that is not a signal, and gives the event, or 0 for a system call. */
static int advance(pid_t pid, enum __ptrace_request how) {
    for (int status, signal = 0;; signal = WSTOPSIG(status)) {
        if (ptrace(how, pid, 0, signal) < 0 || waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
            _exit(0);
        if (status >> 16 || WSTOPSIG(status) == (SIGTRAP | 0x80))
            return status >> 16;
    }
}

static bool is_in_our_namespace(pid_t pid) {
    struct stat ours, theirs;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
    return stat("/proc/self/ns/pid", &ours) == 0 && stat(path, &theirs) == 0 && ours.st_ino == theirs.st_ino;
}

static pid_t follow_to_init(pid_t pid) {
    ptrace(PTRACE_SETOPTIONS, pid, 0, OPTIONS | PTRACE_O_TRACEFORK);
    for (unsigned long child;; ptrace(PTRACE_DETACH, child, 0, 0)) {
        while (advance(pid, PTRACE_CONT) != PTRACE_EVENT_FORK)
            continue;
        ptrace(PTRACE_GETEVENTMSG, pid, 0, &child);
        waitpid((pid_t) child, NULL, __WALL);
        if (!is_in_our_namespace((pid_t) child)) {
            ptrace(PTRACE_DETACH, pid, 0, 0);
            ptrace(PTRACE_SETOPTIONS, child, 0, OPTIONS);
            return (pid_t) child;
        }
    }
}

static void follow_to_exec(pid_t pid) {
    while (advance(pid, PTRACE_CONT) != PTRACE_EVENT_EXEC)
        continue;
}

static void trace(pid_t pid, const char *stage, const char *action, int number, int log) {
    struct user_regs_struct call;

    follow_to_exec(pid);
    if (!strcmp(stage, "entry") || !strcmp(stage, "init"))
        pid = follow_to_init(pid);
    if (!strcmp(stage, "keeper") || !strcmp(stage, "init"))
        follow_to_exec(pid);

    /* A stage ends where the next program begins. */
    for (int step = 0; advance(pid, PTRACE_SYSCALL) != PTRACE_EVENT_EXEC;) {
        ptrace(PTRACE_GETREGS, pid, 0, &call);
        if (call.rax != (unsigned long long) -ENOSYS || !is_step(&call))
            continue;
        dprintf(log, "%llu%s\n", call.orig_rax, step == number ? "!" : "");
        if (step++ != number)
            continue;
        if (!strcmp(action, "kill")) {
            kill(pid, SIGKILL);
            return;
        }
        call.orig_rax = -1ULL;
        ptrace(PTRACE_SETREGS, pid, 0, &call);
        advance(pid, PTRACE_SYSCALL);
        call.rax = (unsigned long long) -EIO;
        ptrace(PTRACE_SETREGS, pid, 0, &call);
        return;
    }
}

static void start_tracer(const char *label, const char *stage, const char *action, int number) {
    pid_t target = getpid();
    char path[256];
    int ready[2];

    if (pipe2(ready, O_CLOEXEC) < 0)
        abort();
    if (fork() == 0) {
        if (fork() != 0)
            _exit(0);
        snprintf(path, sizeof(path), "/run/faults/%s", label);
        if (write(open("/sys/fs/cgroup/cgroup.procs", O_WRONLY), "0", 1) != 1 ||
            ptrace(PTRACE_SEIZE, target, 0, OPTIONS) < 0 || ptrace(PTRACE_INTERRUPT, target, 0, 0) < 0 ||
            waitpid(target, NULL, __WALL) < 0)
            abort();
        closefrom(0);
        trace(target, stage, action, number, open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
        _exit(0);
    }
    close(ready[1]);
    wait(NULL);
    if (read(ready[0], path, 1) != 0)
        abort();
}

int main(int argc, char **argv) {
    static char spec[1 << 20];
    char stage[16], action[16], number[16], real[256];
    const char *name = basename(argv[0]);

    ssize_t size = pread(0, spec, sizeof(spec) - 1, 0);
    const char *label = size > 0 ? memmem(spec, (size_t) size, "fault=", 6) : NULL;
    if (label && sscanf(label, "fault=%15[a-z]:%15[a-z]:%15s", stage, action, number) == 3 &&
        !strcmp(stage, "sweep") == !strcmp(name, "cordon-sweep"))
        start_tracer(label + 6, stage, action, (int) strtol(number, NULL, 10));

    snprintf(real, sizeof(real), "/usr/libexec/cordon/real/%s", name);
    execv(real, argv);
    return 1;
}
