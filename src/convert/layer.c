#include "convert/layer.h"

#include <limits.h>
#include <sys/stat.h>

#include "erofs/node.h"

#define WHITEOUT ".wh."
/* What follows WHITEOUT in the names that AUFS kept for itself, and the one of them that means something. */
#define RESERVED ".wh."
#define OPAQUE RESERVED ".opq"

struct Layer {
    Erofs *erofs;
    Node *root;
    uint64_t entries, skipping; /* the bytes still to come of a file that is left out */
};

typedef struct Path {
    char text[PATH_MAX], *parts[LAYER_DEPTH_MAX];
    size_t count;
} Path;

Layer *layer_new(int fd, uint64_t room) {
    Layer *layer = calloc(1, sizeof(Layer));
    if (!layer)
        return NULL;

    layer->erofs = erofs_new(fd, room);
    layer->root = calloc(1, sizeof(Node));
    if (!layer->erofs || !layer->root || !(layer->root->inode = inode_new(S_IFDIR | 0755, 0)))
        return layer_free(layer);
    return layer;
}

Layer *layer_free(Layer *layer) {
    if (!layer)
        return NULL;
    erofs_free(layer->erofs);
    node_free(layer->root);
    free(layer);
    return NULL;
}

static int refuse(const Entry *entry, const char *reason, Error *error) {
    return error_set(error, ERROR_BAD_IMAGE, "the entry \"%.300s\" %s", entry->path, reason);
}

static int written(int code, Error *error) {
    return code < 0 ? error_errno(error, code, "cannot write a layer") : 0;
}

static int path_parse(const Entry *entry, const char *text, Path *path, Error *error) {
    char *state = NULL;

    if (strlen(text) >= sizeof(path->text))
        return refuse(entry, "has a path longer than 4095 bytes", error);
    /* Some builders write their layers so. An archive of a root does not have such names by accident. */
    if (text[0] == '/' && !entry->of_layer)
        return refuse(entry, "points outside the image", error);

    memcpy(path->text, text, strlen(text) + 1);
    path->count = 0;
    for (char *part = strtok_r(path->text, "/", &state); part; part = strtok_r(NULL, "/", &state)) {
        if (streq(part, ".."))
            return refuse(entry, "points outside the image", error);
        if (strlen(part) > NAME_MAX)
            return refuse(entry, "has a name longer than 255 bytes", error);
        if (path->count == LAYER_DEPTH_MAX)
            return refuse(entry, "lies more than 512 directories deep", error);
        if (!streq(part, "."))
            path->parts[path->count++] = part;
    }
    return 0;
}

/* Makes the directories that the archive has not named. */
static int find_parent(Layer *layer, const Entry *entry, const Path *path, Node **ret, Error *error) {
    Node *parent = layer->root;

    for (size_t i = 0; i + 1 < path->count; i++) {
        Node *node = node_find(parent, path->parts[i]);

        if (!node || S_ISCHR(node->inode->mode)) {
            node = node_put(parent, path->parts[i], inode_new(S_IFDIR | 0755, 0));
            layer->entries++;
        }
        if (!node)
            return error_oom(error);
        if (!S_ISDIR(node->inode->mode))
            return refuse(entry,
                          S_ISLNK(node->inode->mode) ? "goes through a symbolic link, which may point outside the image"
                                                     : "lies below a file",
                          error);
        parent = node;
    }
    *ret = parent;
    return 0;
}

/* A whiteout acts on the lower layers alone. */
static int add_whiteout(const Entry *entry, Node *parent, const char *name, Error *error) {
    Node *node = streq(name, OPAQUE) ? parent : node_find(parent, name);

    if (isempty(name) || streq(name, ".") || streq(name, ".."))
        return refuse(entry, "points outside the image", error);
    if (node)
        node->inode->opaque = S_ISDIR(node->inode->mode);
    else if (!startswith(name, RESERVED) && !node_put(parent, name, inode_new(S_IFCHR, 0)))
        return error_oom(error);
    return 0;
}

static int find_link_target(const Layer *layer, const Entry *entry, Inode **ret, Error *error) {
    const Node *node = layer->root;
    Path path;

    int r = path_parse(entry, entry->target, &path, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < path.count && node; i++)
        node = node_find(node, path.parts[i]);
    if (!node || !(S_ISREG(node->inode->mode) || S_ISLNK(node->inode->mode)))
        return refuse(entry, "is a hard link to something that is not a file of the same layer", error);
    *ret = node->inode;
    return 0;
}

static int add_node(Layer *layer, const Entry *entry, Node *parent, const char *name, Error *error) {
    mode_t type = entry->mode & S_IFMT, mode = type | (entry->mode & (ACCESSPERMS | S_ISVTX));
    Node *node = name ? node_find(parent, name) : parent;
    Inode *inode = NULL;

    mode |= type == S_IFDIR ? S_IRWXU : type == S_IFLNK ? ACCESSPERMS : S_IRUSR;
    if (node && type == S_IFDIR && S_ISDIR(node->inode->mode)) {
        node->inode->mode = mode;
        node->inode->modified = entry->modified;
        return 0;
    }
    if (!name || (type != 0 && type != S_IFDIR && type != S_IFLNK && type != S_IFREG))
        return refuse(entry, name ? "is of an unknown type" : "is the root, and not a directory", error);
    if (type == S_IFLNK && (isempty(entry->target) || strlen(entry->target) >= PATH_MAX))
        return refuse(entry, "is a link whose target is empty or longer than 4095 bytes", error);

    if (type == 0) {
        int r = find_link_target(layer, entry, &inode, error);
        if (r < 0)
            return r;
        inode->links++;
    } else
        inode = inode_new(mode, entry->modified);

    node = node_put(parent, name, inode);
    if (!node)
        return error_oom(error);
    if (type == S_IFLNK)
        return written(erofs_add(layer->erofs, node->inode, entry->target, strlen(entry->target)), error);
    return type == S_IFREG ? written(erofs_begin_file(layer->erofs, node->inode, entry->size), error) : 0;
}

static int check_between_files(const Layer *layer, Error *error) {
    if (layer->skipping > 0 || erofs_awaited(layer->erofs) > 0)
        return error_set(error, ERROR_BAD_IMAGE, "a file is shorter than its entry says");
    return 0;
}

int layer_add(Layer *layer, const Entry *entry, Error *error) {
    Node *parent;
    Path path;
    int r;

    if ((r = check_between_files(layer, error)) < 0 || (r = path_parse(entry, entry->path, &path, error)) < 0 ||
        (r = find_parent(layer, entry, &path, &parent, error)) < 0)
        return r;
    if (++layer->entries > LAYER_ENTRIES_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "a layer has more than %d entries", LAYER_ENTRIES_MAX);

    const char *name = path.count > 0 ? path.parts[path.count - 1] : NULL;
    if (!name || !entry->of_layer || !startswith(name, WHITEOUT))
        return add_node(layer, entry, parent, name, error);

    layer->skipping = S_ISREG(entry->mode) ? entry->size : 0;
    return add_whiteout(entry, parent, name + strlen(WHITEOUT), error);
}

int layer_append(Layer *layer, const char *data, size_t size, Error *error) {
    if (layer->skipping < size)
        return written(erofs_append(layer->erofs, data, size), error);
    layer->skipping -= size;
    return 0;
}

bool layer_is_opaque(const Layer *layer) {
    return layer->root->inode->opaque;
}

int layer_finish(Layer *layer, uint64_t *ret_size, Error *error) {
    int r = check_between_files(layer, error);
    if (r < 0)
        return r;

    r = node_write(layer->erofs, layer->root, layer->root->inode, false);
    if (r >= 0)
        r = erofs_finish(layer->erofs);
    *ret_size = erofs_size(layer->erofs);
    return written(r, error);
}
