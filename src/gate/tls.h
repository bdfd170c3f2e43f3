#pragma once

/* Checks the server name of a TLS connection without taking part in it. A ClientHello is held until it is whole, and
 * whatever could be read in two ways is refused. A server may ask for a second hello and go by the name in that, so
 * what follows the first waits for the server's answer. */

#include "base/buffer.h"
#include "gate/check.h"

/* A record's header, a message's header, a version and a random. */
#define SERVER_HELLO_START (5 + 4 + 2 + 32)

typedef struct TlsCheck {
    Buffer hello;
    size_t scanned; /* the records that went into it */
    bool is_retry, has_ech;
    uint8_t answer[SERVER_HELLO_START];
    size_t answer_size;
} TlsCheck;

void tls_done(TlsCheck *tls);

/* Whether a connection that starts so is TLS to some server: 1, 0, or -EAGAIN. */
int tls_recognize(const uint8_t *data, size_t size);
size_t tls_from_task(TlsCheck *tls, Check *check, const uint8_t *data, size_t size);
void tls_from_server(TlsCheck *tls, Check *check, const uint8_t *data, size_t size);
/* Appends the alert access_denied, unless the handshake is too far on for one in the clear. */
void tls_append_refusal(const TlsCheck *tls, Buffer *buffer);
