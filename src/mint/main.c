/* cordon-mint looks after one short-lived token of one task, in a confined unit that is bound to the task's. It runs
 * the profile's Mint=, hands the token to cordond, waits, and runs Revoke=. systemd stops it when the task ends, so the
 * token is revoked with cordond dead, too. */

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/secret.h"
#include "base/strv.h"
#include "policy/grant.h"
#include "unit/layout.h"

static int build_environment(const Spec *spec, const Grant *grant, char ***environment) {
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");
    const Name variables[] = {
        {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
        {"HOME=/tmp"},
        {"LANG=C.UTF-8"},
        name_format("CORDON_TASK=%s", spec->id),
        name_format("CORDON_OWNER=%s", message_text(&spec->message, FIELD_OWNER) ?: ""),
        name_format("CORDON_AGENT=%s", message_text(&spec->message, FIELD_AGENT) ?: ""),
        name_format("CORDON_SECRET=%s", grant->name),
        name_format("CORDON_SECRET_FILE=%s/%s", credentials ?: "", grant->credential),
    };
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(variables) - !credentials && r >= 0; i++)
        r = strv_append(environment, variables[i].text);
    return r;
}

static int spawn(char *const *argv, char *const *environment, const int *fds, pid_t *ret) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    int r = 0;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    for (int i = 0; i < 3 && r == 0; i++)
        r = posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    if (r == 0)
        r = posix_spawn(ret, argv[0], &actions, &attributes, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

static void read_back(int fd, Buffer *buffer) {
    if (lseek(fd, 0, SEEK_SET) == 0)
        (void) fd_read_all(fd, buffer, 2 * SECRET_SIZE_MAX);
    while (buffer->size > 0 && strchr("\r\n", buffer_data(buffer)[buffer->size - 1]))
        buffer_truncate(buffer, buffer->size - 1);
}

/* Its stderr is thrown away: under set -x or curl -v it would hold a secret. */
static int run(char *const *argv, char *const *environment, const char *input, Buffer *output, Error *error) {
    AUTO_CLOSE int in = memfd_create("stdin", MFD_CLOEXEC), out = memfd_create("stdout", MFD_CLOEXEC),
                   err = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int status = 0;
    pid_t pid = 0;

    int r = in < 0 || out < 0 || err < 0 || (*input && dprintf(in, "%s\n", input) < 0) || lseek(in, 0, SEEK_SET) < 0
                ? -errno
                : spawn(argv, environment, (int[]){in, out, err}, &pid);
    if (r < 0)
        return error_errno(error, r, "cannot run %s", argv[0]);

    AUTO_CLOSE int process = (int) syscall(SYS_pidfd_open, pid, 0);
    bool overdue = poll(&(struct pollfd){process, POLLIN}, 1, MINT_PATIENCE_USEC / USEC_PER_MSEC) <= 0;
    if (overdue)
        (void) kill(pid, SIGKILL);
    if (waitpid(pid, &status, 0) < 0 || overdue)
        return error_set(error, ERROR_FAILED, "%s did not finish in time", argv[0]);

    read_back(out, output);
    if (status == 0)
        return 0;

    return error_set(error, ERROR_FAILED, "%s ended with status %d", argv[0],
                     WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int mint(const Grant *grant, char *const *environment, Buffer *token, Error *error) {
    int r = run(grant->mint, environment, "", token, error);
    if (r < 0)
        buffer_truncate(token, 0);
    else
        r = secret_check(buffer_data(token), token->size, error);
    if (r < 0)
        error_prefix(error, "Mint= of the secret %s", grant->name);

    AUTO(draft_done) Draft answer = r < 0 ? draft_new_error(0, error) : draft_new(MESSAGE_GRANT, 0);
    draft_text(&answer, FIELD_DATA, r < 0 ? NULL : buffer_data(token));
    int sent = draft_write(&answer, UNIT_FD_STARTUP);
    return r >= 0 && sent < 0 ? error_errno(error, sent, "cannot reach cordond") : r;
}

static int serve(const Spec *spec, const Grant *grant, Error *error) {
    AUTO(buffer_done) Buffer token = {0}, ignored = {0};
    AUTO(strv_freep) char **environment = NULL;
    uint64_t lifetime = grant->lifetime > 0 ? MIN(grant->lifetime, 3650 * USEC_PER_DAY) : 3650 * USEC_PER_DAY;
    sigset_t stop;

    /* Held back from here on: a token that is being minted has to be revoked as well. */
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    if (sigprocmask(SIG_BLOCK, &stop, NULL) < 0 || build_environment(spec, grant, &environment) < 0)
        return error_oom(error);

    int r = mint(grant, environment, &token, error);
    if (r >= 0)
        (void) TEMP_FAILURE_RETRY(sigtimedwait(
            &stop, NULL,
            &(struct timespec){(time_t) (lifetime / USEC_PER_SEC), (long) (lifetime % USEC_PER_SEC * 1000)}));
    if (token.size == 0 || !grant->revoke || run(grant->revoke, environment, buffer_data(&token), &ignored, error) >= 0)
        return r;
    error_prefix(error, "Revoke= of the secret %s of task %s", grant->name, spec->id);
    return -EIO;
}

/* It ends with _exit(): LeakSanitizer, which would run at exit(), needs calls that the unit's filter refuses. */
int main(void) {
    Grants grants = {0};
    Spec spec = {0};
    Error error = {ERROR_FAILED, "Only cordond starts this program."};

    (void) prctl(PR_SET_DUMPABLE, 0);
    (void) signal(SIGPIPE, SIG_IGN);
    if (spec_read(UNIT_FD_SPEC, &spec) >= 0 && grants_from_message(&spec.message, &grants, &error) >= 0) {
        uint64_t index = message_number(&spec.message, FIELD_OFFSET, UNLIMITED);

        if (index < grants.count && grants.items[index].mint && serve(&spec, &grants.items[index], &error) >= 0)
            _exit(EXIT_SUCCESS);
    }
    log_warning("%s", error.message);
    _exit(EXIT_FAILURE);
}
