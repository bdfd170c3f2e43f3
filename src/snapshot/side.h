#pragma once

/* One side of a comparison: what a name is or was, in a directory or in the Layers. */

#include "snapshot/index.h"

typedef struct Side {
    mode_t mode; /* 0 for nothing */
    uint64_t size;
    const Index *index;
    const Node *node; /* or else: */
    int directory;
    const char *name;
} Side;

Side side_of_node(const Index *index, const Node *node);
Side side_of_entry(int directory, const char *name, const Entry *entry);

/* These are for files and links, and give -EACCES for one that cannot be read. */
int side_load(const Walk *walk, const Side *side, Buffer *contents);
/* 1 if they have the same contents. */
int sides_match(const Walk *walk, const Side *a, const Side *b);
