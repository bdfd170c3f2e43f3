#include "proxy/keyring.h"

#include "base/base64.h"
#include "base/text.h"

#define VALUES_KEPT 8
/* A value as it is, and in base64 at each of three offsets. */
#define FORMS 4
/* Of the Basic credentials that the gate has made. */
#define BASICS_KEPT 16
/* The base64 of a shorter value would turn up by chance. */
#define ENCODED_VALUE_MIN 8
#define SWAPPED_SIZE_MAX (2 * HEADERS_SIZE_MAX)

enum {
    GROUP_VALUES,
    GROUP_BASICS
};

_Static_assert(GRANTS_MAX <= 64, "each secret has a bit in a uint64_t");

void keyring_init(Keyring *keyring, Grants grants) {
    *keyring = (Keyring){.grants = grants};
    for (size_t i = 0; i < grants.count; i++)
        keyring->secrets[i] = (Secret){&grants.items[i], .lack = "has no value yet"};
}

void keyring_done(Keyring *keyring) {
    SECRETS_FOREACH (secret, keyring)
        buffer_wipe(&secret->value);
    needles_done(&keyring->needles);
    grants_done(&keyring->grants);
}

static unsigned index_of(const Keyring *keyring, const Secret *secret) {
    return (unsigned) (secret - keyring->secrets);
}

/* The digits of base64 that depend on nothing but the text, when it starts `offset` bytes into a group. */
static void append_encoded_core(Buffer *buffer, const char *text, size_t size, size_t offset) {
    AUTO(buffer_wipe) Buffer shifted = {0};

    (void) buffer_reserve(&shifted, offset + size);
    buffer_append(&shifted, "..", offset);
    buffer_append(&shifted, text, size);
    base64_encode(buffer, buffer_data(&shifted), shifted.size);
    buffer->failed |= shifted.failed;
    buffer_truncate(buffer, shifted.size * 8 / 6);
    buffer_consume(buffer, (offset * 8 + 5) / 6);
}

static int add_forms(Keyring *keyring, const Secret *secret) {
    const char *placeholder = secret->grant->placeholder;
    int r = 0;

    for (size_t form = 0; r >= 0 && form < (secret->value.size < ENCODED_VALUE_MIN ? 1 : FORMS); form++) {
        AUTO(buffer_wipe) Buffer text = {0}, replacement = {0};

        if (form == 0)
            buffer_append_string(&replacement, placeholder);
        else {
            append_encoded_core(&text, buffer_data(&secret->value), secret->value.size, form - 1);
            append_encoded_core(&replacement, placeholder, strlen(placeholder), form - 1);
        }
        r = needles_add(&keyring->needles, index_of(keyring, secret), GROUP_VALUES, VALUES_KEPT * FORMS,
                        form == 0 ? &secret->value : &text, &replacement);
    }
    return r;
}

static bool is_valid_value(const char *value, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (is_control_byte(value[i]))
            return false;
    return size > 0 && size <= SECRET_VALUE_MAX;
}

int keyring_set(Keyring *keyring, Secret *secret, const char *value, size_t size) {
    if (secret->is_expired)
        return 0;
    buffer_wipe(&secret->value);
    secret->lack = "has no usable value";
    if (!is_valid_value(value, size))
        return -EINVAL;

    buffer_append(&secret->value, value, size);
    int r = add_forms(keyring, secret);
    if (r < 0)
        buffer_wipe(&secret->value);
    return r;
}

void secret_revoke(Secret *secret) {
    buffer_wipe(&secret->value);
    if (!secret->is_expired)
        secret->lack = "has been revoked";
}

void secret_expire(Secret *secret) {
    buffer_wipe(&secret->value);
    secret->lack = "has expired, at its LifetimeSec=";
    secret->is_expired = true;
}

Search keyring_search(const Keyring *keyring, const Target *target) {
    Search search = {&keyring->needles};

    SECRETS_FOREACH (secret, keyring) {
        Verdict verdict = grant_decide(secret->grant, target, true);
        if (verdict_allows(&verdict))
            search.owners[secret->grant->is_callers] |= UINT64_C(1) << index_of(keyring, secret);
    }
    return search;
}

/* Appends what the header says: decoded, if it is HTTP Basic. Returns the encoded part then, and else NULL. */
static const char *open_value(const char *value, Buffer *ret) {
    if (strncasecmp(value, "Basic ", strlen("Basic ")) == 0) {
        const char *encoded = value + strlen("Basic");
        encoded += strspn(encoded, " ");
        if (base64_decode(ret, encoded, strlen(encoded)) >= 0)
            return encoded;
    }
    buffer_append_string(ret, value);
    return NULL;
}

static const char *find_placeholder(const Secret *secret, const char *data, size_t size) {
    return memmem(data, size, secret->grant->placeholder, strlen(secret->grant->placeholder));
}

/* The header is NULL for the URL. */
static Verdict check_text(const Keyring *keyring, const Target *target, bool is_tls, const char *header,
                          const char *data, size_t size, const Secret **ret_secret) {
    SECRETS_FOREACH (secret, keyring) {
        if (!find_placeholder(secret, data, size))
            continue;

        Verdict verdict = grant_decide(secret->grant, target, is_tls);
        if (verdict_allows(&verdict) && header && grant_has_header(secret->grant, header) && secret->value.size == 0)
            verdict = verdict_new(REASON_SECRET, "the secret %s %s", secret->grant->name, secret->lack);
        if (!verdict_allows(&verdict)) {
            *ret_secret = secret;
            return verdict;
        }
    }
    return (Verdict){.reason = REASON_ALLOWED};
}

Verdict keyring_check(const Keyring *keyring, const Target *target, bool is_tls, const char *uri,
                      const Headers *headers, const Secret **ret_secret) {
    Verdict verdict = check_text(keyring, target, is_tls, NULL, uri, strlen(uri), ret_secret);

    for (Header header = {0};
         verdict_allows(&verdict) && keyring->grants.count > 0 && headers_next(headers, &header);) {
        AUTO(buffer_done) Buffer text = {0};

        (void) open_value(header.value, &text);
        verdict = text.failed
                      ? verdict_new(REASON_LIMIT, "the gate is out of memory")
                      : check_text(keyring, target, is_tls, header.name, buffer_data(&text), text.size, ret_secret);
    }
    return verdict;
}

/* In one pass, so that a value is never itself searched for placeholders. Returns the last secret used, or NULL. */
static const Secret *swap_text(const Keyring *keyring, const char *header, const Buffer *text, Buffer *out,
                               uint64_t *used) {
    const char *at = buffer_data(text), *end = at + text->size;
    const Secret *last = NULL;

    while (out->size <= SWAPPED_SIZE_MAX) {
        const Secret *next = NULL;
        const char *first = end;

        SECRETS_FOREACH (secret, keyring) {
            const char *found = find_placeholder(secret, at, (size_t) (first - at));
            if (found && grant_has_header(secret->grant, header)) {
                next = secret;
                first = found;
            }
        }
        buffer_append(out, at, (size_t) (first - at));
        if (!next)
            break;
        buffer_append(out, buffer_data(&next->value), next->value.size);
        at = first + strlen(next->grant->placeholder);
        *used |= UINT64_C(1) << index_of(keyring, next);
        last = next;
    }
    return last;
}

static int swap_header(Keyring *keyring, const Header *header, Headers *to, uint64_t *used) {
    AUTO(buffer_wipe) Buffer text = {0}, swapped = {0}, encoded = {0}, original = {0}, value = {0};

    const char *basic = open_value(header->value, &text);
    const Secret *secret = swap_text(keyring, header->name, &text, &swapped, used);
    if (text.failed || swapped.failed)
        return -ENOMEM;
    if (!secret || !basic) {
        headers_add(to, header->name, secret ? buffer_data(&swapped) : header->value);
        return 0;
    }

    base64_encode(&encoded, buffer_data(&swapped), swapped.size);
    buffer_append_string(&original, basic);
    buffer_append_string(&value, "Basic ");
    buffer_append(&value, buffer_data(&encoded), encoded.size);
    headers_add(to, header->name, buffer_data(&value));
    return value.failed ? -ENOMEM
                        : needles_add(&keyring->needles, index_of(keyring, secret), GROUP_BASICS, BASICS_KEPT, &encoded,
                                      &original);
}

int keyring_swap(Keyring *keyring, const Headers *from, Headers *to, uint64_t *ret_used) {
    uint64_t used = 0;

    HEADERS_FOREACH (header, from) {
        int r = swap_header(keyring, &header, to, &used);
        if (r < 0)
            return r;
        if (to->text.size > SWAPPED_SIZE_MAX)
            return -E2BIG;
    }
    if (to->text.failed)
        return -ENOMEM;
    *ret_used = used;
    return 0;
}
