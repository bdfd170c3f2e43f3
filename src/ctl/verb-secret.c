/* The secret verbs. A value goes in on stdin, and no verb or call gives it back. */

#include <stdio.h>
#include <sys/prctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/secret.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"
#include "policy/name.h"

static void wipe(Buffer *buffer) {
    if (buffer->memory)
        explicit_bzero(buffer->memory, buffer->allocated);
    buffer_done(buffer);
}

/* One line, unseen. Without ISIG, Ctrl-C cannot leave the terminal so: it makes the value invalid instead. */
static int prompt(const char *name, const struct termios *settings, Buffer *value) {
    struct termios quiet = *settings;

    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t) (ECHO | ISIG)) | ICANON | ECHONL;
    quiet.c_cc[VEOL] = quiet.c_cc[VINTR];
    if (tcsetattr(STDIN_FILENO, TCSADRAIN, &quiet) < 0)
        return -errno;
    fprintf(stderr, "Value of %s: ", name);

    ssize_t n = fd_read_some(STDIN_FILENO, value, SECRET_SIZE_MAX);
    (void) tcsetattr(STDIN_FILENO, TCSADRAIN, settings);
    /* A terminal silently drops what goes past its line buffer. */
    return n >= 4095 ? -EFBIG : (int) MIN(n, 0);
}

static int read_value(const char *name, Buffer *value, Error *error) {
    struct termios settings;

    int r = tcgetattr(STDIN_FILENO, &settings) == 0 ? prompt(name, &settings, value)
                                                    : fd_read_all(STDIN_FILENO, value, SECRET_SIZE_MAX + 8);
    if (r == -EFBIG)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the value is longer than 16K, or than 4K on a terminal");
    if (r < 0)
        return error_errno(error, r, "cannot read the value from stdin");

    /* What an editor or echo puts around a value. */
    if (startswith(buffer_data(value), "\xef\xbb\xbf"))
        buffer_consume(value, 3);
    for (const char *end = "\n\r"; *end; end++)
        if (value->size > 0 && buffer_data(value)[value->size - 1] == *end)
            buffer_truncate(value, value->size - 1);
    return secret_check(buffer_data(value), value->size, error);
}

int verb_secret_set(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    AUTO(wipe) Buffer value = {0};
    const char *name = arguments->operands[0];
    int r;

    (void) prctl(PR_SET_DUMPABLE, 0);
    if ((r = name_check("secret name", name, error)) < 0 || (r = read_value(name, &value, error)) < 0 ||
        (r = client_connect(&bus, error)) < 0)
        return r;
    return manager_call(bus,
                        &(Call){.member = arguments->for_profiles ? "SetProfileSecret" : "SetSecret",
                                .text = name,
                                .secret = buffer_data(&value)},
                        NULL, error);
}

int verb_secret_remove(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    int r;

    if ((r = name_check("secret name", arguments->operands[0], error)) < 0 || (r = client_connect(&bus, error)) < 0)
        return r;
    return manager_call(bus,
                        &(Call){.member = arguments->for_profiles ? "RemoveProfileSecret" : "RemoveSecret",
                                .text = arguments->operands[0]},
                        NULL, error);
}

int verb_secret_list(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL, *rows = json_pack("[[ss]]", "NAME", "SET");

    int r = client_connect(&bus, error)
                ?: manager_call(bus, &(Call){.member = arguments->for_profiles ? "ListProfileSecrets" : "ListSecrets"},
                                &reply, error);
    if (r < 0)
        return r;

    const json_t *secrets = json_array_get(reply, 0);
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        json_t *name = json_array_get(json_array_get(secrets, i), 0),
               *set = json_array_get(json_array_get(secrets, i), 1);
        json_auto_t *secret = json_pack("{s:O,s:O}", "id", name, "set_usec", set);

        if (!secret ||
            json_array_append_new(
                rows, json_pack("[Os]", name, timestamp_format((uint64_t) json_integer_value(set)).text)) < 0)
            return error_oom(error);
        if (arguments->json)
            print_json(secret);
    }
    if (!arguments->json)
        print_table(rows);
    return 0;
}
