#include "erofs/node.h"

#include <errno.h>
#include <search.h>
#include <sys/stat.h>

static void inode_release(Inode *inode) {
    if (inode && (S_ISDIR(inode->mode) || --inode->links == 0))
        free(inode);
}

void node_free(void *pointer) {
    Node *node = pointer;

    if (!node)
        return;
    tdestroy(node->children, node_free);
    inode_release(node->inode);
    free(node->name);
    free(node);
}

static int node_compare(const void *a, const void *b) {
    return strcmp(((const Node *) a)->name, ((const Node *) b)->name);
}

Node *node_find(const Node *parent, const char *name) {
    Node **found = tfind(&(Node){(char *) name}, &parent->children, node_compare);

    return found ? *found : NULL;
}

Inode *inode_new(mode_t mode, uint64_t modified) {
    Inode *inode = calloc(1, sizeof(Inode));

    if (inode)
        *inode = (Inode){mode, 1, modified};
    return inode;
}

Node *node_put(Node *parent, const char *name, Inode *inode) {
    Node *node = node_find(parent, name);

    if (inode && node) {
        /* What was here had already done away with the lower layers' directory. */
        inode->opaque = S_ISDIR(inode->mode);
        tdestroy(TAKE_PTR(node->children), node_free);
        inode_release(node->inode);
        node->inode = inode;
        return node;
    }

    node = calloc(1, sizeof(Node));
    if (!node) {
        inode_release(inode);
        return NULL;
    }
    *node = (Node){strdup(name), inode};
    if (node->name && inode && tsearch(node, &parent->children, node_compare))
        return node;
    node_free(node);
    return NULL;
}

static void collect(const void *item, VISIT visit, void *nodes) {
    if (visit == postorder || visit == leaf)
        buffer_append(nodes, item, sizeof(Node *));
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const Dirent *) a)->name, ((const Dirent *) b)->name);
}

int node_write(Erofs *erofs, const Node *directory, const Inode *parent, bool alone) {
    AUTO(buffer_done) Buffer children = {0};
    Inode *inode = directory->inode;
    size_t count = 2;

    twalk_r(directory->children, collect, &children);
    const Node **nodes = (const Node **) (void *) children.memory;
    size_t node_count = children.size / sizeof(Node *);
    AUTO_FREE Dirent *entries = calloc(node_count + 2, sizeof(Dirent));
    if (children.failed || !entries)
        return -ENOMEM;

    alone |= inode->opaque;
    inode->links = 2;
    entries[0] = (Dirent){".", inode};
    entries[1] = (Dirent){"..", parent};
    for (size_t i = 0; i < node_count; i++) {
        inode->links += S_ISDIR(nodes[i]->inode->mode);
        if (!alone || !S_ISCHR(nodes[i]->inode->mode))
            entries[count++] = (Dirent){nodes[i]->name, nodes[i]->inode};
    }
    qsort(entries, count, sizeof(Dirent), compare_entries);

    int r = erofs_place_directory(erofs, inode, entries, count);
    for (size_t i = 0; i < node_count && r >= 0; i++) {
        Inode *child = nodes[i]->inode;

        if (S_ISDIR(child->mode))
            r = node_write(erofs, nodes[i], inode, alone);
        else if (S_ISCHR(child->mode) && !alone)
            r = erofs_add(erofs, child, "", 0);
        else if (child->links > 1)
            r = erofs_update_links(erofs, child);
    }
    return r < 0 ? r : erofs_write_directory(erofs, inode, entries, count);
}
