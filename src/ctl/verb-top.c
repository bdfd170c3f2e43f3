/* top: the live tasks, with what each uses now. Rates come from two looks at the counters. */

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "client/client.h"
#include "client/output.h"
#include "ctl/feed.h"
#include "ctl/terminal.h"
#include "ctl/verbs.h"
#include "report/dashboard.h"

#define INTERVAL_USEC (2 * USEC_PER_SEC)
/* Before the first frame that has rates. */
#define GLANCE_USEC (500 * USEC_PER_MSEC)
/* A flood of denials does not hold up the frame. */
#define DENIALS_PER_FRAME_MAX 4096

typedef struct Top {
    const Arguments *arguments;
    sd_bus *bus;
    Feed *denials;
    Dashboard dashboard;
} Top;

static void top_done(Top *top) {
    terminal_restore();
    sd_bus_flush_close_unref(top->bus);
    feed_free(top->denials);
    dashboard_done(&top->dashboard);
}

static int look(Top *top, Error *error) {
    json_auto_t *tasks = NULL;

    int r = tasks_describe(top->bus, top->arguments, &tasks, error);
    if (r >= 0 && dashboard_update(&top->dashboard, tasks) < 0)
        return error_oom(error);
    return r;
}

static int print_once(Top *top, uint64_t interval, Error *error) {
    AUTO(canvas_done) Canvas canvas = canvas_new(0);

    int r = look(top, error);
    if (r >= 0 && json_array_size(top->dashboard.tasks) > 0) {
        (void) poll(NULL, 0, (int) (interval / USEC_PER_MSEC));
        r = look(top, error);
    }
    if (r < 0)
        return r;

    for (size_t i = 0; top->arguments->json && i < json_array_size(top->dashboard.tasks); i++)
        print_json(json_array_get(top->dashboard.tasks, i));
    if (!top->arguments->json)
        dashboard_paint(&top->dashboard, 0, &canvas);
    canvas_print(&canvas);
    return 0;
}

static int follow_denials(Top *top, Error *error) {
    json_auto_t *options = json_pack("{s:s,s:s,s:o}", "Denied", "yes", "Follow", "yes", "SinceUSec",
                                     json_sprintf("%" PRIu64, now_usec(CLOCK_REALTIME) - 10 * USEC_PER_MINUTE));

    return feed_add_filter(options, top->arguments, error) ?: feed_open(NULL, options, NULL, &top->denials, error);
}

static void take_denials(Top *top) {
    json_t *record;
    Error error;

    for (size_t i = 0; top->denials && i < DENIALS_PER_FRAME_MAX; i++) {
        int r = feed_poll(top->denials, &record, &error);
        if (r < 0)
            top->denials = feed_free(top->denials);
        if (r <= 0)
            return;
        dashboard_add_denial(&top->dashboard, record);
        json_decref(record);
    }
}

/* Over the frame before, line by line, so that nothing flickers. The terminal is raw. */
static void draw(const Top *top, const char *trouble) {
    struct winsize size = {24, 80};

    (void) terminal_size(&size);
    AUTO(canvas_done) Canvas canvas = canvas_new(size.ws_col - 1U);
    dashboard_paint(&top->dashboard, size.ws_row - 1U, &canvas);
    paint(&canvas, trouble ? TONE_BAD : TONE_DIM, "%s",
          trouble
              ?: top->denials ? "q quits; c, m and a sort by CPU, memory and age"
                              : "denials cannot be followed; q quits");

    fputs("\033[H", stdout);
    for (const char *line = buffer_data(&canvas.text), *end; *line; line = end + (*end != 0)) {
        end = strchrnul(line, '\n');
        printf("%.*s%s", (int) (end - line), line, *end ? "\033[K\r\n" : "\033[J");
    }
    fflush(stdout);
}

/* Returns whether to go on. */
static bool await_key(Top *top, uint64_t timeout) {
    struct pollfd input = {isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN};
    char key;

    if (poll(&input, 1, (int) (timeout / USEC_PER_MSEC)) <= 0)
        return true;
    /* Ctrl-C and Ctrl-D too. */
    if (read(STDIN_FILENO, &key, 1) != 1 || strchr("qQ\003\004", key))
        return false;
    if (strchr("cma", key))
        top->dashboard.order = key == 'c' ? SORT_CPU : key == 'm' ? SORT_MEMORY : SORT_AGE;
    return true;
}

static int watch(Top *top, uint64_t interval, Error *error) {
    Error ignored;

    int r = look(top, error);
    if (r < 0)
        return r;
    (void) follow_denials(top, &ignored);
    (void) terminal_make_raw();

    /* It outlasts a restart of cordond. */
    for (uint64_t timeout = MIN(interval, GLANCE_USEC);; timeout = interval) {
        take_denials(top);
        draw(top, r < 0 ? error->message : NULL);
        if (ferror(stdout) || !await_key(top, timeout))
            break;
        r = look(top, error);
    }
    fputs("\r\033[K", stdout);
    return 0;
}

int verb_top(const Arguments *arguments, Error *error) {
    bool live = !arguments->json && isatty(STDOUT_FILENO) && !streq(getenv("TERM") ?: "", "dumb");
    uint64_t interval = live ? INTERVAL_USEC : GLANCE_USEC;
    AUTO(top_done) Top top = {arguments};

    if (arguments->interval && quantity_parse_within(QUANTITY_TIME, arguments->interval, 100 * USEC_PER_MSEC,
                                                     USEC_PER_HOUR, &interval, error) < 0) {
        error_prefix(error, "--interval");
        return -EINVAL;
    }

    int r = client_connect(&top.bus, error);
    if (r < 0)
        return r;
    return live ? watch(&top, interval, error) : print_once(&top, interval, error);
}
