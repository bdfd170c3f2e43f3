#pragma once

/* What Layers hold, as a tree of names in memory. Contents stay where they are. */

#include "snapshot/digest.h"
#include "snapshot/reader.h"
#include "snapshot/view.h"

typedef struct Node {
    const char *name;
    void *children;
    mode_t mode;    /* 0 for a name of the base that is gone */
    bool described; /* a directory may only have been passed through */
    bool has_digest;
    uint64_t size, start, end; /* its entry is the first of that part of the Layers */
    Digest digest;
} Node;

typedef struct Index {
    const Layers *layers;
    Node root;
    size_t count;
    Error *error;
} Index;

void index_done(Index *index);

/* Reads all that the Layers have for a path. */
int index_read(Index *index, const Components *wanted);
/* The Node at a path, which is made if need be, with the directories that lead to it. */
int index_reach(Index *index, const Components *path, Node **ret);

/* These take NULL for a directory. */
const Node *node_child(const Node *directory, const char *name);
void node_list(const Node *directory, Names *names);

/* A file's contents, or a link's target. */
int index_contents(const Index *index, const Node *node, ContentsHandler *handler, void *userdata);
