/* Journal entries, a field a line and an empty line after each, and options of a query, each a line that starts with
 * "?". Whatever they hold, every view of them is text. */

#include "fuzz.h"

#include "base/text.h"
#include "report/html.h"
#include "report/playback.h"
#include "report/screen.h"
#include "report/summary.h"
#include "trail/metrics.h"
#include "trail/query.h"

typedef struct Views {
    Judge judge;
    Query query;
    Summary summary;
    Chronicle chronicle;
    json_t *commands, *counts;
} Views;

static void views_done(Views *views) {
    json_decref(views->judge.tasks);
    query_done(&views->query);
    summary_done(&views->summary);
    chronicle_done(&views->chronicle);
    json_decref(views->commands);
    json_decref(views->counts);
}

static void require_text(const Buffer *text) {
    require(!text->failed && text_is_valid(buffer_data(text), text->size));
    for (size_t i = 0; i < text->size; i++)
        require((unsigned char) buffer_data(text)[i] >= ' ' || strchr("\n\t", buffer_data(text)[i]));
}

static void add_entry(Views *views, const Envelope *envelope, json_t *record) {
    Judgement judgement;

    require(judge_entry(&views->judge, envelope, &judgement) == 0);
    require(!judgement.shown || streq(envelope->uid.text, "0") ||
            json_object_get(views->judge.tasks, envelope->task.text));
    json_object_set_new(record, "time_usec", json_quantity(envelope_time(envelope, INT64_MAX)));
    (void) (query_covers(&views->query, record, judgement.owner) && query_selects(&views->query, record));
    summary_add(&views->summary, record);
    chronicle_add(&views->chronicle, record);
    require(playback_add(views->commands, record) == 0 && metrics_count(views->counts, record, judgement.owner) == 0);
    json_decref(record);
}

static void add_option(Query *query, const char *line, size_t size) {
    AUTO_FREE char *name = strndup(line, size);
    char *value = strchrnul(name, '=');
    Error error;

    if (*value)
        *value++ = 0;
    (void) query_set(query, name, value, &error);
}

static void on_cue(const Cue *cue, void *transcript) {
    if (cue->kind == CUE_OUTPUT)
        transcript_add(transcript, cue->run.stream, cue->data, cue->run.length);
}

/* One view for each input, which keeps a run short. */
static void show(const Views *views, size_t choice) {
    AUTO(transcript_done) Transcript transcript = {0};
    Canvas *canvas = &transcript.canvas;

    require(!views->summary.failed);
    if (choice % 8 == 0) {
        require(html_write(views->summary.report, &views->chronicle, &canvas->text) == 0);
        require(!strstr(buffer_data(&canvas->text), "<script"));
    } else if (choice % 8 <= 2) {
        canvas->width = 20 + choice % 100;
        require(screen_paint(views->summary.report, canvas) == 0);
    } else if (choice % 8 == 3)
        metrics_format(views->counts, VIEWER_ALL, &canvas->text);
    else {
        require(playback_run(views->commands, on_cue, &transcript) == 0);
        transcript_end_line(&transcript);
    }
    require_text(&canvas->text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(views_done)
    Views views = {{json_object(), VIEWER_ALL},
                   query_new(NULL, 0, VIEWER_ALL),
                   summary_new(),
                   .commands = json_object(),
                   .counts = json_object()};
    json_auto_t *record = entry_record_new(&(Envelope){0}, 0);
    Envelope envelope = {0};

    for (const char *line = (const char *) data, *end = line + size, *stop; line < end; line = stop + (stop < end)) {
        stop = memchr(line, '\n', (size_t) (end - line)) ?: end;
        if (stop == line) {
            add_entry(&views, &envelope, record);
            envelope = (Envelope){0};
            record = entry_record_new(&envelope, 0);
        } else if (*line == '?')
            add_option(&views.query, line + 1, (size_t) (stop - line - 1));
        else {
            envelope_add(&envelope, line, (size_t) (stop - line));
            require(entry_record_add(record, line, (size_t) (stop - line)) == 0);
        }
    }

    show(&views, size);
    return 0;
}
