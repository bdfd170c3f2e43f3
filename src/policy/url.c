/* Normalising a path, and matching its readings. url-query.c has the query. */

#include "policy/url.h"

#include <ctype.h>

#include "base/text.h"
#include "policy/url-internal.h"

/* What some servers do to a path and others do not. A reading is a set of these. */
enum {
    SPLITS_AT_SLASH = 1 << 0,        /* %2F */
    SPLITS_AT_BACKSLASH = 1 << 1,    /* %5C */
    DROPS_PARAMETERS_FIRST = 1 << 2, /* from ";" to "/", before decoding */
    DROPS_PARAMETERS_LAST = 1 << 3,  /* to the end of the segment, after decoding */
    PARSES_AGAIN = 1 << 4,           /* so that %3F and %23 end the path */
    TRIMS_NAMES = 1 << 5,            /* of final dots and spaces */
};

/* "/segment/segment", decoded, with no empty segment. */
typedef struct Reading {
    char text[URI_LENGTH_MAX + 1];
} Reading;

static bool is_hex_pair(const char *text, const char *end) {
    return end - text >= 2 && isxdigit((unsigned char) text[0]) && isxdigit((unsigned char) text[1]);
}

char uri_next_byte(const char **cursor, const char *end) {
    const char *text = (*cursor)++;

    if (*text != '%' || !is_hex_pair(text + 1, end))
        return *text;
    *cursor += 2;
    return (char) strtoul((char[]){text[1], text[2], 0}, NULL, 16);
}

bool glob_matches(const char *pattern, const char *pattern_end, const char *text, const char *end, Match match) {
    const char *after_wildcard = NULL, *retry = NULL;

    while (text < end)
        if (pattern < pattern_end && *pattern == WILDCARD) {
            after_wildcard = ++pattern;
            retry = text;
        } else if (pattern < pattern_end &&
                   (*pattern == *text ||
                    (match == MATCH_PERHAPS && tolower((unsigned char) *pattern) == tolower((unsigned char) *text)))) {
            pattern++;
            text++;
        } else if (after_wildcard) {
            pattern = after_wildcard;
            text = ++retry;
        } else
            return false;
    while (pattern < pattern_end && *pattern == WILDCARD)
        pattern++;
    return pattern == pattern_end;
}

/* The habits that could make a difference to this path. */
static unsigned find_habits(const char *path) {
    const char *end = strchrnul(path, '?');
    unsigned habits = 0;

    while (path < end) {
        bool is_raw = *path != '%';
        char byte = uri_next_byte(&path, end);

        if (byte == '/' && !is_raw)
            habits |= SPLITS_AT_SLASH;
        else if (byte == '\\')
            habits |= SPLITS_AT_BACKSLASH;
        else if (byte == ';')
            habits |= DROPS_PARAMETERS_FIRST | DROPS_PARAMETERS_LAST;
        else if (byte == '?' || byte == '#')
            habits |= PARSES_AGAIN;
        else if ((byte == '.' || byte == ' ') && !isalnum((unsigned char) *path))
            habits |= TRIMS_NAMES;
    }
    return habits;
}

/* Every subset, ending with the empty one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define HABITS_FOREACH(habits, all) \
    for (unsigned all_ = (all), habits = all_, more_ = 1; more_; more_ = (habits), (habits) = ((habits) -1) & all_)
/* NOLINTEND(bugprone-macro-parentheses) */

static char *end_segment(const char *start, char *out, unsigned habits) {
    while (habits & TRIMS_NAMES && out > start && (out[-1] == '.' || out[-1] == ' '))
        out--;
    return out > start && out[-1] == '/' ? out - 1 : out;
}

static void read_path(const char *path, bool is_pattern, unsigned habits, Reading *ret) {
    const char *end = path + MIN(strcspn(path, "?"), URI_LENGTH_MAX);
    char *out = ret->text;
    bool is_dropping = false;

    while (path < end) {
        if (*path == ';' && habits & DROPS_PARAMETERS_FIRST) {
            path += strcspn(path, "/?");
            continue;
        }

        bool is_raw = *path != '%';
        char byte = uri_next_byte(&path, end);
        if ((byte == '/' && (is_raw || habits & SPLITS_AT_SLASH)) || (byte == '\\' && habits & SPLITS_AT_BACKSLASH)) {
            out = end_segment(ret->text, out, habits);
            *out++ = '/';
            is_dropping = false;
        } else if ((byte == '?' || byte == '#') && habits & PARSES_AGAIN)
            break;
        else if (byte == ';' && habits & DROPS_PARAMETERS_LAST)
            is_dropping = true;
        else if (!is_dropping)
            *out++ = (char) (byte == '/' ? INERT : byte == '*' && is_raw && is_pattern ? WILDCARD : byte);
    }
    *end_segment(ret->text, out, habits) = 0;
}

static bool is_any_segments(const char *segment) {
    return segment[0] == '/' && segment[1] == WILDCARD && segment[2] == WILDCARD;
}

static const char *next_segment(const char *segment) {
    return strchrnul(segment + 1, '/');
}

/* glob_matches() one level up. If the path is itself a pattern, only ** matches its **. */
static bool segments_match(const char *pattern, const char *path, Match match) {
    const char *after_wildcard = NULL, *retry = NULL;

    while (*path)
        if (is_any_segments(pattern)) {
            after_wildcard = pattern = next_segment(pattern);
            retry = path;
        } else if (*pattern && !is_any_segments(path) &&
                   glob_matches(pattern + 1, next_segment(pattern), path + 1, next_segment(path), match)) {
            pattern = next_segment(pattern);
            path = next_segment(path);
        } else if (after_wildcard) {
            pattern = after_wildcard;
            path = retry = next_segment(retry);
        } else
            return false;
    while (is_any_segments(pattern))
        pattern = next_segment(pattern);
    return !*pattern;
}

static bool readings_match(const char *pattern, const char *path, bool path_is_pattern, Match match) {
    Reading pattern_read, path_read;

    HABITS_FOREACH(habits, find_habits(pattern) | find_habits(path)) {
        read_path(pattern, true, habits, &pattern_read);
        read_path(path, path_is_pattern, habits, &path_read);
        if (segments_match(pattern_read.text, path_read.text, match) == (match == MATCH_PERHAPS))
            return match == MATCH_PERHAPS;
    }
    return match == MATCH_SURELY;
}

bool path_matches(const char *pattern, const char *path, Match match) {
    return readings_match(pattern, path, false, match);
}

bool path_covers(const char *outer, const char *inner) {
    return readings_match(outer, inner, true, MATCH_SURELY);
}

char *path_decode(const char *path) {
    const char *end = strchrnul(path, '?');
    char *decoded = calloc((size_t) (end - path) + 1, 1);

    for (char *out = decoded; out && path < end; out++)
        *out = uri_next_byte(&path, end);
    return decoded;
}

const char *uri_check(const char *uri, size_t size) {
    if (size > URI_LENGTH_MAX)
        return "is longer than 32K";
    if (size == 0 || uri[0] != '/')
        return "does not start with a slash";
    for (size_t i = 0; i < size; i++)
        if ((unsigned char) uri[i] <= ' ' || uri[i] == 0x7f)
            return "has a space or a control character";
    return NULL;
}

static const char *append_segment(Buffer *out, const char *text, const char *end) {
    while (text < end) {
        bool is_raw = *text != '%';
        if (!is_raw && !is_hex_pair(text + 1, end))
            return "has a % that encodes nothing";
        if (*text == '\\')
            return "has a backslash";

        unsigned char byte = (unsigned char) uri_next_byte(&text, end);
        if (byte < ' ' || byte == 0x7f)
            return "has an encoded control character";
        if (byte < 0x80 && (is_raw || strchr(LETTERS DIGITS "-._~", byte)))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
    return NULL;
}

static const char *resolve_segments(const char *text, const char *end, Buffer *out) {
    while (text < end) {
        const char *next = memchr(text + 1, '/', (size_t) (end - text - 1)) ?: end;
        size_t start = out->size;

        buffer_append_string(out, "/");
        const char *fault = append_segment(out, text + 1, next);
        if (fault || out->failed)
            return fault;

        const char *path = buffer_data(out), *segment = path + start + 1;
        bool is_parent = streq(segment, "..");
        if (is_parent || streq(segment, ".") || !*segment) {
            buffer_truncate(out, is_parent && start ? (size_t) ((char *) memrchr(path, '/', start) - path) : start);
            if (next == end)
                buffer_append_string(out, "/");
        }
        text = next;
    }
    return NULL;
}

/* What is left to find would take a server somewhere that no reading shows. */
static const char *find_ambiguity(const char *path) {
    const char *end = path + strlen(path);
    Reading reading;

    for (const char *percent = path; (percent = strstr(percent, "%25")); percent++)
        if (is_hex_pair(percent + 3 + (tolower((unsigned char) percent[3]) == 'u'), end))
            return "is percent-encoded twice";

    HABITS_FOREACH(habits, find_habits(path) & ~(unsigned) TRIMS_NAMES) {
        read_path(path, false, habits, &reading);
        if (!text_is_valid(reading.text, strlen(reading.text)))
            return "has a path that is not UTF-8";
        for (const char *segment = reading.text; *segment; segment = next_segment(segment))
            if (segment[1] == '.' && !startswith(segment, "/...") &&
                segment + 1 + strspn(segment + 1, ". ") == next_segment(segment))
                return "has a hidden dot segment";
    }
    return NULL;
}

const char *uri_normalize(const char *uri, size_t size, Buffer *ret) {
    AUTO(buffer_done) Buffer out = {0};

    const char *fault = uri_check(uri, size);
    if (fault)
        return fault;
    if (memchr(uri, '#', size))
        return "has a fragment";

    const char *query = memchr(uri, '?', size) ?: uri + size;
    size_t query_size = (size_t) (uri + size - query);
    if ((fault = resolve_segments(uri, query, &out)))
        return fault;
    if (out.size + query_size > URI_LENGTH_MAX)
        return "is longer than 32K";
    if ((fault = find_ambiguity(buffer_data(&out))))
        return fault;

    buffer_append(ret, buffer_data(&out), out.size);
    buffer_append(ret, query, query_size);
    return out.failed || ret->failed ? "does not fit in memory" : NULL;
}
