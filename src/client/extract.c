#include "client/extract.h"

#include <fcntl.h>
#include <iconv.h>
#include <linux/landlock.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/filter.h"
#include "tree/tree.h"
#include "wire/confine.h"

#ifndef LANDLOCK_ACCESS_FS_REFER
#define LANDLOCK_ACCESS_FS_REFER (1ULL << 13)
#endif

/* The child's only descriptors. */
enum {
    ARCHIVE_FD,
    DIRECTORY_FD,
};

/* In memory that the child shares, and so not to be trusted. */
typedef struct Report {
    int result;
    Error error;
} Report;

extern const char unpack_seccomp[];

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

void extract_signals(sigset_t *ret) {
    sigemptyset(ret);
    for (size_t i = 0; i < ELEMENTSOF(ending_signals); i++) {
        struct sigaction current;

        if (sigaction(ending_signals[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(ret, ending_signals[i]);
    }
}

/* Before its second version, Landlock forbids hard links between directories. -EOPNOTSUPP without that version. */
static int restrict_paths(int directory) {
    const struct landlock_ruleset_attr ruleset = {.handled_access_fs = (LANDLOCK_ACCESS_FS_REFER << 1) - 1};
    const struct landlock_path_beneath_attr rule = {
        .allowed_access = LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
                          LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                          LANDLOCK_ACCESS_FS_REFER,
        .parent_fd = directory,
    };

    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 2)
        return -EOPNOTSUPP;

    AUTO_CLOSE int fd = (int) syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0);
    if (fd < 0 || syscall(SYS_landlock_add_rule, fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_landlock_restrict_self, fd, 0) < 0)
        return -errno;
    return 0;
}

/* Keeps what root needs to write into another user's directory. */
static int drop_capabilities(void) {
    static const cap_value_t kept[] = {CAP_DAC_OVERRIDE, CAP_FOWNER};
    cap_t before = cap_get_proc(), after = cap_init();
    int r = before && after ? 0 : -1;

    for (size_t i = 0; i < ELEMENTSOF(kept) && r == 0; i++) {
        cap_flag_value_t held;

        r = cap_get_flag(before, kept[i], CAP_EFFECTIVE, &held) ?: cap_set_flag(after, CAP_PERMITTED, 1, &kept[i], held)
                ?: cap_set_flag(after, CAP_EFFECTIVE, 1, &kept[i], held);
    }
    r = r < 0 || cap_set_proc(after) < 0 ? -errno : 0;
    cap_free(before);
    cap_free(after);
    return r;
}

static int confine(int in, int directory, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Message filter;

    int r = filter_compile(unpack_seccomp, NULL, NULL, &draft, FIELD_TASK_FILTER, error);
    if (r < 0)
        return r;
    if (draft_seal(&draft, 0) < 0 ||
        message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &filter) <= 0)
        return error_oom(error);

    /* libarchive calls iconv, which reads its list of modules on first use. That must be the host's list, and not one
     * that the archive has just put into our new root. */
    iconv_t converter = iconv_open("ASCII", "UTF-8");
    if ((intptr_t) converter == -1)
        return error_errno(error, errno, "cannot set up iconv");
    iconv_close(converter);

    r = fd_arrange(ARCHIVE_FD, (int[]){in, directory}, 2);
    if (r < 0 || fchdir(DIRECTORY_FD) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(error, r < 0 ? r : errno, "cannot enter the destination");

    bool rooted = chroot(".") == 0;
    r = restrict_paths(DIRECTORY_FD);
    if (r < 0 && !(r == -EOPNOTSUPP && rooted))
        return error_errno(error, r, "cannot confine the unpacking with chroot or Landlock");

    r = drop_capabilities();
    if (r >= 0)
        r = confine_from_message(&filter, FIELD_TASK_FILTER);
    return r < 0 ? error_errno(error, r, "cannot confine the unpacking") : 0;
}

/* The next read fails, and the half-written file is removed as after any error. */
static void on_cancelled(int number) {
    close(ARCHIVE_FD);
}

static int run_child(int in, int directory, const char *only, const char *name, Error *error) {
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_cancelled}, NULL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    int r = confine(in, directory, error);
    return r < 0 ? r : tree_unpack_as(ARCHIVE_FD, DIRECTORY_FD, only, name, error);
}

static int wait_for_child(pid_t child, const sigset_t *signals, const Report *report, Error *error) {
    int status, interruption = 0;
    pid_t ended;

    while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
        int number = sigwaitinfo(signals, NULL);

        if (number > 0 && number != SIGCHLD) {
            kill(child, interruption ? SIGKILL : SIGTERM);
            interruption = number;
        }
    }
    if (interruption) {
        raise(interruption);
        return error_errno(error, EINTR, "cannot unpack");
    }
    if (ended < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 0)
        return error_set(error, ERROR_FAILED, "the process that unpacks the archive crashed");
    if (report->result >= 0)
        return 0;

    error_format(error, (unsigned) report->error.kind < ERROR_KIND_COUNT ? report->error.kind : ERROR_FAILED, "%.*s",
                 (int) sizeof(report->error.message) - 1, report->error.message);
    return report->result == -EBADMSG ? -EBADMSG : -EIO;
}

int extract(int in, int directory, const char *only, const char *name, Error *error) {
    sigset_t signals, before;

    Report *report = mmap(NULL, sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        return error_oom(error);

    /* If the caller left SIGCHLD ignored, there would be neither a signal nor a status. */
    signal(SIGCHLD, SIG_DFL);
    extract_signals(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, &before);

    pid_t child = fork();
    if (child == 0) {
        report->result = run_child(in, directory, only, name, &report->error);
        /* Not _exit(), before which a sanitizer makes calls that the filter refuses. */
        syscall(SYS_exit_group, 0);
    }
    int r = child < 0 ? error_errno(error, errno, "cannot fork") : wait_for_child(child, &signals, report, error);

    munmap(report, sizeof(Report));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}
