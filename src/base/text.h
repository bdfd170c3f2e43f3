#pragma once

/* Turning bytes that someone else chose into text that is safe on the bus, in the journal and on a terminal. */

#include "base/buffer.h"

#define WHITESPACE " \t\r\n"
#define DIGITS "0123456789"
#define LOWERCASE "abcdefghijklmnopqrstuvwxyz"
#define LETTERS LOWERCASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Whether sd-bus takes the bytes as a string: UTF-8 without NUL or noncharacters. */
bool text_is_valid(const char *data, size_t size);
/* The length of the longest start that is valid. */
size_t text_valid_span(const char *data, size_t size);
/* Appends the bytes with U+FFFD for whatever is not valid. Returns whether anything was replaced. */
bool text_append_valid(Buffer *buffer, const char *data, size_t size);
/* The number of bytes at the end that begin a character and do not finish it. */
size_t text_incomplete_tail(const char *data, size_t size);

/* Appends the bytes as one printable line: controls, invalid bytes and characters that reorder or hide text become
 * \n, \t, \r or \xNN. Backslashes stay, so escaping twice changes nothing. */
void text_append_escaped(Buffer *buffer, const char *data, size_t size);
/* The same, as a string that the caller frees. */
char *text_escaped(const char *string);
/* Appends a word as bash would read it back, on one printable line. */
void text_append_quoted(Buffer *buffer, const char *word);

/* Finds the valid spelling nearest to a wrong one: set `wrong`, offer every candidate, read `nearest`. */
typedef struct Spelling {
    const char *wrong, *nearest;
    size_t distance;
} Spelling;
void spelling_offer(Spelling *spelling, const char *candidate);
