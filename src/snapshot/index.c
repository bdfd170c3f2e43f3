#include "snapshot/index.h"

#include <search.h>

#include "wire/job.h"

/* What most entries' headers fit in. */
#define HEADER_GUESS (4 * KIB)

static int compare_nodes(const void *a, const void *b) {
    return strcmp(((const Node *) a)->name, ((const Node *) b)->name);
}

static void node_free(void *node) {
    tdestroy(((Node *) node)->children, node_free);
    free(node);
}

void index_done(Index *index) {
    tdestroy(TAKE_PTR(index->root.children), node_free);
}

static Node *find(const Node *directory, const char *name) {
    Node **found = directory ? tfind(&(Node){name}, &directory->children, compare_nodes) : NULL;

    return found ? *found : NULL;
}

const Node *node_child(const Node *directory, const char *name) {
    return find(directory, name);
}

static void add_name(const void *item, VISIT visit, void *names) {
    if (visit == postorder || visit == leaf)
        names_add(names, (*(Node *const *) item)->name);
}

void node_list(const Node *directory, Names *names) {
    if (directory)
        twalk_r(directory->children, add_name, names);
}

int index_reach(Index *index, const Components *path, Node **ret) {
    Node *node = &index->root;

    for (size_t i = 0; i < path->count; i++) {
        Node *child = find(node, path->items[i]);

        if (!S_ISDIR(node->mode))
            *node = (Node){node->name, node->children, S_IFDIR};
        if (!child) {
            size_t size = strlen(path->items[i]) + 1;

            if (++index->count > DIFF_ENTRIES_MAX)
                return error_set(index->error, ERROR_LIMIT_EXCEEDED, "there are more than %d files to compare with",
                                 DIFF_ENTRIES_MAX);
            child = malloc(sizeof(Node) + size);
            if (!child)
                return error_oom(index->error);
            *child = (Node){memcpy(child + 1, path->items[i], size)};
            if (!tsearch(child, &node->children, compare_nodes)) {
                free(child);
                return error_oom(index->error);
            }
        }
        node = child;
    }
    *ret = node;
    return 0;
}

static int give_contents(Reader *reader, ContentsHandler *handler, void *userdata) {
    const char *target = archive_entry_symlink(reader->entry) ?: "";

    if (archive_entry_filetype(reader->entry) != AE_IFLNK)
        return reader_contents(reader, handler, userdata);
    return handler(userdata, 0, target, strlen(target)) < 0 ? error_oom(reader->error) : 0;
}

int index_contents(const Index *index, const Node *node, ContentsHandler *handler, void *userdata) {
    AUTO(reader_done) Reader reader = {0};

    int r = reader_open(&reader, index->layers, node->start, node->end, node->size + HEADER_GUESS, index->error);
    if (r >= 0)
        r = reader_next(&reader);
    if (r == 0 || (r > 0 && S_ISREG(node->mode) && (uint64_t) archive_entry_size(reader.entry) != node->size))
        return error_set(index->error, ERROR_FAILED, "cannot read what was kept: an entry is not where it was");
    return r < 0 ? r : give_contents(&reader, handler, userdata);
}

static int describe_hard_link(Index *index, const char *directory, const char *target, Node *ret) {
    AUTO(components_done) Components path = {0};
    const Node *node = &index->root;

    int r = components_parse(&path, directory, target, index->error);
    for (size_t i = 0; i < path.count; i++)
        node = find(node, path.items[i]);
    /* One to a file that the task made is the task's work too. */
    if (r < 0 || !node || node->mode == 0 || S_ISDIR(node->mode))
        return r;
    *ret = *node;
    return 1;
}

/* Returns 0 for an entry that unpacking leaves out. */
static int describe(Index *index, Reader *reader, const char *directory, bool with_digest, Node *ret) {
    struct archive_entry *entry = reader->entry;
    mode_t mode = archive_entry_mode(entry);
    bool exact = index->layers->is_snapshot;
    Hasher hasher;

    if (archive_entry_hardlink(entry))
        return describe_hard_link(index, directory, archive_entry_hardlink(entry), ret);
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !exact)
        return 0;
    if (!exact)
        mode &= S_IFMT | ACCESSPERMS | (S_ISDIR(mode) ? S_ISVTX : 0);

    *ret = (Node){.mode = S_ISCHR(mode) ? 0 : mode, .described = true, .start = reader_position(reader)};
    ret->end = reader->end;
    if (S_ISLNK(mode)) {
        ret->mode = S_IFLNK | ACCESSPERMS;
        ret->size = strlen(archive_entry_symlink(entry) ?: "");
    } else if (S_ISREG(mode))
        ret->size = (uint64_t) archive_entry_size(entry);
    else
        return 1;
    if (!with_digest)
        return 1;

    hasher_init(&hasher);
    int r = give_contents(reader, hasher_add, &hasher);
    ret->digest = hasher_finish(&hasher);
    ret->has_digest = true;
    return r < 0 ? r : 1;
}

static int read_entry(Index *index, Reader *reader, const char *directory, size_t depth, const Components *wanted) {
    AUTO(components_done) Components path = {0};
    Node *node, found = {0};

    int r = components_parse(&path, directory, archive_entry_pathname(reader->entry), index->error);
    /* The directory that an archive is unpacked in keeps its own mode. */
    if (r < 0 || path.count <= depth)
        return r;
    r = describe(index, reader, directory, components_overlap(&path, wanted), &found);
    if (r <= 0 || (r = index_reach(index, &path, &node)) < 0)
        return r;

    if (!S_ISDIR(found.mode))
        tdestroy(TAKE_PTR(node->children), node_free);
    found.name = node->name;
    found.children = node->children;
    *node = found;
    return 0;
}

static int read_layer(Index *index, const Layer *layer, uint64_t start, const Components *wanted) {
    AUTO(components_done) Components place = {0};
    AUTO(buffer_done) Buffer directory = {0};
    AUTO(reader_done) Reader reader = {0};

    int r = components_parse(&place, TASK_WORKSPACE, layer->path, index->error);
    if (r < 0 || !components_overlap(&place, wanted))
        return r;
    for (size_t i = 0; i < place.count; i++)
        buffer_printf(&directory, "/%s", place.items[i]);
    if (directory.failed)
        return error_oom(index->error);
    if (layer->size == 0)
        return error_set(index->error, ERROR_LIMIT_EXCEEDED,
                         "what was copied into %.700s could not be kept, so there is nothing to compare with; the "
                         "task's audit trail has the cause",
                         layer->path);

    r = reader_open(&reader, index->layers, start, start + layer->size, LAYERS_READ_MAX, index->error);
    while (r >= 0 && (r = reader_next(&reader)) > 0)
        r = read_entry(index, &reader, buffer_data(&directory), place.count, wanted);
    return r;
}

int index_read(Index *index, const Components *wanted) {
    uint64_t start = 0;
    int r = 0;

    for (size_t i = 0; i < index->layers->count && r >= 0; start += index->layers->items[i++].size)
        r = read_layer(index, &index->layers->items[i], start, wanted);
    return r;
}
