#include "daemon/credential.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/quantity.h"
#include "base/secret.h"
#include "base/timer.h"
#include "daemon/properties.h"
#include "unit/layout.h"

#define PATIENCE_USEC USEC_PER_MINUTE

static void stop_waiting(Encryption *encryption) {
    encryption->output = sd_event_source_disable_unref(encryption->output);
    encryption->timer = sd_event_source_disable_unref(encryption->timer);
    encryption->systemd_call = sd_bus_slot_unref(encryption->systemd_call);
}

void encryption_done(Encryption *encryption) {
    stop_waiting(encryption);
    buffer_done(&encryption->encrypted);
}

static int finish(Encryption *encryption, const char *failure, const char *detail) {
    Error error = {0};

    if (failure)
        error_format(&error, ERROR_FAILED, "%s%s", failure, detail ?: "");
    stop_waiting(encryption);
    encryption->handler(failure ? NULL : &encryption->encrypted, &error, encryption->userdata);
    return 0;
}

/* The pipe ends when systemd forgets the unit. */
static int on_output(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    AUTO(buffer_done) Buffer decoded = {0};
    Encryption *encryption = userdata;
    Buffer *encrypted = &encryption->encrypted;

    ssize_t n = fd_read_some(fd, encrypted, 64 * KIB);
    if (n > 0 && encrypted->size <= 8 * SECRET_SIZE_MAX)
        return 0;
    if (base64_decode(&decoded, buffer_data(encrypted), encrypted->size) < 0 || decoded.size <= encryption->value_size)
        return finish(encryption, "systemd-creds failed; see journalctl -u 'cordon-encrypt-*'", NULL);
    return finish(encryption, NULL, NULL);
}

static int on_unit_started(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);

    return refusal ? finish(userdata, "systemd refused to run systemd-creds: ", refusal->message ?: refusal->name) : 0;
}

static int on_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    return finish(userdata, "systemd-creds did not finish", NULL);
}

/* libsystemd has no call for this. The value goes through a pipe, so it is in no argument and no property. */
static int start_unit(Encryption *encryption, sd_bus *bus, const char *credential, int input, int output) {
    AUTO(properties_done) Properties unit = {0};

    properties_begin_unit(
        &unit, bus, name_format("cordon-encrypt-%llx.service", (unsigned long long) now_usec(CLOCK_MONOTONIC)).text);
    properties_add(&unit, "Description", "s", "cordon: encrypt a credential");
    properties_add(&unit, "CollectMode", "s", "inactive-or-failed");
    /* Not the TPM: that would cost every task's start its time, and lose the secrets with a firmware change. */
    properties_add(&unit, "ExecStart", "a(sasb)", 1, "systemd-creds", 6, "systemd-creds", "encrypt", "--with-key=host",
                   name_format("--name=%s", credential).text, "-", "-", false);
    properties_add_streams(&unit, input, output);
    properties_add(&unit, "RuntimeMaxUSec", "t", PATIENCE_USEC);
    properties_add(&unit, "MemorySwapMax", "t", UINT64_C(0));
    properties_add_rlimit(&unit, "LimitCORE", 1);
    return properties_send(&unit, on_unit_started, encryption, &encryption->systemd_call);
}

int encryption_start(Encryption *encryption, sd_bus *bus, const char *credential, const void *value, size_t size) {
    sd_event *event = sd_bus_get_event(bus);
    int pair[2], r;

    if (pipe2(pair, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    AUTO_CLOSE int their_input = pair[0], input = pair[1];
    if (pipe2(pair, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int output = pair[0], their_output = pair[1];

    encryption->value_size = size;
    if ((r = fd_write_all(input, value, size)) < 0 ||
        (r = timer_set(event, &encryption->timer, PATIENCE_USEC, on_overdue, encryption)) < 0 ||
        (r = sd_event_add_io(event, &encryption->output, output, EPOLLIN, on_output, encryption)) < 0)
        return r;
    (void) sd_event_source_set_io_fd_own(encryption->output, TAKE_FD(output) >= 0);
    return start_unit(encryption, bus, credential, their_input, their_output);
}
