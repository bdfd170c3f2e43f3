#pragma once

#include "base/error.h"

/* For doctor. It goes by what systemd shows, which any user may ask. */
int probe_watcher(const char *subject, Error *finding);
