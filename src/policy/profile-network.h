#pragma once

/* The values of a profile's [Network] keys, for profile.c. */

#include "policy/profile.h"
#include "policy/url-rule.h"

void network_settings_done(NetworkSettings *network);

/* Add one word to a list, in its one spelling. */
int network_add_rule(char ***list, const char *word, Error *error);
int network_add_host(char ***list, const char *word, Error *error);
int network_add_pypi(char ***list, const char *word, Error *error);
int network_add_npm(char ***list, const char *word, Error *error);
int network_add_place(char ***list, const char *word, Error *error);
int network_add_range(char ***list, const char *word, Error *error);

int network_check_on_denied(const char *value, Error *error);
int network_check_place(const char *value, Error *error);
int network_check_proxy(const char *value, Error *error);

/* A caller's Allow, which has to lie within the profile's rules and its ceiling. */
int network_allow_option(Profile *profile, const char *value, Error *error);
