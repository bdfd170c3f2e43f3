/* The records of inspected requests. They are made from what the task sent, which holds placeholders and no value. */

#include "gate/warden.h"

static bool logs_queries(const Exchange *exchange) {
    return exchange->session->proxy->egress->log_query_strings;
}

void describe_request(const Exchange *exchange, Buffer *buffer) {
    buffer_printf(buffer, "%s ", isempty(exchange->method) ? "a request to" : exchange->method);
    request_append_url(exchange, logs_queries(exchange), buffer);
}

void record_request(Record *record, const Exchange *exchange) {
    const char *uri = buffer_data(&exchange->uri);
    const Session *session = exchange->session;

    record_text(record, "CORDON_HOST", session->target.host);
    record_number(record, "CORDON_PORT", session->target.port);
    record_text(record, "CORDON_SCHEME", session_is_tls(session) ? "https" : "http");
    if (!isempty(exchange->method))
        record_text(record, "CORDON_METHOD", exchange->method);
    if (!isempty(uri))
        record_bytes(record, "CORDON_PATH", uri, strcspn(uri, "?"));
    if (logs_queries(exchange) && strchr(uri, '?'))
        record_text(record, "CORDON_QUERY", uri_query(uri));
}

/* What a person has approved cannot come in floods, and is never left out. */
static bool is_approved(const Exchange *exchange) {
    return exchange->was_held && verdict_allows(&exchange->verdict);
}

static void write_request(Record *record, const Exchange *exchange, const Verdict *verdict) {
    const Warden *warden = warden_of(exchange->session);
    Address address = intercept_address(exchange->session);

    record_request(record, exchange);
    if (address.family)
        record_text(record, "CORDON_ADDRESS", address_format(&address).text);
    if (exchange->question > 0)
        buffer_printf(&record->fields, "CORDON_REQUEST=%s-%llu\n", warden->task,
                      (unsigned long long) exchange->question);
    record_verdict(record, verdict_allows(verdict), verdict->rule);
    record_text(record, "CORDON_REASON", reason_name(verdict->reason));
    (is_approved(exchange) ? report_write_always : report_write)(&warden->gate->reporter, record,
                                                                 exchange->session->target.origin);
}

static bool may_record(const Exchange *exchange, Allowance *allowance) {
    return is_approved(exchange) || report_may_record(&warden_of(exchange->session)->gate->reporter, allowance);
}

/* It is no trespass to ask what the profile foresaw, to do too much at once, or not to trust the gate's authority. */
static bool may_alarm(const Gate *gate, const Session *session, const Verdict *verdict) {
    const uint64_t *used = gate->used, *limit = gate->limits.of;

    if (verdict->reason == REASON_LIMIT)
        return used[LIMIT_BYTES_SENT] >= limit[LIMIT_BYTES_SENT] ||
               used[LIMIT_BYTES_RECEIVED] >= limit[LIMIT_BYTES_RECEIVED] ||
               used[LIMIT_CONNECTIONS] >= limit[LIMIT_CONNECTIONS];
    return verdict->reason != REASON_NOT_APPROVED &&
           (verdict->reason != REASON_PROTOCOL || session->version != VERSION_UNKNOWN);
}

void report_request_refused(const Session *session, const Exchange *exchange, const Verdict *verdict) {
    Gate *gate = warden_of(session)->gate;
    AUTO(buffer_done) Buffer request = {0};
    Attempt attempt = {.protocol = session_is_tls(session) ? "tls"
                                   : session->version      ? "http"
                                                           : "tcp",
                       .target = &session->target,
                       .address = intercept_address(session),
                       .verdict = verdict};

    bool is_alarm = may_alarm(gate, session, verdict) && egress_is_alarm(&gate->egress, &session->target);
    if (!exchange) {
        report_refusal(&gate->reporter, &attempt, is_alarm);
        return;
    }

    describe_request(exchange, &request);
    if (may_record(exchange, &gate->reporter.refusals)) {
        Record record = record_new(AUDIT_HTTP, "Blocked %s: %s.", buffer_data(&request), verdict->rule);
        write_request(&record, exchange, verdict);
    }
    if (exchange->refused_secret && may_record(exchange, &gate->reporter.refusals)) {
        const char *name = exchange->refused_secret->grant->name;
        Record record =
            record_new(AUDIT_SECRET, "Kept the secret %s from %s: %s.", name, buffer_data(&request), verdict->rule);
        record_text(&record, "CORDON_SECRET", name);
        write_request(&record, exchange, verdict);
    }
    report_to_keeper(&gate->reporter, &attempt, is_alarm);
}

void report_request_answered(const Exchange *exchange, unsigned status, const char *failure) {
    AUTO(buffer_done) Buffer request = {0};

    if (!may_record(exchange, &warden_of(exchange->session)->gate->reporter.requests))
        return;
    describe_request(exchange, &request);
    Record record = failure ? record_new(AUDIT_HTTP, "%s got no response: %s.", buffer_data(&request), failure)
                            : record_new(AUDIT_HTTP, "%s got status %u.", buffer_data(&request), status);
    if (!failure)
        record_number(&record, "CORDON_STATUS", status);
    record_text(&record, "CORDON_ERROR", failure);
    write_request(&record, exchange, &exchange->verdict);
}

void report_secret_used(const Exchange *exchange, const Grant *grant) {
    AUTO(buffer_done) Buffer request = {0};

    if (!may_record(exchange, &warden_of(exchange->session)->gate->reporter.secrets))
        return;
    describe_request(exchange, &request);
    Record record = record_new(AUDIT_SECRET, "Sent the secret %s with %s.", grant->name, buffer_data(&request));
    record_text(&record, "CORDON_SECRET", grant->name);
    record_text(&record, "CORDON_RESULT", "sent");
    write_request(&record, exchange, &exchange->verdict);
}

void report_secret_changed(Warden *warden, const Grant *grant, const char *result) {
    Record record =
        record_new(AUDIT_SECRET, "The secret %s %s %s.", grant->name, streq(result, "expired") ? "has" : "was", result);

    record_text(&record, "CORDON_SECRET", grant->name);
    record_text(&record, "CORDON_RESULT", result);
    journal_write(warden->gate->reporter.journal, &record);
}
