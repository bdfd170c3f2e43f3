#pragma once

/* The start and the end of a stream of any length, as text for a model. The start of a build's output says what was
 * tried, and the end how it went. */

#include "base/buffer.h"

typedef struct Capture {
    Buffer data; /* with a gap after the first `keep` bytes, if any were dropped */
    size_t keep;
    uint64_t dropped;
} Capture;

void capture_done(Capture *capture);

/* The newest bytes stay whole until the next call, so they can be searched. */
void capture_add(Capture *capture, const char *data, size_t size);
bool capture_contains(const Capture *capture, const char *text);

/* Appends at most `budget` bytes of text and a mark where it is cut, and empties the capture. The budget is at most
 * twice `keep`. Unless the stream has ended, a character that is incomplete stays. Gives how many bytes were cut. */
uint64_t capture_take(Capture *capture, size_t budget, bool ended, Buffer *text);
/* Appends the end of the last line that has anything. */
void capture_last_line(const Capture *capture, Buffer *text);

/* Appends the bytes with \xNN for what is not UTF-8, and for controls but line ends and tabs. */
void text_append_readable(Buffer *text, const char *data, size_t size);
