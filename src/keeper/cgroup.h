#pragma once

/* The operations of a tier in which each Group is a cgroup, through its CgroupFiles. */

#include "keeper/tier.h"

int cgroup_open_group(Keeper *keeper, Group *group, Error *error);
int cgroup_close_group(Keeper *keeper, Group *group);
int cgroup_act(Keeper *keeper, const Group *group, Action action);
uint64_t cgroup_count(const Keeper *keeper, const Group *group, Counter counter);
