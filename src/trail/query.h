#pragma once

/* Which records a caller asks for. The options are those of OpenAudit() in io.cordon1(5). */

#include "base/error.h"
#include "trail/judge.h"

typedef struct Query {
    const char *task;      /* borrowed: an ID or a name, or NULL for all */
    const char *directory; /* borrowed: of journal files, or NULL for this host's journal */
    const char *machine;   /* borrowed: whose files in that directory, as collector.h has it, or NULL */
    uid_t caller, viewer;  /* a name is looked for among the caller's tasks first */
    uint64_t since, until, offset;
    bool denied, follow;
    char **events, **agents, **owners, **labels, **handles, **processes, **hosts;
} Query;

Query query_new(const char *task, uid_t caller, uid_t viewer);
void query_done(Query *query);

/* Applies one option. That of a list adds to it. */
int query_set(Query *query, const char *name, const char *value, Error *error);
/* Once they are all in. */
int query_check(const Query *query, Error *error);

/* Whether a record of this kind could match, so that others need not be read whole. */
bool query_wants_event(const Query *query, const char *event);
/* Whether it is of the time and of the tasks that were asked for. */
bool query_covers(const Query *query, const json_t *record, uint64_t owner_uid);
/* Whether it is of the kind that was asked for. */
bool query_selects(const Query *query, const json_t *record);
