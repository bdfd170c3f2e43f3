#pragma once

/* A name in the tree of a layer. */

#include "erofs/erofs.h"

typedef struct Node {
    char *name;
    Inode *inode;   /* shared by hard links, and freed with the last */
    void *children; /* of tsearch(), so that no choice of names is slow */
} Node;

/* With one link. NULL if there is no memory. */
Inode *inode_new(mode_t mode, uint64_t modified);

void node_free(void *pointer);
Node *node_find(const Node *parent, const char *name);
/* Takes over the inode, also on failure, and puts it in the place of whatever has the name. */
Node *node_put(Node *parent, const char *name, Inode *inode);
/* Writes a directory, with the directories and whiteouts below it. `alone` says that no lower layer shows here, where
 * overlayfs would list a whiteout as a file that cannot be opened. */
int node_write(Erofs *erofs, const Node *directory, const Inode *parent, bool alone);
