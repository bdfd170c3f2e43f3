#include "proxy/sieve.h"

#include <endian.h>

#define PIECE (32 * KIB)

/* RFC 6455, section 5.2. */
#define FRAME_FINAL 0x80
#define FRAME_RESERVED 0x70
#define FRAME_CONTROL 0x08
#define FRAME_OPCODE 0x0f
#define FRAME_MASKED 0x80
#define FRAME_SHORT_MAX 125

/* Flags, then a length. */
#define GRPC_PREFIX 5
/* Compressed, the end of a Connect stream, and the trailers of gRPC-Web. */
#define GRPC_FLAGS 0x83

void sieve_done(Sieve *sieve) {
    if (sieve->has_inflater)
        (void) inflateEnd(&sieve->inflater);
    redactor_done(&sieve->redactor);
    *sieve = (Sieve){0};
}

void sieve_headers(const Search *search, const Headers *from, Headers *to) {
    HEADERS_FOREACH (header, from) {
        AUTO(buffer_done) Buffer name = {0}, value = {0};

        redact_whole(search, header.name, strlen(header.name), &name);
        redact_whole(search, header.value, strlen(header.value), &value);
        headers_add(to, buffer_data(&name), buffer_data(&value));
        to->text.failed |= name.failed || value.failed;
    }
}

/* gRPC, and the protocols that frame their messages as it does. */
static bool is_grpc(const char *type) {
    const char *rest = startswith(type, "application/grpc-web") ?: startswith(type, "application/grpc");

    return (rest && strchr("+;", *rest)) || startswith(type, "application/connect+");
}

void sieve_start(Sieve *sieve, const Search *search, Flow *response, bool has_body) {
    *sieve =
        (Sieve){.redactor.search = *search, .coding = response->status == 101 ? CODING_WEBSOCKET : CODING_IDENTITY};
    if (!has_body || response->status == 101)
        return;

    HEADERS_FOREACH (header, &response->headers) {
        if (!caseeq(header.name, "Content-Encoding") || isempty(header.value) || caseeq(header.value, "identity"))
            continue;

        bool is_gzip = caseeq(header.value, "gzip") || caseeq(header.value, "x-gzip");
        if (sieve->coding != CODING_IDENTITY || (!is_gzip && !caseeq(header.value, "deflate")))
            sieve->problem = "has a Content-Encoding that cannot be searched for secrets";
        else if (response->status == 206)
            sieve->problem = "is a part of a compressed whole, which cannot be searched for secrets";
        sieve->coding = is_gzip ? CODING_GZIP : CODING_DEFLATE;
    }
    if (sieve->coding != CODING_IDENTITY)
        headers_remove(&response->headers, "Content-Encoding");
    else if (response->status == 200 && is_grpc(headers_find(&response->headers, "Content-Type") ?: ""))
        sieve->coding = CODING_GRPC;
}

static bool give_up(Sieve *sieve, const char *problem) {
    sieve->problem = problem;
    return true;
}

/* Servers send "deflate" both with zlib's header and without. */
static int window_bits(Coding coding, const uint8_t *start) {
    if (coding == CODING_GZIP)
        return MAX_WBITS + 16;
    return (start[0] & 0x0f) == Z_DEFLATED && (start[0] << 8 | start[1]) % 31 == 0 ? MAX_WBITS : -MAX_WBITS;
}

static bool step_inflate(Sieve *sieve, Buffer *in, Buffer *out) {
    const uint8_t *data = (const uint8_t *) buffer_data(in);
    z_stream *inflater = &sieve->inflater;
    uint8_t plain[PIECE];

    if (in->size < (sieve->has_inflater ? 1 : 2) && !sieve->has_more)
        return false;
    if (!sieve->has_inflater && inflateInit2(inflater, window_bits(sieve->coding, data)) != Z_OK)
        return give_up(sieve, "cannot be inflated for lack of memory");
    sieve->has_inflater = true;

    uInt offered = (uInt) MIN(in->size, PIECE);
    inflater->next_in = data;
    inflater->avail_in = offered;
    inflater->next_out = plain;
    inflater->avail_out = sizeof(plain);
    int r = inflate(inflater, Z_SYNC_FLUSH);
    inflater->next_out = NULL;
    if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
        return give_up(sieve, "is not compressed as it says");

    buffer_consume(in, offered - inflater->avail_in);
    redact_piece(&sieve->redactor, (const char *) plain, sizeof(plain) - inflater->avail_out, false, out);
    sieve->in_stream = r != Z_STREAM_END;
    sieve->has_more = sieve->in_stream && inflater->avail_out == 0;
    /* Another gzip member may follow. */
    if (!sieve->in_stream)
        (void) inflateReset(inflater);
    return true;
}

static void append_frame(Buffer *out, uint8_t first, const Buffer *payload) {
    size_t width = payload->size <= FRAME_SHORT_MAX ? 0 : payload->size <= UINT16_MAX ? 2 : 8;
    uint8_t header[10] = {first, (uint8_t) (width == 0 ? payload->size : width == 2 ? 126 : 127)};

    for (size_t i = 0; i < width; i++)
        header[2 + i] = (uint8_t) ((uint64_t) payload->size >> (8 * (width - 1 - i)));
    buffer_append(out, header, 2 + width);
    buffer_append(out, buffer_data(payload), payload->size);
    out->failed |= payload->failed;
}

/* A message may be cut into frames anywhere, so each piece goes out as a frame of its own. */
static bool pass_payload(Sieve *sieve, Buffer *in, Buffer *out) {
    size_t size = (size_t) MIN(MIN(in->size, SIEVE_WHOLE_MAX), sieve->frame_left);
    AUTO(buffer_done) Buffer payload = {0};

    sieve->frame_left -= size;
    bool is_last = sieve->is_final && sieve->frame_left == 0;
    redact_piece(&sieve->redactor, buffer_data(in), size, is_last, &payload);
    buffer_consume(in, size);
    append_frame(out, (uint8_t) (sieve->opcode | (is_last ? FRAME_FINAL : 0)), &payload);
    sieve->opcode = 0;
    return true;
}

static bool step_websocket(Sieve *sieve, Buffer *in, Buffer *out) {
    const uint8_t *data = (const uint8_t *) buffer_data(in);
    AUTO(buffer_done) Buffer payload = {0};

    if (sieve->frame_left > 0)
        return in->size > 0 && pass_payload(sieve, in, out);
    if (in->size < 2)
        return false;

    uint8_t first = data[0];
    if (first & FRAME_RESERVED || data[1] & FRAME_MASKED || (first & FRAME_CONTROL && data[1] > FRAME_SHORT_MAX))
        return give_up(sieve, "has a WebSocket frame that cannot be searched for secrets");
    size_t width = data[1] == 127 ? 8 : data[1] == 126 ? 2 : 0;
    uint64_t length = width == 0 ? data[1] : 0;
    if (in->size < 2 + width)
        return false;
    for (size_t i = 0; i < width; i++)
        length = length << 8 | data[2 + i];
    if (length <= SIEVE_WHOLE_MAX && in->size < 2 + width + length)
        return false;
    buffer_consume(in, 2 + width);

    if (!(first & FRAME_CONTROL)) {
        sieve->frame_left = length;
        sieve->opcode = first & FRAME_OPCODE;
        sieve->is_final = first & FRAME_FINAL;
        return pass_payload(sieve, in, out);
    }
    redact_whole(&sieve->redactor.search, buffer_data(in), (size_t) length, &payload);
    buffer_consume(in, (size_t) length);
    buffer_truncate(&payload, FRAME_SHORT_MAX);
    append_frame(out, first, &payload);
    return true;
}

/* Nothing is held past a message's end, where the server may wait for the task. The length of a large message has gone
 * out before a secret in it shows, so the task cannot read that one. */
static bool step_grpc(Sieve *sieve, Buffer *in, Buffer *out) {
    AUTO(buffer_done) Buffer message = {0};
    uint32_t length;

    if (sieve->frame_left > 0) {
        size_t size = (size_t) MIN(MIN(in->size, PIECE), sieve->frame_left);
        sieve->frame_left -= size;
        redact_piece(&sieve->redactor, buffer_data(in), size, sieve->frame_left == 0, out);
        buffer_consume(in, size);
        return size > 0;
    }
    if (in->size < GRPC_PREFIX)
        return false;
    if ((uint8_t) buffer_data(in)[0] & ~GRPC_FLAGS)
        return give_up(sieve, "is not gRPC, as it says");
    memcpy(&length, buffer_data(in) + 1, sizeof(length));

    size_t size = be32toh(length);
    if (size > SIEVE_WHOLE_MAX) {
        sieve->frame_left = size;
        size = 0;
    } else if (in->size < GRPC_PREFIX + size)
        return false;
    else {
        redact_whole(&sieve->redactor.search, buffer_data(in) + GRPC_PREFIX, size, &message);
        length = htobe32((uint32_t) message.size);
    }
    buffer_append(out, buffer_data(in), 1);
    buffer_append(out, &length, sizeof(length));
    buffer_append(out, buffer_data(&message), message.size);
    out->failed |= message.failed;
    buffer_consume(in, GRPC_PREFIX + size);
    return true;
}

bool sieve_step(Sieve *sieve, Buffer *in, Buffer *out) {
    size_t size = MIN(in->size, PIECE);

    if (sieve->problem)
        return false;
    if (sieve->coding == CODING_WEBSOCKET)
        return step_websocket(sieve, in, out);
    if (sieve->coding == CODING_GRPC)
        return step_grpc(sieve, in, out);
    if (sieve->coding != CODING_IDENTITY)
        return step_inflate(sieve, in, out);
    if (size == 0)
        return false;
    redact_piece(&sieve->redactor, buffer_data(in), size, false, out);
    buffer_consume(in, size);
    return true;
}

void sieve_finish(Sieve *sieve, const Buffer *in, Buffer *out) {
    if (sieve->problem)
        return;
    if (in->size > 0 || sieve->in_stream || sieve->frame_left > 0)
        sieve->problem = "is cut short";
    else if (sieve->coding != CODING_WEBSOCKET)
        redact_piece(&sieve->redactor, "", 0, true, out);
}
