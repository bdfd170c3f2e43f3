#pragma once

/* The verbs, each a row of the table in main.c. They return an exit status, or a negative errno with an Error for
 * main() to print. */

#include <systemd/sd-bus.h>

#include "client/arguments.h"

typedef int VerbHandler(const Arguments *arguments, Error *error);

VerbHandler verb_run, verb_start, verb_exec, verb_cp;
VerbHandler verb_stop, verb_freeze, verb_thaw, verb_list, verb_status, verb_audit;
VerbHandler verb_block, verb_unblock, verb_blocks;
VerbHandler verb_profile_list, verb_profile_show, verb_profile_check;
VerbHandler verb_expose, verb_profile_explain, verb_profile_suggest;
VerbHandler verb_secret_set, verb_secret_list, verb_secret_remove, verb_approvals, verb_approve, verb_deny;
VerbHandler verb_volume_create, verb_volume_list, verb_volume_remove;
VerbHandler verb_quota, verb_doctor;
VerbHandler verb_report, verb_replay, verb_top, verb_metrics;

/* What `list --json` prints, as an array. */
int tasks_describe(sd_bus *bus, const Arguments *arguments, json_t **ret, Error *error);
VerbHandler verb_image_import, verb_image_commit, verb_image_list, verb_image_remove, verb_image_prune;
VerbHandler verb_diff, verb_snapshot, verb_snapshots, verb_rollback, verb_fork;

VerbHandler verb_pool_list, verb_pool_drop;
/* For stop --all. */
int pools_drop(sd_bus *bus, Error *error);
