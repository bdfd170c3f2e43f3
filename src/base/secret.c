#include "base/secret.h"

#include "base/text.h"

/* Shorter values are switches and counts, as in MAX_TOKENS=4096. */
#define SUSPECT_LENGTH_MIN 8

int secret_check(const char *value, size_t size, Error *error) {
    if (size == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the value is empty");
    if (size > SECRET_SIZE_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the value is longer than 16K");
    for (size_t i = 0; i < size; i++)
        if ((unsigned char) value[i] < ' ' || value[i] == 0x7f)
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "the value has a line break or another control character, which an HTTP header cannot");
    if (value[0] == ' ' || value[size - 1] == ' ')
        return error_set(error, ERROR_INVALID_ARGUMENT, "the value begins or ends with a space");
    return text_is_valid(value, size) ? 0 : error_set(error, ERROR_INVALID_ARGUMENT, "the value is not UTF-8 text");
}

bool variable_looks_secret(const char *assignment) {
    static const char *const words[] = {"TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "APIKEY", "CREDENTIALS", "PAT"};
    static const char *const prefixes[] = {"sk-",   "sk_live_", "ghp_", "gho_",  "ghs_", "github_pat_", "glpat-",
                                           "xoxb-", "xoxp-",    "AKIA", "pypi-", "npm_", "hf_",         "AIza"};
    size_t length = strcspn(assignment, "=");
    const char *value = assignment + length + (assignment[length] == '=');

    if (strlen(value) < SUSPECT_LENGTH_MIN || value[0] == '/')
        return false;
    for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
        if (startswith(value, prefixes[i]) && strlen(value) >= 20)
            return true;
    for (size_t at = 0, span; at < length; at += span + 1) {
        span = strcspn(assignment + at, "_-.=");
        for (size_t i = 0; i < ELEMENTSOF(words); i++)
            if (span == strlen(words[i]) && strncasecmp(assignment + at, words[i], span) == 0)
                return true;
    }
    return false;
}
