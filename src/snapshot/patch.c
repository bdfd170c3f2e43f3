#include "snapshot/patch.h"

#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/fd.h"
#include "snapshot/digest.h"
#include "snapshot/lines.h"

#define CONTEXT UINT64_C(3)
#define PENDING_MAX (64 * KIB)
/* In steps of a few nanoseconds. */
#define BUDGET_PER_PATCH UINT64_C(2000000000)
#define BUDGET_PER_FILE UINT64_C(200000000)
#define BINARY_LINE 52

Patch patch_new(int out) {
    return (Patch){out, .budget = BUDGET_PER_PATCH};
}

void patch_done(Patch *patch) {
    buffer_done(&patch->pending);
}

int patch_flush(Patch *patch, bool all) {
    if (!all && patch->pending.size < PENDING_MAX)
        return patch->result;
    if (patch->result == 0)
        patch->result = patch->pending.failed
                            ? -ENOMEM
                            : fd_write_all(patch->out, buffer_data(&patch->pending), patch->pending.size);
    buffer_truncate(&patch->pending, 0);
    return patch->result;
}

static void add_line(Patch *patch, char sign, const Line *line) {
    buffer_append(&patch->pending, &sign, 1);
    buffer_append(&patch->pending, line->start, line->size);
    if (line->start[line->size - 1] != '\n')
        buffer_append_string(&patch->pending, "\n\\ No newline at end of file\n");
    (void) patch_flush(patch, false);
}

/* How many lines are the same from here on. */
static size_t count_common(const Lines *old, const Lines *new, size_t i, size_t j) {
    size_t count = 0;

    while (i + count < old->count && j + count < new->count && !old->changed[i + count] && !new->changed[j + count])
        count++;
    return count;
}

static void add_hunk(Patch *patch, const Lines *old, const Lines *new, size_t i, size_t j, size_t i_end, size_t j_end) {
    buffer_printf(&patch->pending, "@@ -%zu,%zu +%zu,%zu @@\n", i + (i < i_end), i_end - i, j + (j < j_end), j_end - j);
    while (i < i_end || j < j_end)
        if (old->changed[i])
            add_line(patch, '-', &old->items[i++]);
        else if (new->changed[j])
            add_line(patch, '+', &new->items[j++]);
        else {
            add_line(patch, ' ', &old->items[i++]);
            j++;
        }
}

static void add_hunks(Patch *patch, const Lines *old, const Lines *new) {
    size_t common = count_common(old, new, 0, 0), i = common, j = common;

    while (i < old->count || j < new->count) {
        size_t before = MIN(common, CONTEXT), i_start = i - before, j_start = j - before;

        do {
            while (old->changed[i])
                i++;
            while (new->changed[j])
                j++;
            common = count_common(old, new, i, j);
            i += common;
            j += common;
        } while (common <= 2 * CONTEXT && (i < old->count || j < new->count));

        size_t spare = common - MIN(common, CONTEXT);
        add_hunk(patch, old, new, i_start, j_start, i - spare, j - spare);
    }
}

static void add_name(Patch *patch, const char *mark, const char *prefix, const char *path, const Version *version) {
    buffer_append_string(&patch->pending, mark);
    change_quote(&patch->pending, version->mode ? prefix : "", version->mode ? path : "/dev/null");
    buffer_append_string(&patch->pending, "\n");
}

/* -E2BIG if it is not to be shown as text. */
static int add_text(Patch *patch, const char *path, const Version *old, const Version *new) {
    AUTO(lines_done) Lines before = {0}, after = {0};
    uint64_t budget = MIN(patch->budget, BUDGET_PER_FILE);

    if (strlen(buffer_data(&old->contents)) < old->contents.size ||
        strlen(buffer_data(&new->contents)) < new->contents.size)
        return -E2BIG;
    patch->budget -= budget;
    int r = lines_split(&before, buffer_data(&old->contents), old->contents.size);
    if (r >= 0)
        r = lines_split(&after, buffer_data(&new->contents), new->contents.size);
    if (r >= 0)
        r = lines_compare(&before, &after, &budget);
    patch->budget += budget;
    if (r < 0)
        return r;

    add_name(patch, "--- ", "a/", path, old);
    add_name(patch, "+++ ", "b/", path, new);
    add_hunks(patch, &before, &after);
    return 0;
}

/* A letter for the length, then git's base 85. */
static void add_binary_line(Patch *patch, const unsigned char *data, size_t size) {
    static const char digits[] =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    char line[2 + BINARY_LINE / 4 * 5] = {digits[9 + size]}, *end = line + 1;

    for (size_t at = 0; at < size; at += 4, end += 5) {
        uint32_t group = 0;

        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < size ? data[i] : 0);
        for (int i = 4; i >= 0; i--, group /= 85)
            end[i] = digits[group % 85];
    }
    *end++ = '\n';
    buffer_append(&patch->pending, line, (size_t) (end - line));
}

static int add_literal(Patch *patch, const Buffer *contents) {
    z_stream stream = {.next_in = (Bytef *) buffer_data(contents), .avail_in = (uInt) contents->size};
    unsigned char packed[64 * BINARY_LINE];

    int r = deflateInit(&stream, Z_BEST_SPEED);
    buffer_printf(&patch->pending, "literal %zu\n", contents->size);
    while (r == Z_OK && patch_flush(patch, false) >= 0) {
        stream.next_out = packed;
        stream.avail_out = sizeof(packed);
        r = deflate(&stream, Z_FINISH);
        for (size_t at = 0, size = sizeof(packed) - stream.avail_out; at < size; at += BINARY_LINE)
            add_binary_line(patch, packed + at, MIN(size - at, BINARY_LINE));
    }
    buffer_append_string(&patch->pending, "\n");
    deflateEnd(&stream);
    return r == Z_STREAM_END ? 0 : -ENOMEM;
}

static unsigned git_mode(mode_t mode) {
    return mode == 0 ? 0 : S_ISLNK(mode) ? 0120000 : (mode & S_IXUSR) ? 0100755 : 0100644;
}

static BlobId version_id(const Version *version) {
    return blob_id(version->mode ? buffer_data(&version->contents) : NULL, version->contents.size);
}

void patch_add(Patch *patch, const char *path, const Version *old, const Version *new) {
    unsigned old_mode = git_mode(old->mode), new_mode = git_mode(new->mode);
    bool same =
        old->contents.size ==
        new->contents.size &&memcmp(buffer_data(&old->contents), buffer_data(&new->contents), old->contents.size) == 0;
    Buffer *out = &patch->pending;

    if (same && old_mode == new_mode)
        return;
    buffer_append_string(out, "diff --git ");
    change_quote(out, "a/", path);
    buffer_append_string(out, " ");
    change_quote(out, "b/", path);
    if (old_mode == 0 || new_mode == 0)
        buffer_printf(out, "\n%s file mode %o", old_mode == 0 ? "new" : "deleted", old_mode | new_mode);
    else if (old_mode != new_mode)
        buffer_printf(out, "\nold mode %o\nnew mode %o", old_mode, new_mode);
    if (!same || old_mode == 0 || new_mode == 0)
        buffer_printf(out, "\nindex %s..%s", version_id(old).text, version_id(new).text);
    if (old_mode == new_mode)
        buffer_printf(out, " %o", old_mode);
    buffer_append_string(out, "\n");

    int r = same ? 0 : add_text(patch, path, old, new);
    if (r == -E2BIG) {
        buffer_append_string(out, "GIT binary patch\n");
        r = add_literal(patch, &new->contents) ?: add_literal(patch, &old->contents);
    }
    patch->result = patch->result ?: r;
}

void patch_add_omission(Patch *patch, const Change *change) {
    buffer_printf(&patch->pending, OMISSION_PREFIX "%s ", change_kind_name(change->kind));
    change_quote(&patch->pending, "", change->path);
    buffer_printf(&patch->pending, " (%s)\n", omission_phrase(change->omission));
}
