#include "base/text.h"

#include <ctype.h>

static size_t sequence_length(unsigned char first) {
    if (first < 0x80)
        return 1;
    if (first < 0xc2 || first > 0xf4)
        return 0;
    return first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
}

/* The length of the valid character at the start, or 0. */
static size_t decode(const char *data, size_t size, uint32_t *ret) {
    static const uint32_t smallest[] = {0, 1, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *) data;

    size_t length = sequence_length(bytes[0]);
    if (length == 0 || length > size)
        return 0;

    uint32_t c = length == 1 ? bytes[0] : bytes[0] & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (bytes[i] & 0x3fU);
    }
    if (c < smallest[length] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff) || (c >= 0xfdd0 && c <= 0xfdef) ||
        (c & 0xfffe) == 0xfffe)
        return 0;
    *ret = c;
    return length;
}

size_t text_valid_span(const char *data, size_t size) {
    size_t at = 0, length;
    uint32_t c;

    while (at < size && (length = decode(data + at, size - at, &c)) > 0)
        at += length;
    return at;
}

static bool is_printable(uint32_t c) {
    return c >= 0x20 && !(c >= 0x7f && c <= 0x9f) && c != 0x61c && c != 0x200b && c != 0x200e && c != 0x200f &&
           !(c >= 0x2028 && c <= 0x202e) && !(c >= 0x2060 && c <= 0x2069) && c != 0xfeff &&
           !(c >= 0xe0000 && c <= 0xe007f);
}

static size_t printable_span(const char *data, size_t size) {
    size_t at = 0, length;
    uint32_t c;

    while (at < size && (length = decode(data + at, size - at, &c)) > 0 && is_printable(c))
        at += length;
    return at;
}

bool text_is_valid(const char *data, size_t size) {
    return text_valid_span(data, size) == size;
}

bool text_append_valid(Buffer *buffer, const char *data, size_t size) {
    for (bool replaced = false;; replaced = true) {
        size_t span = text_valid_span(data, size);

        buffer_append(buffer, data, span);
        if (span == size)
            return replaced;
        buffer_append_string(buffer, "\xef\xbf\xbd");
        data += span + 1;
        size -= span + 1;
    }
}

size_t text_incomplete_tail(const char *data, size_t size) {
    for (size_t tail = 1; tail <= MIN(size, 3); tail++) {
        unsigned char byte = (unsigned char) data[size - tail];

        if ((byte & 0xc0) != 0x80)
            return sequence_length(byte) > tail ? tail : 0;
    }
    return 0;
}

void text_append_escaped(Buffer *buffer, const char *data, size_t size) {
    static const char hex[] = "0123456789abcdef";

    for (;;) {
        size_t span = printable_span(data, size);

        buffer_append(buffer, data, span);
        if (span == size)
            return;

        unsigned char byte = (unsigned char) data[span];
        if (byte == '\n' || byte == '\t' || byte == '\r')
            buffer_append_string(buffer, byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : "\\r");
        else
            buffer_append(buffer, (char[]){'\\', 'x', hex[byte >> 4], hex[byte & 15]}, 4);
        data += span + 1;
        size -= span + 1;
    }
}

char *text_escaped(const char *string) {
    Buffer buffer = {0};

    text_append_escaped(&buffer, string, strlen(string));
    return buffer_steal(&buffer);
}

void text_append_quoted(Buffer *buffer, const char *word) {
    size_t size = strlen(word);

    if (size > 0 && strspn(word, LETTERS DIGITS "%+,-./:=@_") == size) {
        buffer_append(buffer, word, size);
        return;
    }
    if (!strchr(word, '\'') && printable_span(word, size) == size) {
        buffer_printf(buffer, "'%s'", word);
        return;
    }

    buffer_append_string(buffer, "$'");
    for (;;) {
        size_t span = strcspn(word, "\\'");

        text_append_escaped(buffer, word, span);
        if (!word[span])
            break;
        buffer_append(buffer, (char[]){'\\', word[span]}, 2);
        word += span + 1;
    }
    buffer_append_string(buffer, "'");
}

/* Levenshtein's distance, without regard to case, between the first 63 bytes of each. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[64], length_a = strnlen(a, ELEMENTSOF(row) - 1), length_b = strnlen(b, ELEMENTSOF(row) - 1);

    for (size_t j = 0; j < ELEMENTSOF(row); j++)
        row[j] = j;
    for (size_t i = 1; i <= length_a; i++) {
        size_t diagonal = row[0];

        row[0] = i;
        for (size_t j = 1; j <= length_b; j++) {
            size_t replace = diagonal + (tolower((unsigned char) a[i - 1]) != tolower((unsigned char) b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length_b];
}

void spelling_offer(Spelling *spelling, const char *candidate) {
    size_t distance = 2 * edit_distance(spelling->wrong, candidate);

    /* "Scratch" is nearer to ScratchSize than its four missing letters suggest. */
    if (strlen(spelling->wrong) >= 3 && strcasestr(candidate, spelling->wrong))
        distance = MIN(distance, 3);
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}
