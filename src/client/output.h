#pragma once

/* All that a client itself prints. Text that a task or a caller chose is escaped on the way. */

#include "base/quantity.h"
#include "report/paint.h"
#include "trail/json.h"

/* cordon refused or failed. */
#define EXIT_CORDON 125

/* One line on stderr, after the prefix. */
extern const char *say_prefix;
void say(const char *format, ...) PRINTF(1, 2);
/* One line on stdout. */
void print_line(const char *format, ...) PRINTF(1, 2);
/* One line of ASCII on stdout. */
void print_json(const json_t *value);
/* Rows, which are arrays of strings, in aligned columns. */
void print_table(const json_t *rows);
