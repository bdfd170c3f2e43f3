#pragma once

#include <sys/types.h>

#include "policy/limit.h"

/* The task's dynamic user. */
typedef struct User {
    uid_t uid;
    gid_t gid;
} User;

/* Sets the resource limits, which systemd leaves alone for a privileged command. */
int privilege_limit(const Limits *limits, Error *error);
/* Becomes the user for good: no other groups, every capability set empty, no way to gain any. */
int privilege_drop(User user, Error *error);
/* The same, in a user namespace that calls the user 0. */
int privilege_drop_as_root(int user_namespace, Error *error);
