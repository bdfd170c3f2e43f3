#include "gate/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define RECORDS_BURST 20000
#define RECORDS_PER_SECOND 200
#define QUEUE_MAX (8 * MIB)
#define NOTICES_BURST 256
#define NOTICES_PER_SECOND 10
/* Of messages that a keeper has not read. */
#define NOTICES_BACKLOG_MAX (1 * MIB)

static void report_overrun(void *userdata) {
    Reporter *reporter = userdata;
    const char *cause = journal_overrun(reporter->journal);

    if (!cause || reporter->overrun_reported)
        return;

    Draft draft = draft_new(MESSAGE_OVERRUN, 0);
    draft_text(&draft, FIELD_MESSAGE, cause);
    reporter->overrun_reported = link_send(reporter->keeper, &draft) >= 0;
}

void report_guard(Reporter *reporter, const Message *spec) {
    Limits limits = limits_from_message(spec);

    reporter->level = audit_level_of(spec);
    journal_guard(reporter->journal, &(JournalTerms){.records_max = limits.of[LIMIT_AUDIT_RECORDS],
                                                     .bytes_max = limits.of[LIMIT_AUDIT_SIZE],
                                                     .queue_max = QUEUE_MAX,
                                                     .is_strict = reporter->level == AUDIT_LEVEL_STRICT,
                                                     .on_turn = report_overrun,
                                                     .userdata = reporter});
}

void report_write_always(Reporter *reporter, Record *record, Origin origin) {
    if (origin.process > 0)
        record_number(record, "CORDON_PROCESS", origin.process);
    if (origin.handle > 0)
        record_number(record, "CORDON_HANDLE", origin.handle);
    journal_write(reporter->journal, record);
}

/* Look-ups of names that are not allowed are harmless and many, and must not use up the room for refusals. */
void report_write(Reporter *reporter, Record *record, Origin origin) {
    record->portion = record->priority <= LOG_WARNING && record->event != AUDIT_DNS ? PORTION_BLOCKED : PORTION_NETWORK;
    report_write_always(reporter, record, origin);
}

bool report_may_record(Reporter *reporter, Allowance *allowance) {
    if (reporter->level == AUDIT_LEVEL_STRICT || allowance_take(allowance, RECORDS_BURST, RECORDS_PER_SECOND))
        return true;
    journal_count_lost(reporter->journal, LOSS_RATE, 1);
    return false;
}

static void add_verdict(Record *record, const Verdict *verdict) {
    record_verdict(record, verdict_allows(verdict), verdict->rule);
    record_text(record, "CORDON_REASON", reason_name(verdict->reason));
}

static void add_attempt(Record *record, const Attempt *attempt) {
    record_text(record, "CORDON_HOST", attempt->target->host);
    if (attempt->target->port > 0)
        record_number(record, "CORDON_PORT", attempt->target->port);
    record_text(record, "CORDON_PROTOCOL", attempt->protocol);
    if (attempt->address.family)
        record_text(record, "CORDON_ADDRESS", address_format(&attempt->address).text);
    if (attempt->has_ech)
        record_number(record, "CORDON_ECH", 1);
    add_verdict(record, attempt->verdict);
}

Sentence sentence_blocked(const Attempt *attempt) {
    Sentence sentence;

    snprintf(sentence.text, sizeof(sentence.text), "blocked %s: %s", target_format(attempt->target).text,
             attempt->verdict->rule);
    return sentence;
}

void report_lookup(Reporter *reporter, Origin origin, const char *name, size_t size, const char *type,
                   const Address *address, const Verdict *verdict) {
    AUTO(buffer_done) Buffer escaped = {0};

    if (!report_may_record(reporter, &reporter->lookups))
        return;

    text_append_escaped(&escaped, name, size);
    const char *host = size > 0 ? buffer_data(&escaped) : ".";
    Record record = record_new(
        AUDIT_DNS, "Looked up %s (%s)%s%s.", host, type,
        verdict_allows(verdict) ? "" : ", which is not allowed: ", verdict_allows(verdict) ? "" : verdict->rule);
    record_text(&record, "CORDON_HOST", host);
    record_text(&record, "CORDON_QUERY_TYPE", type);
    if (address)
        record_text(&record, "CORDON_ANSWER", address_format(address).text);
    add_verdict(&record, verdict);
    report_write(reporter, &record, origin);
}

void report_connection(Reporter *reporter, const Attempt *attempt, const Traffic *traffic) {
    TargetText target = target_format(attempt->target);
    bool is_open = streq(traffic->result, "open");
    Record record;

    if (!report_may_record(reporter, &reporter->connections))
        return;

    if (traffic->failure)
        record = record_new(AUDIT_CONNECT, "Could not reach %s: %s.", target.text, traffic->failure);
    else if (is_open)
        record = record_new(AUDIT_CONNECT, "Connected to %s, and the connection is still open.", target.text);
    else
        record = record_new(AUDIT_CONNECT, "Connected to %s, sent %" PRIu64 " bytes and received %" PRIu64 ".",
                            target.text, traffic->sent, traffic->received);
    add_attempt(&record, attempt);
    record_text(&record, "CORDON_RESULT", traffic->result);
    record_text(&record, "CORDON_ERROR", traffic->failure);
    /* Only a connection's last record has its bytes, so that they add up. */
    if (!is_open) {
        record_number(&record, "CORDON_BYTES_SENT", traffic->sent);
        record_number(&record, "CORDON_BYTES_RECEIVED", traffic->received);
        record_number(&record, "CORDON_WALL_USEC", traffic->wall_usec);
    }
    report_write(reporter, &record, attempt->target->origin);
}

static void send_with_omitted(Reporter *reporter, Draft *draft) {
    if (reporter->omitted > 0)
        draft_number(draft, FIELD_OMITTED, reporter->omitted);
    reporter->omitted = 0;
    (void) link_send(reporter->keeper, draft);
}

void report_to_keeper(Reporter *reporter, const Attempt *attempt, bool is_alarm) {
    if (!allowance_take(is_alarm ? &reporter->alarms : &reporter->notices, NOTICES_BURST, NOTICES_PER_SECOND) ||
        link_stream(reporter->keeper)->out.size > NOTICES_BACKLOG_MAX) {
        reporter->omitted++;
        return;
    }

    Draft draft = draft_new(MESSAGE_DENIED, 0);
    draft_text(&draft, FIELD_HOST, attempt->target->host);
    draft_number(&draft, FIELD_PORT, attempt->target->port);
    draft_text(&draft, FIELD_RULE, attempt->verdict->rule);
    draft_text(&draft, FIELD_MESSAGE, sentence_blocked(attempt).text);
    if (is_alarm)
        draft_number(&draft, FIELD_ALARM, 1);
    send_with_omitted(reporter, &draft);
}

void report_refusal(Reporter *reporter, const Attempt *attempt, bool is_alarm) {
    Sentence sentence = sentence_blocked(attempt);

    /* The record comes first, since the keeper may end the task over this. */
    if (report_may_record(reporter, attempt->is_packet ? &reporter->packets : &reporter->refusals)) {
        Record record = record_new(AUDIT_CONNECT, "B%s.", sentence.text + 1);
        add_attempt(&record, attempt);
        report_write(reporter, &record, attempt->target->origin);
    }
    report_to_keeper(reporter, attempt, is_alarm);
}

Verdict report_limit(Reporter *reporter, const Limits *limits, Limit limit) {
    const LimitInfo *info = &limit_info[limit];
    QuantityText value = quantity_format(info->quantity, limits->of[limit]);

    if (!reporter->limit_reported[limit]) {
        Record record = record_new(AUDIT_LIMIT, "Reached the %s limit, %s=%s.", info->noun, info->key, value.text);
        record_text(&record, "CORDON_LIMIT", info->key);
        record_number(&record, "CORDON_LIMIT_VALUE", limits->of[limit]);
        journal_write(reporter->journal, &record);
        reporter->limit_reported[limit] = true;
    }
    return verdict_new(REASON_LIMIT, "the %s limit is reached, %s=%s", info->noun, info->key, value.text);
}

void report_synced(Reporter *reporter, uint64_t id) {
    Draft draft = draft_new(MESSAGE_REPLY, id);

    journal_report_losses(reporter->journal);
    report_overrun(reporter);
    /* One command's flood should not leave the next one unexplained. */
    reporter->notices = reporter->alarms = (Allowance){0};
    send_with_omitted(reporter, &draft);
}
