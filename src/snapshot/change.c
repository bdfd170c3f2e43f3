#include "snapshot/change.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "snapshot/snapshot.h"

/* git opens a file by its whole path, with room for a suffix. */
#define GIT_PATH_MAX (PATH_MAX - 32)

static const char *const kinds[CHANGE_KIND_COUNT] = {
    [CHANGE_ADDED] = "added", [CHANGE_DELETED] = "deleted", [CHANGE_MODIFIED] = "modified",
    [CHANGE_MODE] = "mode",   [CHANGE_TYPE] = "type",       [CHANGE_UNKNOWN] = "unknown",
};

static const struct {
    const char *name, *phrase;
} omissions[OMISSION_COUNT] = {
    [OMISSION_NONE] = {"-", ""},
    [OMISSION_GIT] = {"git", "git applies nothing to .git"},
    [OMISSION_NAME] = {"name", "git refuses this path"},
    [OMISSION_SPECIAL] = {"special", "a FIFO or a socket"},
    [OMISSION_DIRECTORY] = {"directory", "git has no empty directories, and no modes for them"},
    [OMISSION_MODE] = {"mode", "of its mode, git knows only whether it is executable"},
    [OMISSION_SIZE] = {"size", "larger than 64M"},
    [OMISSION_MOUNT] = {"mount", "a volume or another mount, which was not compared"},
    [OMISSION_DEPTH] = {"depth", "more than 512 directories deep, and not compared"},
    [OMISSION_UNREADABLE] = {"unreadable", "the task's user cannot read it"},
};

const char *change_kind_name(ChangeKind kind) {
    return kinds[kind];
}

const char *omission_name(Omission omission) {
    return omissions[omission].name;
}

const char *omission_phrase(Omission omission) {
    return omissions[omission].phrase;
}

/* Windows ignores dots and spaces at the end of a name, and a stream's name after a colon. git refuses what would be
 * the name there, on every system. */
static bool ends_name(const char *rest) {
    return strchr("/\\:", rest[strspn(rest, ". ")]);
}

static bool is_spelling_of(const char *name, const char *word) {
    return strncasecmp(name, word, strlen(word)) == 0 && ends_name(name + strlen(word));
}

/* With its short names: "gitmod~1" to "gitmod~4", and eight characters of the form "gi7eba~1" to "~1000000". */
static bool is_gitmodules(const char *name) {
    size_t stem = strcspn(name, "~/");

    if (is_spelling_of(name, ".gitmodules"))
        return true;
    if (stem > 6 || name[stem] != '~' || name[stem + 1] == '0' || strspn(name + stem + 1, "0123456789") != 7 - stem ||
        !ends_name(name + 8))
        return false;
    return strncasecmp(name, "gi7eba", stem) == 0 || (strncasecmp(name, "gitmod", 6) == 0 && name[7] <= '4');
}

static Omission path_omission(const char *path, bool is_link) {
    Omission found = strlen(path) > GIT_PATH_MAX || streq(path, ".") ? OMISSION_NAME : OMISSION_NONE;

    for (const char *name = path; *name; name += *name != 0) {
        if (is_spelling_of(name, ".git") || is_spelling_of(name, "git~1"))
            return OMISSION_GIT;
        if (is_link && is_gitmodules(name))
            found = OMISSION_NAME;
        name += strcspn(name, "/\\");
    }
    return found;
}

static bool is_special(mode_t mode) {
    return mode != 0 && !S_ISREG(mode) && !S_ISLNK(mode);
}

Omission change_omission(const Change *change, uint64_t old_size) {
    mode_t old = change->old_mode, new = change->new_mode, differing = S_ISREG(old) ? (old ^ new) & ALLPERMS : 0;
    Omission omission = path_omission(change->path, S_ISLNK(old) || S_ISLNK(new));

    if (omission != OMISSION_NONE)
        return omission;
    if (S_ISDIR(old) || S_ISDIR(new))
        return OMISSION_DIRECTORY;
    if (change->kind != CHANGE_MODE && MAX(change->size, old_size) > DIFF_FILE_MAX)
        return OMISSION_SIZE;
    if (is_special(old) || is_special(new))
        return OMISSION_SPECIAL;
    if (!S_ISREG(new))
        return OMISSION_NONE;
    if (!S_ISREG(old))
        return (new &(S_ISUID | S_ISGID | S_ISVTX)) ? OMISSION_MODE : OMISSION_NONE;
    return (differing & ~0111U) || (differing && !(differing & S_IXUSR)) ? OMISSION_MODE : OMISSION_NONE;
}

static bool is_plain(char c) {
    return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

void change_quote(Buffer *buffer, const char *prefix, const char *path) {
    bool quoted = false;

    /* git leaves spaces bare, and then has to guess where a name ends. */
    for (const char *c = path; *c; c++)
        quoted |= !is_plain(*c) || *c == ' ';
    buffer_append(buffer, "\"", quoted);
    buffer_append_string(buffer, prefix);
    for (const char *c = path; *c; c++)
        if (is_plain(*c))
            buffer_append(buffer, c, 1);
        else
            buffer_printf(buffer, "\\%03o", (unsigned char) *c);
    buffer_append(buffer, "\"", quoted);
}

void change_format(Buffer *buffer, const Change *change) {
    buffer_printf(buffer, "%s %o %o %" PRIu64 " %s ", kinds[change->kind], change->old_mode, change->new_mode,
                  change->size, omissions[change->omission].name);
    change_quote(buffer, "", change->path);
    buffer_append_string(buffer, "\n");
}

static int unquote(const char *text, Buffer *path) {
    bool quoted = *text == '"';

    buffer_truncate(path, 0);
    for (text += quoted; *text && *text != '"'; text++) {
        char c = *text;

        if (c == '\\') {
            if (strspn(text + 1, "01234567") < 3)
                return -EBADMSG;
            c = (char) ((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        }
        if (c == 0)
            return -EBADMSG;
        buffer_append(path, &c, 1);
    }
    return path->failed ? -ENOMEM : path->size > 0 && streq(text, quoted ? "\"" : "") ? 0 : -EBADMSG;
}

static bool take_word(const char **line, const char *word) {
    const char *rest = startswith(*line, word);

    if (rest && *rest == ' ')
        *line = rest + 1;
    return rest && *rest == ' ';
}

static bool take_number(const char **line, int base, uint64_t maximum, uint64_t *ret) {
    char *end;

    *ret = strtoull(*line, &end, base);
    if (**line < '0' || **line > '9' || *end != ' ' || *ret > maximum)
        return false;
    *line = end + 1;
    return true;
}

int change_parse(const char *line, Buffer *path, Change *ret) {
    uint64_t old, new, size;
    Omission omission = 0;
    ChangeKind kind = 0;

    while (kind < CHANGE_KIND_COUNT && !take_word(&line, kinds[kind]))
        kind++;
    if (kind == CHANGE_KIND_COUNT || !take_number(&line, 8, UINT16_MAX, &old) ||
        !take_number(&line, 8, UINT16_MAX, &new) || !take_number(&line, 10, INT64_MAX, &size))
        return -EBADMSG;
    while (omission < OMISSION_COUNT && !take_word(&line, omissions[omission].name))
        omission++;

    int r = omission == OMISSION_COUNT ? -EBADMSG : unquote(line, path);
    if (r >= 0)
        *ret = (Change){kind, (mode_t) old, (mode_t) new, size, omission, buffer_data(path)};
    return r;
}
