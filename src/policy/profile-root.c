#include "policy/profile-root.h"

#include <fnmatch.h>

#include "base/strv.h"
#include "policy/name.h"

int root_check_image(const char *value, Error *error) {
    return name_check("image name", value, error);
}

int root_check_image_glob(const char *value, Error *error) {
    if (value[strspn(value, LETTERS DIGITS "_.-*?")])
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not an image's name, with or without * and ?",
                         value);
    return 0;
}

static bool allows_image(const Profile *profile, const char *name) {
    STRV_FOREACH (glob, profile->images)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return streq(name, profile->image);
}

/* A value that is malformed gets its own error later. */
static bool is_above_ceiling(const Profile *profile, const char *name, const char *value) {
    uint64_t wanted = 0;

    if (streq(name, "Image"))
        return root_check_image(value, &(Error){0}) >= 0 && !allows_image(profile, value);
    (void) quantity_parse(QUANTITY_BOOLEAN, value, &wanted, &(Error){0});
    return wanted && ((streq(name, "WritableRoot") && !profile->writable_root && !profile->may_write_root) ||
                      (streq(name, "AsRoot") && !profile->as_root && !profile->may_be_root));
}

int root_check_option(const Profile *profile, const char *name, const char *value, Error *error) {
    if (!profile->is_past_ceiling && is_above_ceiling(profile, name, value))
        return error_set(error, ERROR_ABOVE_CEILING, "%s is not within %s= in the [Ceiling] of profile %s", value,
                         streq(name, "Image") ? "Images" : name, profile->name);
    return 0;
}
