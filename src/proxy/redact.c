#include "proxy/redact.h"

#include <errno.h>

#include "proxy/flow.h"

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

int needles_add(Needles *needles, const void *group, size_t limit, const Buffer *text, const Buffer *replacement) {
    Needle needle = {group};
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
        if (items[i].group != group)
            continue;
        bool is_same =
            items[i].text.size == text->size && memcmp(buffer_data(&items[i].text), buffer_data(text), text->size) == 0;
        if (is_same || ++members >= limit)
            remove_at(needles, i);
    }
    items[needles->count++] = needle;
    needles->starts[(unsigned char) buffer_data(text)[0]] = true;
    return 0;
}

/* False if more bytes could change the answer. */
static bool match(const Needles *needles, const char *data, size_t size, bool is_last, const Needle **ret) {
    *ret = NULL;
    for (const Needle *needle = needles->items; needle < needles->items + needles->count; needle++) {
        const char *text = buffer_data(&needle->text);

        if (text[0] != data[0] || memcmp(text, data, MIN(size, needle->text.size)) != 0)
            continue;
        if (needle->text.size > size && !is_last)
            return false;
        if (needle->text.size <= size && (!*ret || needle->text.size > (*ret)->text.size))
            *ret = needle;
    }
    return true;
}

/* Returns how many bytes are dealt with. */
static size_t scan(const Needles *needles, const char *data, size_t size, bool is_last, Buffer *out) {
    size_t at = 0, copied = 0;

    while (at < size) {
        const Needle *needle = NULL;

        if (needles->starts[(unsigned char) data[at]] && !match(needles, data + at, size - at, is_last, &needle))
            break;
        if (!needle) {
            at++;
            continue;
        }
        buffer_append(out, data + copied, at - copied);
        buffer_append(out, buffer_data(&needle->replacement), needle->replacement.size);
        copied = at += needle->text.size;
    }
    buffer_append(out, data + copied, at - copied);
    return at;
}

void redact_piece(const Needles *needles, Buffer *held, const char *data, size_t size, bool is_last, Buffer *out) {
    if (held->size == 0) {
        size_t done = scan(needles, data, size, is_last, out);
        buffer_append(held, data + done, size - done);
    } else {
        buffer_append(held, data, size);
        buffer_consume(held, scan(needles, buffer_data(held), held->size, is_last, out));
    }
    out->failed |= held->failed;
}

void redact_whole(const Needles *needles, const char *data, size_t size, Buffer *out) {
    (void) scan(needles, data, size, true, out);
}
