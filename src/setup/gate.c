#include "setup/gate.h"

#include "base/fd.h"
#include "policy/egress.h"
#include "setup/trust.h"
#include "unit/layout.h"

#define PATIENCE_USEC USEC_PER_MINUTE

int gate_open(Stream *ret, uint64_t *ret_launched, Error *error) {
    AUTO(stream_done) Stream startup = stream_new(UNIT_FD_STARTUP, KIB, true);
    Message message;

    int r = stream_receive(&startup, PATIENCE_USEC, &message);
    startup.fd = -1;
    if (r < 0 || startup.fds[0] < 0)
        return error_errno(error, r < 0 ? r : EBADMSG, "cannot get the gate's socket from cordond");
    *ret = stream_new(TAKE_FD(startup.fds[0]), 8 * KIB, false);
    *ret_launched = message_number(&message, FIELD_ORDERED, 0);
    return 0;
}

int gate_equip(Stream *gate, const Message *spec, Listeners *listeners, Error *error) {
    AUTO(draft_done) Draft policy = draft_new(MESSAGE_SPEC, 0), sockets = draft_new(MESSAGE_LISTENERS, 0);

    FIELD_FOREACH (value, spec)
        if (value.field != FIELD_ENVIRONMENT)
            draft_bytes(&policy, value.field, value.data, value.size);

    int r = 0;
    if (egress_needs_inspection(spec) && (r = layout_listen(message_text(spec, FIELD_TASK), RUNTIME_GATE)) >= 0)
        listeners->fds[listeners->count++] = r;
    if (r >= 0)
        r = stream_queue(gate, &policy, NULL, 0);
    if (r >= 0)
        r = stream_queue(gate, &sockets, listeners->fds, listeners->count);
    if (r >= 0)
        r = stream_flush(gate);
    listeners_done(listeners);
    return r < 0 ? error_errno(error, r, "cannot reach the gate") : 0;
}

int gate_await(Stream *gate, const Message *spec, struct ucred *ret, Error *error) {
    Message answer;

    int r = stream_flush_wait(gate, PATIENCE_USEC);
    if (r >= 0)
        r = stream_receive(gate, PATIENCE_USEC, &answer);
    if (r < 0)
        return error_errno(error, r, "the gate did not start");
    if (answer.type != MESSAGE_READY) {
        message_error(&answer, error);
        error_prefix(error, "the gate did not start");
        return -EIO;
    }
    *ret = (struct ucred){.pid = (pid_t) message_number(&answer, FIELD_GATE_PID, 0),
                          .uid = (uid_t) message_number(&answer, FIELD_UID, 0)};
    return egress_needs_inspection(spec) ? trust_install(spec, message_text(&answer, FIELD_CERTIFICATE) ?: "", error)
                                         : 0;
}
