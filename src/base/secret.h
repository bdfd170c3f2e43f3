#pragma once

#include "base/error.h"

#define SECRET_SIZE_MAX (16 * KIB)

/* Whether a value can go in an HTTP header. The Error never quotes it. */
int secret_check(const char *value, size_t size, Error *error);
/* Whether NAME=VALUE looks as if it held a credential. */
bool variable_looks_secret(const char *assignment);
