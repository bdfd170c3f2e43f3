#pragma once

/* The keys that shape a task's root: Image=, WritableRoot= and AsRoot=, and their ceiling. */

#include "policy/profile.h"

int root_check_image(const char *value, Error *error);
int root_check_image_glob(const char *value, Error *error);
/* Refuses an option that asks for what the profile neither gives nor has in its ceiling. Any other passes. */
int root_check_option(const Profile *profile, const char *name, const char *value, Error *error);
