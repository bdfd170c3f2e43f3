#pragma once

/* The a{sv} of a call. Whatever its D-Bus type, a value is turned into the text that a profile would hold, so that
 * options and profiles share one parser and one set of errors. */

#include <systemd/sd-bus.h>

#include "base/text.h"
#include "wire/message.h"

#define OPTIONS_MAX 64

typedef struct Option {
    const char *name;
    char **values; /* one, unless it came as an array */
    bool is_array;
    bool is_number; /* it came as an integer or a double */
} Option;

typedef int OptionHandler(const Option *option, void *userdata, Error *error);

/* Reads the next argument. The handler's Error gets the option's name put before it. */
int options_read(sd_bus_message *call, OptionHandler *handler, void *userdata, Error *error);
/* The value of an option that is not a list. */
int option_single(const Option *option, const char **ret, Error *error);
/* The Error for an unknown option, once every valid name has been offered. */
int option_refuse(const Spelling *spelling, Error *error);

/* Which calls an option belongs to. */
typedef enum OptionGroup {
    OPTIONS_COMMAND = 1 << 0,
    OPTIONS_SPAWN = 1 << 1,
    OPTIONS_OUTPUT = 1 << 2,
    OPTIONS_INPUT = 1 << 3,
    OPTIONS_WAIT = 1 << 4,
    OPTIONS_CLOSE = 1 << 5,
    OPTIONS_READ = 1 << 6,
    OPTIONS_WRITE = 1 << 7,
    OPTIONS_OFFSET = 1 << 8,
    OPTIONS_STAT = 1 << 9,
    OPTIONS_REMOVE = 1 << 10,
    OPTIONS_EXPORT = 1 << 11,
    OPTIONS_EXPOSE = 1 << 12,
    OPTIONS_IMPORT = 1 << 13,
    OPTIONS_DIFF = 1 << 14,
} OptionGroup;

/* Adds an option of a task's methods to a request. -ENOENT, and no Error, if none of the groups has it. */
int option_apply(const Option *option, OptionGroup groups, Draft *request, Error *error);
void option_offer(OptionGroup groups, Spelling *spelling);
