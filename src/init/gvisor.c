/* In gVisor's sandbox, init runs commands alone. There are no cgroups: the keeper learns of each process from the
 * kernel's trace, and names those that are to die. */

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/child.h"
#include "init/tier.h"
#include "wire/confine.h"
#include "wire/sandbox.h"

/* runsc calls the task's user 0. A user namespace, of gVisor's own, gives it its number back. */
static int become_user(uint64_t id) {
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    if (unshare(CLONE_NEWUSER) < 0)
        return -errno;
    (void) file_printf(AT_FDCWD, "/proc/self/setgroups", "deny");

    int r = file_printf(AT_FDCWD, "/proc/self/uid_map", "%" PRIu64 " 0 1\n", id)
                ?: file_printf(AT_FDCWD, "/proc/self/gid_map", "%" PRIu64 " 0 1\n", id);
    if (r >= 0 && syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, none) < 0)
        r = -errno;
    return r;
}

/* gVisor lets commands open our descriptors, and what is in runsc's log passes for runsc's own words. */
static int leave_log(void) {
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    return null < 0 || dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0 ? -errno : 0;
}

static int begin(const Message *setup) {
    uint64_t id = message_number(setup, FIELD_UID, 0);
    /* Init is one of them. */
    rlim_t processes = message_number(setup, FIELD_PROCESSES_MAX, 0) + 1;
    sigset_t all;

    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setrlimit(RLIMIT_NPROC, &(struct rlimit){processes, processes}) < 0)
        return -errno;
    return (id > 0 ? become_user(id) : 0) ?: confine_from_message(setup, FIELD_TASK_FILTER) ?: leave_log();
}

static pid_t fork_job(const Message *request, Error *error) {
    (void) syscall(SANDBOX_CALL_ANNOUNCE, request->id, NULL);
    return child_explain(fork(), error);
}

/* None may fork before the first is killed, or each death would make room for a birth. */
static void kill_processes(Value pids) {
    for (int pass = 0; pass < 2; pass++)
        for (size_t at = 0; at + sizeof(pid_t) <= pids.size; at += sizeof(pid_t)) {
            pid_t pid;

            memcpy(&pid, pids.data + at, sizeof(pid));
            if (pid > 1)
                (void) (pass == 0 ? prlimit(pid, RLIMIT_NPROC, &(struct rlimit){0, 0}, NULL) : kill(pid, SIGKILL));
        }
}

static uint32_t resident_pages(int processes, const char *pid) {
    AUTO(buffer_done) Buffer text = {0};
    char path[NAME_MAX + 8];

    snprintf(path, sizeof(path), "%s/statm", pid);
    (void) file_read(processes, path, &text, KIB);
    return (uint32_t) strtoul(strchrnul(buffer_data(&text), ' '), NULL, 10);
}

static int send_sizes(Stream *keeper) {
    static ProcessSize sizes[PROCESS_SIZES_MAX];
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SIZES, 0);
    size_t count = 0;

    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && count < ELEMENTSOF(sizes) && (entry = readdir(processes));) {
        uint32_t pid = (uint32_t) strtoul(entry->d_name, NULL, 10);

        if (pid > 1)
            sizes[count++] = (ProcessSize){pid, resident_pages(dirfd(processes), entry->d_name)};
    }
    if (processes)
        closedir(processes);
    draft_bytes(&draft, FIELD_DATA, sizes, count * sizeof(ProcessSize));
    return stream_queue(keeper, &draft, NULL, 0);
}

static int receive(const Message *message, Stream *keeper) {
    if (message->type == MESSAGE_SIZES)
        return send_sizes(keeper) ?: 1;
    if (message->type == MESSAGE_KILL)
        kill_processes(message_value(message, FIELD_DATA));
    return message->type == MESSAGE_KILL;
}

const InitTier gvisor_tier = {
    .keeper = STDIN_FILENO,
    .fork = fork_job,
    .begin = begin,
    .receive = receive,
    .needs_bell = true,
    .shows_pipes = true,
};
