#pragma once

/* What the tests of network policy share. */

#include "unit.h"

#include "policy/advice.h"

static inline Profile *profile_of(const char *text) {
    Profile *profile = NULL;
    Error error;

    assert_int_equal(profile_new("p", &profile), 0);
    if (profile_parse(profile, "f", text, strlen(text), &error) < 0)
        fail_msg("%s", error.message);
    return profile;
}

/* Each case is a line of the section, and words of the error that it has to give. */
static inline void expect_bad_lines(const char *section, const char *const (*cases)[2], size_t count) {
    for (size_t i = 0; i < count; i++) {
        AUTO(profile_freep) Profile *profile = profile_of("");
        char text[256];
        Error error;

        snprintf(text, sizeof(text), "[%s]\n%s\n", section, cases[i][0]);
        if (profile_parse(profile, "f", text, strlen(text), &error) >= 0)
            fail_msg("%s was accepted", cases[i][0]);
        assert_contains(error.message, cases[i][1]);
        assert_null(strstr(error.message, "hunter2"));
    }
}

/* Applies an option. `words` are those of its error, or NULL if it has to be accepted. */
static inline void expect_option(Profile *profile, const char *key, const char *value, const char *words) {
    Limits maximum = profile_maximum(profile);
    Error error = {0};

    if ((profile_apply_option(profile, &maximum, key, value, &error) < 0) != (words != NULL))
        fail_msg("%s=%s: %s", key, value, error.message);
    if (words)
        assert_contains(error.message, words);
}
