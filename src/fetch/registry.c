#include "fetch/registry.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "unit/image.h"

#define LOOK_INTERVAL_MSEC 250
#define COMPLAINT_MAX 800

static uint64_t measure(const char *path) {
    DIR *directory = opendir(path);
    struct stat status;
    uint64_t size = 0;

    if (!directory)
        return 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
            size += (uint64_t) status.st_size;
    closedir(directory);
    return size;
}

static int spawn(const char *reference, const char *directory, int output, pid_t *ret) {
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");
    Name destination = name_format("dir:%s", directory);
    const char *argv[] = {"skopeo", "copy", "--quiet", "--", reference, destination.text, NULL};
    posix_spawn_file_actions_t actions;

    /* It looks for logins under both, and a place that it may not read is an error to it. */
    if (setenv("HOME", "/tmp", true) < 0 || setenv("XDG_RUNTIME_DIR", "/tmp", true) < 0 ||
        (credentials && setenv("REGISTRY_AUTH_FILE", name_format("%s/" IMAGE_LOGINS, credentials).text, true) < 0))
        return -errno;

    int r = posix_spawn_file_actions_init(&actions);
    if (r != 0)
        return -r;
    if ((r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)) == 0 &&
        (r = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)) == 0 &&
        (r = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO)) == 0)
        r = posix_spawnp(ret, argv[0], &actions, NULL, (char **) argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

/* Until it closes its output, of which the end is kept. */
static int watch(int output, const char *directory, uint64_t room, Stream *daemon, Buffer *complaint, Error *error) {
    for (;;) {
        AUTO(draft_done) Draft progress = draft_new(MESSAGE_IMAGE_PROGRESS, 0);
        bool ended = poll(&(struct pollfd){output, POLLIN}, 1, LOOK_INTERVAL_MSEC) > 0 &&
                     fd_read_some(output, complaint, 64 * KIB) <= 0;
        uint64_t size = measure(directory);

        buffer_consume(complaint, complaint->size - MIN(complaint->size, COMPLAINT_MAX));
        if (size >= room)
            return error_set(error, ERROR_QUOTA_EXCEEDED, "the download is larger than the %s that there is room for",
                             quantity_format_rounded(QUANTITY_SIZE, room).text);
        if (ended)
            return 0;

        draft_number(&progress, FIELD_BYTES, size);
        int r = stream_queue(daemon, &progress, NULL, 0);
        if (r < 0 || (r = stream_flush(daemon)) < 0)
            return error_errno(error, r, "cannot reach cordond");
    }
}

int registry_download(const char *reference, const char *directory, uint64_t room, Stream *daemon, Error *error) {
    AUTO(buffer_done) Buffer complaint = {0};
    int pair[2], status = 0;
    pid_t pid = 0;

    if (pipe2(pair, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");
    AUTO_CLOSE int output = pair[0];
    int r = spawn(reference, directory, pair[1], &pid);
    fd_close(pair[1]);
    if (r < 0)
        return error_errno(error, r, "an image from a registry needs skopeo, which cannot be run");

    r = watch(output, directory, room, daemon, &complaint, error);
    if (r < 0)
        (void) kill(pid, SIGKILL);
    if ((waitpid(pid, &status, 0) < 0 || status != 0) && r >= 0) {
        const char *text = buffer_data(&complaint), *message = strstr(text, "level=fatal msg=");

        text = message ? message + strlen("level=fatal msg=") : text;
        r = error_set(error, ERROR_FAILED, "skopeo failed: %.*s", (int) strcspn(text, "\n"), text);
    }
    return r;
}
