#include "proxy/http1.h"

#include <inttypes.h>

/* Enough of a head to tell that it is another protocol, which may never send a blank line. */
#define PROBE_SIZE 256

/* What one call of the parser found. */
typedef struct Parsed {
    Http1Reader *reader;
    Flow *flow;
    const char *name;
    size_t name_size;
    bool has_head, has_chunk;
    uint64_t length;
} Parsed;

static bool refuse(Http1Reader *reader, const char *problem) {
    reader->problem = reader->problem ?: problem;
    return true;
}

static int on_start(http_parser *parser, const char *data, size_t size) {
    buffer_append(&((Parsed *) parser->data)->flow->start, data, size);
    return 0;
}

static int on_name(http_parser *parser, const char *data, size_t size) {
    Parsed *parsed = parser->data;

    parsed->name = data;
    parsed->name_size = size;
    return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    Parsed *parsed = parser->data;
    Flow *flow = parsed->flow;

    /* The parser tells of an empty value only when it sees the next line. add_empty_trailer() has done that. */
    if (!parsed->name)
        return 0;
    refuse(parsed->reader, headers_accept(flow->has_head ? &flow->trailers : &flow->headers, parsed->name,
                                          parsed->name_size, data, size));
    parsed->name = NULL;
    return 0;
}

static void add_empty_trailer(Parsed *parsed) {
    if (parsed->name)
        refuse(parsed->reader, headers_accept(&parsed->flow->trailers, parsed->name, parsed->name_size, "", 0));
}

static int on_head(http_parser *parser) {
    Parsed *parsed = parser->data;
    unsigned status = parser->status_code;

    parsed->has_head = true;
    parsed->length = parser->content_length;
    parsed->reader->keeps_alive =
        parser->http_minor > 0 ? !(parser->flags & F_CONNECTION_CLOSE) : (parser->flags & F_CONNECTION_KEEP_ALIVE) != 0;
    /* 1 says that no body follows. */
    return !parsed->reader->is_request &&
           (parsed->reader->is_bodiless || status < 200 || status == 204 || status == 304);
}

static int on_chunk(http_parser *parser) {
    Parsed *parsed = parser->data;

    parsed->has_chunk = true;
    parsed->length = parser->content_length;
    return 0;
}

static int on_complete(http_parser *parser) {
    ((Parsed *) parser->data)->flow->ended = true;
    return 0;
}

/* Takes the bytes from the Buffer only afterwards, since `ret` points into them. */
static bool parse(Http1Reader *reader, const Buffer *in, size_t size, Flow *flow, Parsed *ret) {
    static const http_parser_settings settings = {.on_url = on_start,
                                                  .on_status = on_start,
                                                  .on_header_field = on_name,
                                                  .on_header_value = on_value,
                                                  .on_headers_complete = on_head,
                                                  .on_chunk_header = on_chunk,
                                                  .on_message_complete = on_complete};

    *ret = (Parsed){reader, flow};
    reader->parser.data = ret;
    size_t taken = http_parser_execute(&reader->parser, &settings, buffer_data(in), size);
    reader->parser.data = NULL;
    if (reader->parser.http_errno != HPE_OK)
        refuse(reader, http_errno_description(reader->parser.http_errno));
    else if (taken != size)
        refuse(reader, "its framing is ambiguous");
    flow->ended &= !reader->problem;
    return !reader->problem;
}

static void probe(Http1Reader *reader, const Buffer *in) {
    static const http_parser_settings settings;
    http_parser parser;

    http_parser_init(&parser, reader->is_request ? HTTP_REQUEST : HTTP_RESPONSE);
    (void) http_parser_execute(&parser, &settings, buffer_data(in), MIN(in->size, PROBE_SIZE));
    if (parser.http_errno != HPE_OK)
        refuse(reader, http_errno_description(parser.http_errno));
}

/* The size of the head, once it is all there. It does not start with a line break. */
static size_t find_head(Http1Reader *reader, const Buffer *in) {
    const char *data = buffer_data(in), *limit = data + MIN(in->size, HEADERS_SIZE_MAX);
    const char *first_end = memchr(data, '\n', (size_t) (limit - data));

    for (const char *line, *end; line = data + reader->scanned, end = memchr(line, '\n', (size_t) (limit - line));) {
        const char *carriage_return = memchr(line, '\r', (size_t) (end - line));

        if (carriage_return && carriage_return != end - 1)
            refuse(reader, "it has a stray carriage return");
        /* Bare line feeds are fine if the whole head has them, as when it is typed. */
        if (reader->is_request && (first_end[-1] == '\r') != !!carriage_return)
            refuse(reader, "it mixes kinds of line break");
        if (*line == ' ' || *line == '\t')
            refuse(reader, "it has a folded line");
        reader->scanned = (size_t) (end + 1 - data);
        if (line == (carriage_return ?: end))
            return reader->scanned;
    }
    if (in->size >= HEADERS_SIZE_MAX)
        refuse(reader, "its head is longer than 64K");
    probe(reader, in);
    return 0;
}

static void check_framing(Http1Reader *reader, const Flow *flow) {
    size_t encodings = headers_count(&flow->headers, "Transfer-Encoding");
    const http_parser *parser = &reader->parser;

    if (encodings > 1 || (encodings == 1 && !caseeq(headers_find(&flow->headers, "Transfer-Encoding"), "chunked")))
        refuse(reader, "it has a Transfer-Encoding other than chunked");
    if (!!(parser->flags & F_CHUNKED) != (encodings > 0) ||
        headers_count(&flow->headers, "Content-Length") != flow->has_length ||
        (encodings > 0 && (flow->has_length || (reader->is_request && parser->http_minor == 0))))
        refuse(reader, "its length is ambiguous");
}

static bool read_head(Http1Reader *reader, Buffer *in, Flow *flow) {
    http_parser *parser = &reader->parser;
    Parsed head;

    /* Servers skip line breaks before a request. */
    size_t size = strspn(buffer_data(in), "\r\n");
    if (size > 0) {
        buffer_consume(in, size);
        return true;
    }
    size = find_head(reader, in);
    if (size == 0 || reader->problem)
        return reader->problem;

    http_parser_init(parser, reader->is_request ? HTTP_REQUEST : HTTP_RESPONSE);
    if (!parse(reader, in, size, flow, &head))
        return true;
    buffer_consume(in, size);
    if (!head.has_head || parser->http_major != 1)
        return refuse(reader, "it is not HTTP/1");

    flow->status = parser->status_code;
    flow->has_length = parser->flags & F_CONTENTLENGTH;
    flow->length = reader->remaining = head.length;
    check_framing(reader, flow);
    flow->has_head = !reader->problem;
    reader->scanned = 0;
    reader->part = parser->flags & F_CHUNKED ? HTTP1_LINE : flow->has_length ? HTTP1_DATA : HTTP1_REST;
    return true;
}

static bool read_data(Http1Reader *reader, Buffer *in, Flow *flow) {
    size_t size = reader->part == HTTP1_REST ? in->size : (size_t) MIN(in->size, reader->remaining);
    Parsed parsed;

    if (reader->part == HTTP1_DATA) {
        if (!parse(reader, in, size, flow, &parsed))
            return true;
        if ((reader->remaining -= size) == 0)
            reader->part = HTTP1_CHUNK_END;
    }
    buffer_append(&flow->body, buffer_data(in), size);
    buffer_consume(in, size);
    return true;
}

static bool read_line(Http1Reader *reader, Buffer *in, Flow *flow) {
    const char *data = buffer_data(in), *end = memchr(data, '\n', MIN(in->size, HEADERS_SIZE_MAX));
    Parsed line;

    if (!end)
        return in->size >= HEADERS_SIZE_MAX && refuse(reader, "one of its lines is longer than 64K");
    size_t size = (size_t) (end + 1 - data);
    if (size < 2 || memchr(data, '\r', size) != end - 1 || *data == ' ' || *data == '\t' ||
        (reader->part == HTTP1_CHUNK_END && size != 2))
        return refuse(reader, "its chunks are malformed");
    if (!parse(reader, in, size, flow, &line))
        return true;
    add_empty_trailer(&line);
    buffer_consume(in, size);

    reader->remaining = line.length;
    reader->part = line.has_chunk && line.length > 0 ? HTTP1_DATA : HTTP1_LINE;
    return true;
}

bool http1_read(Http1Reader *reader, Channel *channel, Flow *flow) {
    Buffer *in = &channel->in;

    if (flow->ended || flow->broken || reader->problem)
        return false;
    if (in->size > 0 && (reader->part == HTTP1_HEAD                                 ? read_head(reader, in, flow)
                         : reader->part == HTTP1_DATA || reader->part == HTTP1_REST ? read_data(reader, in, flow)
                                                                                    : read_line(reader, in, flow)))
        return true;
    if (!channel->ended)
        return false;
    flow->ended = reader->part == HTTP1_REST && !channel->failure[0];
    flow->broken = !flow->ended;
    return true;
}

void http1_append_headers(Buffer *out, const Headers *headers) {
    HEADERS_FOREACH (header, headers) {
        buffer_append_string(out, header.name);
        buffer_append_string(out, ": ");
        buffer_append_string(out, header.value);
        buffer_append_string(out, "\r\n");
    }
    out->failed |= headers->text.failed;
}

void http1_end_head(Http1Writer *writer, Buffer *out, const Flow *flow, bool has_body, bool wants_chunks) {
    *writer = (Http1Writer){.has_head = true,
                            .is_chunked = has_body && !flow->has_length && wants_chunks,
                            .is_done = !has_body,
                            .remaining = flow->has_length ? flow->length : UNLIMITED};

    if (flow->has_length)
        buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", flow->length);
    buffer_append_string(out, writer->is_chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

bool http1_write_body(Http1Writer *writer, Channel *channel, Flow *flow) {
    size_t size = MIN(flow->body.size, FLOW_ROOM);
    bool is_last = flow->ended && size == flow->body.size;
    Buffer *out = &channel->out;

    if (writer->is_done || channel->cut || !channel_has_room(channel) || (size == 0 && !flow->ended))
        return false;
    if (writer->remaining != UNLIMITED) {
        if (size > writer->remaining || (is_last && size != writer->remaining))
            return channel->cut = true;
        writer->remaining -= size;
    }

    if (writer->is_chunked && size > 0)
        buffer_printf(out, "%zx\r\n", size);
    buffer_append(out, buffer_data(&flow->body), size);
    buffer_consume(&flow->body, size);
    if (writer->is_chunked && size > 0)
        buffer_append_string(out, "\r\n");

    if (writer->is_chunked && is_last) {
        buffer_append_string(out, "0\r\n");
        http1_append_headers(out, &flow->trailers);
        buffer_append_string(out, "\r\n");
    }
    writer->is_done = is_last;
    return true;
}
