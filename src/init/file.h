#pragma once

/* The file calls. Each runs in a child with a command's rights and view, so whatever links a task has laid, a call can
 * reach only what the task could. Data comes on stdin and leaves on stdout. */

#include "wire/message.h"

int file_call(const Message *request, Error *error);

/* "cannot VERB PATH: …", with the kind that suits the errno. */
int file_error(Error *error, int code, const char *verb, const char *path);
