#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/feed.h"
#include "ctl/terminal.h"
#include "ctl/verbs.h"
#include "report/html.h"
#include "report/screen.h"
#include "report/summary.h"

#define WIDTH_WITHOUT_TERMINAL 160

/* Only cordond knows the state and the usage of a task that has no stop record yet. */
static void add_live_state(json_t *report) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *description = NULL;
    Error error;
    Task task;

    if (client_connect(&bus, &error) >= 0 && task_find(bus, member_text(report, "id"), &task, &error) >= 0 &&
        task_describe(&task, &description, &error) >= 0 && member_is(description, "id", member_text(report, "id"))) {
        json_object_del(description, "start_usec");
        (void) json_object_update(report, description);
    }
}

/* The trail tells much, so the page is as private as the journal until its owner says otherwise. */
static int write_page(const char *path, const json_t *report, const Chronicle *chronicle, Error *error) {
    AUTO(buffer_done) Buffer page = {0};

    if (html_write(report, chronicle, &page) < 0)
        return error_oom(error);

    AUTO_CLOSE int fd = streq(path, "-") ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                         : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0600);
    int r = fd < 0 ? -errno : fd_write_all(fd, buffer_data(&page), page.size);
    return r < 0 ? error_errno(error, r, "cannot write %.500s", path) : 0;
}

static int print_screen(const json_t *report, Error *error) {
    struct winsize size;
    AUTO(canvas_done)
    Canvas canvas = canvas_new(isatty(STDOUT_FILENO) && terminal_size(&size) ? size.ws_col : WIDTH_WITHOUT_TERMINAL);

    if (screen_paint(report, &canvas) < 0)
        return error_oom(error);
    canvas_print(&canvas);
    return 0;
}

int verb_report(const Arguments *arguments, Error *error) {
    AUTO(summary_done) Summary summary = summary_new();
    AUTO(chronicle_done) Chronicle chronicle = {0};
    AUTO(feed_freep) Feed *feed = NULL;

    if (arguments->json && arguments->html && streq(arguments->html, "-"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "--json and --html - would both write to stdout");

    int r = feed_open(arguments->operands[0], NULL, arguments, &feed, error);
    for (json_t *record; r >= 0 && (r = feed_next(feed, &record, error)) > 0; json_decref(record)) {
        summary_add(&summary, record);
        if (arguments->html)
            chronicle_add(&chronicle, record);
    }
    if (r < 0 || summary.failed)
        return r < 0 ? r : error_oom(error);
    if (!json_object_get(summary.report, "stop_usec") && !arguments->directory)
        add_live_state(summary.report);

    if (arguments->json)
        print_json(summary.report);
    if (arguments->html)
        return write_page(arguments->html, summary.report, &chronicle, error);
    return arguments->json ? 0 : print_screen(summary.report, error);
}
