/* Finding a profile's files. */

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/conf.h"
#include "base/fd.h"
#include "base/strv.h"
#include "config.h"
#include "policy/name.h"
#include "policy/profile.h"

#define DIRECTORY_ENTRIES_MAX 4096

const char *const profile_directories[] = {CORDON_CONFIG_DIR "/profiles", CORDON_DATA_DIR "/profiles", NULL};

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

static int apply_file(Profile *profile, const char *path, Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    int r = conf_read(path, &text, error);
    return r < 0 ? r : profile_parse(profile, path, buffer_data(&text), text.size, error);
}

/* Applies the strongest DIRECTORY/BELOW/STEM.conf. Returns 0 if there is none, or if it is masked by a link to
 * /dev/null. A link that leads nowhere is an error: a weaker file must not silently take its place. */
static int apply_strongest(Profile *profile, const char *const *directories, const char *below, const char *stem,
                           Error *error) {
    for (; *directories; directories++) {
        char path[PATH_MAX];
        struct stat status;

        snprintf(path, sizeof(path), "%s/%s%s.conf", *directories, below, stem);
        if (lstat(path, &status) < 0 && errno == ENOENT)
            continue;
        if (stat(path, &status) == 0 && S_ISCHR(status.st_mode))
            return 0;

        int r = apply_file(profile, path, error);
        return r < 0 ? r : 1;
    }
    return 0;
}

static int refuse_name(const char *const *directories, const char *name, Error *error) {
    AUTO(strv_freep) char **names = NULL;
    Spelling spelling = {.wrong = name};

    (void) profile_list(directories, &names, error);
    if (strv_contains(names, name))
        return error_set(error, ERROR_NO_SUCH_PROFILE, "the profile \"%s\" is masked", name);
    STRV_FOREACH (candidate, names)
        spelling_offer(&spelling, *candidate);
    return error_set(error, ERROR_NO_SUCH_PROFILE, "there is no profile \"%s\"%s%s", name,
                     spelling.nearest ? "; the nearest is " : "", spelling.nearest ?: "");
}

static int apply_drop_ins(Profile *profile, const char *const *directories, Error *error) {
    AUTO(strv_freep) char **stems = NULL;
    char below[NAME_MAX];

    snprintf(below, sizeof(below), "%s.conf.d/", profile->name);
    int r = list_stems(directories, below, &stems, error);
    STRV_FOREACH (stem, stems)
        if (r >= 0)
            r = apply_strongest(profile, directories, below, *stem, error);
    return r;
}

int profile_load(const char *const *directories, const char *name, Profile **ret, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;

    int r = name_check("profile name", name, error);
    if (r < 0) {
        error->kind = ERROR_NO_SUCH_PROFILE;
        return r;
    }
    if (profile_new(name, &profile) < 0)
        return error_oom(error);

    r = apply_strongest(profile, directories, "", name, error);
    if (r == 0)
        return refuse_name(directories, name, error);
    if (r > 0)
        r = apply_drop_ins(profile, directories, error);
    if (r >= 0 && (r = grants_check(&profile->grants, error)) < 0)
        error_prefix(error, "%s", profile->files[0]);
    if (r < 0) {
        error->kind = ERROR_BAD_PROFILE;
        return r;
    }
    *ret = TAKE_PTR(profile);
    return 0;
}

int profile_load_file(const char *path, Profile **ret, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;

    if (profile_new(basename(path), &profile) < 0)
        return error_oom(error);

    /* A drop-in need not be complete. */
    int r = apply_file(profile, path, error);
    if (r >= 0 && !strstr(path, ".conf.d/") && (r = grants_check(&profile->grants, error)) < 0)
        error_prefix(error, "%s", path);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(profile);
    return 0;
}

int profile_list(const char *const *directories, char ***ret, Error *error) {
    return list_stems(directories, "", ret, error);
}
