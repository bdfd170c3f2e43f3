#pragma once

/* Shared libraries that are loaded at their first use, so that a program which seldom needs one starts without it. */

#include "base/error.h"

/* Defines `name`, which has a pointer to each function of a list of X(function), and name_load(Error *), which must
 * have succeeded before one is called. */
#define LIBRARY(name, soname, FUNCTIONS) \
    static const char *const name##_symbols[] = {FUNCTIONS(LIBRARY_SYMBOL)}; \
    static union { \
        void *slots[ELEMENTSOF(name##_symbols)]; \
        struct { \
            FUNCTIONS(LIBRARY_MEMBER) \
        }; \
    }(name); \
    static int name##_load(Error *error) { \
        return library_load(soname, name##_symbols, (name).slots, ELEMENTSOF(name##_symbols), error); \
    }
#define LIBRARY_SYMBOL(function) #function,
#define LIBRARY_MEMBER(function) __typeof__(function) *(function);

/* For those who include OpenSSL's headers. */
#define LIBCRYPTO_SONAME LIBRARY_SONAME("libcrypto", OPENSSL_SHLIB_VERSION)
#define LIBRARY_SONAME(stem, version) stem ".so." LIBRARY_TEXT(version)
#define LIBRARY_TEXT(number) #number

/* Does nothing once it has succeeded. */
int library_load(const char *soname, const char *const *symbols, void **slots, size_t count, Error *error);
