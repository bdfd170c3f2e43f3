#include "base/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"

typedef struct Suffix {
    const char *names; /* separated by spaces; the first is the one that we print */
    uint64_t factor;
} Suffix;

typedef struct Syntax {
    const char *expected;
    uint64_t bare; /* the factor of a number without a suffix; 0 if one is required */
    Suffix suffixes[8];
} Syntax;

static const Syntax syntaxes[] = {
    [QUANTITY_COUNT] = {"a whole number", 1, {{0}}},
    [QUANTITY_SIZE] = {"a size, such as 512M or 2G",
                       1,
                       {{"T TiB", TIB}, {"G GiB", GIB}, {"M MiB", MIB}, {"K KiB", KIB}, {"B", 1}}},
    [QUANTITY_TIME] = {"a time, such as 90s, 15min or 1h 30min",
                       USEC_PER_SEC,
                       {{"w week weeks", 7 * USEC_PER_DAY},
                        {"d day days", USEC_PER_DAY},
                        {"h hr hour hours", USEC_PER_HOUR},
                        {"min m minute minutes", USEC_PER_MINUTE},
                        {"s sec second seconds", USEC_PER_SEC},
                        {"ms msec", USEC_PER_MSEC},
                        {"us usec", 1}}},
    [QUANTITY_PERCENT] = {"a percentage, such as 50% or 200%", 0, {{"%", 1}}},
    [QUANTITY_BOOLEAN] = {"yes or no", 0, {{0}}},
};

static bool names_contain(const char *names, const char *word, size_t length) {
    while (*names) {
        size_t span = strcspn(names, " ");

        if (span == length && strncasecmp(names, word, length) == 0)
            return true;
        names += span + (names[span] == ' ');
    }
    return false;
}

static uint64_t suffix_factor(Quantity quantity, const char *word, size_t length) {
    if (length == 0)
        return syntaxes[quantity].bare;
    /* To systemd, 1M is a month. Reading it as a minute would be a silent surprise. */
    if (quantity == QUANTITY_TIME && length == 1 && word[0] == 'M')
        return 0;
    for (const Suffix *suffix = syntaxes[quantity].suffixes; suffix->names; suffix++)
        if (names_contain(suffix->names, word, length))
            return suffix->factor;
    return 0;
}

/* Reads one number with its suffix, and the white space after it. */
static int parse_term(Quantity quantity, const char **cursor, uint64_t *ret, bool *ret_bare) {
    const char *p = *cursor;
    uint64_t whole = 0, fraction = 0, scale = 1, value;
    bool has_fraction = false;

    if (strspn(p, DIGITS) == 0)
        return -EINVAL;
    for (; *p >= '0' && *p <= '9'; p++)
        if (__builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *p - '0', &whole))
            return -ERANGE;
    if (*p == '.' && strspn(p + 1, DIGITS) > 0)
        for (p++; *p >= '0' && *p <= '9'; p++) {
            has_fraction |= *p != '0';
            if (scale < 1000000) {
                fraction = fraction * 10 + (uint64_t) (*p - '0');
                scale *= 10;
            }
        }

    p += strspn(p, WHITESPACE);
    size_t length = strspn(p, LETTERS "%");
    uint64_t factor = suffix_factor(quantity, p, length);
    if (factor == 0 || (factor == 1 && has_fraction))
        return -EINVAL;
    if (__builtin_mul_overflow(whole, factor, &value) ||
        __builtin_add_overflow(value, fraction * factor / scale, &value))
        return -ERANGE;

    *cursor = p + length + strspn(p + length, WHITESPACE);
    *ret = value;
    *ret_bare = length == 0;
    return 0;
}

static int parse(Quantity quantity, const char *text, uint64_t *ret) {
    uint64_t sum = 0, term;
    bool bare;

    text += strspn(text, WHITESPACE);
    size_t length = strcspn(text, WHITESPACE);
    bool one_word = !text[length + strspn(text + length, WHITESPACE)];

    if (quantity == QUANTITY_BOOLEAN) {
        bool yes = names_contain("1 yes true on", text, length);
        if (!one_word || (!yes && !names_contain("0 no false off", text, length)))
            return -EINVAL;
        *ret = yes;
        return 0;
    }
    if (one_word && names_contain("infinity", text, length)) {
        *ret = UNLIMITED;
        return 0;
    }

    /* Only times add up, and "1 000" is not two of them. */
    do {
        int r = parse_term(quantity, &text, &term, &bare);
        if (r < 0)
            return r;
        if (*text && (bare || quantity != QUANTITY_TIME))
            return -EINVAL;
        sum = saturating_add(sum, term);
    } while (*text);
    if (sum == UNLIMITED)
        return -ERANGE;
    *ret = sum;
    return 0;
}

int quantity_parse(Quantity quantity, const char *text, uint64_t *ret, Error *error) {
    int r = parse(quantity, text, ret);
    if (r == -ERANGE)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is too large", text);
    if (r < 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not %s", text, syntaxes[quantity].expected);
    return 0;
}

int quantity_parse_within(Quantity quantity, const char *text, uint64_t minimum, uint64_t maximum, uint64_t *ret,
                          Error *error) {
    uint64_t value;

    int r = quantity_parse(quantity, text, &value, error);
    if (r < 0)
        return r;
    if (value < minimum || value > maximum)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is %s, %s", text,
                         value < minimum ? "below the minimum" : "above the maximum",
                         quantity_format(quantity, value < minimum ? minimum : maximum).text);
    *ret = value;
    return 0;
}

QuantityText quantity_format(Quantity quantity, uint64_t value) {
    QuantityText result;

    if (quantity == QUANTITY_BOOLEAN)
        return value ? (QuantityText){"yes"} : (QuantityText){"no"};
    if (value == UNLIMITED)
        return (QuantityText){"infinity"};

    const Suffix *suffix = syntaxes[quantity].suffixes;
    while (suffix->names && (value == 0 ? suffix->factor > MAX(syntaxes[quantity].bare, 1) : value % suffix->factor))
        suffix++;
    if (suffix->names)
        snprintf(result.text, sizeof(result.text), "%" PRIu64 "%.*s", value / suffix->factor,
                 (int) strcspn(suffix->names, " "), suffix->names);
    else
        snprintf(result.text, sizeof(result.text), "%" PRIu64, value);
    return result;
}

QuantityText quantity_format_rounded(Quantity quantity, uint64_t value) {
    QuantityText result;

    const Suffix *suffix = syntaxes[quantity].suffixes;
    while (suffix->names && suffix->factor > value)
        suffix++;
    if (!suffix->names || value == UNLIMITED || value % suffix->factor == 0)
        return quantity_format(quantity, value);

    snprintf(result.text, sizeof(result.text), "%.*f%.*s", value / suffix->factor < 100 ? 1 : 0,
             (double) value / (double) suffix->factor, (int) strcspn(suffix->names, " "), suffix->names);
    return result;
}

uint64_t now_usec(int clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t) now.tv_sec * USEC_PER_SEC + (uint64_t) now.tv_nsec / 1000;
}
