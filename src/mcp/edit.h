#pragma once

/* Replacing text in a file's contents. It works on bytes, so all else stays as it was, whatever the encoding. */

#include "base/buffer.h"
#include "base/error.h"

#define EDIT_SIZE_MAX (8 * MIB)

typedef struct Edit {
    Buffer before, after; /* the text to find, and what takes its place */
    bool all;
} Edit;

void edit_done(Edit *edit);

/* Gives the new contents, and words on what was done, with the lines around the first change. An error says how to
 * mend the edit. In a file whose lines all end in CR LF, a line feed in the edit stands for both. */
int edit_apply(Edit *edit, const Buffer *contents, Buffer *ret, Buffer *ret_report, Error *error);
