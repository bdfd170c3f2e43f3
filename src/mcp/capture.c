#include "mcp/capture.h"

#include <inttypes.h>

#include "base/text.h"

#define LAST_LINE_MAX 200
/* How much a cut gives up to fall between two lines. */
#define LINE_SEARCH_MAX 200

static bool is_layout(char c) {
    return c == '\n' || c == '\t' || c == '\r';
}

void text_append_readable(Buffer *text, const char *data, size_t size) {
    for (const char *end = data + size, *stop; data < end; data = stop + (stop < end)) {
        for (stop = data; stop < end && !is_layout(*stop);)
            stop++;
        text_append_escaped(text, data, (size_t) (stop - data));
        buffer_append(text, stop, stop < end);
    }
}

void capture_done(Capture *capture) {
    buffer_done(&capture->data);
    capture->dropped = 0;
}

void capture_add(Capture *capture, const char *data, size_t size) {
    Buffer *kept = &capture->data;

    if (kept->size > 4 * capture->keep) {
        char *start = kept->memory + kept->start;

        memmove(start + capture->keep, start + kept->size - capture->keep, capture->keep);
        capture->dropped += kept->size - 2 * capture->keep;
        buffer_truncate(kept, 2 * capture->keep);
    }
    buffer_append(kept, data, size);
}

bool capture_contains(const Capture *capture, const char *text) {
    return memmem(buffer_data(&capture->data), capture->data.size, text, strlen(text));
}

static size_t head_length(const char *data, size_t length) {
    size_t near = MIN(length / 4, LINE_SEARCH_MAX);
    const char *newline = memrchr(data + length - near, '\n', near);

    return newline ? (size_t) (newline + 1 - data) : length - text_incomplete_tail(data, length);
}

static size_t tail_length(const char *end, size_t length) {
    const char *newline = memchr(end - length, '\n', MIN(length / 4, LINE_SEARCH_MAX));

    if (newline)
        return (size_t) (end - newline - 1);
    for (int i = 0; i < 3 && length > 0 && (*(end - length) & 0xc0) == 0x80; i++)
        length--;
    return length;
}

/* Appends as much of one end as fits once it is escaped, and gives how many bytes that was. */
static size_t append_end(Buffer *text, const char *data, size_t size, bool is_head, size_t budget) {
    size_t before = text->size;

    for (size_t length = MIN(size, budget);; buffer_truncate(text, before)) {
        length = is_head ? head_length(data, length) : tail_length(data + size, length);
        text_append_readable(text, is_head ? data : data + size - length, length);
        if (text->size - before <= budget)
            return length;
        length = (size_t) ((uint64_t) length * budget / (text->size - before));
    }
}

uint64_t capture_take(Capture *capture, size_t budget, bool ended, Buffer *text) {
    AUTO(buffer_done) Buffer tail = {0};
    const char *data = buffer_data(&capture->data);
    size_t size = capture->data.size - (ended ? 0 : text_incomplete_tail(data, capture->data.size));
    size_t before = text->size;
    uint64_t cut = 0;

    bool whole = capture->dropped == 0 && size <= budget;
    if (whole)
        text_append_readable(text, data, size);
    if (!whole || text->size - before > budget) {
        buffer_truncate(text, before);
        size_t head = append_end(text, data, size, true, budget / 2);
        size_t from = capture->dropped > 0 ? capture->keep : head;

        cut = capture->dropped + size - head - append_end(&tail, data + from, size - from, false, budget / 2);
        buffer_printf(text, "%s[... %" PRIu64 " bytes cut ...]\n", head > 0 && data[head - 1] == '\n' ? "" : "\n", cut);
        buffer_append(text, buffer_data(&tail), tail.size);
    }
    text->failed |= tail.failed || capture->data.failed;

    buffer_consume(&capture->data, size);
    capture->dropped = 0;
    if (capture->data.size == 0)
        buffer_done(&capture->data);
    return cut;
}

void capture_last_line(const Capture *capture, Buffer *text) {
    const char *data = buffer_data(&capture->data), *end = data + capture->data.size, *start;

    while (end > data && is_layout(end[-1]))
        end--;
    for (start = end; start > data && end - start < LAST_LINE_MAX && start[-1] != '\n' && start[-1] != '\r';)
        start--;
    text_append_escaped(text, start, (size_t) (end - start));
}
