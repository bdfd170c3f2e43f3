/* A profile is refused with its line, or reads back from what profile_visit() shows. */

#include "fuzz.h"

#include "policy/profile.h"

static void write_setting(const char *section, const char *key, const char *value, bool is_list, void *userdata) {
    /* Free text has no quoting, so one that ends in a backslash cannot be shown exactly. */
    if (!streq(key, "Description"))
        buffer_printf(userdata, "[%s]\n%s=%s\n", section, key, value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(profile_freep) Profile *profile = NULL, *back = NULL;
    AUTO(buffer_done) Buffer shown = {0}, again = {0};
    Error error;

    require(profile_new("p", &profile) == 0 && profile_new("p", &back) == 0);
    if (profile_parse(profile, "f", (const char *) data, size, &error) < 0) {
        require(error.kind == ERROR_BAD_PROFILE && startswith(error.message, "f:"));
        return 0;
    }
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        require(profile->limits.of[limit] >= limit_info[limit].minimum &&
                profile_maximum(profile).of[limit] <= limit_info[limit].maximum);

    profile_visit(profile, write_setting, &shown);
    require(profile_parse(back, "f", buffer_data(&shown), shown.size, &error) == 0);
    profile_visit(back, write_setting, &again);
    require(buffer_equals(&again, buffer_data(&shown), shown.size));
    return 0;
}
