/* probe NAME...: tries each thing in a process of its own, and prints "NAME ok", or NAME and the errno. */

#include <errno.h>
#include <linux/bpf.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    I386_GETPID = 20,
    I386_OLD_MMAP = 90,
    I386_KEYCTL = 288,
    I386_UNSHARE = 310,
    I386_SOCKET = 359
};

static long call_i386(long number, long a, long b, long c) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "r8", "r9", "r10", "r11", "memory");
    errno = -(int) number;
    return (int) number;
}

static long make_bpf_map(void) {
    static union bpf_attr map = {.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 4, .max_entries = 1};

    return syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
}

static long type_into_own_terminal(void) {
    int outer, inner;

    if (openpty(&outer, &inner, NULL, NULL, NULL) < 0 || setsid() < 0 || ioctl(inner, TIOCSCTTY, 0) < 0)
        return -1;
    signal(SIGHUP, SIG_IGN);
    return ioctl(inner, TIOCSTI, "x");
}

/* Keeps trying when it is refused. Its children only wait, so it stays small where a test's limit fails. */
static long fork_for_ever(void) {
    for (int children = 0; children < 1000; usleep(1000)) {
        pid_t pid = fork();

        if (pid == 0)
            return pause();
        children += pid > 0;
    }
    return 0;
}

static long attempt(const char *name) {
#define PROBE(text, action) \
    if (strcmp(name, text) == 0) \
    return action

    PROBE("unshare-user", syscall(SYS_unshare, CLONE_NEWUSER));
    PROBE("clone-user", syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0L, 0L, 0L, 0L));
    PROBE("clone3", syscall(SYS_clone3, &(struct clone_args){.exit_signal = SIGCHLD}, sizeof(struct clone_args)));
    PROBE("bpf", make_bpf_map());
    PROBE("io-uring", syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}));
    PROBE("keyring", syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1));
    PROBE("tiocsti", type_into_own_terminal());
    PROBE("unix", socket(AF_UNIX, SOCK_STREAM, 0));
    PROBE("inet", socket(AF_INET, SOCK_STREAM, 0));
    PROBE("inet6", socket(AF_INET6, SOCK_DGRAM, 0));
    PROBE("netlink-route", socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
    PROBE("netlink-generic", socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC));
    PROBE("packet", socket(AF_PACKET, SOCK_RAW, 0));
    PROBE("alg", socket(AF_ALG, SOCK_SEQPACKET, 0));
    PROBE("i386-getpid", call_i386(I386_GETPID, 0, 0, 0));
    PROBE("i386-inet", call_i386(I386_SOCKET, AF_INET, SOCK_STREAM, 0));
    PROBE("i386-alg", call_i386(I386_SOCKET, AF_ALG, SOCK_SEQPACKET, 0));
    PROBE("i386-unshare-user", call_i386(I386_UNSHARE, CLONE_NEWUSER, 0, 0));
    PROBE("i386-keyring", call_i386(I386_KEYCTL, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1));
    PROBE("i386-old-map", call_i386(I386_OLD_MMAP, 0, 0, 0));
    PROBE("aio", syscall(SYS_io_setup, 1, &(unsigned long){0}));
    PROBE("huge-map", syscall(SYS_mmap, 0L, 2L << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0L));
    PROBE("huge-file", memfd_create("huge", MFD_HUGETLB));
    PROBE("fork-loop", fork_for_ever());
    errno = EBADRQC;
    return -1;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        int status;

        pid_t pid = fork();
        if (pid == 0)
            _exit(attempt(argv[i]) < 0 ? errno : 0);
        if (pid < 0 || waitpid(pid, &status, 0) < 0)
            return 1;
        printf("%s %s\n", argv[i],
               WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status))
               : status == 0       ? "ok"
                                   : strerrorname_np(WEXITSTATUS(status)));
    }
    return 0;
}
