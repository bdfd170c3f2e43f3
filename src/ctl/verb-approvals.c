/* approvals, approve and deny. */

#include <inttypes.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "base/text.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"

/* Objects, each with its "id". */
static int list_approvals(sd_bus *bus, json_t **ret, Error *error) {
    json_auto_t *reply = NULL, *approvals = json_array();

    int r = manager_call(bus, &(Call){.member = "ListApprovals", .repeatable = true}, &reply, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(json_array_get(reply, 0)); i++) {
        const json_t *pair = json_array_get(json_array_get(reply, 0), i);
        json_auto_t *approval = json_pack("{s:O}", "id", json_array_get(pair, 0));

        if (json_object_update(approval, json_array_get(pair, 1)) < 0 || json_array_append(approvals, approval) < 0)
            return error_oom(error);
    }
    *ret = json_incref(approvals);
    return 0;
}

/* Behind a bar, so that no line of a task's can pass for one of ours. */
static void print_quoted(const char *text) {
    while (*text) {
        size_t length = strcspn(text, "\n");

        print_line("    | %.*s", (int) length, text);
        text += length + (text[length] == '\n');
    }
}

static void print_approval(const json_t *approval) {
    const char *kind = member_text(approval, "kind"), *name = member_text(approval, "name");
    const char *agent = member_text(approval, "agent");
    uint64_t bytes = member_number(approval, "bytes");

    print_line("%s: task %s of %s%s%s, until %s", member_text(approval, "id"),
               isempty(name) ? member_text(approval, "task") : name, member_text(approval, "owner"),
               isempty(agent) ? "" : ", agent ", agent, timestamp_format(member_number(approval, "expires_usec")).text);
    if (streq(kind, "action")) {
        print_line("  Its framework asks:");
        print_quoted(member_text(approval, "text"));
        return;
    }

    if (streq(kind, "request"))
        print_line("  %s %s", member_text(approval, "method"), member_text(approval, "url"));
    else
        print_line("  A connection to %s, port %" PRIu64, member_text(approval, "host"),
                   member_number(approval, "port"));
    print_line("  Rule: %s", member_text(approval, "rule"));
    if (!isempty(member_text(approval, "headers"))) {
        print_line("  Headers:");
        print_quoted(member_text(approval, "headers"));
    }
    if (bytes > 0 && bytes != UNLIMITED) {
        print_line("  Body, %" PRIu64 " bytes with SHA-256 %s, begins:", bytes, member_text(approval, "sha256"));
        print_quoted(member_text(approval, "preview"));
    }
}

static int decide(sd_bus *bus, const char *member, const char *id, const json_t *options, Error *error) {
    return argument_check_text("the request", id, error)
               ?: manager_call(bus, &(Call){.member = member, .text = id, .options = options}, NULL, error);
}

/* Returns 0 at the end of the input. */
static int ask(sd_bus *bus, const json_t *approval, Error *error) {
    bool once_only = streq(member_text(approval, "kind"), "action");
    char line[1100];

    /* What was typed before this was shown is no answer to it. */
    (void) tcflush(STDIN_FILENO, TCIFLUSH);
    for (;;) {
        printf("Approve? [y]es, %s[n]o, [s]kip: ", once_only ? "" : "[a]lways in this task, ");
        if (fflush(stdout) != 0 || !fgets(line, sizeof(line), stdin))
            return 0;

        char *rest = line + strspn(line, WHITESPACE), *word = strsep(&rest, WHITESPACE),
             *reason = strsep(&rest, "\r\n");
        const char *answer = NULL;
        for (const char *const *valid = (const char *const[]){"yes", "no", "skip", once_only ? NULL : "always", NULL};
             *valid; valid++)
            if (*word && strncasecmp(*valid, word, strlen(word)) == 0)
                answer = *valid;
        if (!answer)
            continue;
        if (answer[0] == 's')
            return 1;

        json_auto_t *options = answer[0] == 'n' ? json_pack("{s:o}", "Reason", json_text(reason ?: ""))
                                                : json_pack("{s:b}", "ForTask", answer[0] == 'a');
        int r = decide(bus, answer[0] == 'n' ? "Deny" : "Approve", member_text(approval, "id"), options, error);
        if (r < 0 && error->kind != ERROR_NO_SUCH_APPROVAL && error->kind != ERROR_ACCESS_DENIED)
            return r;
        if (r < 0)
            say("%s", error->message);
        return 1;
    }
}

static int on_requested(sd_bus_message *signal, void *userdata, sd_bus_error *unused) {
    *(bool *) userdata = true;
    return 0;
}

/* Lists again after each one, so that nothing stale is shown. */
static int watch(sd_bus *bus, bool json, Error *error) {
    json_auto_t *seen = json_object();
    bool more = true;

    int r = sd_bus_match_signal(bus, NULL, client_signal_sender(), "/io/cordon1", "io.cordon1.Manager",
                                "ApprovalRequested", on_requested, &more);
    /* A new cordond, which knows of no subscription. */
    if (r >= 0)
        r = sd_bus_add_match(bus, NULL,
                             "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='" BUS_NAME
                             "',arg1=''",
                             on_requested, &more);
    while (r >= 0) {
        json_auto_t *approvals = NULL, *waiting = json_object();
        const json_t *next = NULL;

        if (!more) {
            if ((r = sd_bus_process(bus, NULL)) == 0)
                r = sd_bus_wait(bus, UINT64_MAX);
            continue;
        }
        if ((!client_is_root() && (r = manager_call(bus, &(Call){.member = "Subscribe"}, NULL, error)) < 0) ||
            (r = list_approvals(bus, &approvals, error)) < 0)
            return r;
        for (size_t i = 0; i < json_array_size(approvals); i++) {
            const char *id = member_text(json_array_get(approvals, i), "id");

            if (!next && !json_object_get(seen, id))
                next = json_array_get(approvals, i);
            else if (!json_object_get(seen, id))
                continue;
            if (json_object_set_new(waiting, id, json_true()) < 0)
                return error_oom(error);
        }
        json_decref(seen);
        seen = json_incref(waiting);

        more = next;
        if (next)
            (json ? print_json : print_approval)(next);
        if (fflush(stdout) != 0)
            return error_errno(error, errno, "cannot write to stdout");
        if (next && !json && (r = ask(bus, next, error)) <= 0)
            return r;
    }
    return error_errno(error, r, "cannot wait for requests");
}

int verb_approvals(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *approvals = NULL;

    int r = client_connect(&bus, error);
    if (r >= 0 && arguments->follow)
        return watch(bus, arguments->json, error);
    if (r < 0 || (r = list_approvals(bus, &approvals, error)) < 0)
        return r;

    for (size_t i = 0; i < json_array_size(approvals); i++)
        (arguments->json ? print_json : print_approval)(json_array_get(approvals, i));
    if (json_array_size(approvals) == 0 && !arguments->json)
        say("no request is waiting");
    return 0;
}

static int decide_once(const char *member, const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    return client_connect(&bus, error)
               ?: decide(bus, member, arguments->operands[0], arguments->command_options, error);
}

int verb_approve(const Arguments *arguments, Error *error) {
    return decide_once("Approve", arguments, error);
}

int verb_deny(const Arguments *arguments, Error *error) {
    return decide_once("Deny", arguments, error);
}
