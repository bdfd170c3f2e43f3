#pragma once

/* What the unit tests share: cmocka, seeded random input, and temporary directories. */

#include <dirent.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"

#include <cmocka.h>

/* A string literal as the two arguments data and size. */
#define BYTES(literal) literal, sizeof(literal) - 1

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("\"%s\" does not contain \"%s\"", text, part); \
    } while (0)

static inline void assert_buffer(const Buffer *buffer, const void *data, size_t size) {
    assert_false(buffer->failed);
    assert_int_equal(buffer->size, size);
    assert_int_equal(memcmp(buffer_data(buffer), data, size), 0);
    assert_int_equal(buffer_data(buffer)[size], 0);
}

/* The top half of a linear congruential generator. Each test has a seed of its own, so it runs the same alone. */
static inline uint32_t random_below(uint64_t *seed, size_t bound) {
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t) ((*seed >> 32) % bound);
}

static inline void random_bytes(uint64_t *seed, Buffer *buffer, size_t size) {
    char *room = buffer_reserve(buffer, size);

    for (size_t i = 0; room && i < size; i++)
        room[i] = (char) random_below(seed, 256);
    buffer_commit(buffer, size);
}

/* Up to a dozen pieces of what text handling gets wrong, without NUL. */
static inline void random_awkward_text(uint64_t *seed, Buffer *buffer) {
    static const char *const pieces[] = {
        "a",
        "n",
        "0",
        " ",
        "\t",
        "\n",
        "\r",
        "\\",
        "'",
        "\"",
        "$",
        "`",
        "%",
        "=",
        "#",
        "!",
        "é",
        "日本",
        "\x1b",
        "\x7f",
        "\xff",
        "\xe2\x80",
        "\xe2\x80\xae",
        "\xf0\x9f\x99\x82",
    };

    for (uint32_t count = random_below(seed, 13); count > 0; count--)
        buffer_append_string(buffer, pieces[random_below(seed, ELEMENTSOF(pieces))]);
}

static inline int count_open_fds(void) {
    int count = 0;

    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        abort();
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* A set-up and a tear-down: the test's state is the path of an empty directory. */
static inline int directory_make(void **state) {
    *state = strdup("/tmp/cordon-test-XXXXXX");
    return *state && mkdtemp(*state) ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    return remove(path);
}

static inline int directory_remove(void **state) {
    int r = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return r;
}

#define test_in_directory(test) cmocka_unit_test_setup_teardown(test, directory_make, directory_remove)

typedef struct Path {
    char text[512];
} Path;

static inline Path path_in(void **state, const char *name) {
    Path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", (const char *) *state, name);
    return path;
}
