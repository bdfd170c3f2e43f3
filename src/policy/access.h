#pragma once

/* Who may use a profile, and under which agent name. These are decisions: the caller's groups come as an argument. */

#include <sys/types.h>

#include "policy/profile.h"

/* One word of Users= or Groups=, and the value of Agent=. */
int access_check_member(const char *word, Error *error);
int access_check_agent(const char *value, Error *error);

/* For someone who is no administrator. `groups` has their names and numbers. */
int access_decide(const Profile *profile, uid_t uid, const char *name, char *const *groups, Error *error);
/* The agent of a task whose caller asked for that one, or with NULL for none. It may be NULL. */
int access_choose_agent(const Profile *profile, const char *wanted, const char **ret, Error *error);
