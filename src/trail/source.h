#pragma once

/* The journal's files, as the trail and the metrics read them. */

#include <systemd/sd-journal.h>

#include "base/error.h"
#include "trail/entry.h"

/* With NULL, this host's system journal; ERROR_ACCESS_DENIED if we may not read that. */
int source_open(const char *directory, sd_journal **ret, Error *error);
/* Matches of one field are alternatives, and those of different fields must all hold. */
int source_match(sd_journal *journal, const char *name, const char *value);

/* These read the current entry. The size is that of the record's fields. */
int source_envelope(sd_journal *journal, Envelope *ret);
int source_record(sd_journal *journal, const Envelope *envelope, json_t **ret, size_t *ret_size);
