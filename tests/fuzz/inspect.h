#pragma once

/* For the targets of the inspector. The first byte of an input says where the task's bytes end and the server's begin.
 * The verdict must not depend on how the bytes are split, and no more may pass than was sent. */

#include "fuzz.h"

#include "gate/inspector.h"

static inline bool inspect(uint16_t port, const char *data, size_t sent, size_t size, size_t step, Buffer *passed) {
    static const Egress egress;
    AUTO(inspector_done) Inspector inspector;

    inspector_init(&inspector, &egress, &(Target){"ok.test", .port = port});
    for (size_t at = 0; at < sent; at += step)
        inspector_from_task(&inspector, data + at, MIN(step, sent - at), passed);
    inspector_from_server(&inspector, data + sent, size - sent, passed);
    require(passed->size <= sent);
    return verdict_allows(&inspector.check.verdict);
}

static inline int fuzz_inspector(uint16_t port, const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer whole = {0}, split = {0};

    if (size == 0 || size > HEAD_MAX / 2)
        return 0;
    size--;

    size_t sent = size - MIN(data[0], size);
    bool allowed = inspect(port, (const char *) data + 1, sent, size, HEAD_MAX, &whole);
    require(allowed == inspect(port, (const char *) data + 1, sent, size, 1, &split));
    if (!allowed)
        return 0;

    /* In pieces, part of a first line passes before it shows itself to be HTTP, but never its end. */
    require(whole.size <= split.size && buffer_equals(&whole, buffer_data(&split), whole.size));
    require(!memchr(buffer_data(&split) + whole.size, '\n', split.size - whole.size));
    return 0;
}
