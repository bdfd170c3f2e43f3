#include "proxy/channel.h"

#include <errno.h>
#include <openssl/err.h>

#include "proxy/flow.h"

#define TLS_RECORD_MAX (16 * KIB)

void channel_done(Channel *channel) {
    SSL_free(channel->tls);
    buffer_done(&channel->wire_in);
    buffer_wipe(&channel->wire_out);
    buffer_wipe(&channel->in);
    buffer_wipe(&channel->out);
}

static int on_bio_read(BIO *bio, char *data, size_t size, size_t *ret_size) {
    Buffer *wire = &((Channel *) BIO_get_data(bio))->wire_in;

    *ret_size = MIN(size, wire->size);
    memcpy(data, buffer_data(wire), *ret_size);
    buffer_consume(wire, *ret_size);
    BIO_clear_retry_flags(bio);
    if (*ret_size == 0)
        BIO_set_retry_read(bio);
    return *ret_size > 0;
}

static int on_bio_write(BIO *bio, const char *data, size_t size, size_t *ret_size) {
    Buffer *wire = &((Channel *) BIO_get_data(bio))->wire_out;

    buffer_append(wire, data, size);
    *ret_size = size;
    return !wire->failed;
}

static long on_bio_control(BIO *bio, int command, long number, void *pointer) {
    return command == BIO_CTRL_FLUSH;
}

int channel_start_tls(Channel *channel, SSL *tls) {
    static BIO_METHOD *method;

    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "channel"))) {
        BIO_meth_set_read_ex(method, on_bio_read);
        BIO_meth_set_write_ex(method, on_bio_write);
        BIO_meth_set_ctrl(method, on_bio_control);
    }
    BIO *bio = tls && method ? BIO_new(method) : NULL;
    if (!bio) {
        SSL_free(tls);
        return -ENOMEM;
    }
    BIO_set_data(bio, channel);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    channel->tls = tls;
    return 0;
}

bool channel_wants_wire(const Channel *channel) {
    return !channel->wire_ended && channel->wire_in.size < CHANNEL_ROOM;
}

bool channel_is_open(const Channel *channel) {
    /* SSL_is_init_finished() turns false again while a session ticket is read. */
    return !channel->tls || (SSL_get_finished(channel->tls, &(char){0}, 0) > 0 &&
                             SSL_get_peer_finished(channel->tls, &(char){0}, 0) > 0);
}

bool channel_has_room(const Channel *channel) {
    return channel->out.size + channel->wire_out.size < CHANNEL_ROOM;
}

static bool end(Channel *channel, const char *prefix, const char *failure) {
    if (failure && !channel->failure[0])
        snprintf(channel->failure, sizeof(channel->failure), "%s%s", prefix, failure);
    return channel->ended = true;
}

static bool fail_tls(Channel *channel) {
    long verified = SSL_get_verify_result(channel->tls);

    if (verified != X509_V_OK)
        return end(channel, "its certificate is not trusted: ", X509_verify_cert_error_string(verified));
    return end(channel, "TLS failed: ", ERR_reason_error_string(ERR_peek_error()) ?: "no reason is known");
}

/* Many peers close without TLS's own notice, and HTTP's framing shows where that cuts something short. */
static bool pass_end(Channel *channel) {
    return channel->wire_ended && end(channel, "", channel->wire_broken ? "the connection was reset" : NULL);
}

static void move(Buffer *from, Buffer *to) {
    if (to->size == 0 && !to->failed) {
        Buffer empty = *to;
        *to = *from;
        *from = empty;
        return;
    }
    buffer_append(to, buffer_data(from), from->size);
    buffer_truncate(from, 0);
}

static bool decrypt(Channel *channel) {
    size_t before = channel->in.size, size;

    /* What the peer sends can call for answers, which must not pile up unread. */
    while (channel->in.size < CHANNEL_ROOM && channel->wire_out.size < 16 * CHANNEL_ROOM) {
        char *room = buffer_reserve(&channel->in, TLS_RECORD_MAX);
        if (!room)
            return true;

        ERR_clear_error();
        int r = SSL_read_ex(channel->tls, room, TLS_RECORD_MAX, &size);
        buffer_commit(&channel->in, r > 0 ? size : 0);
        if (r > 0)
            continue;

        r = SSL_get_error(channel->tls, r);
        if (r == SSL_ERROR_WANT_READ)
            return pass_end(channel) || channel->in.size > before;
        return r == SSL_ERROR_ZERO_RETURN ? end(channel, "", NULL) : fail_tls(channel);
    }
    return channel->in.size > before;
}

bool channel_read(Channel *channel) {
    if (channel->ended) {
        buffer_done(&channel->wire_in);
        return false;
    }
    if (channel->wire_in.failed || channel->in.failed)
        return end(channel, "", "the gate is out of memory");
    if (channel->tls)
        return decrypt(channel);
    if (channel->wire_in.size == 0)
        return pass_end(channel);
    if (channel->in.size >= CHANNEL_ROOM)
        return false;
    move(&channel->wire_in, &channel->in);
    return true;
}

bool channel_write(Channel *channel) {
    bool moved = channel->out.size > 0;

    if (channel->shut) {
        buffer_truncate(&channel->out, 0);
        return false;
    }

    ERR_clear_error();
    if (moved && !channel->tls)
        move(&channel->out, &channel->wire_out);
    else if (moved && !SSL_write_ex(channel->tls, buffer_data(&channel->out), channel->out.size, &(size_t){0}))
        channel->cut = true;
    buffer_truncate(&channel->out, 0);

    channel->cut |= channel->out.failed || channel->wire_out.failed;
    if (channel->closing && !channel->cut && channel->tls && !channel->failure[0] && channel_is_open(channel))
        (void) SSL_shutdown(channel->tls);
    channel->shut = channel->closing || channel->cut;
    return moved || channel->shut;
}

void channel_trim(Channel *channel) {
    Buffer *buffers[] = {&channel->wire_in, &channel->wire_out, &channel->in, &channel->out};

    for (size_t i = 0; i < ELEMENTSOF(buffers); i++)
        if (buffers[i]->size == 0 && !buffers[i]->failed)
            buffer_wipe(buffers[i]);
}
