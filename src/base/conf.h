#pragma once

/* systemd's configuration syntax: [Section], Key=value, comment lines that start with # or ;, and a backslash that
 * continues a line. A byte order mark, CRLF and white space around any part change nothing. */

#include "base/buffer.h"
#include "base/error.h"

#define CONF_SIZE_MAX (1 * MIB)
#define CONF_WORDS_MAX 4096

typedef struct ConfLine {
    const char *file;
    unsigned number;
    const char *section;
    const char *key, *value; /* both NULL for a section's header */
} ConfLine;

typedef int ConfHandler(const ConfLine *line, void *userdata, Error *error);

/* Stops at the first error, and puts "FILE:LINE: " before it. */
int conf_parse(const char *file, const char *text, size_t size, ConfHandler *handler, void *userdata, Error *error);
/* Reads a file of at most CONF_SIZE_MAX. */
int conf_read(const char *path, Buffer *text, Error *error);

/* Appends the words of a value, in which quotes hold white space together and a backslash escapes. */
int conf_split_quoted(const char *value, char ***words, Error *error);
/* Appends a word so that conf_split_quoted() reads it back. */
void conf_append_quoted(Buffer *buffer, const char *word);
