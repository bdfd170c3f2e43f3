#pragma once

/* Another host's cordon, through ssh. A child of ours runs ssh and one end of a tunnel, with cordon-bridge at the
 * other, so what it gives us are ordinary connections and descriptors. It ends when we do. */

#include <systemd/sd-bus.h>

#include "base/error.h"

/* [USER@]HOST[:PORT], with an IPv6 address in brackets if there is a port. */
typedef struct Remote {
    char destination[320], port[8];
} Remote;

int remote_parse(const char *text, Remote *ret, Error *error);

/* From now on, client_connect() leads there. ssh is started when it is first needed. */
int remote_choose(const char *text, Error *error);
bool remote_is_chosen(void);
int remote_connect(sd_bus **ret, Error *error);
/* Once connected, who we are there. */
uid_t remote_uid(void);

/* Runs a command there, with our stdout and stderr, and gives its exit status. */
int remote_run(const char *const *argv, Error *error);
