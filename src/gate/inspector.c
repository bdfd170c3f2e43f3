#include "gate/inspector.h"

#include <ctype.h>

#include "base/text.h"

void inspector_init(Inspector *inspector, const Egress *egress, const Target *target) {
    *inspector = (Inspector){.check = {.egress = egress, .target = *target}};
    http_init(&inspector->http);
}

void inspector_done(Inspector *inspector) {
    buffer_done(&inspector->held);
    tls_done(&inspector->tls);
}

static bool is_on_web_port(const Inspector *inspector) {
    return inspector->check.target.port == 80 || inspector->check.target.port == 443;
}

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

/* Wider than HTTP's grammar, to take in what lenient servers do. The check then holds it to the grammar. */
static Protocol scan_line(Inspector *inspector, char byte) {
    static const char version[] = " http/";
    bool is_space = is_one_of(byte, " \t\r\v\f");

    if (inspector->line == LINE_BLANK && (is_space || byte == '\n'))
        return PROTOCOL_UNKNOWN;
    if (inspector->line != LINE_REST && !is_space) {
        inspector->line = LINE_METHOD;
        return is_one_of(byte, LETTERS DIGITS "!#$%&'*+-.^_`|~") ? PROTOCOL_UNKNOWN : PROTOCOL_OTHER;
    }

    inspector->line = LINE_REST;
    if (is_space)
        inspector->matched = 1;
    else
        inspector->matched = tolower((unsigned char) byte) == version[inspector->matched] ? inspector->matched + 1 : 0;
    return inspector->matched == strlen(version) ? PROTOCOL_HTTP : byte == '\n' ? PROTOCOL_OTHER : PROTOCOL_UNKNOWN;
}

/* A protocol may wait for an answer in the middle of what could still become a request line. No server acts on a part
 * of that line, so it passes, and is also kept for the check. */
static void pass_undecided(Inspector *inspector, Buffer *to_server) {
    Buffer *held = &inspector->held;

    buffer_append(to_server, buffer_data(held) + inspector->passed, held->size - inspector->passed);
    inspector->passed = held->size;
    if (held->size >= HEAD_MAX) {
        buffer_truncate(held, 0);
        inspector->passed = inspector->scanned = 0;
        inspector->overflowed = true;
    }
}

static void recognize(Inspector *inspector, Buffer *to_server) {
    const char *data = buffer_data(&inspector->held);
    size_t size = inspector->held.size;
    Check *check = &inspector->check;

    int is_tls = inspector->overflowed ? 0 : tls_recognize((const uint8_t *) data, size);
    if (is_tls < 0)
        return;
    if (is_tls)
        inspector->protocol = PROTOCOL_TLS;
    while (inspector->protocol == PROTOCOL_UNKNOWN && inspector->scanned < size)
        inspector->protocol = scan_line(inspector, data[inspector->scanned++]);

    if (inspector->protocol == PROTOCOL_UNKNOWN && !is_on_web_port(inspector))
        pass_undecided(inspector, to_server);
    else if ((inspector->protocol == PROTOCOL_UNKNOWN && size >= HEAD_MAX) ||
             (inspector->protocol == PROTOCOL_HTTP && inspector->overflowed))
        check_refuse(check, "the HTTP request's head is longer than 64K");
    else if (inspector->protocol == PROTOCOL_OTHER && is_on_web_port(inspector) && !startswith(data, "SSH-"))
        check_refuse(check, "ports 80 and 443 are for HTTP, TLS and SSH, and this is none of them");
    else if (inspector->protocol == PROTOCOL_OTHER)
        check->finished = true;
}

static size_t count_passable(Inspector *inspector) {
    char *data = (char *) buffer_data(&inspector->held);
    Check *check = &inspector->check;

    if (inspector->held.size == 0 || !verdict_allows(&check->verdict))
        return 0;
    if (check->finished)
        return inspector->held.size;
    if (check->waiting || inspector->protocol == PROTOCOL_UNKNOWN)
        return 0;
    if (inspector->protocol == PROTOCOL_TLS)
        return tls_from_task(&inspector->tls, check, (const uint8_t *) data, inspector->held.size);
    return http_from_task(&inspector->http, check, data, inspector->held.size);
}

static void pass(Inspector *inspector, Buffer *to_server) {
    for (size_t size; (size = count_passable(inspector)) > 0;) {
        size_t before = MIN(size, inspector->passed);

        buffer_append(to_server, buffer_data(&inspector->held) + before, size - before);
        buffer_consume(&inspector->held, size);
        inspector->passed -= before;
    }
    /* A thousand idle connections should hold no memory. */
    if (inspector->held.size == 0)
        buffer_done(&inspector->held);
}

void inspector_from_task(Inspector *inspector, const char *data, size_t size, Buffer *to_server) {
    if (size == 0 || !verdict_allows(&inspector->check.verdict))
        return;

    buffer_append(&inspector->held, data, size);
    if (inspector->held.failed)
        inspector->check.verdict = verdict_new(REASON_LIMIT, "the gate is out of memory");
    else if (inspector->protocol == PROTOCOL_UNKNOWN && !inspector->check.finished)
        recognize(inspector, to_server);
    pass(inspector, to_server);
}

/* A time-out's response, a TLS alert, or the settings of HTTP/2. */
static bool could_be_web_server(const char *data, size_t size) {
    return memcmp(data, "HTTP/", MIN(size, 5)) == 0 || memcmp(data, "\x15\x03", MIN(size, 2)) == 0 ||
           (data[0] == 0 && (size < 4 || data[3] == 4));
}

void inspector_from_server(Inspector *inspector, const char *data, size_t size, Buffer *to_server) {
    Check *check = &inspector->check;

    if (size == 0 || check->finished)
        return;

    if (inspector->protocol == PROTOCOL_TLS)
        tls_from_server(&inspector->tls, check, (const uint8_t *) data, size);
    else if (inspector->protocol == PROTOCOL_HTTP)
        http_from_server(&inspector->http, check, data, size);
    else {
        bool is_greeting = !inspector->server_spoke && inspector->passed == 0 && !inspector->overflowed;
        check->finished = is_greeting && !could_be_web_server(data, size);
        inspector->http.lost_track = true;
    }
    inspector->server_spoke = true;
    pass(inspector, to_server);
}

bool inspector_is_stalled(const Inspector *inspector) {
    return inspector->check.waiting && inspector->held.size > 0;
}

const char *inspector_protocol_name(const Inspector *inspector) {
    return inspector->protocol == PROTOCOL_TLS ? "tls" : inspector->protocol == PROTOCOL_HTTP ? "http" : "tcp";
}

void inspector_append_excuse(const Inspector *inspector, bool is_blocked, const char *sentence, Buffer *to_task) {
    if (inspector->check.finished)
        return;
    if (inspector->protocol == PROTOCOL_HTTP)
        http_append_response(&inspector->http, is_blocked ? "403 Forbidden" : "502 Bad Gateway", sentence, to_task);
    else if (inspector->protocol == PROTOCOL_TLS && is_blocked)
        tls_append_refusal(&inspector->tls, to_task);
}
