#pragma once

/* Compiling seccomp filters takes longer than the rest of cordond's work on a task, and few profiles differ in them. */

#include "policy/profile.h"

typedef struct FilterCache {
    struct FilterSet {
        char *widening;
        Draft programs;
    } sets[16];
    size_t next;
} FilterCache;

/* Adds the programs of everything that runs for a task in this profile. */
int filter_cache_add(FilterCache *cache, const Profile *profile, Draft *spec, Error *error);
void filter_cache_done(FilterCache *cache);
