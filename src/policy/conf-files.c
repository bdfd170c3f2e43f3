#include "policy/conf-files.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/conf.h"
#include "base/strv.h"

#define DIRECTORY_ENTRIES_MAX 4096

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *) a, *(char *const *) b);
}

/* As in systemd, the suffix counts: 10-a-b.conf comes before 10-a.conf. */
static int compare_file_names(const void *a, const void *b) {
    char first[NAME_MAX + 1], second[NAME_MAX + 1];

    snprintf(first, sizeof(first), "%s.conf", *(char *const *) a);
    snprintf(second, sizeof(second), "%s.conf", *(char *const *) b);
    return strcmp(first, second);
}

static int add_stems(const char *path, DIR *directory, char ***stems, Error *error) {
    for (struct dirent *entry; (entry = readdir(directory));) {
        char *suffix = strrchr(entry->d_name, '.');

        if (entry->d_name[0] == '.' || !suffix || !streq(suffix, ".conf"))
            continue;
        *suffix = 0;
        if (strv_length(*stems) >= DIRECTORY_ENTRIES_MAX)
            return error_set(error, ERROR_BAD_PROFILE, "%s holds more than %d files", path, DIRECTORY_ENTRIES_MAX);
        if (!strv_contains(*stems, entry->d_name) && strv_append(stems, entry->d_name) < 0)
            return error_oom(error);
    }
    return 0;
}

/* Each STEM for which some DIRECTORY/BELOW/STEM.conf exists, sorted. */
static int list_stems(const char *const *directories, const char *below, char ***ret, Error *error) {
    AUTO(strv_freep) char **stems = NULL;

    for (; *directories; directories++) {
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s", *directories, below);
        DIR *directory = opendir(path);
        if (!directory && errno == ENOENT)
            continue;
        if (!directory)
            return error_errno(error, errno, "cannot read %s", path);

        int r = add_stems(path, directory, &stems, error);
        closedir(directory);
        if (r < 0)
            return r;
    }
    if (stems)
        qsort(stems, strv_length(stems), sizeof(char *), isempty(below) ? compare_names : compare_file_names);
    *ret = TAKE_PTR(stems);
    return 0;
}

int conf_files_list(const char *const *directories, char ***ret, Error *error) {
    return list_stems(directories, "", ret, error);
}

int conf_files_apply_path(const char *path, ConfFileHandler *handler, void *target, Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    int r = conf_read(path, &text, error);
    return r < 0 ? r : handler(target, path, buffer_data(&text), text.size, error);
}

static int apply_strongest(const char *const *directories, const char *below, const char *stem,
                           ConfFileHandler *handler, void *target, Error *error) {
    for (; *directories; directories++) {
        char path[PATH_MAX];
        struct stat status;

        snprintf(path, sizeof(path), "%s/%s%s.conf", *directories, below, stem);
        if (lstat(path, &status) < 0 && errno == ENOENT)
            continue;
        if (stat(path, &status) == 0 && S_ISCHR(status.st_mode))
            return 0;

        int r = conf_files_apply_path(path, handler, target, error);
        return r < 0 ? r : 1;
    }
    return 0;
}

int conf_files_apply_main(const char *const *directories, const char *name, ConfFileHandler *handler, void *target,
                          Error *error) {
    return apply_strongest(directories, "", name, handler, target, error);
}

int conf_files_apply_drop_ins(const char *const *directories, const char *name, ConfFileHandler *handler, void *target,
                              Error *error) {
    AUTO(strv_freep) char **stems = NULL;
    char below[NAME_MAX];

    snprintf(below, sizeof(below), "%s.conf.d/", name);
    int r = list_stems(directories, below, &stems, error);
    STRV_FOREACH (stem, stems)
        if (r >= 0)
            r = apply_strongest(directories, below, *stem, handler, target, error);
    return r;
}
