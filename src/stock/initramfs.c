#include "stock/initramfs.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/strv.h"
#include "config.h"

#define FILE_SIZE_MAX (64 * MIB)

typedef struct archive Archive;
DEFINE_CLEANUP(Archive *, archive_free)

/* A module that is neither listed nor built in is an error, unless its name starts with "-". Kernels differ in which
 * of the checksums are modules, and modules.dep does not name them. */
static const char *const wanted[] = {"-crc32c_generic", "virtio_mmio", "virtio_blk", "virtio_console", "virtio_net",
                                     "erofs",           "ext4",        "overlay",    "-virtio_balloon"};

/* The line of a list that starts with the module's path. */
static const char *find_module(const Buffer *list, const char *name) {
    char file[NAME_MAX];

    snprintf(file, sizeof(file), "/%s.ko", name);
    for (const char *line = buffer_data(list); *(line += strspn(line, "\n")); line = strchrnul(line, '\n'))
        if (memmem(line, strcspn(line, ":\n"), file, strlen(file)))
            return line;
    return NULL;
}

/* A line of modules.dep has a module, and then all that it needs, with the first to be loaded last. */
static int add_with_needs(char ***order, const char *line) {
    AUTO(strv_freep) char **words = NULL;

    AUTO_FREE char *copy = strndup(line, strcspn(line, "\n"));
    if (!copy)
        return -ENOMEM;
    *strchrnul(copy, ':') = strchr(copy, ':') ? ' ' : '\0';

    int r = strv_append_words(&words, copy);
    for (size_t i = strv_length(words); r >= 0 && i-- > 0;)
        if (!strv_contains(*order, words[i]))
            r = strv_append(order, words[i]);
    return r;
}

static int list_modules(int directory, char ***order, Error *error) {
    AUTO(buffer_done) Buffer needs = {0}, built_in = {0};

    int r = file_read(directory, "modules.dep", &needs, FILE_SIZE_MAX)
                ?: file_read(directory, "modules.builtin", &built_in, FILE_SIZE_MAX);
    if (r < 0)
        return error_errno(error, r, "cannot read the lists of the kernel's modules");

    for (size_t i = 0; i < ELEMENTSOF(wanted); i++) {
        const char *optional = startswith(wanted[i], "-"), *line = find_module(&needs, optional ?: wanted[i]);

        if (line && add_with_needs(order, line) < 0)
            return error_oom(error);
        if (!line && !optional && !find_module(&built_in, wanted[i]))
            return error_set(error, ERROR_FAILED, "the kernel lacks the module %s", wanted[i]);
    }
    return 0;
}

static int add_file(Archive *archive, const char *name, int directory, const char *path, Error *error) {
    AUTO(archive_freep) Archive *source = archive_read_new();
    AUTO(buffer_done) Buffer data = {0};
    struct archive_entry *entry;
    ssize_t n = -1;

    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !source)
        return error_errno(error, errno, "cannot open %s", path);
    archive_read_support_filter_all(source);
    archive_read_support_format_raw(source);
    if (archive_read_open_fd(source, fd, 64 * KIB) == ARCHIVE_OK &&
        archive_read_next_header(source, &entry) == ARCHIVE_OK)
        for (char *room; data.size < FILE_SIZE_MAX && (room = buffer_reserve(&data, MIB)) &&
                         (n = archive_read_data(source, room, MIB)) > 0;)
            buffer_commit(&data, (size_t) n);
    if (n != 0)
        return error_set(error, ERROR_FAILED, "cannot read %s: %s", path,
                         archive_error_string(source) ?: "it is too large");

    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0500);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t) data.size);
    if (archive_write_header(archive, entry) != ARCHIVE_OK ||
        archive_write_data(archive, buffer_data(&data), data.size) != (ssize_t) data.size)
        return error_errno(error, archive_errno(archive), "cannot write the initramfs");
    return 0;
}

int initramfs_write(int fd, const char *modules, Error *error) {
    AUTO(archive_freep) Archive *archive = archive_write_new();
    AUTO(strv_freep) char **order = NULL;

    AUTO_CLOSE int directory = open(modules, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return error_errno(error, errno, "cannot open %s", modules);
    if (!archive || archive_write_set_format_cpio_newc(archive) != ARCHIVE_OK ||
        archive_write_open_fd(archive, fd) != ARCHIVE_OK)
        return error_oom(error);

    int r = list_modules(directory, &order, error)
                ?: add_file(archive, "init", AT_FDCWD, CORDON_LIBEXEC_DIR "/cordon-boot", error);
    for (size_t i = 0; r >= 0 && i < strv_length(order); i++) {
        char name[32];

        snprintf(name, sizeof(name), "%zu", i + 1);
        r = add_file(archive, name, directory, order[i], error);
    }
    if (r >= 0 && archive_write_close(archive) != ARCHIVE_OK)
        r = error_errno(error, archive_errno(archive), "cannot write the initramfs");
    return r;
}
