#include "client/transfer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "client/arguments.h"
#include "client/extract.h"
#include "client/output.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static bool ends_in_slash(const char *path) {
    return !isempty(path) && path[strlen(path) - 1] == '/';
}

int open_parent(const char *path) {
    AUTO_FREE char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;

    int fd = open(dirname(copy), DIRECTORY_FLAGS);
    return fd < 0 ? -errno : fd;
}

int destination_open(const char *path, Destination *ret, Error *error) {
    struct stat status = {0};

    if (isempty(path))
        return error_set(error, ERROR_INVALID_ARGUMENT, "the destination is empty");
    bool exists = lstat(path, &status) == 0;
    if (!exists && (errno != ENOENT || streq(tree_name(path).text, ".")))
        return error_errno(error, errno, "cannot copy to %s", path);

    /* An earlier copy from the same task may have put it there. */
    if (S_ISLNK(status.st_mode))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "cannot copy to %s: it is a symbolic link; to follow it to a directory, add a \"/\"", path);
    if (exists && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return error_set(error, ERROR_INVALID_ARGUMENT, "cannot copy to %s: it is not a file or a directory", path);

    bool into = S_ISDIR(status.st_mode);
    AUTO_CLOSE int fd = into ? open(path, DIRECTORY_FLAGS) : open_parent(path);
    if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
        return error_errno(error, fd < 0 && !into ? fd : errno, "cannot copy to %s", path);

    *ret = (Destination){path, TAKE_FD(fd), into ? (TreeName){"."} : tree_name(path), ends_in_slash(path)};
    return 0;
}

void destination_done(Destination *destination) {
    destination->directory = fd_close(destination->directory);
}

static int job_wait(const Task *task, const Job *job, Error *error) {
    json_auto_t *options = json_object(), *reply = NULL;

    int r = task_call(task, &(Call){.member = "Wait", .handle = &job->handle, .options = options, .repeatable = true},
                      &reply, error);
    if (r < 0 || json_integer_value(json_array_get(reply, 0)) == 0)
        return r;

    const char *message = member_text(json_array_get(reply, 1), "message");
    return error_set(error, ERROR_FAILED, "the copy was cut short%s%s", isempty(message) ? "" : ": ", message);
}

static int import(const Task *task, const char *source, const char *name, const char *directory, char *const *excludes,
                  bool baseline, Error *error) {
    AUTO(job_done) Job job = JOB_NONE;
    json_auto_t *options = baseline ? json_object() : json_pack("{sb}", "Baseline", false);
    Error host;

    int r = job_start(task, &(Call){.member = "Import", .text = directory, .options = options}, &job, error);
    if (r < 0)
        return r;

    int packed = tree_pack_as(job.fds[STDIN_FILENO], source, name, (const char *const *) excludes, &host);
    job.fds[STDIN_FILENO] = fd_close(job.fds[STDIN_FILENO]);
    r = job_wait(task, &job, error);

    /* Each side sees the other's failure only as a stream that ends. */
    if (packed < 0 && (packed != -EPIPE || r >= 0)) {
        *error = host;
        return packed;
    }
    return r;
}

int transfer_workspace(const Task *task, const char *directory, char *const *excludes, Error *error) {
    AUTO(buffer_done) Buffer source = {0};

    buffer_printf(&source, "%s%s", directory, ends_in_slash(directory) ? "." : "/.");
    return source.failed ? error_oom(error)
                         : import(task, buffer_data(&source), ".", "/workspace", excludes, true, error);
}

int transfer_in(const Task *task, const char *source, const char *path, char *const *excludes, bool baseline,
                Error *error) {
    json_auto_t *options = json_pack("{sb}", "Follow", true), *reply = NULL;
    struct stat status;

    if (lstat(source, &status) < 0)
        return error_errno(error, errno, "cannot read %s", source);
    int r = task_call(task, &(Call){.member = "Stat", .text = path, .options = options}, &reply, error);
    if (r < 0 && error->kind != ERROR_NO_SUCH_FILE)
        return r;

    bool into = r < 0 ? streq(tree_name(path).text, ".") || (ends_in_slash(path) && !S_ISDIR(status.st_mode))
                      : streq(member_text(json_array_get(reply, 0), "type"), "directory");
    if (into)
        return import(task, source, tree_name(source).text, path, excludes, baseline, error);

    AUTO_FREE char *copy = strdup(path);
    return copy ? import(task, source, tree_name(path).text, dirname(copy), excludes, baseline, error)
                : error_oom(error);
}

static int export(const Task *task, const char *path, int directory, char *const *excludes, const char *name,
                  Error *error) {
    AUTO(job_done) Job job = JOB_NONE;
    json_auto_t *options = json_object();
    Error inside;

    STRV_FOREACH (glob, excludes) {
        if (argument_check_text("--exclude", *glob, error) < 0)
            return -EINVAL;
        if (options_append(options, "Exclude", *glob) < 0)
            return error_oom(error);
    }
    int r = job_start(task, &(Call){.member = "Export", .text = path, .options = options, .timeout = JOB_START_TIMEOUT},
                      &job, error);
    if (r < 0)
        return r;

    r = extract(job.fds[STDOUT_FILENO], directory, tree_name(path).text, name, error);
    job_done(&job);

    /* An end marker says that all went well in the task. Without one, the task may know why. */
    if (r == -EBADMSG && job_wait(task, &job, &inside) < 0)
        *error = inside;
    return r;
}

static int publish(int stage, const char *name, const Destination *destination, Error *error) {
    const char *target = destination->name.text;
    struct stat status;

    if (fstatat(stage, target, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_set(error, ERROR_FAILED, "the task sent nothing");
    if (!destination->with_slash || S_ISDIR(status.st_mode))
        return renameat(stage, target, destination->directory, target) < 0
                   ? error_errno(error, errno, "cannot copy to %s", destination->path)
                   : 0;

    if (mkdirat(destination->directory, target, 0777) < 0 && errno != EEXIST)
        return error_errno(error, errno, "cannot create %s", destination->path);
    AUTO_CLOSE int directory = openat(destination->directory, target, DIRECTORY_FLAGS | O_NOFOLLOW);
    if (directory < 0 || renameat(stage, target, directory, name) < 0)
        return error_errno(error, errno, "cannot copy to %s", destination->path);
    return 0;
}

/* The destination's parent is not the task's to write to, so the archive is unpacked in a directory of its own, and
 * only the whole result is moved. */
static int export_staged(const Task *task, const char *path, const Destination *destination, char *const *excludes,
                         Error *error) {
    uint64_t random = 0;
    char name[32];

    if (getrandom(&random, sizeof(random), 0) < 0)
        return error_errno(error, errno, "cannot get random bytes");
    snprintf(name, sizeof(name), ".cordon-%016" PRIx64, random);
    if (mkdirat(destination->directory, name, 0700) < 0)
        return error_errno(error, errno, "cannot copy to %s", destination->path);

    AUTO_CLOSE int stage = openat(destination->directory, name, DIRECTORY_FLAGS | O_NOFOLLOW);
    int r = stage < 0 ? error_errno(error, errno, "cannot copy to %s", destination->path)
                      : export(task, path, stage, excludes, destination->name.text, error);
    if (r >= 0)
        r = publish(stage, tree_name(path).text, destination, error);

    Error leftover;
    if (tree_remove(destination->directory, name, &leftover) < 0)
        say("%s", leftover.message);
    return r;
}

int transfer_out(const Task *task, const char *path, const Destination *destination, char *const *excludes,
                 Error *error) {
    sigset_t signals, before;

    if (streq(destination->name.text, "."))
        return export(task, path, destination->directory, excludes, tree_name(path).text, error);

    extract_signals(&signals);
    sigprocmask(SIG_BLOCK, &signals, &before);
    int r = export_staged(task, path, destination, excludes, error);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}
