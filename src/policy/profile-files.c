/* Finding a profile's files. */

#include "base/strv.h"
#include "config.h"
#include "policy/conf-files.h"
#include "policy/name.h"
#include "policy/profile.h"

const char *const profile_directories[] = {CORDON_CONFIG_DIR "/profiles", CORDON_DATA_DIR "/profiles", NULL};

static int apply_text(void *profile, const char *file, const char *text, size_t size, Error *error) {
    return profile_parse(profile, file, text, size, error);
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

int profile_load(const char *const *directories, const char *name, Profile **ret, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;

    int r = name_check("profile name", name, error);
    if (r < 0) {
        error->kind = ERROR_NO_SUCH_PROFILE;
        return r;
    }
    if (profile_new(name, &profile) < 0)
        return error_oom(error);

    r = conf_files_apply_main(directories, name, apply_text, profile, error);
    if (r == 0)
        return refuse_name(directories, name, error);
    if (r > 0)
        r = conf_files_apply_drop_ins(directories, name, apply_text, profile, error);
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
    int r = conf_files_apply_path(path, apply_text, profile, error);
    if (r >= 0 && !strstr(path, ".conf.d/") && (r = grants_check(&profile->grants, error)) < 0)
        error_prefix(error, "%s", path);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(profile);
    return 0;
}

int profile_list(const char *const *directories, char ***ret, Error *error) {
    return conf_files_list(directories, ret, error);
}
