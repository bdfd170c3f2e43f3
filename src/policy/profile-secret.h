#pragma once

/* A profile's [Secret NAME] sections and a caller's Secret option, for profile.c. */

#include "base/conf.h"
#include "policy/profile.h"

bool secret_is_section(const char *section);
/* The section's header, or one of its keys. */
int secret_on_line(Profile *profile, const ConfLine *line, Error *error);
/* NAME:VARIABLE:HOST. */
int secret_apply_option(Profile *profile, const char *value, Error *error);
void secrets_visit(const Profile *profile, ProfileVisitor *visitor, void *userdata);
