/* expose, and the two verbs that help to write network rules. */

#include "base/strv.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/feed.h"
#include "ctl/verbs.h"
#include "policy/advice.h"

#define EXIT_DENIED 1
#define EXIT_ASKS 2

int verb_expose(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL;
    uint64_t port;
    Task task;

    int r = quantity_parse_within(QUANTITY_COUNT, arguments->operands[1], 1, UINT16_MAX, &port, error);
    if (r < 0) {
        error_prefix(error, "the port");
        return r;
    }
    if ((r = client_connect(&bus, error)) < 0 || (r = task_find(bus, arguments->operands[0], &task, error)) < 0 ||
        (r = task_call(&task,
                       &(Call){.member = "Expose", .port = (uint16_t) port, .options = arguments->command_options},
                       &reply, error)) < 0)
        return r;

    const char *address = json_string_value(json_array_get(reply, 0));
    json_auto_t *result = json_pack("{s:s,s:i,s:s}", "id", task.id, "port", (int) port, "address", address);
    if (!result)
        return error_oom(error);
    if (arguments->json)
        print_json(result);
    else
        print_line("%s", address);
    return 0;
}

int verb_profile_explain(const Arguments *arguments, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;
    char *const *operands = arguments->operands;
    Explanation explanation;

    int r = profile_load(profile_directories, operands[0], &profile, error);
    if (r >= 0)
        r = advice_explain(profile, operands[2] ? operands[1] : NULL, operands[2] ?: operands[1], &explanation, error);
    if (r < 0)
        return r;

    const Verdict *verdict = &explanation.verdict;
    json_auto_t *result = json_pack("{s:s,s:o,s:i,s:s,s:o,s:s?}", "id", profile->name, "host",
                                    json_text(explanation.target.host), "port", explanation.target.port, "verdict",
                                    verdict_allows(verdict) ? "allow"
                                    : verdict_asks(verdict) ? "ask"
                                                            : "deny",
                                    "rule", json_text(verdict->rule), "reason", reason_name(verdict->reason));
    if (!result)
        return error_oom(error);
    if (arguments->json)
        print_json(result);
    else
        print_line("%s", explanation.sentence);
    return verdict_allows(verdict) ? 0 : verdict_asks(verdict) ? EXIT_ASKS : EXIT_DENIED;
}

static const char *record_field(const char *name, void *userdata) {
    char key[64] = "";

    name = startswith(name, "CORDON_") ?: name;
    for (size_t i = 0; name[i] && i < sizeof(key) - 1; i++)
        key[i] = (char) (name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return json_string_value(json_object_get(userdata, key));
}

int verb_profile_suggest(const Arguments *arguments, Error *error) {
    AUTO(feed_freep) Feed *feed = NULL;
    AUTO(strv_freep) char **lines = NULL;
    json_auto_t *result = json_pack("{s:[]}", "lines");

    int r = feed_open(arguments->operands[0], NULL, NULL, &feed, error);
    for (json_t *next; r >= 0 && (r = feed_next(feed, &next, error)) > 0;) {
        json_auto_t *record = next;

        if (json_object_set(result, "id", json_object_get(record, "id")) < 0 ||
            advice_suggest(&lines, record_field, record) < 0)
            return error_oom(error);
    }
    if (r < 0)
        return r;

    if (arguments->json) {
        STRV_FOREACH (line, lines)
            if (json_array_append_new(json_object_get(result, "lines"), json_text(*line)) < 0)
                return error_oom(error);
        print_json(result);
        return 0;
    }
    if (!lines) {
        say("no connection of task %s was blocked", member_text(result, "id"));
        return 0;
    }
    print_line("[Network]");
    STRV_FOREACH (line, lines)
        print_line("%s", *line);
    return 0;
}
