/* Finding a profile's files, and those of its base. */

#include "base/conf.h"
#include "base/strv.h"
#include "config.h"
#include "policy/conf-files.h"
#include "policy/name.h"
#include "policy/profile.h"
#include "wire/tier.h"

const char *const profile_directories[] = {CORDON_CONFIG_DIR "/profiles", CORDON_DATA_DIR "/profiles", NULL};

#define BASES_MAX 8

/* One of the profiles that make up the one that is wanted. */
typedef struct Reading {
    const char *const *directories;
    Profile *profile;
    unsigned depth;
    bool is_drop_in, has_base, is_masked;
    Tier least;       /* its base's */
    const char *file; /* its main one, in the profile's list */
} Reading;

static int read_profile(Reading *reading, const char *name, Error *error);

static int refuse_name(const char *const *directories, const char *name, bool *is_masked, Error *error) {
    AUTO(strv_freep) char **names = NULL;
    Spelling spelling = {.wrong = name};

    (void) profile_list(directories, &names, error);
    *is_masked = strv_contains(names, name);
    if (*is_masked)
        return error_set(error, ERROR_NO_SUCH_PROFILE, "the profile \"%s\" is masked", name);
    STRV_FOREACH (candidate, names)
        spelling_offer(&spelling, *candidate);
    return error_set(error, ERROR_NO_SUCH_PROFILE, "there is no profile \"%s\"%s%s", name,
                     spelling.nearest ? "; the nearest is " : "", spelling.nearest ?: "");
}

static int read_base(const ConfLine *line, void *userdata, Error *error) {
    Reading *reading = userdata;
    Reading base = {reading->directories, reading->profile, reading->depth + 1};

    if (!line->key || !streq(line->section, "Task") || !streq(line->key, PROFILE_BASE_KEY))
        return 0;
    if (reading->is_drop_in || reading->has_base)
        return error_set(error, ERROR_BAD_PROFILE, PROFILE_BASE_KEY "= can stand only once, and not in a drop-in");
    if (base.depth > BASES_MAX)
        return error_set(error, ERROR_BAD_PROFILE, "the bases form a loop, or are more than %d deep", BASES_MAX);

    int r = name_check("profile name", line->value, error) ?: read_profile(&base, line->value, error);
    reading->has_base = true;
    reading->is_masked = base.is_masked;
    reading->least = tier_by_name(reading->profile->isolation);
    return r;
}

static int apply_text(void *userdata, const char *file, const char *text, size_t size, Error *error) {
    Reading *reading = userdata;
    Profile *profile = reading->profile;
    int r;

    if ((r = conf_parse(file, text, size, read_base, reading, error)) < 0 ||
        (r = profile_parse(profile, file, text, size, error)) < 0)
        return r;
    reading->file = reading->file ?: profile->files[strv_length(profile->files) - 1];
    if (tier_by_name(profile->isolation) >= reading->least)
        return 0;
    free(profile->isolation);
    profile->isolation = strdup(tier_name(reading->least));
    return profile->isolation ? 0 : error_oom(error);
}

static int read_profile(Reading *reading, const char *name, Error *error) {
    int r = conf_files_apply_main(reading->directories, name, apply_text, reading, error);
    if (r == 0)
        return refuse_name(reading->directories, name, &reading->is_masked, error);
    reading->is_drop_in = true;
    return r < 0 ? r : conf_files_apply_drop_ins(reading->directories, name, apply_text, reading, error);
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

    Reading reading = {directories, profile};
    r = read_profile(&reading, name, error);
    /* A mask also hides what is based on the profile, whereas a base that is missing is a mistake. */
    if (r < 0 && error->kind == ERROR_NO_SUCH_PROFILE && (reading.is_masked || !reading.has_base))
        return r;
    if (r >= 0 && (r = grants_check(&profile->grants, error)) < 0)
        error_prefix(error, "%s", reading.file);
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
    Reading reading = {profile_directories, profile, .is_drop_in = strstr(path, ".conf.d/")};
    int r = conf_files_apply_path(path, apply_text, &reading, error);
    if (r >= 0 && !reading.is_drop_in && (r = grants_check(&profile->grants, error)) < 0)
        error_prefix(error, "%s", path);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(profile);
    return 0;
}

int profile_list(const char *const *directories, char ***ret, Error *error) {
    return conf_files_list(directories, ret, error);
}
