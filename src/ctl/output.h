#pragma once

/* All that cordonctl itself prints. Text that a task or a caller chose is escaped on the way. */

#include <jansson.h>

#include "base/quantity.h"

/* cordon refused or failed. */
#define EXIT_CORDON 125

/* "cordonctl: …" on stderr. */
void say(const char *format, ...) PRINTF(1, 2);
/* One line on stdout. */
void print_line(const char *format, ...) PRINTF(1, 2);
/* One line of ASCII on stdout. */
void print_json(const json_t *value);
/* Rows, which are arrays of strings, in aligned columns. */
void print_table(const json_t *rows);

/* A JSON string, with U+FFFD for bytes that are not valid. */
json_t *json_text(const char *text);
/* A JSON number, or null for UNLIMITED. */
json_t *json_quantity(uint64_t value);
/* A member of an object: "" or UNLIMITED if it is missing or of another type. */
const char *member_text(const json_t *object, const char *key);
uint64_t member_number(const json_t *object, const char *key);

/* As the local date and time. */
QuantityText timestamp_format(uint64_t usec);
