#pragma once

#include "base/buffer.h"

void base64_encode(Buffer *buffer, const void *data, size_t size);
/* Appends what the text stands for. Line breaks and missing padding are fine; anything else is -EINVAL. */
int base64_decode(Buffer *buffer, const char *text, size_t size);
