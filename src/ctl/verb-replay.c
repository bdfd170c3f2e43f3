#include <stdio.h>
#include <time.h>

#include "base/base64.h"
#include "base/text.h"
#include "client/output.h"
#include "ctl/feed.h"
#include "ctl/verbs.h"
#include "report/playback.h"

/* Under --speed, nobody sits through a longer silence. */
#define PAUSE_MAX_USEC (5 * USEC_PER_SEC)

typedef struct Replay {
    const Arguments *arguments;
    Transcript transcript;
    double speed;  /* 0 for no pauses */
    uint64_t time; /* within the command */
} Replay;

static void replay_done(Replay *replay) {
    transcript_done(&replay->transcript);
}

static void pace(Replay *replay, const Cue *cue) {
    uint64_t time = cue->kind == CUE_OUTPUT ? cue->run.usec : cue->kind == CUE_COMMAND ? 0 : replay->time;

    if (replay->speed > 0 && time > replay->time) {
        uint64_t pause = (uint64_t) MIN((double) (time - replay->time) / replay->speed, (double) PAUSE_MAX_USEC);

        fflush(stdout);
        nanosleep(&(struct timespec){(time_t) (pause / USEC_PER_SEC), (long) (pause % USEC_PER_SEC) * 1000}, NULL);
    }
    replay->time = time;
}

static void show_safely(Replay *replay, const Cue *cue) {
    Canvas *canvas = &replay->transcript.canvas;

    if (cue->kind == CUE_OUTPUT)
        transcript_add(&replay->transcript, cue->run.stream, cue->data, cue->run.length);
    else {
        transcript_end_line(&replay->transcript);
        if (cue->kind == CUE_COMMAND)
            paint(canvas, TONE_STRONG, "#%s %s $ %s", member_text(cue->record, "handle"),
                  timestamp_format(member_number(cue->record, "time_usec")).text, member_text(cue->record, "argv"));
        else
            paint(canvas, cue->kind == CUE_NOTICE ? TONE_BAD : TONE_DIM, "[%s]",
                  cue->data ?: member_text(cue->record, "message"));
        paint_newline(canvas);
    }
    canvas_print(canvas);
}

static void show_raw(const Cue *cue) {
    if (cue->kind == CUE_NOTICE || cue->run.stream == 2)
        fflush(stdout);
    if (cue->kind == CUE_OUTPUT)
        fwrite(cue->data, 1, cue->run.length, cue->run.stream == 1 ? stdout : stderr);
    if (cue->kind == CUE_NOTICE)
        say("command %s: %s", member_text(cue->record, "handle"), cue->data);
}

static void show_json(const Cue *cue) {
    static const char *const kinds[] = {"command", "output", "notice", "exit"};
    json_auto_t *line = json_pack("{s:s,s:o,s:s}", "id", member_text(cue->record, "id"), "handle",
                                  json_quantity(member_count(cue->record, "handle", 0)), "kind", kinds[cue->kind]);
    AUTO(buffer_done) Buffer data = {0};
    json_t *more;

    if (cue->kind == CUE_OUTPUT) {
        base64_encode(&data, cue->data, cue->run.length);
        more = json_pack("{s:s,s:o,s:s}", "stream", cue->run.stream == 1 ? "stdout" : "stderr", "elapsed_usec",
                         json_quantity(cue->run.usec), "base64", buffer_data(&data));
    } else if (cue->kind == CUE_COMMAND)
        more = json_pack("{s:s,s:O}", "argv", member_text(cue->record, "argv"), "time_usec",
                         json_object_get(cue->record, "time_usec"));
    else if (cue->kind == CUE_EXIT)
        more = json_pack("{s:o,s:s}", "status", json_quantity(member_count(cue->record, "status", UNLIMITED)), "result",
                         member_text(cue->record, "result"));
    else
        more = json_pack("{s:s}", "message", cue->data);
    (void) json_object_update_new(line, more);
    print_json(line);
}

static void on_cue(const Cue *cue, void *userdata) {
    Replay *replay = userdata;

    pace(replay, cue);
    if (replay->arguments->json)
        show_json(cue);
    else if (replay->arguments->raw)
        show_raw(cue);
    else
        show_safely(replay, cue);
}

static int parse_speed(const char *text, double *ret, Error *error) {
    char *end;

    *ret = strtod(text, &end);
    if (text[strspn(text, DIGITS ".")] || *end || *ret < 0.01)
        return error_set(error, ERROR_INVALID_ARGUMENT, "--speed: \"%.100s\" is not a factor from 0.01 up", text);
    return 0;
}

/* The pieces of commands that ran together are mixed, and may come after their command's exit. */
static int load(const Arguments *arguments, json_t *commands, Error *error) {
    json_auto_t *options = json_pack("{s:[sss]}", "Events", "command", "recording", "command-exit");
    AUTO(feed_freep) Feed *feed = NULL;
    bool recorded = false;

    if (json_object_update(options, arguments->command_options) < 0)
        return error_oom(error);

    int r = feed_open(arguments->operands[0], options, arguments, &feed, error);
    for (json_t *next; r >= 0 && (r = feed_next(feed, &next, error)) > 0;) {
        json_auto_t *record = next;

        recorded |= member_is(record, "event", "recording");
        if (playback_add(commands, record) < 0)
            return error_oom(error);
    }
    if (r < 0 || recorded)
        return r;
    if (json_object_size(commands) == 0)
        return error_set(error, ERROR_NO_SUCH_HANDLE, "the journal knows of no such command in task \"%.100s\"",
                         arguments->operands[0]);
    return error_set(error, ERROR_FAILED,
                     "the journal has no output of task \"%.100s\"; that takes Record=yes in its profile",
                     arguments->operands[0]);
}

int verb_replay(const Arguments *arguments, Error *error) {
    AUTO(replay_done) Replay replay = {arguments, {canvas_new(0)}};
    json_auto_t *commands = json_object();

    if (arguments->raw && arguments->json)
        return error_set(error, ERROR_INVALID_ARGUMENT, "--raw and --json exclude each other");

    int r = arguments->speed ? parse_speed(arguments->speed, &replay.speed, error) : 0;
    if (r < 0 || (r = load(arguments, commands, error)) < 0)
        return r;
    return playback_run(commands, on_cue, &replay) < 0 ? error_oom(error) : 0;
}
