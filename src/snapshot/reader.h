#pragma once

/* Reads the entries of one of the Layers, from its start or from any entry on. */

#include "snapshot/snapshot.h"
#include "tree/internal.h"

typedef struct Reader {
    const Layers *layers;
    uint64_t start, next, end;
    size_t step;
    char *chunk;
    uint64_t allowance; /* how much more may be read before the current header ends */
    struct archive *archive;
    struct archive_entry *entry;
    Error *error;
} Reader;

/* Reads [start, end) in steps of the given size. */
int reader_open(Reader *reader, const Layers *layers, uint64_t start, uint64_t end, size_t step, Error *error);
void reader_done(Reader *reader);

/* 1 for an entry, and 0 at the end. */
int reader_next(Reader *reader);
/* Where the current entry starts. */
uint64_t reader_position(const Reader *reader);

/* Takes a file's contents in ascending order, without its holes. Returns an errno. */
typedef int ContentsHandler(void *userdata, uint64_t offset, const void *data, size_t size);
/* Of the current entry. */
int reader_contents(Reader *reader, ContentsHandler *handler, void *userdata);
/* The same for an open file, with an errno alone. */
int file_contents(int fd, uint64_t size, ContentsHandler *handler, void *userdata);

/* A path cut into its components, with "." and ".." resolved by their text. */
typedef struct Components {
    char *memory;
    char *items[2 * TREE_DEPTH_MAX];
    size_t count;
} Components;

/* The path starts from `directory`, unless it is absolute. */
int components_parse(Components *components, const char *directory, const char *path, Error *error);
void components_done(Components *components);
/* Whether either path is the other, or leads to it. */
bool components_overlap(const Components *a, const Components *b);
