#include "report/playback.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "trail/json.h"

typedef struct Player {
    CueHandler *handler;
    void *userdata;
    uint64_t position; /* in the command's output */
    bool ended;
} Player;

int playback_add(json_t *commands, const json_t *record) {
    const char *event = member_text(record, "event");
    bool is_piece = streq(event, "recording");

    if (!is_piece && !streq(event, "command") && !streq(event, "command-exit"))
        return 0;

    json_t *command = member_object(commands, member_text(record, "handle"));
    if (!json_object_get(command, "pieces") && json_object_set_new(command, "pieces", json_array()) < 0)
        return -ENOMEM;

    int r = is_piece ? json_array_append(json_object_get(command, "pieces"), (json_t *) record)
                     : json_object_set(command, event, (json_t *) record);
    return r < 0 ? -ENOMEM : 0;
}

static void notify(const Player *player, const json_t *record, const char *format, ...) PRINTF(3, 4);
static void notify(const Player *player, const json_t *record, const char *format, ...) {
    AUTO(buffer_done) Buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    player->handler(&(Cue){CUE_NOTICE, record, .data = buffer_data(&text)}, player->userdata);
}

static int play_piece(Player *player, const json_t *record) {
    uint64_t offset = member_count(record, "offset", 0), total = member_count(record, "bytes", UNLIMITED);
    AUTO(piece_done) Piece piece = {0};

    int r = member_count(record, "format", 0) == RECORDING_FORMAT
                ? piece_read(&piece, member_text(record, "timing"), member_text(record, "text"),
                             member_text(record, "data"))
                : -EBADMSG;
    if (r == -EBADMSG)
        notify(player, record, "a piece is damaged, or of a later version of cordon");
    if (r < 0)
        return r == -EBADMSG ? 0 : r;

    if (offset > player->position)
        notify(player, record, "%" PRIu64 " bytes are missing from the journal here", offset - player->position);
    player->position = offset + piece.data.size;

    const char *data = buffer_data(&piece.data);
    for (const Run *run = piece.runs; run < piece.runs + piece.run_count; data += run->length, run++)
        player->handler(&(Cue){CUE_OUTPUT, record, *run, data}, player->userdata);

    if (json_object_get(record, "cut"))
        notify(player, record, "cut here by %s=", member_text(record, "cut"));
    if (total != UNLIMITED && total > player->position)
        notify(player, record, "%" PRIu64 " more bytes were not kept", total - player->position);
    player->ended |= total != UNLIMITED;
    return 0;
}

int playback_run(const json_t *commands, CueHandler *handler, void *userdata) {
    const char *handle;
    json_t *command;

    json_object_foreach((json_t *) commands, handle, command) {
        const json_t *start = json_object_get(command, "command"), *end = json_object_get(command, "command-exit");
        const json_t *pieces = json_object_get(command, "pieces");
        Player player = {handler, userdata};

        if (start)
            handler(&(Cue){CUE_COMMAND, start}, userdata);
        for (size_t i = 0; i < json_array_size(pieces); i++)
            if (play_piece(&player, json_array_get(pieces, i)) < 0)
                return -ENOMEM;
        if (!player.ended)
            notify(&player, start ?: end ?: json_array_get(pieces, 0), "the journal does not have the end of the output");
        if (end)
            handler(&(Cue){CUE_EXIT, end}, userdata);
    }
    return 0;
}

static void show(Transcript *transcript, const char *data, size_t size) {
    for (const char *end = data + size, *tab; data < end; data = tab + (tab < end)) {
        AUTO(buffer_done) Buffer safe = {0};

        tab = memchr(data, '\t', (size_t) (end - data)) ?: end;
        text_append_escaped(&safe, data, (size_t) (tab - data));
        paint(&transcript->canvas, TONE_PLAIN, "%s", buffer_data(&safe));
        if (tab < end)
            buffer_append_string(&transcript->canvas.text, "\t");
    }
}

void transcript_end_line(Transcript *transcript) {
    if (transcript->stream == 0)
        return;
    show(transcript, buffer_data(&transcript->held), transcript->held.size);
    buffer_truncate(&transcript->held, 0);
    paint_newline(&transcript->canvas);
    transcript->stream = 0;
}

void transcript_add(Transcript *transcript, int stream, const char *data, size_t size) {
    Buffer *held = &transcript->held;

    if (stream != transcript->stream && size > 0)
        transcript_end_line(transcript);

    for (const char *end = data + size, *stop; data < end; data = stop + (stop < end)) {
        stop = memchr(data, '\n', (size_t) (end - data)) ?: end;
        if (transcript->stream == 0)
            paint(&transcript->canvas, stream == 1 ? TONE_DIM : TONE_WARN, "%s", stream == 1 ? "| " : "! ");
        transcript->stream = stream;

        buffer_append(held, data, (size_t) (stop - data));
        bool has_return = held->size > 0 && buffer_data(held)[held->size - 1] == '\r';
        if (stop < end) {
            buffer_truncate(held, held->size - has_return);
            transcript_end_line(transcript);
            continue;
        }

        size_t ready = held->size - (has_return ? 1 : text_incomplete_tail(buffer_data(held), held->size));
        show(transcript, buffer_data(held), ready);
        buffer_consume(held, ready);
    }
}

void transcript_done(Transcript *transcript) {
    canvas_done(&transcript->canvas);
    buffer_done(&transcript->held);
}
