#include "gate/http.h"

#include "base/text.h"

/* Further pipelined requests wait. */
#define UNANSWERED_MAX 64
#define TOKEN LETTERS DIGITS "!#$%&'*+-.^_`|~"

typedef struct Span {
    const char *data;
    size_t size;
} Span;

/* What one call of the parser found. It gets whole heads and lines, so nothing arrives in pieces. */
typedef struct Parsed {
    Span url, name, host;
    unsigned hosts, encodings;
    bool has_head, has_chunk, is_complete, wants_websocket;
    uint64_t length;
    const char *problem;
} Parsed;

static bool span_is(Span span, const char *word) {
    return span.size == strlen(word) && strncasecmp(span.data, word, span.size) == 0;
}

static int on_url(http_parser *parser, const char *data, size_t size) {
    ((Parsed *) parser->data)->url = (Span){data, size};
    return 0;
}

static int on_name(http_parser *parser, const char *data, size_t size) {
    Parsed *parsed = parser->data;

    parsed->name = (Span){data, size};
    for (size_t i = 0; i < size; i++)
        if (!data[i] || !strchr(TOKEN, data[i]))
            parsed->problem = "an HTTP header's name is malformed";
    return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    Parsed *parsed = parser->data;
    Span value = {data, size};

    while (value.size > 0 && (data[value.size - 1] == ' ' || data[value.size - 1] == '\t'))
        value.size--;

    if (span_is(parsed->name, "Host")) {
        parsed->host = value;
        parsed->hosts++;
    } else if (span_is(parsed->name, "Transfer-Encoding")) {
        if (parsed->encodings++ > 0 || !span_is(value, "chunked"))
            parsed->problem = "the HTTP request has a Transfer-Encoding other than chunked";
    } else if (span_is(parsed->name, "Upgrade")) {
        /* h2c or TLS would name hosts out of sight. A client that offers them also does without, so the offer is
         * withdrawn, by giving the header another name of the same length. */
        if (span_is(value, "websocket"))
            parsed->wants_websocket = true;
        else
            memcpy((char *) parsed->name.data, "Ignored", parsed->name.size);
    }
    return 0;
}

static int on_head(http_parser *parser) {
    Parsed *parsed = parser->data;

    parsed->has_head = true;
    parsed->length = parser->content_length;
    return 0;
}

static int on_chunk(http_parser *parser) {
    Parsed *parsed = parser->data;

    parsed->has_chunk = true;
    parsed->length = parser->content_length;
    return 0;
}

static int on_complete(http_parser *parser) {
    ((Parsed *) parser->data)->is_complete = true;
    return 0;
}

static bool parse(HttpCheck *http, Check *check, const char *data, size_t size, Parsed *ret) {
    static const http_parser_settings settings = {.on_url = on_url,
                                                  .on_header_field = on_name,
                                                  .on_header_value = on_value,
                                                  .on_headers_complete = on_head,
                                                  .on_chunk_header = on_chunk,
                                                  .on_message_complete = on_complete};

    *ret = (Parsed){0};
    http->request.data = ret;
    size_t taken = http_parser_execute(&http->request, &settings, data, size);
    if (ret->problem)
        check_refuse(check, ret->problem);
    else if (taken != size || http->request.http_errno != HPE_OK)
        check->verdict = verdict_new(REASON_PROTOCOL, "the HTTP request is malformed: %s",
                                     http_errno_description(http->request.http_errno));
    return verdict_allows(&check->verdict);
}

/* The size of the head, once it is all there. */
static size_t find_head(HttpCheck *http, Check *check, const char *data, size_t size) {
    const char *limit = data + MIN(size, HEAD_MAX), *first_end = memchr(data, '\n', (size_t) (limit - data));

    for (const char *line, *end; line = data + http->scanned, end = memchr(line, '\n', (size_t) (limit - line));) {
        const char *carriage_return = memchr(line, '\r', (size_t) (end - line));

        /* Bare line feeds are fine if the whole head has them, as when it is typed. */
        if (carriage_return != (first_end[-1] == '\r' ? end - 1 : NULL))
            return check_refuse(check, "the HTTP request mixes kinds of line break");
        if (*line == ' ' || *line == '\t')
            return check_refuse(check, "the HTTP request has a folded line");
        http->scanned = (size_t) (end + 1 - data);
        if (line == (carriage_return ?: end)) {
            http->scanned = 0;
            return (size_t) (end + 1 - data);
        }
    }
    return size >= HEAD_MAX ? check_refuse(check, "the HTTP request's head is longer than 64K") : 0;
}

static bool check_authority(Check *check, Span authority, const char *where) {
    Target presented;

    if (target_parse(&presented, authority.data, authority.size, check->target.port))
        check->verdict = egress_decide_presented(check->egress, &check->target, &presented, where);
    else
        check->verdict = verdict_new(REASON_SERVER_NAME, "the %s is not a host name", where);
    return verdict_allows(&check->verdict);
}

/* A server goes by a host in the request line rather than by Host. */
static bool check_url(Check *check, Span url) {
    size_t start = strlen("http://"), end = start;

    if (url.size > 0 && (url.data[0] == '/' || span_is(url, "*")))
        return true;
    if (url.size < start || !span_is((Span){url.data, start}, "http://"))
        return check_refuse(check, "the HTTP request is for neither a path nor an http:// URL");
    while (end < url.size && url.data[end] != '/' && url.data[end] != '?')
        end++;
    return check_authority(check, (Span){url.data + start, end - start}, "host in the HTTP request line");
}

static const char *find_problem(const http_parser *request, const Parsed *head) {
    bool is_chunked = request->flags & F_CHUNKED;

    if (!head->has_head || request->http_major != 1)
        return "the request is not HTTP/1";
    if (request->method == HTTP_CONNECT)
        return "HTTP CONNECT would open a tunnel to another host";
    if (head->hosts > 1)
        return "the HTTP request has more than one Host";
    if (is_chunked != (head->encodings > 0) ||
        (is_chunked && (request->http_minor == 0 || request->flags & F_CONTENTLENGTH)))
        return "the length of the HTTP request is ambiguous";
    return NULL;
}

static void update_waiting(HttpCheck *http, Check *check) {
    if (http->lost_track)
        http->unanswered = 0;
    if (http->unanswered == 0)
        http->wants_websocket = false;
    check->waiting = http->part == HTTP_PART_HEAD && (http->wants_websocket || http->unanswered == UNANSWERED_MAX);
}

static size_t take_head(HttpCheck *http, Check *check, char *data, size_t size) {
    size_t blank = 0;
    Parsed head;

    /* Servers skip line breaks before a request. */
    while (blank < size && (data[blank] == '\r' || data[blank] == '\n'))
        blank++;
    if (blank > 0 || (size = find_head(http, check, data, size)) == 0)
        return blank;
    if (size >= 12 && memcmp(data, "PRI * HTTP/2", 12) == 0)
        return check_refuse(check, "HTTP/2 without TLS names its hosts where they cannot be checked");

    http_parser_init(&http->request, HTTP_REQUEST);
    if (!parse(http, check, data, size, &head))
        return 0;
    const char *problem = find_problem(&http->request, &head);
    if (problem)
        return check_refuse(check, problem);
    if (!check_url(check, head.url) || (head.hosts > 0 && !check_authority(check, head.host, "HTTP Host")))
        return 0;

    http->part = head.is_complete ? HTTP_PART_HEAD : head.encodings > 0 ? HTTP_PART_LINE : HTTP_PART_DATA;
    http->remaining = head.length;
    http->wants_websocket = head.wants_websocket;
    http->bodiless |= (uint64_t) (http->request.method == HTTP_HEAD) << http->unanswered++;
    return size;
}

static size_t take_data(HttpCheck *http, Check *check, const char *data, size_t size) {
    Parsed parsed;

    size = (size_t) MIN(size, http->remaining);
    if (!parse(http, check, data, size, &parsed))
        return 0;
    http->remaining -= size;
    if (http->remaining == 0)
        http->part = parsed.is_complete ? HTTP_PART_HEAD : HTTP_PART_CHUNK_END;
    return size;
}

static size_t take_line(HttpCheck *http, Check *check, const char *data, size_t size) {
    const char *end = memchr(data, '\n', MIN(size, HEAD_MAX));
    Parsed line;

    if (!end)
        return size >= HEAD_MAX ? check_refuse(check, "a line of the HTTP request is longer than 64K") : 0;
    size = (size_t) (end + 1 - data);
    if (size < 2 || memchr(data, '\r', size) != end - 1 || *data == ' ' || *data == '\t' ||
        (http->part == HTTP_PART_CHUNK_END && size != 2))
        return check_refuse(check, "the HTTP request's chunks are malformed");
    if (!parse(http, check, data, size, &line))
        return 0;
    if (span_is(line.name, "Host"))
        return check_refuse(check, "the HTTP request has a Host after its body");

    http->remaining = line.length;
    http->part = line.is_complete                    ? HTTP_PART_HEAD
                 : line.has_chunk && line.length > 0 ? HTTP_PART_DATA
                                                     : HTTP_PART_LINE;
    return size;
}

void http_init(HttpCheck *http) {
    *http = (HttpCheck){0};
    http_parser_init(&http->response, HTTP_RESPONSE);
}

size_t http_from_task(HttpCheck *http, Check *check, char *data, size_t size) {
    if (http->part == HTTP_PART_HEAD)
        size = take_head(http, check, data, size);
    else if (http->part == HTTP_PART_DATA)
        size = take_data(http, check, data, size);
    else
        size = take_line(http, check, data, size);
    update_waiting(http, check);
    return size;
}

typedef struct Responses {
    HttpCheck *http;
    Check *check;
} Responses;

static int on_response(http_parser *parser) {
    HttpCheck *http = ((Responses *) parser->data)->http;

    http->in_response = true;
    return http->unanswered > 0 ? 0 : -1;
}

static int on_response_head(http_parser *parser) {
    const Responses *responses = parser->data;
    const HttpCheck *http = responses->http;
    unsigned status = parser->status_code;

    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        responses->check->finished = http->wants_websocket && http->unanswered == 1;
        return -1;
    }
    /* 1 says that no body follows. */
    return http->bodiless & 1 || status < 200 || status == HTTP_STATUS_NO_CONTENT || status == HTTP_STATUS_NOT_MODIFIED;
}

static int on_response_complete(http_parser *parser) {
    HttpCheck *http = ((Responses *) parser->data)->http;

    http->in_response = false;
    if (parser->status_code >= 200) {
        http->unanswered--;
        http->bodiless >>= 1;
    }
    return 0;
}

void http_from_server(HttpCheck *http, Check *check, const char *data, size_t size) {
    static const http_parser_settings settings = {.on_message_begin = on_response,
                                                  .on_headers_complete = on_response_head,
                                                  .on_message_complete = on_response_complete};
    Responses responses = {http, check};

    /* After a response that cannot be read, requests are still checked, but no upgrade counts. */
    http->response.data = &responses;
    if (!http->lost_track)
        http->lost_track =
            http_parser_execute(&http->response, &settings, data, size) != size || http->response.http_errno != HPE_OK;
    http->response.data = NULL;
    update_waiting(http, check);
}

bool http_awaits_responses(const HttpCheck *http) {
    return http->unanswered > (http->part == HTTP_PART_HEAD ? 0 : 1);
}

void http_append_response(const HttpCheck *http, const char *status, const char *sentence, Buffer *buffer) {
    if (!http->in_response && !http->lost_track)
        buffer_printf(buffer,
                      "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n"
                      "cordon: %s\n",
                      status, strlen("cordon: \n") + strlen(sentence), sentence);
}
