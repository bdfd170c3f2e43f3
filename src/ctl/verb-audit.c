#include <stdio.h>
#include <time.h>

#include "ctl/output.h"
#include "ctl/trail.h"
#include "ctl/verbs.h"

static void print_record(const json_t *record, const Arguments *arguments) {
    if (arguments->denied && !streq(member_text(record, "verdict"), "deny"))
        return;
    if (arguments->json)
        print_json(record);
    else
        print_line("%s %s %-12s %s", timestamp_format(member_number(record, "time_usec")).text,
                   member_text(record, "id"), member_text(record, "event"), member_text(record, "message"));
}

int verb_audit(const Arguments *arguments, Error *error) {
    AUTO(trail_freep) Trail *trail = NULL;
    uint64_t since = 0;

    if (arguments->since && timestamp_parse(arguments->since, now_usec(CLOCK_REALTIME), &since, error) < 0) {
        error_prefix(error, "--since");
        return -EINVAL;
    }

    int r = trail_open(arguments->operands[0], since, &trail, error);
    while (r >= 0 && !ferror(stdout)) {
        json_auto_t *record = NULL;

        r = trail_next(trail, &record, error);
        if (r > 0)
            print_record(record, arguments);
        if (r == 0 && (!arguments->follow || trail_has_ended(trail) || fflush(stdout) != 0))
            break;
        if (r == 0)
            r = trail_wait(trail, error);
    }
    return MIN(r, 0);
}
