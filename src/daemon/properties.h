#pragma once

/* A StartTransientUnit call being written: one unit, then any auxiliary ones. It remembers its first failure. */

#include <systemd/sd-bus.h>

#include "base/macro.h"

#define SYSTEMD "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"

typedef struct Properties {
    sd_bus_message *message;
    unsigned units;
    int result;
} Properties;

void properties_done(Properties *properties);

/* What is added from now on is this unit's. All of a call's units come to exist in one step, or none does. */
void properties_begin_unit(Properties *properties, sd_bus *bus, const char *unit);
/* In place of that: the call is SetUnitProperties, for a unit that is there. */
void properties_begin_change(Properties *properties, sd_bus *bus, const char *unit);
void properties_add(Properties *properties, const char *name, const char *type, ...);
void properties_add_bytes(Properties *properties, const char *name, const void *data, size_t size);
/* ExecStart=, for a program without arguments in cordon's own directory. */
void properties_add_program(Properties *properties, const char *program);
/* Its stdin and stdout, with -1 for none. Its stderr is the journal. */
void properties_add_streams(Properties *properties, int input, int output);
/* A limit of setrlimit(), soft and hard. */
void properties_add_rlimit(Properties *properties, const char *name, uint64_t value);
/* The handler gets systemd's answer. */
int properties_send(Properties *properties, sd_bus_message_handler_t handler, void *userdata, sd_bus_slot **ret_slot);

/* Does not wait, and a unit that is gone is no error. */
void unit_stop(sd_bus *bus, const char *unit);
