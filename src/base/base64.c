#include "base/base64.h"

#include <errno.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(Buffer *buffer, const void *data, size_t size) {
    const unsigned char *bytes = data;
    size_t length = (size + 2) / 3 * 4;

    char *out = buffer_reserve(buffer, length);
    if (!out)
        return;
    for (size_t i = 0; i < size; i += 3) {
        size_t left = size - i;
        uint32_t group = 0;

        for (size_t k = 0; k < 3; k++)
            group = group << 8 | (k < left ? bytes[i + k] : 0U);
        for (size_t k = 0; k < 4; k++)
            *out++ = (char) (k <= left ? alphabet[group >> (18 - 6 * k) & 63] : '=');
    }
    buffer_commit(buffer, length);
}

static int digit_value(char c) {
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

int base64_decode(Buffer *buffer, const char *text, size_t size) {
    size_t length = 0, digits = 0, padding = 0;
    uint32_t bits = 0;

    char *out = buffer_reserve(buffer, size / 4 * 3 + 2);
    if (!out)
        return -ENOMEM;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\n' || text[i] == '\r')
            continue;
        if (text[i] == '=') {
            padding++;
            continue;
        }

        int value = digit_value(text[i]);
        if (value < 0 || padding > 0) {
            buffer_commit(buffer, 0);
            return -EINVAL;
        }
        bits = (bits << 6 | (uint32_t) value) & 0xfff;
        if (digits++ % 4 != 0)
            out[length++] = (char) (bits >> (2 * ((4 - digits % 4) % 4)));
    }

    bool whole = digits % 4 != 1 && (padding == 0 || padding == (4 - digits % 4) % 4);
    buffer_commit(buffer, whole ? length : 0);
    return whole ? 0 : -EINVAL;
}
