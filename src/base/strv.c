#include "base/strv.h"

#include <errno.h>

#include "base/text.h"

char **strv_free(char **strv) {
    STRV_FOREACH (item, strv)
        free(*item);
    free(strv);
    return NULL;
}

size_t strv_length(char *const *strv) {
    size_t length = 0;

    STRV_FOREACH (item, strv)
        length++;
    return length;
}

bool strv_contains(char *const *strv, const char *string) {
    STRV_FOREACH (item, strv)
        if (streq(*item, string))
            return true;
    return false;
}

static int strv_consume(char ***strv, char *string) {
    size_t length = strv_length(*strv);

    char **larger = string ? reallocarray(*strv, length + 2, sizeof(char *)) : NULL;
    if (!larger) {
        free(string);
        return -ENOMEM;
    }
    larger[length] = string;
    larger[length + 1] = NULL;
    *strv = larger;
    return 0;
}

int strv_append(char ***strv, const char *string) {
    return strv_consume(strv, strdup(string));
}

int strv_append_words(char ***strv, const char *text) {
    while (*(text += strspn(text, WHITESPACE))) {
        size_t length = strcspn(text, WHITESPACE);

        int r = strv_consume(strv, strndup(text, length));
        if (r < 0)
            return r;
        text += length;
    }
    return 0;
}

int strv_assign(char ***strv, const char *assignment) {
    size_t length = strcspn(assignment, "=") + 1;

    for (char **item = *strv; item && *item; item++) {
        if (strncmp(*item, assignment, length) != 0)
            continue;
        char *copy = strdup(assignment);
        if (!copy)
            return -ENOMEM;
        free(*item);
        *item = copy;
        return 0;
    }
    return strv_append(strv, assignment);
}
