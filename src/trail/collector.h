#pragma once

/* The directory of systemd-journal-remote. Every field of an uploaded entry is its sender's word, so a machine could
 * write records of another's task. Only the name of the file is not: remote-MACHINE.journal has the name in the
 * sender's certificate, or its address. So a task's trail is read from the files of one machine. */

#include <systemd/sd-journal.h>

#include "base/error.h"

#define COLLECTOR_MACHINES_MAX 4096

/* The length of MACHINE in the name of a file, live or rotated, which begins at `*ret`; 0 if it is no such file. */
size_t collector_machine_of(const char *file, const char **ret);
/* None, if it is another kind of directory. */
int collector_machines(const char *directory, char ***ret, Error *error);
int collector_open(const char *directory, const char *machine, sd_journal **ret, Error *error);
