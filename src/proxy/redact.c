#include "proxy/redact.h"

#include <errno.h>

#include "proxy/flow.h"

/* So that how much is held tells little about a value's length. */
#define HOLD_STEP ((size_t) 32)

static void needle_done(Needle *needle) {
    buffer_wipe(&needle->text);
    buffer_done(&needle->replacement);
}

void needles_done(Needles *needles) {
    for (size_t i = 0; i < needles->count; i++)
        needle_done(&needles->items[i]);
    free(needles->items);
    *needles = (Needles){0};
}

static void remove_at(Needles *needles, size_t index) {
    needle_done(&needles->items[index]);
    memmove(needles->items + index, needles->items + index + 1, (--needles->count - index) * sizeof(Needle));
}

int needles_add(Needles *needles, unsigned owner, unsigned group, size_t limit, const Buffer *text,
                const Buffer *replacement) {
    Needle needle = {owner, group};
    size_t members = 0;

    buffer_append(&needle.text, buffer_data(text), text->size);
    buffer_append(&needle.replacement, buffer_data(replacement), replacement->size);
    bool is_whole = !text->failed && !replacement->failed && needle.text.size > 0 && !needle.replacement.failed;
    Needle *items = is_whole ? reallocarray(needles->items, needles->count + 1, sizeof(Needle)) : NULL;
    if (!items) {
        needle_done(&needle);
        return -ENOMEM;
    }
    needles->items = items;

    for (size_t i = needles->count; i-- > 0;) {
        if (items[i].owner != owner || items[i].group != group)
            continue;
        bool is_same =
            items[i].text.size == text->size && memcmp(buffer_data(&items[i].text), buffer_data(text), text->size) == 0;
        if (is_same || ++members >= limit)
            remove_at(needles, i);
    }
    items[needles->count++] = needle;
    return 0;
}

static bool is_wanted(const Needle *needle, uint64_t owners) {
    return owners >> needle->owner & 1;
}

/* The longest that is all there, or NULL. */
static const Needle *match(const Needles *needles, uint64_t owners, const char *data, size_t size) {
    const Needle *best = NULL;

    for (const Needle *needle = needles->items; needle < needles->items + needles->count; needle++) {
        const char *text = buffer_data(&needle->text);

        if (text[0] == data[0] && is_wanted(needle, owners) && needle->text.size <= size &&
            (!best || needle->text.size > best->text.size) && memcmp(text, data, needle->text.size) == 0)
            best = needle;
    }
    return best;
}

/* Returns how many bytes at the front are dealt with: those at which more bytes could not start a match. */
static size_t scan(const Needles *needles, uint64_t owners, size_t *covered, const char *data, size_t size,
                   bool is_last, Buffer *out) {
    size_t longest = 0, decided = size, done = *covered;
    bool starts[256] = {0};

    for (size_t i = 0; i < needles->count; i++)
        if (is_wanted(&needles->items[i], owners)) {
            starts[(unsigned char) buffer_data(&needles->items[i].text)[0]] = true;
            longest = MAX(longest, needles->items[i].text.size);
        }
    while (!is_last && decided > 0 && size - decided < roundup(longest, HOLD_STEP) &&
           !is_control_byte(data[decided - 1]))
        decided--;

    for (size_t at = 0; at < decided; at++) {
        const Needle *needle = starts[(unsigned char) data[at]] ? match(needles, owners, data + at, size - at) : NULL;

        if (!needle || at + needle->text.size <= done)
            continue;
        if (at > done)
            buffer_append(out, data + done, at - done);
        buffer_append(out, buffer_data(&needle->replacement), needle->replacement.size);
        done = at + needle->text.size;
    }
    if (decided > done)
        buffer_append(out, data + done, decided - done);
    *covered = MAX(done, decided) - decided;
    return decided;
}

static void run_pass(Redactor *redactor, size_t index, const char *data, size_t size, bool is_last, Buffer *out) {
    RedactorPass *pass = &redactor->passes[index];
    uint64_t owners = redactor->search.owners[index];

    if (owners == 0) {
        buffer_append(out, data, size);
        return;
    }
    buffer_append(&pass->held, data, size);
    buffer_consume(&pass->held, scan(redactor->search.needles, owners, &pass->covered, buffer_data(&pass->held),
                                     pass->held.size, is_last, out));
    out->failed |= pass->held.failed;
}

void redact_piece(Redactor *redactor, const char *data, size_t size, bool is_last, Buffer *out) {
    const uint64_t *owners = redactor->search.owners;
    AUTO(buffer_wipe) Buffer between = {0};

    if (owners[0] == 0 || owners[1] == 0) {
        run_pass(redactor, owners[0] == 0, data, size, is_last, out);
        return;
    }
    run_pass(redactor, 0, data, size, is_last, &between);
    run_pass(redactor, 1, buffer_data(&between), between.size, is_last, out);
    out->failed |= between.failed;
}

void redactor_done(Redactor *redactor) {
    for (size_t i = 0; i < REDACT_PASSES; i++)
        buffer_wipe(&redactor->passes[i].held);
}

void redact_whole(const Search *search, const char *data, size_t size, Buffer *out) {
    AUTO(redactor_done) Redactor redactor = {*search};

    redact_piece(&redactor, data, size, true, out);
}
