#pragma once

/* One change, and its line in a list: "KIND OLD-MODE NEW-MODE SIZE OMISSION PATH". Modes are octal, with the type, and
 * 0 for nothing. The path is quoted as git does, so the line is printable ASCII. */

#include <sys/types.h>

#include "base/buffer.h"

typedef enum ChangeKind {
    CHANGE_ADDED,
    CHANGE_DELETED,
    CHANGE_MODIFIED,
    CHANGE_MODE,    /* and nothing else */
    CHANGE_TYPE,    /* such as a file that became a link */
    CHANGE_UNKNOWN, /* it could not be compared */
    CHANGE_KIND_COUNT,
} ChangeKind;

/* Why a patch lacks a change, or a part of it. */
typedef enum Omission {
    OMISSION_NONE,
    OMISSION_GIT,
    OMISSION_NAME,
    OMISSION_SPECIAL,
    OMISSION_DIRECTORY,
    OMISSION_MODE,
    OMISSION_SIZE,
    OMISSION_MOUNT,
    OMISSION_DEPTH,
    OMISSION_UNREADABLE,
    OMISSION_COUNT,
} Omission;

typedef struct Change {
    ChangeKind kind;
    mode_t old_mode, new_mode;
    uint64_t size; /* now, or of what was deleted */
    Omission omission;
    const char *path;
} Change;

/* How each omission starts in a patch. No other line there starts with "#". */
#define OMISSION_PREFIX "# not in this patch: "

const char *change_kind_name(ChangeKind kind);
const char *omission_name(Omission omission);
const char *omission_phrase(Omission omission);
/* What a patch cannot carry of a change, as far as its modes, size and path tell. */
Omission change_omission(const Change *change, uint64_t old_size);

/* A path after a prefix, in quotes if it needs them. */
void change_quote(Buffer *buffer, const char *prefix, const char *path);
void change_format(Buffer *buffer, const Change *change);
/* From a line without its end. The path is kept in the Buffer. */
int change_parse(const char *line, Buffer *path, Change *ret);
