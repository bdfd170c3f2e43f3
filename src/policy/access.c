#include "policy/access.h"

#include "base/strv.h"
#include "policy/name.h"

/* What cordond keeps of a user's name, and the most that a group's can be. */
#define MEMBER_LENGTH_MAX 255

/* Directories have names with spaces, "@" and "\", so only what is plainly a mistake is refused. */
int access_check_member(const char *word, Error *error) {
    if (strpbrk(word, ",:"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not one name; put spaces between names", word);
    if (!word[0] || strlen(word) > MEMBER_LENGTH_MAX || strchr("@%*", word[0]) || !text_is_valid(word, strlen(word)))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not the name or the number of a user or a group",
                         word);
    return 0;
}

int access_check_agent(const char *value, Error *error) {
    return isempty(value) ? 0 : name_check("agent name", value, error);
}

int access_decide(const Profile *profile, uid_t uid, const char *name, char *const *groups, Error *error) {
    if (!profile->users && !profile->groups && profile->grants.count > 0)
        return error_set(error, ERROR_ACCESS_DENIED,
                         "profile %s has secrets, so it is for administrators until its Users= or Groups= names others",
                         profile->name);
    if (!profile->users && !profile->groups)
        return 0;

    if (strv_contains(profile->users, name) || strv_contains(profile->users, quantity_format(QUANTITY_COUNT, uid).text))
        return 0;
    STRV_FOREACH (group, groups)
        if (strv_contains(profile->groups, *group))
            return 0;
    return error_set(error, ERROR_ACCESS_DENIED, "%s is not among the Users= or Groups= of profile %s", name,
                     profile->name);
}

int access_choose_agent(const Profile *profile, const char *wanted, const char **ret, Error *error) {
    if (!isempty(profile->agent) && wanted && !streq(wanted, profile->agent))
        return error_set(error, ERROR_ABOVE_CEILING, "profile %s fixes the agent name as %s", profile->name,
                         profile->agent);
    *ret = isempty(profile->agent) ? wanted : profile->agent;
    return 0;
}
