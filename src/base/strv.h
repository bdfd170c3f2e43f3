#pragma once

/* NULL-terminated arrays of owned strings. NULL is the empty one. */

#include "base/macro.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared */
#define STRV_FOREACH(item, strv) for (char *const *item = (strv); (item) && *(item); (item)++)

char **strv_free(char **strv);
DEFINE_CLEANUP(char **, strv_free)

size_t strv_length(char *const *strv);
bool strv_contains(char *const *strv, const char *string);
/* Appends a copy. */
int strv_append(char ***strv, const char *string);
/* Appends the words of a text, which white space separates. */
int strv_append_words(char ***strv, const char *text);
/* Appends a copy of KEY=VALUE, in place of an earlier one with that KEY. */
int strv_assign(char ***strv, const char *assignment);
