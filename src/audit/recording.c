#include "audit/recording.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/base64.h"
#include "base/text.h"

/* Output that comes within this of a run's start is part of it. */
#define RUN_USEC (10 * USEC_PER_MSEC)

void piece_done(Piece *piece) {
    buffer_done(&piece->data);
    piece->run_count = 0;
}

size_t piece_add(Piece *piece, int stream, uint64_t usec, const char *data, size_t size) {
    Run *run = piece->run_count > 0 ? &piece->runs[piece->run_count - 1] : NULL;

    size = MIN(size, PIECE_SIZE_MAX - piece->data.size);
    if (size > 0 && (!run || run->stream != stream || usec - run->usec >= RUN_USEC)) {
        if (piece->run_count == PIECE_RUNS_MAX)
            return 0;
        run = &piece->runs[piece->run_count++];
        *run = (Run){stream, usec, 0};
    }
    if (size > 0) {
        run->length += size;
        buffer_append(&piece->data, data, size);
    }
    return size;
}

static void encode_text(Buffer *text, const char *data, size_t size) {
    for (const char *end = data + size, *stop; data < end; data = stop + (stop < end)) {
        stop = memchr(data, '\\', (size_t) (end - data)) ?: end;
        text_append_escaped(text, data, (size_t) (stop - data));
        buffer_append_string(text, stop < end ? "\\\\" : "");
    }
}

static int decode_text(Buffer *data, const char *text) {
    static const char letters[] = "\\ntr", bytes[] = "\\\n\t\r";

    for (;;) {
        size_t span = strcspn(text, "\\");

        buffer_append(data, text, span);
        text += span;
        if (!text[0])
            return 0;

        const char *letter = text[1] ? strchr(letters, text[1]) : NULL;
        if (!letter && !(text[1] == 'x' && isxdigit((unsigned char) text[2]) && isxdigit((unsigned char) text[3])))
            return -EINVAL;
        if (letter)
            buffer_append(data, bytes + (letter - letters), 1);
        else
            buffer_append(data, &(uint8_t){(uint8_t) strtoul((char[]){text[2], text[3], 0}, NULL, 16)}, 1);
        text += letter ? 2 : 4;
    }
}

void piece_write(const Piece *piece, Record *record) {
    AUTO(buffer_done) Buffer timing = {0}, data = {0};

    for (const Run *run = piece->runs; run < piece->runs + piece->run_count; run++)
        buffer_printf(&timing, "%s%d:%" PRIu64 ":%" PRIu64, timing.size > 0 ? " " : "", run->stream, run->usec,
                      run->length);
    encode_text(&data, buffer_data(&piece->data), piece->data.size);
    bool is_text = data.size <= (piece->data.size + 2) / 3 * 4;
    if (!is_text) {
        buffer_truncate(&data, 0);
        base64_encode(&data, buffer_data(&piece->data), piece->data.size);
    }

    record_number(record, "CORDON_FORMAT", RECORDING_FORMAT);
    record_text(record, "CORDON_TIMING", buffer_data(&timing));
    record_text(record, is_text ? "CORDON_TEXT" : "CORDON_DATA", buffer_data(&data));
    record->fields.failed |= piece->data.failed || timing.failed || data.failed;
}

static bool read_number(const char **cursor, char separator, uint64_t *ret) {
    size_t length = strspn(*cursor, DIGITS);
    char next = (*cursor)[length];

    if (length == 0 || length > 18 || (next != separator && !(separator == ' ' && !next)))
        return false;
    *ret = strtoull(*cursor, NULL, 10);
    *cursor += length + (next != 0);
    return true;
}

int piece_read(Piece *piece, const char *timing, const char *text, const char *data) {
    uint64_t total = 0, stream;

    while (*timing) {
        Run run;

        if (piece->run_count == PIECE_RUNS_MAX || !read_number(&timing, ':', &stream) || stream < 1 || stream > 2 ||
            !read_number(&timing, ':', &run.usec) || !read_number(&timing, ' ', &run.length))
            return -EBADMSG;
        run.stream = (int) stream;
        piece->runs[piece->run_count++] = run;
        total = saturating_add(total, run.length);
    }

    int r = decode_text(&piece->data, text) ?: base64_decode(&piece->data, data, strlen(data));
    if (piece->data.failed)
        return -ENOMEM;
    return r < 0 || total != piece->data.size ? -EBADMSG : 0;
}
