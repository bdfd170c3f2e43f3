#pragma once

/* A profile: what the administrator lets a task have, and how far a caller's options may go. cordon-profile(5) has
 * the format. */

#include "base/text.h"
#include "policy/grant.h"
#include "policy/limit.h"

#define PROFILE_BASE_KEY "BasedOn"

/* As text, each rule in its one spelling. egress.h turns them into decisions. */
typedef struct NetworkSettings {
    char **allow, **deny, **ask, **expect_denied, **allow_private, **restrict_addresses;
    char **ceiling;                                   /* what a caller may add */
    char **option_allow, **option_deny, **option_ask; /* what a caller did add */
    char **pypi, **npm, **pypi_files;
    char *pypi_index, *npm_registry; /* empty for the public ones */
    char *on_denied, *upstream_proxy;
    bool log_query_strings, self_approval;
} NetworkSettings;

typedef struct Profile {
    char *name;
    char **files; /* that were read, in order */
    char *description, *isolation, *image, *audit;
    bool writable_root, as_root;
    char **images; /* the ceiling of those three */
    bool may_write_root, may_be_root;
    char **users, **groups, *agent;
    Limits limits;
    Limits ceiling; /* 0 where the profile sets none */
    char **environment;
    char **system_calls, **address_families; /* beyond the shipped filter */
    char **volumes, **read_only_paths;
    bool allow_volumes;
    bool log_output, record;
    uint64_t record_size, record_command_size, pool_size;
    NetworkSettings network;
    Grants grants;
    /* Not keys, but who applies options: someone who is no administrator, or one who has asked to pass the ceiling. */
    bool is_for_user, is_past_ceiling;
} Profile;

/* Where profiles are, the strongest first, ending in NULL. */
extern const char *const profile_directories[];

/* A profile with every default. */
int profile_new(const char *name, Profile **ret);
Profile *profile_free(Profile *profile);
DEFINE_CLEANUP(Profile *, profile_free)

/* Applies one file's text. */
int profile_parse(Profile *profile, const char *file, const char *text, size_t size, Error *error);
/* Applies a caller's option, given as the text of a profile's value. -ENOENT, and no Error, if there is no such key. */
int profile_apply_option(Profile *profile, const Limits *maximum, const char *key, const char *value, Error *error);
/* The most that options may ask for. Take it before applying any. */
Limits profile_maximum(const Profile *profile);
/* Offers the keys that options may set. */
void profile_offer_options(Spelling *spelling);

/* Calls the function for each setting in force, section by section, and for a list once for each item. */
typedef void ProfileVisitor(const char *section, const char *key, const char *value, bool is_list, void *userdata);
void profile_visit(const Profile *profile, ProfileVisitor *visitor, void *userdata);

/* Reads its base, NAME.conf and its drop-ins. The Error is of the kind NO_SUCH_PROFILE or BAD_PROFILE. */
int profile_load(const char *const *directories, const char *name, Profile **ret, Error *error);
/* Reads one file, and the installed profile that it is based on. */
int profile_load_file(const char *path, Profile **ret, Error *error);
/* The names of all profiles, sorted. */
int profile_list(const char *const *directories, char ***ret, Error *error);
