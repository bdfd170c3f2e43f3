/* However the bytes are cut up, a Stream gives the messages that message_parse() finds in the whole. The first byte is
 * the size of the pieces. */

#include "fuzz.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "wire/stream.h"

#define LIMIT 1024

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *) data;
    Message got, expected;
    size_t parsed = 1;
    int ends[2], r = 0;

    if (size == 0)
        return 0;
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    AUTO(stream_done) Stream stream = stream_new(ends[0], LIMIT, true);
    AUTO_CLOSE int peer = ends[1];

    for (size_t at = 1, piece = data[0] + 1U; at < size && r == 0; at += piece) {
        require(fd_write_all(peer, text + at, MIN(piece, size - at)) == 0 && stream_fill(&stream) == 1);
        while ((r = stream_next(&stream, &got)) > 0) {
            ssize_t length = message_parse(text + parsed, size - parsed, LIMIT, &expected);

            require(length > 0 && got.id == expected.id && got.size == expected.size);
            require(memcmp(got.body, expected.body, got.size) == 0);
            parsed += (size_t) length;
        }
    }

    /* All that may be left is a fault, a part of a message, or one that claims descriptors. */
    ssize_t rest = message_parse(text + parsed, size - parsed, LIMIT, &expected);
    require(rest > 0 ? r == -EBADMSG && expected.fd_count > 0 : r == rest);
    return 0;
}
