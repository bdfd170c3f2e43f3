#include "daemon/block-store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/conf.h"
#include "base/fd.h"
#include "base/quantity.h"
#include "base/strv.h"
#include "base/text.h"

#define NEW_FILE ".new"

static int open_directory(const char *directory, Error *error) {
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? error_errno(error, errno, "cannot open %s", directory) : fd;
}

static void copy_text(char *target, size_t size, const char *text) {
    snprintf(target, size, "%.*s", (int) text_valid_span(text, strnlen(text, size - 1)), text);
}

static int on_line(const ConfLine *line, void *userdata, Error *error) {
    AUTO(strv_freep) char **words = NULL;
    Block *block = userdata;

    if (!line->key || conf_split_quoted(line->value, &words, error) < 0 || !words)
        return 0;
    if (streq(line->key, "Name"))
        copy_text(block->name, sizeof(block->name), words[0]);
    else if (streq(line->key, "By"))
        copy_text(block->by, sizeof(block->by), words[0]);
    else if (streq(line->key, "Reason"))
        copy_text(block->reason, sizeof(block->reason), words[0]);
    else if (streq(line->key, "SinceUSec"))
        (void) quantity_parse(QUANTITY_COUNT, words[0], &block->since, error);
    return 0;
}

int block_read(const char *directory, const char *key, Block *ret, Error *error) {
    AUTO(buffer_done) Buffer text = {0};
    Block block = {0};

    AUTO_CLOSE int fd = open_directory(directory, error);
    if (fd < 0)
        return fd;
    if (file_read(fd, key, &text, 16 * KIB) == -ENOENT)
        return 0;

    copy_text(block.key, sizeof(block.key), key);
    copy_text(block.name, sizeof(block.name), strchr(key, '.') + 1);
    (void) conf_parse(key, buffer_data(&text), text.size, on_line, &block, &(Error){0});
    *ret = block;
    return 1;
}

static void append_setting(Buffer *text, const char *key, const char *value) {
    buffer_printf(text, "%s=", key);
    conf_append_quoted(text, value);
    buffer_append_string(text, "\n");
}

static int write_description(int directory, const Block *block) {
    AUTO(buffer_done) Buffer text = {0};

    buffer_printf(&text, "[Block]\nSinceUSec=%" PRIu64 "\n", block->since);
    append_setting(&text, "Name", block->name);
    append_setting(&text, "By", block->by);
    append_setting(&text, "Reason", block->reason);

    AUTO_CLOSE int fd = openat(directory, NEW_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    /* On a full disk, an empty file still blocks. */
    if (text.failed || fd_write_all(fd, buffer_data(&text), text.size) < 0 || fsync(fd) < 0)
        log_warning("Cannot write the description of the block %s.", block->key);
    return 0;
}

int block_write(const char *directory, const Block *block, Error *error) {
    AUTO_CLOSE int fd = open_directory(directory, error);
    if (fd < 0)
        return fd;

    int r = write_description(fd, block);
    if (r >= 0 && (renameat(fd, NEW_FILE, fd, block->key) < 0 || fsync(fd) < 0))
        r = -errno;
    return r < 0 ? error_errno(error, r, "cannot store the block in %s", directory) : 0;
}

int block_erase(const char *directory, const char *key, Error *error) {
    AUTO_CLOSE int fd = open_directory(directory, error);
    if (fd < 0)
        return fd;

    if (unlinkat(fd, key, 0) == 0 && fsync(fd) == 0)
        return 1;
    return errno == ENOENT ? 0 : error_errno(error, errno, "cannot remove the block from %s", directory);
}

int block_keys(const char *directory, char ***ret, Error *error) {
    AUTO(strv_freep) char **names = NULL, **keys = NULL;

    int r = directory_list(directory, &names);
    if (r < 0)
        return error_errno(error, r, "cannot read %s", directory);
    STRV_FOREACH (name, names)
        if ((startswith(*name, "agent.") || startswith(*name, "owner.")) && strv_append(&keys, *name) < 0)
            return error_oom(error);
    *ret = TAKE_PTR(keys);
    return 0;
}
