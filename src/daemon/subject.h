#pragma once

/* What polkit knows of a connection besides its user and its PID: its groups, its security label, and its cgroup,
 * which gives its session, seat and unit. Two connections of a user with the same text are the same to it. */

#include <systemd/sd-bus.h>

/* Reads the answer to GetConnectionCredentials(). The PID is 0 if it is unknown, and the text NULL if a part is. */
int subject_read(sd_bus_message *reply, uid_t *ret_uid, pid_t *ret_pid, char **ret_subject);
