#include "policy/name.h"

#include "base/strv.h"
#include "base/text.h"
#include "wire/protocol.h"

bool task_id_is_valid(const char *id) {
    return strlen(id) == TASK_ID_LENGTH && strspn(id, LOWERCASE DIGITS) == TASK_ID_LENGTH;
}

int name_check(const char *what, const char *name, Error *error) {
    size_t length = strlen(name);

    if (length > NAME_LENGTH_MAX || strspn(name, LETTERS DIGITS) == 0 || strspn(name, LETTERS DIGITS "_.-") != length)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.100s\" is not a valid %s: use up to %d letters, digits, \"_\", \".\" and \"-\", and "
                         "start with a letter or a digit",
                         name, what, NAME_LENGTH_MAX);
    return 0;
}

int label_check(const char *label, Error *error) {
    const char *equals = strchr(label, '=');
    if (!equals)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the label \"%.100s\" is not of the form KEY=VALUE", label);

    AUTO_FREE char *key = strndup(label, (size_t) (equals - label));
    if (!key)
        return error_oom(error);
    if (strlen(equals + 1) > LABEL_VALUE_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the value of the label \"%.100s\" is longer than %d bytes",
                         key, LABEL_VALUE_MAX);
    return name_check("label key", key, error);
}

int variable_check(const char *assignment, Error *error) {
    size_t length = strspn(assignment, LETTERS DIGITS "_.-");

    /* Never quote the value: it may be a secret. */
    if (length == 0 || assignment[length] != '=')
        return error_set(
            error, ERROR_INVALID_ARGUMENT,
            "\"%.*s\" is not of the form NAME=VALUE, with a name of letters, digits, \"_\", \".\" and \"-\"",
            (int) MIN(strcspn(assignment, "="), 100), assignment);
    if (strlen(assignment) > ARGUMENT_SIZE_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the variable %.*s is longer than the kernel's limit of 128K",
                         (int) MIN(length, 100), assignment);
    return 0;
}

int environment_assign(char ***environment, const char *assignment, Error *error) {
    size_t size = 0;

    int r = variable_check(assignment, error);
    if (r < 0)
        return r;
    if (strv_assign(environment, assignment) < 0)
        return error_oom(error);

    STRV_FOREACH (item, *environment)
        size += strlen(*item) + 1;
    if (size > ENVIRONMENT_SIZE_MAX || strv_length(*environment) > ENVIRONMENT_COUNT_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the environment is larger than %d variables or 512K",
                         ENVIRONMENT_COUNT_MAX);
    return 0;
}
