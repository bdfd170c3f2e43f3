#pragma once

/* The path and query of a request, and patterns for them.
 *
 * Servers disagree about what a path means: whether %2F separates segments, whether ";" starts parameters, whether
 * letter case counts. Normalising removes the differences that mean nothing to any of them. What is left has several
 * readings, and a pattern that grants has to match them all, while one that forbids has to match only one. */

#include "base/buffer.h"

#define URI_LENGTH_MAX (32 * KIB)

typedef enum Match {
    MATCH_SURELY,  /* however a server reads it */
    MATCH_PERHAPS, /* as some server might read it */
} Match;

/* Whether the bytes could be sent in a request line. Gives NULL, or what completes "the URL …". */
const char *uri_check(const char *uri, size_t size);
/* Appends PATH or PATH?QUERY in its one spelling: no dot segments or doubled slashes, and percent-encoding only where
 * it may mean something. The query stays as it is. Gives NULL, or a fault as above if the path is ambiguous. */
const char *uri_normalize(const char *uri, size_t size, Buffer *ret);

/* The rest takes normalised text. A path ends at "?". In a pattern, * stands for any part of one segment, and ** for
 * any number of segments. A final slash counts on neither side. */
bool path_matches(const char *pattern, const char *path, Match match);
/* Whether the outer pattern surely matches all that the inner one does. */
bool path_covers(const char *outer, const char *inner);
/* The path with nothing encoded, which the caller frees. */
char *path_decode(const char *path);

/* The conditions are NAME=PATTERN or NAME, joined by "&". Other parameters may be there or not. */
bool query_matches(const char *conditions, const char *query, Match match);
/* Calls the function with each value that some server might take the parameter to have. */
void query_visit(const char *query, const char *name, void (*visit)(const char *value, void *userdata), void *userdata);

/* What follows the "?", or "". */
static inline const char *uri_query(const char *uri) {
    return strchr(uri, '?') ? strchr(uri, '?') + 1 : "";
}
