#pragma once

/* Small additions to jansson. */

#include <jansson.h>

#include "base/macro.h"

/* A JSON string, with U+FFFD for bytes that are not valid. */
json_t *json_text(const char *text);
/* A JSON number, or null for UNLIMITED. */
json_t *json_quantity(uint64_t value);
/* A member of an object: "" or UNLIMITED if it is missing or of another type. */
const char *member_text(const json_t *object, const char *key);
uint64_t member_number(const json_t *object, const char *key);
bool member_is(const json_t *object, const char *key, const char *text);
/* A whole number, or the digits of one as a record holds them. Anything else gives the fallback. */
uint64_t member_count(const json_t *object, const char *key, uint64_t fallback);
/* Adds to a member, which starts at 0 and stops at the largest number that JSON holds. */
int member_add(json_t *object, const char *key, uint64_t amount);
/* A member that is an object, made if it is missing. NULL without memory. */
json_t *member_object(json_t *object, const char *key);
