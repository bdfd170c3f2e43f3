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
