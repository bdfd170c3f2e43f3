/* cordon-runsc runs runsc with its own arguments, and evens out the versions.
 *
 * Debian 12's gofer links with AT_EMPTY_PATH, which before Linux 6.10 takes a capability on the host. npm and dpkg fail
 * without links. So a seccomp filter hands that one call to this process, which makes the same link through /proc. It
 * has runsc's user, root and cgroup, and can do nothing that the gofer could not on a newer kernel. */

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/macro.h"
#include "wire/sandbox.h"

_Noreturn static void fail(const char *what) {
    dprintf(STDERR_FILENO, "cannot %s: %s\n", what, strerror(errno));
    _exit(EXIT_FAILURE);
}

/* By its text, because asking for its version would take a third as long as its start. */
static bool runsc_has(const char *feature) {
    struct stat status;

    int fd = open(GVISOR_PROGRAM, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        fail("open " GVISOR_PROGRAM);

    size_t size = (size_t) status.st_size;
    void *program = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (program == MAP_FAILED)
        fail("read " GVISOR_PROGRAM);
    bool found = memmem(program, size, feature, strlen(feature));
    (void) munmap(program, size);
    (void) close(fd);
    return found;
}

/* It decides nothing, so it need not tell one ABI from another. */
static int listen_for_links(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_linkat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[4])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AT_EMPTY_PATH, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {ELEMENTSOF(filter), filter};

    /* Go signals its threads all the time, and a call that started again would find its own link in the way. */
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (fd < 0)
        fail("listen for runsc's links");
    return (int) fd;
}

/* The new name is one name, in a directory that the gofer has open. */
static int make_link(const struct seccomp_notif *call) {
    char name[NAME_MAX + 1], source[64], path[64];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's. */
    struct iovec to = {name, sizeof(name)}, from = {(void *) (uintptr_t) call->data.args[3], sizeof(name)};

    ssize_t n = process_vm_readv((pid_t) call->pid, &to, 1, &from, 1, 0);
    if (n < 0)
        return -errno;
    if (!memchr(name, 0, (size_t) n))
        return -ENAMETOOLONG;
    if (strchr(name, '/'))
        return -EINVAL;

    snprintf(source, sizeof(source), "/proc/%u/fd/%d", call->pid, (int) call->data.args[0]);
    snprintf(path, sizeof(path), "/proc/%u/fd/%d", call->pid, (int) call->data.args[2]);
    int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -errno;

    int r = linkat(AT_FDCWD, source, directory, name, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
    (void) close(directory);
    return r;
}

/* Until runsc exits. As PID 1 of its namespace, this process then takes the rest with it. */
static void serve(int listener, pid_t runsc) {
    struct pollfd waits[] = {{(int) syscall(SYS_pidfd_open, runsc, 0), POLLIN}, {listener, POLLIN}};

    if (waits[0].fd < 0)
        fail("watch runsc");
    while (!waits[0].revents) {
        struct seccomp_notif call = {0};

        if (poll(waits, ELEMENTSOF(waits), -1) < 0 && errno != EINTR)
            fail("wait for runsc");
        if (waits[1].revents && ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            (void) ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
                         &(struct seccomp_notif_resp){.id = call.id, .error = make_link(&call)});
    }
}

/* With directfs, gVisor's kernel would open the host's files itself, and not through its gofer. */
_Noreturn static void become_runsc(int argc, char **argv, bool has_directfs) {
    const char **all = calloc((size_t) argc + 2, sizeof(char *));

    if (all) {
        all[0] = "runsc";
        all[1] = "--directfs=false";
        memcpy(all + 1 + has_directfs, argv + 1, (size_t) argc * sizeof(char *));
        execv(GVISOR_PROGRAM, (char **) all);
    }
    fail("run " GVISOR_PROGRAM);
}

int main(int argc, char **argv) {
    if (getpid() != 1) {
        dprintf(STDERR_FILENO, "cordon-runsc runs only as PID 1 of a task's runtime.\n");
        return EXIT_FAILURE;
    }
    /* One so new links in another way, and needs for itself the one listener that a process can have. */
    if (runsc_has("directfs"))
        become_runsc(argc, argv, true);

    int listener = listen_for_links();
    pid_t runsc = fork();
    if (runsc == 0)
        become_runsc(argc, argv, false);
    if (runsc < 0)
        fail("start runsc");
    serve(listener, runsc);
    return EXIT_SUCCESS;
}
