#pragma once

#include "wire/stream.h"

/* Has skopeo download an image to a new directory, of at most `room` bytes, and reports the progress. */
int registry_download(const char *reference, const char *directory, uint64_t room, Stream *daemon, Error *error);
