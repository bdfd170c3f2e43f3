#pragma once

/* Shared by url.c and url-query.c. */

#include "policy/url.h"

/* In decoded text, control characters stand for a pattern's * and for a byte that has lost its special meaning. */
#define WILDCARD '\x02'
#define INERT '\x01'

/* Takes one byte, or one %XX. */
char uri_next_byte(const char **cursor, const char *end);
bool glob_matches(const char *pattern, const char *pattern_end, const char *text, const char *end, Match match);
