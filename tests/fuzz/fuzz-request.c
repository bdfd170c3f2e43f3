/* Both sides of a Session, in HTTP/1 or HTTP/2. The input is steps with "~~~" between them, and the first byte of
 * each says what it is: T and S are bytes from the task and the server, t and s their ends, A approves and D denies.
 * A parser of its own then reads what each server got. */

#include "../unit/proxy-rig.h"
#include "fuzz.h"
#include "proxy/http2.h"

typedef struct Witness {
    unsigned approvals;
    bool may_hold_value, input_has_value, is_post;
} Witness;

static bool has_value(const void *data, size_t size) {
    return memmem(data, size, VALUE, strlen(VALUE));
}

static void see_request(Witness *witness, bool is_delete, bool is_held) {
    require(!is_delete);
    require(!is_held || witness->approvals-- > 0);
}

static int on_url(http_parser *parser, const char *data, size_t size) {
    require(parser->method != HTTP_TRACE && parser->method != HTTP_CONNECT);
    see_request(parser->data, parser->method == HTTP_DELETE,
                parser->method == HTTP_POST && size == 4 && memcmp(data, "/ask", 4) == 0);
    return 0;
}

static int on_name(http_parser *parser, const char *data, size_t size) {
    AUTO_FREE char *name = strndup(data, size);

    ((Witness *) parser->data)->may_hold_value = grant_has_header(&(Grant){0}, name);
    return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    const Witness *witness = parser->data;

    require(witness->may_hold_value || witness->input_has_value || !has_value(data, size));
    return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size) {
    require(((Witness *) parser->data)->input_has_value || !has_value(data, size));
    return 0;
}

static void witness_http1(Witness *witness, const Buffer *sent) {
    static const http_parser_settings settings = {
        .on_url = on_url, .on_header_field = on_name, .on_header_value = on_value, .on_body = on_body};
    http_parser parser = {.data = witness};

    http_parser_init(&parser, HTTP_REQUEST);
    (void) http_parser_execute(&parser, &settings, buffer_data(sent), sent->size);
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *raw_name, size_t name_size,
                     const uint8_t *raw_value, size_t value_size, uint8_t flags, void *userdata) {
    const char *name = (const char *) raw_name, *value = (const char *) raw_value;
    Witness *witness = userdata;

    require(grant_has_header(&(Grant){0}, name) || witness->input_has_value || !has_value(value, value_size));
    require(!streq(name, ":authority") || streq(value, "api.test") || streq(value, "api.test:80"));
    if (streq(name, ":method")) {
        see_request(witness, streq(value, "DELETE"), false);
        witness->is_post = streq(value, "POST");
    } else if (streq(name, ":path"))
        see_request(witness, false, witness->is_post && streq(value, "/ask"));
    return 0;
}

static void witness_http2(Witness *witness, const Buffer *sent) {
    nghttp2_session *http2;

    require(http2_new(true, &(Http2Callbacks){.on_header = on_header}, witness, &http2) == 0);
    (void) nghttp2_session_mem_recv(http2, (const uint8_t *) buffer_data(sent), sent->size);
    nghttp2_session_del(http2);
}

static void take_step(Rig *rig, Witness *witness, uint8_t kind, const uint8_t *data, size_t size) {
    Upstream *upstream = rig_upstream(rig);
    Channel *channel = kind == 'T' || kind == 't'                 ? &rig->session->task
                       : upstream && (kind == 'S' || kind == 's') ? &upstream->channel
                                                                  : NULL;

    if (channel && !channel->wire_ended) {
        channel->wire_ended = kind == 't' || kind == 's';
        rig_feed(rig, channel, data, size);
    } else if (rig->asked && (kind == 'A' || kind == 'D')) {
        witness->approvals += kind == 'A';
        rig_decide(rig, kind == 'A');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Witness witness = {.input_has_value = memchr(data, 0xc3, size)};
    static Rig rig;

    if (!rig.proxy.authority)
        rig_init(&rig);
    rig_connect(&rig, "api.test", 80);
    for (const uint8_t *end = data + size, *next; data < end; data = next + MIN(3, end - next)) {
        next = memmem(data + 1, (size_t) (end - data - 1), "~~~", 3) ?: end;
        take_step(&rig, &witness, data[0], data + 1, (size_t) (next - data - 1));
    }

    require(!has_value(buffer_data(&rig.session->task.wire_out), rig.session->task.wire_out.size));
    TAILQ_FOREACH_SAFE (upstream, &rig.session->upstreams, link)
        (upstream->http2 ? witness_http2 : witness_http1)(&witness, &upstream->channel.wire_out);
    rig.session = session_free(rig.session);
    require(rig.proxy.exchange_count == 0 && rig.proxy.held_size == 0 && !rig.asked);
    return 0;
}
