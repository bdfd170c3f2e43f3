#include "snapshot/lines.h"

#include <errno.h>

/* The most differences that one search looks through, from each end. After that it splits where it has got furthest. */
#define SEARCH_MAX 2048
/* Comparing this many bytes is a step. */
#define BYTES_PER_STEP 64

typedef struct Comparison {
    Lines *old, *new;
    uint64_t *budget;
    /* For each diagonal, how many old lines a search from the start, and one from the end, has passed. */
    long reach[2][2 * SEARCH_MAX + 3];
} Comparison;

typedef struct Span {
    long old_start, old_end, new_start, new_end;
} Span;

int lines_split(Lines *lines, const char *text, size_t size) {
    size_t count = size > 0 && text[size - 1] != '\n';

    for (size_t i = 0; i < size; i++)
        count += text[i] == '\n';
    if (count > LINES_MAX)
        return -E2BIG;
    *lines = (Lines){calloc(count + 1, sizeof(Line)), calloc(count + 1, sizeof(bool)), count};
    if (!lines->items || !lines->changed)
        return -ENOMEM;

    for (Line *line = lines->items; size > 0; text += line->size, size -= line->size, line++) {
        *line = (Line){text, 0, 2166136261U};
        do
            line->hash = (line->hash ^ (unsigned char) text[line->size]) * 16777619U;
        while (text[line->size++] != '\n' && line->size < size);
    }
    return 0;
}

void lines_done(Lines *lines) {
    free(lines->items);
    free(lines->changed);
}

static bool same(const Comparison *comparison, long old, long new) {
    const Line *a = &comparison->old->items[old], *b = &comparison->new->items[new];
    bool alike = a->hash == b->hash && a->size == b->size;

    *comparison->budget -= MIN(*comparison->budget, 1 + (alike ? a->size / BYTES_PER_STEP : 0));
    return alike && memcmp(a->start, b->start, a->size) == 0;
}

/* Takes one search one difference further on one diagonal. Returns the old lines passed, or -1 outside the Span. */
static long advance(Comparison *comparison, const Span *span, bool backward, long differences, long diagonal) {
    long *reach = comparison->reach[backward] + SEARCH_MAX + 1;
    long width = span->old_end - span->old_start, height = span->new_end - span->new_start;
    long down = diagonal < differences ? reach[diagonal + 1] : -1;
    long right = diagonal > -differences && reach[diagonal - 1] >= 0 ? reach[diagonal - 1] + 1 : -1;

    long x = differences == 0 ? 0 : MAX(down - diagonal <= height ? down : -1, right <= width ? right : -1);
    while (x >= 0 && x < width && x - diagonal < height &&
           (backward ? same(comparison, span->old_end - 1 - x, span->new_end - 1 - (x - diagonal))
                     : same(comparison, span->old_start + x, span->new_start + x - diagonal)))
        x++;
    *comparison->budget -= *comparison->budget > 0;
    return reach[diagonal] = x;
}

/* Finds a point within a Span that a short way through it passes, as the lines of each side before it. */
static void find_middle(Comparison *comparison, const Span *span, long *ret_old, long *ret_new) {
    long width = span->old_end - span->old_start, height = span->new_end - span->new_start;

    *ret_old = *ret_new = 0;
    for (long differences = 0; differences <= SEARCH_MAX; differences++)
        for (int backward = 0; backward < 2; backward++)
            for (long diagonal = -differences; diagonal <= differences && *comparison->budget > 0; diagonal += 2) {
                long x = advance(comparison, span, backward, differences, diagonal);
                long opposite = width - height - diagonal, theirs = differences - !backward;
                long met = labs(opposite) <= theirs && (opposite + theirs) % 2 == 0
                               ? comparison->reach[!backward][SEARCH_MAX + 1 + opposite]
                               : -1;
                bool meets = x >= 0 && met >= 0 && x + met >= width;

                if (meets || (x >= 0 && !backward && 2 * x - diagonal > *ret_old + *ret_new)) {
                    *ret_old = backward ? width - x : x;
                    *ret_new = backward ? height - (x - diagonal) : x - diagonal;
                }
                if (meets)
                    return;
            }
}

static void compare(Comparison *comparison, Span span) {
    for (long old, new;; span.old_start += old, span.new_start += new) {
        while (span.old_start < span.old_end && span.new_start < span.new_end &&
               same(comparison, span.old_start, span.new_start))
            span.old_start++, span.new_start++;
        while (span.old_start < span.old_end && span.new_start < span.new_end &&
               same(comparison, span.old_end - 1, span.new_end - 1))
            span.old_end--, span.new_end--;
        if (span.old_start == span.old_end || span.new_start == span.new_end || *comparison->budget == 0)
            break;

        find_middle(comparison, &span, &old, &new);
        if (old + new == 0 || (span.old_start + old == span.old_end && span.new_start + new == span.new_end))
            break;
        /* That part has at most half the differences, so this goes only so deep. */
        compare(comparison, (Span){span.old_start, span.old_start + old, span.new_start, span.new_start + new});
    }
    memset(comparison->old->changed + span.old_start, true, (size_t) (span.old_end - span.old_start));
    memset(comparison->new->changed + span.new_start, true, (size_t) (span.new_end - span.new_start));
}

int lines_compare(Lines *old, Lines *new, uint64_t *budget) {
    AUTO_FREE Comparison *comparison = malloc(sizeof(Comparison));
    if (!comparison)
        return -ENOMEM;

    comparison->old = old;
    comparison->new = new;
    comparison->budget = budget;
    compare(comparison, (Span){0, (long) old->count, 0, (long) new->count});
    return 0;
}
