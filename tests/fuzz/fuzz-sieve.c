/* The response filter. The first byte chooses the coding, and the second how the rest is cut. */

#include "fuzz.h"
#include "proxy/sieve.h"

/* A little input can inflate to a lot. */
#define OUTPUT_MAX_SEEN (256 * KIB)

static const char *const secrets[] = {"abab", "ababc", "secret"};

/* Returns whether the whole body passed. */
static bool sift(const Needles *needles, Coding coding, const uint8_t *data, size_t size, size_t step, Buffer *out) {
    AUTO(flow_done) Flow response = {.status = coding == CODING_WEBSOCKET ? 101 : 200};
    AUTO(sieve_done) Sieve sieve = {0};

    if (coding == CODING_GZIP || coding == CODING_DEFLATE)
        headers_add(&response.headers, "Content-Encoding", coding == CODING_GZIP ? "gzip" : "deflate");
    if (coding == CODING_GRPC)
        headers_add(&response.headers, "Content-Type", "application/grpc");
    sieve_start(&sieve, &(Search){needles, {3, 4}}, &response, true);
    for (size_t at = 0; at < size; at += step) {
        buffer_append(&response.body, data + at, MIN(step, size - at));
        while (sieve_step(&sieve, &response.body, out)) {
            require(sieve.redactor.passes[0].held.size + sieve.redactor.passes[1].held.size <= 64);
            if (out->size > OUTPUT_MAX_SEEN)
                return false;
        }
    }
    sieve_finish(&sieve, &response.body, out);
    return !sieve.problem;
}

/* Leaves the data frames' payloads, with a NUL after each message. */
static void unframe(Buffer *buffer) {
    const uint8_t *at = (const uint8_t *) buffer_data(buffer), *end = at + buffer->size;
    Buffer payloads = {0};

    while (at < end) {
        size_t width = at[1] == 127 ? 8 : at[1] == 126 ? 2 : 0, size = width == 0 ? at[1] : 0;

        for (size_t i = 0; i < width; i++)
            size = size << 8 | at[2 + i];
        require(2 + width + size <= (size_t) (end - at));
        if (!(at[0] & 0x08)) {
            buffer_append(&payloads, at + 2 + width, size);
            buffer_append(&payloads, "", at[0] >> 7);
        }
        at += 2 + width + size;
    }
    buffer_done(buffer);
    *buffer = payloads;
}

/* Their bytes can spell anything. */
static void blank_grpc_lengths(Buffer *buffer) {
    for (size_t at = 0; at + 5 <= buffer->size;) {
        char *field = (char *) buffer_data(buffer) + at + 1;
        uint32_t length;

        memcpy(&length, field, sizeof(length));
        memset(field, 0, sizeof(length));
        at += 5 + (size_t) be32toh(length);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer whole = {0}, pieces = {0};
    AUTO(needles_done) Needles needles = {0};

    if (size < 2)
        return 0;
    for (size_t i = 0; i < ELEMENTSOF(secrets); i++) {
        AUTO(buffer_done) Buffer text = {0}, replacement = {0};

        buffer_append_string(&text, secrets[i]);
        buffer_printf(&replacement, "<%zu>", i);
        require(needles_add(&needles, (unsigned) i, 0, 1, &text, &replacement) == 0);
    }

    Coding coding = data[0] % (CODING_GRPC + 1);
    bool passed = sift(&needles, coding, data + 2, size - 2, size, &whole);
    passed &= sift(&needles, coding, data + 2, size - 2, 1U + data[1], &pieces);
    if (coding == CODING_WEBSOCKET) {
        unframe(&whole);
        unframe(&pieces);
    }
    require(!passed || buffer_equals(&pieces, buffer_data(&whole), whole.size));
    if (coding == CODING_GRPC)
        blank_grpc_lengths(&pieces);
    for (size_t i = 0; i < ELEMENTSOF(secrets); i++)
        require(!memmem(buffer_data(&pieces), pieces.size, secrets[i], strlen(secrets[i])));
    return 0;
}
