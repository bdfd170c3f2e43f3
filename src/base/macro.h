#pragma once

/* The few macros that all of cordon uses: scope-bound ownership, and array sizes. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(freep)

/* Defines FUNCTIONp(), for AUTO(), from a destructor that accepts NULL. */
#define DEFINE_CLEANUP(type, function) \
    static inline void function##p(__typeof__(type) *pointer) { \
        function(*pointer); \
    }

/* Moves ownership out of a variable. */
#define TAKE_PTR(variable) \
    ({ \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL; \
        taken_; \
    })

/* TAILQ_FOREACH, where the body may free the current item. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define TAILQ_FOREACH_SAFE(item, head, link) \
    for (__typeof__(TAILQ_FIRST(head)) item = TAILQ_FIRST(head), next_; item && (next_ = TAILQ_NEXT(item, link), 1); \
         (item) = next_)
/* NOLINTEND(bugprone-macro-parentheses) */

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC (1000 * USEC_PER_MSEC)
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)
#define USEC_PER_DAY (24 * USEC_PER_HOUR)

/* A size, count or time that is spelled "infinity". */
#define UNLIMITED UINT64_MAX

static inline void freep(void *pointer) {
    free(*(void **) pointer);
}

static inline uint64_t saturating_add(uint64_t a, uint64_t b) {
    return a > UNLIMITED - b ? UNLIMITED : a + b;
}

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool isempty(const char *string) {
    return !string || !string[0];
}

/* What follows the prefix, or NULL. */
static inline const char *startswith(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0 ? string + strlen(prefix) : NULL;
}
