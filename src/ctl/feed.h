#pragma once

/* Audit records for a verb: straight from the journal for whoever may read it, which works without cordond, and
 * otherwise through OpenAudit(). Both give the same. */

#include "client/arguments.h"
#include "trail/query.h"

typedef struct Feed Feed;

/* Adds --agent, --owner and --label to the options. */
int feed_add_filter(json_t *options, const Arguments *arguments, Error *error);

/* The task may be NULL for all, and so may the options, which are those of OpenAudit(), and `where`, which
 * has --directory and --machine. */
int feed_open(const char *task, const json_t *options, const Arguments *where, Feed **ret, Error *error);
Feed *feed_free(Feed *feed);
DEFINE_CLEANUP(Feed *, feed_free)

/* 1 and the next record, or 0 at the end. Flushes stdout before it waits. */
int feed_next(Feed *feed, json_t **ret, Error *error);
/* The same, but gives 0 at once if there is none yet. */
int feed_poll(Feed *feed, json_t **ret, Error *error);
const Query *feed_query(const Feed *feed);
