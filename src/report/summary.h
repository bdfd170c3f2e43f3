#pragma once

/* One task's records, folded into what `report --json` prints: the members of `status --json`, and a list for each kind
 * of thing that happened. Repeats become one item with a "count", "first_usec" and "last_usec". docs/audit.md has the
 * members. */

#include "trail/json.h"

/* Items in one list, and programs in the tree. What finds no room is counted in "omitted". */
#define SUMMARY_ITEMS_MAX 50000
#define SUMMARY_TEXT_MAX 1000

typedef struct Summary {
    json_t *report;
    json_t *indexes;   /* for each list, its items by key */
    json_t *processes; /* for each PROCESS, its node in the tree */
    size_t nodes;
    bool failed;
} Summary;

Summary summary_new(void);
void summary_done(Summary *summary);
/* Without memory, sets `failed`. */
void summary_add(Summary *summary, const json_t *record);

/* For the parts of the summary. */
typedef void SummaryHandler(Summary *summary, const json_t *record);
SummaryHandler tree_add_command, tree_end_command, tree_add_exec, tree_end_exec;
/* The item of a list with that key, made if need be; NULL if there is no room. Counts the record. */
json_t *summary_item(Summary *summary, const char *list, const char *key, const json_t *record);
/* These do nothing for a NULL item. The first two leave out what the record lacks. */
void summary_copy_text(Summary *summary, json_t *item, const json_t *record, const char *key);
void summary_copy_number(Summary *summary, json_t *item, const json_t *record, const char *key);
void summary_count(Summary *summary, json_t *item, const char *key, uint64_t amount);
/* Adds to a short list of different texts. */
void summary_note(Summary *summary, json_t *item, const char *key, const char *text);
