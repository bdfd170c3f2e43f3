#include "gate/tls.h"

#include "gate/reader.h"

#define RECORD_CHANGE_CIPHER 20
#define RECORD_ALERT 21
#define RECORD_HANDSHAKE 22
#define RECORD_DATA 23
#define RECORD_HEADER_SIZE 5
#define CLIENT_HELLO 1
#define SERVER_HELLO 2
#define EXTENSION_SERVER_NAME 0
#define EXTENSION_ECH 0xfe0d
#define MALFORMED "the TLS ClientHello is malformed"

/* The random of a ServerHello that is a HelloRetryRequest: RFC 8446, 4.1.3. */
static const uint8_t retry_random[32] = {0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c,
                                         0x02, 0x1e, 0x65, 0xb8, 0x91, 0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb,
                                         0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c};

void tls_done(TlsCheck *tls) {
    buffer_done(&tls->hello);
}

int tls_recognize(const uint8_t *data, size_t size) {
    if (data[0] < RECORD_CHANGE_CIPHER || data[0] > RECORD_DATA || (size > 1 && data[1] >= 0x10))
        return 0;
    if (size <= RECORD_HEADER_SIZE)
        return -EAGAIN;
    if (data[1] == 3 && data[2] >= 1 && data[2] <= 4)
        return 1;

    /* Some servers ignore a first record's version. But a protocol that starts with a little-endian length can look
     * like that too, so more has to fit. */
    unsigned length = (unsigned) (data[3] << 8 | data[4]);
    return data[0] == RECORD_HANDSHAKE ? length == 0 || data[5] == CLIENT_HELLO
                                       : data[0] == RECORD_ALERT && length == 2;
}

/* The name's data stays NULL if there is none. */
static bool parse_hello(TlsCheck *tls, Reader hello, Reader *name) {
    reader_take(&hello, 2 + 32); /* version, random */
    reader_vector(&hello, 1);    /* session */
    reader_vector(&hello, 2);    /* cipher suites */
    reader_vector(&hello, 1);    /* compression methods */
    if (hello.size == 0)
        return !hello.failed;

    Reader extensions = reader_vector(&hello, 2);
    while (extensions.size > 0) {
        uint32_t type = reader_number(&extensions, 2);
        Reader body = reader_vector(&extensions, 2);

        tls->has_ech |= type == EXTENSION_ECH;
        if (type != EXTENSION_SERVER_NAME)
            continue;

        Reader list = reader_vector(&body, 2);
        if (name->data || reader_number(&list, 1) != 0)
            return false;
        *name = reader_vector(&list, 2);
        if (list.failed || list.size > 0 || body.size > 0)
            return false;
    }
    return !extensions.failed && hello.size == 0;
}

static void check_hello(TlsCheck *tls, Check *check, Reader hello) {
    const Target *target = &check->target;
    Reader name = {0};
    Target presented;

    if (!parse_hello(tls, hello, &name))
        check_refuse(check, MALFORMED);
    else if (name.data && target_set(&presented, (const char *) name.data, name.size, target->port))
        check->verdict = egress_decide_presented(check->egress, target, &presented, "TLS server name");
    else if (name.data)
        check->verdict = verdict_new(REASON_SERVER_NAME, "the TLS server name is not a host name");
    /* Every HTTPS client sends one, and without it a shared server goes by what is encrypted. Clients of databases and
     * directories often send none. */
    else if (!target->address.family && (target->port == 443 || target->port == 8443))
        check->verdict = verdict_new(REASON_SERVER_NAME, "the TLS ClientHello has no server name");
}

size_t tls_from_task(TlsCheck *tls, Check *check, const uint8_t *data, size_t size) {
    for (;;) {
        Reader reader = {data + tls->scanned, size - tls->scanned};
        uint32_t type = reader_number(&reader, 1);

        reader_take(&reader, 2);
        Reader record = reader_vector(&reader, 2);
        size_t end = reader.failed ? size : size - reader.size;
        if (end > HEAD_MAX)
            return check_refuse(check, "the TLS ClientHello is longer than 64K");
        if (reader.failed)
            return 0;

        /* Early data and a ChangeCipherSpec may come between the two hellos. */
        if (type != RECORD_HANDSHAKE && tls->is_retry && tls->scanned == 0)
            return end;
        if (type != RECORD_HANDSHAKE || record.size == 0)
            return check_refuse(check, MALFORMED);

        tls->scanned = end;
        buffer_append(&tls->hello, record.data, record.size);
        Reader message = {(const uint8_t *) buffer_data(&tls->hello), tls->hello.size};
        if (reader_number(&message, 1) != CLIENT_HELLO || tls->hello.failed)
            return check_refuse(check, MALFORMED);
        Reader hello = reader_vector(&message, 3);
        if (message.failed)
            continue;
        if (message.size > 0)
            return check_refuse(check, MALFORMED);

        check_hello(tls, check, hello);
        buffer_done(&tls->hello);
        tls->scanned = 0;
        if (!verdict_allows(&check->verdict))
            return 0;
        check->finished = tls->is_retry;
        check->waiting = !tls->is_retry;
        return end;
    }
}

void tls_from_server(TlsCheck *tls, Check *check, const uint8_t *data, size_t size) {
    if (!check->waiting)
        return;

    size = MIN(size, sizeof(tls->answer) - tls->answer_size);
    memcpy(tls->answer + tls->answer_size, data, size);
    tls->answer_size += size;

    bool is_hello = tls->answer[0] == RECORD_HANDSHAKE &&
                    (tls->answer_size <= RECORD_HEADER_SIZE || tls->answer[RECORD_HEADER_SIZE] == SERVER_HELLO);
    if (is_hello && tls->answer_size < sizeof(tls->answer))
        return;
    tls->is_retry = is_hello && memcmp(tls->answer + sizeof(tls->answer) - 32, retry_random, 32) == 0;
    check->finished = !tls->is_retry;
    check->waiting = false;
}

void tls_append_refusal(const TlsCheck *tls, Buffer *buffer) {
    static const uint8_t alert[] = {RECORD_ALERT, 3, 3, 0, 2, 2, 49};

    if (tls->answer_size == 0 || tls->is_retry)
        buffer_append(buffer, alert, sizeof(alert));
}
