#include <fcntl.h>
#include <openssl/crypto.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/timer.h"
#include "gate/warden.h"

#define CONTROL_MESSAGE_MAX (1 * MIB)

static int load_value(Keyring *keyring, Secret *secret, Error *error) {
    const char *path = getenv("CREDENTIALS_DIRECTORY");
    AUTO(buffer_wipe) Buffer value = {0};

    AUTO_CLOSE int directory = open(path ?: "", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = directory < 0 ? -errno : file_read(directory, secret->grant->credential, &value, SECRET_VALUE_MAX);
    if (r >= 0)
        r = keyring_set(keyring, secret, buffer_data(&value), value.size);
    return r < 0 ? error_errno(error, r, "cannot load the secret %s", secret->grant->name) : 0;
}

static int on_expiry(sd_event_source *source, uint64_t now, void *userdata);

static int expire_secrets(Warden *warden) {
    uint64_t age = now_usec(CLOCK_MONOTONIC) - warden->started, next = UNLIMITED;

    SECRETS_FOREACH (secret, &warden->proxy.keyring) {
        if (secret->is_expired || secret->grant->lifetime == UNLIMITED)
            continue;
        if (secret->grant->lifetime > age) {
            next = MIN(next, secret->grant->lifetime - age);
            continue;
        }
        secret_expire(secret);
        report_secret_changed(warden, secret->grant, "expired");
    }
    return timer_set(warden->gate->event, &warden->expiry, next, on_expiry, warden);
}

static int on_expiry(sd_event_source *source, uint64_t now, void *userdata) {
    /* Without the timer, a grant would outlive its time. */
    int r = expire_secrets(userdata);
    return r < 0 ? sd_event_exit(((Warden *) userdata)->gate->event, r) : 0;
}

int inspection_init(Gate *gate, const Message *spec, Error *error) {
    static const ProxyHooks hooks = {report_request_refused, report_request_answered,
                                     report_secret_used,     question_is_approved,
                                     question_ask,           question_withdraw};
    static Warden instance;
    Warden *warden = gate->warden = &instance;
    Grants grants;

    *warden = (Warden){gate, strdup(message_text(spec, FIELD_TASK) ?: ""), .started = now_usec(CLOCK_MONOTONIC)};
    TAILQ_INIT(&warden->intercepts);
    TAILQ_INIT(&warden->questions);
    TAILQ_INIT(&warden->permits);
    if (!warden->task)
        return error_oom(error);

    int r = grants_from_message(spec, &grants, error);
    if (r < 0)
        return r;
    r = proxy_init(&warden->proxy, warden->task, &gate->egress, grants, &hooks, warden);
    if (r < 0)
        return error_errno(error, r, "cannot make the task's certificate authority");

    SECRETS_FOREACH (secret, &warden->proxy.keyring)
        if (!secret->grant->mint && (r = load_value(&warden->proxy.keyring, secret, error)) < 0)
            return r;
    r = expire_secrets(warden);
    return r < 0 ? error_errno(error, r, "cannot time the secrets") : 0;
}

int inspection_to_draft(const Gate *gate, Draft *ready) {
    AUTO(buffer_done) Buffer certificate = {0};

    int r = authority_append_certificate(gate->warden->proxy.authority, &certificate);
    if (r >= 0)
        draft_text(ready, FIELD_CERTIFICATE, buffer_data(&certificate));
    return r;
}

/* A stored secret that shares a minted one's name is the minter's input, and must never be sent. */
static bool is_named(const Grant *grant, const char *name) {
    name = grant->mint ? startswith(name, "mint.") : name;
    return name && streq(name, grant->credential);
}

static int change_secret(Warden *warden, Secret *secret, Value value) {
    bool had_value = secret->value.size > 0;

    if (!value.data) {
        secret_revoke(secret);
        if (had_value)
            report_secret_changed(warden, secret->grant, "revoked");
        return 0;
    }
    /* A restarted cordond cannot know what the gate has. */
    if (secret->is_expired || (had_value && value.size == secret->value.size &&
                               CRYPTO_memcmp(value.data, buffer_data(&secret->value), value.size) == 0))
        return 0;

    int r = keyring_set(&warden->proxy.keyring, secret, value.data, value.size);
    if (r >= 0 || had_value)
        report_secret_changed(warden, secret->grant, r < 0 ? "revoked" : had_value ? "rotated" : "set");
    return r;
}

static int take_grant(Warden *warden, const Message *message) {
    const char *name = message_text(message, FIELD_SECRET) ?: "";
    Value value = message_value(message, FIELD_DATA);
    Error error;
    int r = 0;

    SECRETS_FOREACH (secret, &warden->proxy.keyring) {
        int changed = is_named(secret->grant, name) ? change_secret(warden, secret, value) : 0;
        r = MIN(r, changed);
    }
    if (value.data)
        explicit_bzero((char *) value.data, value.size);

    if (r < 0) {
        error_format_errno(&error, r, "the gate cannot take the value of %s", name);
        return link_send_error(warden->control, message->id, &error);
    }
    Draft reply = draft_new(MESSAGE_REPLY, message->id);
    return link_send(warden->control, &reply);
}

static int on_control_message(Link *link, const Message *message, void *userdata) {
    Error error;

    switch (message->type) {
    case MESSAGE_GRANT:
        return take_grant(userdata, message);
    case MESSAGE_DECISION:
        questions_take_decision(userdata, message);
        return 0;
    case MESSAGE_REPLY:
    case MESSAGE_ERROR:
        return 0;
    default:
        error_format(&error, ERROR_FAILED, "the gate does not know this request");
        return link_send_error(link, message->id, &error);
    }
}

static void on_control_close(Link *link, int code, void *userdata) {
    Warden *warden = userdata;

    warden->control = link_free(warden->control);
    questions_deny_all(warden, "cordond went away before anyone answered");
}

int inspection_accept_control(Gate *gate, int listener, void *userdata) {
    Warden *warden = gate->warden;
    struct ucred peer;

    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN ? 0 : errno == ECONNABORTED ? 1 : -errno;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        (peer.uid != 0 && peer.uid != getuid()))
        return 1;

    on_control_close(warden->control, 0, warden);
    int r = link_new(gate->event, stream_new(TAKE_FD(fd), CONTROL_MESSAGE_MAX, false), on_control_message,
                     on_control_close, warden, &warden->control);
    return r < 0 ? r : 1;
}

void inspection_catch_up(Gate *gate) {
    intercepts_catch_up(gate->warden);
}

void inspection_close(Gate *gate) {
    Warden *warden = gate->warden;

    intercepts_close(warden);
    questions_close(warden);
    warden->control = link_free(warden->control);
    warden->expiry = sd_event_source_disable_unref(warden->expiry);
    proxy_done(&warden->proxy);
    free(warden->task);
}
