/* Conditions on a query. Servers differ on whether the first or the last of two parameters counts, on whether ";"
 * separates them, and on how exact a name has to be, so a condition looks at every parameter that might be meant. */

#include "policy/url-internal.h"

typedef struct Parameter {
    char name[URI_LENGTH_MAX + 2]; /* and the value after it */
    const char *value;             /* NULL without a "=" */
} Parameter;

static char *decode(const char *text, const char *end, bool is_pattern, Match match, char *out) {
    while (text < end) {
        char raw = *text, byte = uri_next_byte(&text, end);

        if (raw == '+')
            byte = ' ';
        else if (raw == '*' && is_pattern)
            byte = WILDCARD;
        else if (byte == WILDCARD || (byte == 0 && match == MATCH_SURELY))
            byte = INERT;
        *out++ = byte;
    }
    *out++ = 0;
    return out;
}

/* The standard reading if `match` is MATCH_SURELY. In the other, ";" separates too, and a NUL ends a text. */
static bool next_parameter(const char **cursor, bool is_pattern, Match match, Parameter *ret) {
    const char *separators = match == MATCH_SURELY ? "&" : "&;", *text = *cursor + strspn(*cursor, separators);
    size_t size = MIN(strcspn(text, separators), URI_LENGTH_MAX);
    const char *equals = memchr(text, '=', size);

    char *value = decode(text, equals ?: text + size, false, match, ret->name);
    if (equals)
        decode(equals + 1, text + size, is_pattern, match, value);
    ret->value = equals ? value : NULL;
    *cursor = text + size;
    return size > 0;
}

/* PHP, for one, skips leading spaces, reads "." and " " as "_", and takes NAME[] for NAME. */
static bool name_resembles(const char *name, const char *wanted) {
    name += strspn(name, " ");
    for (; *name && *wanted; name++, wanted++)
        if (strncasecmp(name, wanted, 1) != 0 && !(strchr("_. ", *name) && strchr("_. ", *wanted)))
            return false;
    return !*wanted && (!*name || *name == '[');
}

void query_visit(const char *query, const char *name, void (*visit)(const char *value, void *userdata),
                 void *userdata) {
    Parameter parameter;

    for (Match match = MATCH_SURELY; match <= MATCH_PERHAPS; match++)
        for (const char *cursor = query; next_parameter(&cursor, false, match, &parameter);)
            if (name_resembles(parameter.name, name))
                visit(parameter.value ?: "", userdata);
}

static bool query_has(const char *query, const char *name) {
    Parameter parameter;

    while (next_parameter(&query, false, MATCH_SURELY, &parameter))
        if (streq(parameter.name, name))
            return true;
    return false;
}

typedef struct Tally {
    const char *pattern;
    Match match;
    size_t matching, other;
} Tally;

static void count_value(const char *value, void *userdata) {
    Tally *tally = userdata;

    if (!tally->pattern ||
        glob_matches(tally->pattern, strchr(tally->pattern, 0), value, strchr(value, 0), tally->match))
        tally->matching++;
    else
        tally->other++;
}

bool query_matches(const char *conditions, const char *query, Match match) {
    Parameter condition;

    while (next_parameter(&conditions, true, MATCH_SURELY, &condition)) {
        Tally tally = {.pattern = condition.value, .match = match};

        query_visit(query, condition.name, count_value, &tally);
        if (tally.matching == 0 || (match == MATCH_SURELY && (tally.other > 0 || !query_has(query, condition.name))))
            return false;
    }
    return true;
}
