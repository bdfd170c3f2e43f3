#pragma once

/* The file calls that save, restore and compare all of a task's files. They run in a job's child, like the others. */

#include "wire/message.h"

int history_save(const Message *request, const char *path, Error *error);
int history_restore(const Message *request, const char *path, Error *error);
int history_diff(const Message *request, const char *path, Error *error);
