#pragma once

/* Hand-made tar archives, which can say what no honest tool would. */

#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

typedef struct Member {
    const char *path;
    mode_t mode;      /* with the type; without one, a hard link */
    const char *text; /* the contents, or a link's target */
    int64_t holes;    /* after the contents */
} Member;

#define ARCHIVE(...) archive_of((const Member[]){__VA_ARGS__, {0}})

static inline void archive_add(struct archive *archive, const Member *member) {
    struct archive_entry *entry = archive_entry_new();
    size_t size = S_ISREG(member->mode) ? strlen(member->text) : 0;

    archive_entry_set_pathname(entry, member->path);
    archive_entry_set_mode(entry, member->mode);
    archive_entry_set_uid(entry, 4321);
    archive_entry_set_mtime(entry, 1000, 1);
    archive_entry_set_size(entry, (int64_t) size + member->holes);
    if (member->holes > 0)
        archive_entry_sparse_add_entry(entry, 0, (int64_t) size);
    if (S_ISLNK(member->mode))
        archive_entry_set_symlink(entry, member->text);
    if (!(member->mode & S_IFMT))
        archive_entry_set_hardlink(entry, member->text);
    assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
    assert_int_equal(archive_write_data(archive, member->text ?: "", size), size);
    archive_entry_free(entry);
}

/* A descriptor at the start of the archive. */
static inline int archive_of(const Member *members) {
    struct archive *archive = archive_write_new();
    int fd = memfd_create("archive", MFD_CLOEXEC);

    assert_int_equal(archive_write_set_format_pax(archive), ARCHIVE_OK);
    assert_int_equal(archive_write_open_fd(archive, fd), ARCHIVE_OK);
    for (; members->path; members++)
        archive_add(archive, members);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

/* Runs a script in the test's directory, and fails the test if it does. */
static inline void shell(void **state, const char *script) {
    int status = -1;

    pid_t child = fork();
    if (child == 0) {
        if (chdir(*state) == 0)
            execlp("bash", "bash", "-ec", script, NULL);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0)
        fail_msg("failed: %s", script);
}
