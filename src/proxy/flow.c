#include "proxy/flow.h"

#include "base/text.h"

void buffer_wipe(Buffer *buffer) {
    if (buffer->memory)
        explicit_bzero(buffer->memory, buffer->allocated);
    buffer_done(buffer);
}

bool is_token(const char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (!data[i] || !strchr(LETTERS DIGITS "!#$%&'*+-.^_`|~", data[i]))
            return false;
    return size > 0;
}

void headers_done(Headers *headers) {
    buffer_wipe(&headers->text);
}

static void append(Headers *headers, const char *name, size_t name_size, const char *value, size_t value_size) {
    /* All or nothing, so that names and values stay in step. */
    if (!buffer_reserve(&headers->text, name_size + value_size + 2))
        return;
    buffer_append(&headers->text, name, name_size);
    buffer_append(&headers->text, "", 1);
    buffer_append(&headers->text, value, value_size);
    buffer_append(&headers->text, "", 1);
}

const char *headers_accept(Headers *headers, const char *name, size_t name_size, const char *value, size_t value_size) {
    if (!is_token(name, name_size))
        return "a header's name is malformed";
    while (value_size > 0 && (value[value_size - 1] == ' ' || value[value_size - 1] == '\t'))
        value_size--;
    for (size_t i = 0; i < value_size; i++)
        if (is_control_byte(value[i]))
            return "a header's value has a control character";
    if (headers->text.size + name_size + value_size > HEADERS_SIZE_MAX)
        return "its headers are longer than 64K";
    append(headers, name, name_size, value, value_size);
    return NULL;
}

void headers_add(Headers *headers, const char *name, const char *value) {
    append(headers, name, strlen(name), value, strlen(value));
}

bool headers_next(const Headers *headers, Header *header) {
    const char *start = buffer_data(&headers->text);
    const char *at = header->value ? header->value + strlen(header->value) + 1 : start;

    if (at >= start + headers->text.size)
        return false;
    *header = (Header){at, at + strlen(at) + 1};
    return true;
}

const char *headers_find(const Headers *headers, const char *name) {
    HEADERS_FOREACH (header, headers)
        if (caseeq(header.name, name))
            return header.value;
    return NULL;
}

size_t headers_count(const Headers *headers, const char *name) {
    size_t count = 0;

    HEADERS_FOREACH (header, headers)
        count += caseeq(header.name, name);
    return count;
}

void headers_remove(Headers *headers, const char *name) {
    Headers kept = {.text.failed = headers->text.failed};

    if (!headers_find(headers, name))
        return;
    HEADERS_FOREACH (header, headers)
        if (!caseeq(header.name, name))
            headers_add(&kept, header.name, header.value);
    headers_done(headers);
    *headers = kept;
}

void headers_remove_hop_by_hop(Headers *headers) {
    static const char *const names[] = {"Connection",        "Content-Length",   "HTTP2-Settings",
                                        "Keep-Alive",        "Proxy-Connection", "TE",
                                        "Transfer-Encoding", "Upgrade"};

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        headers_remove(headers, names[i]);
}

void flow_done(Flow *flow) {
    buffer_done(&flow->start);
    headers_done(&flow->headers);
    headers_done(&flow->trailers);
    buffer_done(&flow->body);
    *flow = (Flow){0};
}

bool flow_has_failed(const Flow *flow) {
    return flow->start.failed || flow->headers.text.failed || flow->trailers.text.failed || flow->body.failed;
}
