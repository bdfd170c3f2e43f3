#include "daemon/properties.h"

#include <stdio.h>

#include "base/error.h"
#include "config.h"

void properties_done(Properties *properties) {
    properties->message = sd_bus_message_unref(properties->message);
}

/* Leaves the message inside the array of auxiliary units. */
static int end_unit(Properties *properties) {
    int r = sd_bus_message_close_container(properties->message);
    if (r < 0)
        return r;
    return properties->units == 1 ? sd_bus_message_open_container(properties->message, 'a', "(sa(sv))")
                                  : sd_bus_message_close_container(properties->message);
}

void properties_begin_unit(Properties *properties, sd_bus *bus, const char *unit) {
    int r = properties->result;

    if (properties->units == 0) {
        r = sd_bus_message_new_method_call(bus, &properties->message, SYSTEMD, "StartTransientUnit");
        /* The unit's slice may just have been told to stop. */
        if (r >= 0)
            r = sd_bus_message_append(properties->message, "ss", unit, "replace");
    } else if (r >= 0 && (r = end_unit(properties)) >= 0 &&
               (r = sd_bus_message_open_container(properties->message, 'r', "sa(sv)")) >= 0)
        r = sd_bus_message_append(properties->message, "s", unit);
    properties->result = r < 0 ? r : sd_bus_message_open_container(properties->message, 'a', "(sv)");
    properties->units++;
}

void properties_begin_change(Properties *properties, sd_bus *bus, const char *unit) {
    int r = sd_bus_message_new_method_call(bus, &properties->message, SYSTEMD, "SetUnitProperties");

    if (r >= 0)
        r = sd_bus_message_append(properties->message, "sb", unit, true);
    properties->result = r < 0 ? r : sd_bus_message_open_container(properties->message, 'a', "(sv)");
}

void properties_add(Properties *properties, const char *name, const char *type, ...) {
    va_list arguments;
    int r = properties->result;

    va_start(arguments, type);
    if (r >= 0 && (r = sd_bus_message_open_container(properties->message, 'r', "sv")) >= 0 &&
        (r = sd_bus_message_append(properties->message, "s", name)) >= 0 &&
        (r = sd_bus_message_open_container(properties->message, 'v', type)) >= 0 &&
        (r = sd_bus_message_appendv(properties->message, type, arguments)) >= 0 &&
        (r = sd_bus_message_close_container(properties->message)) >= 0)
        r = sd_bus_message_close_container(properties->message);
    va_end(arguments);
    properties->result = r;
}

void properties_add_bytes(Properties *properties, const char *name, const void *data, size_t size) {
    sd_bus_message *message = properties->message;
    int r = properties->result;

    if (r >= 0 && (r = sd_bus_message_open_container(message, 'r', "sv")) >= 0 &&
        (r = sd_bus_message_append(message, "s", name)) >= 0 &&
        (r = sd_bus_message_open_container(message, 'v', "ay")) >= 0 &&
        (r = sd_bus_message_append_array(message, 'y', data, size)) >= 0 &&
        (r = sd_bus_message_close_container(message)) >= 0)
        r = sd_bus_message_close_container(message);
    properties->result = r;
}

void properties_add_program(Properties *properties, const char *program) {
    char path[sizeof(CORDON_LIBEXEC_DIR) + 64];

    snprintf(path, sizeof(path), CORDON_LIBEXEC_DIR "/%s", program);
    properties_add(properties, "ExecStart", "a(sasb)", 1, path, 1, program, false);
}

void properties_add_streams(Properties *properties, int input, int output) {
    properties_add(properties, "StandardInputFileDescriptor", "h", input);
    if (output >= 0)
        properties_add(properties, "StandardOutputFileDescriptor", "h", output);
    /* The descriptor wins over this. But while the two settings are equal, systemd makes stderr a copy of stdout. */
    properties_add(properties, "StandardOutput", "s", "null");
    properties_add(properties, "StandardError", "s", "journal");
}

void properties_add_rlimit(Properties *properties, const char *name, uint64_t value) {
    char soft[32];

    snprintf(soft, sizeof(soft), "%sSoft", name);
    properties_add(properties, name, "t", value);
    properties_add(properties, soft, "t", value);
}

int properties_send(Properties *properties, sd_bus_message_handler_t handler, void *userdata, sd_bus_slot **ret_slot) {
    int r = properties->result;

    if (r < 0 || (properties->units > 0 && (r = end_unit(properties)) < 0) ||
        (r = sd_bus_message_close_container(properties->message)) < 0)
        return r;
    return sd_bus_call_async(NULL, ret_slot, properties->message, handler, userdata, UINT64_MAX);
}

void unit_stop(sd_bus *bus, const char *unit) {
    int r = sd_bus_call_method_async(bus, NULL, SYSTEMD, "StopUnit", NULL, NULL, "ss", unit, "replace");

    if (r < 0)
        log_warning("Cannot ask systemd to stop %s: %s", unit, strerror(-r));
}
