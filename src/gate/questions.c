/* Requests and connections that wait for a person. cordond shows them and brings the decision. Only a decision that
 * says yes lets one through: a time-out, a lost cordond and a full queue all mean no. */

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/timer.h"
#include "gate/warden.h"

#define QUESTIONS_MAX 64
/* A task can ask and give up at will, and each time cordond tells the whole bus. */
#define QUESTIONS_BURST 128
#define QUESTIONS_PER_SECOND 2
#define PREVIEW_MAX (8 * KIB)
/* Of all that is shown. A request that would need more is refused, since a part left out could be the one that counts.
 */
#define QUESTION_SIZE_MAX (64 * KIB)
/* Of messages that cordond has not read. */
#define BACKLOG_MAX (8 * MIB)

struct Question {
    TAILQ_ENTRY(Question) link;
    Warden *warden;
    uint64_t number;
    Target target;
    Verdict verdict; /* that asks */
    sd_event_source *timer;

    Exchange *exchange; /* or else a connection: */
    int fd;
    sd_event_source *source;
};

/* An approval for the rest of the task. */
struct Permit {
    TAILQ_ENTRY(Permit) link;
    Target target;
    Verdict verdict;
};

typedef struct Outcome {
    const char *result; /* CORDON_RESULT */
    const char *why;    /* completes "RULE, and " */
    const char *caller, *comment;
    bool is_approved;
} Outcome;

static bool permit_covers(const Permit *permit, const Target *target, const Verdict *verdict) {
    return permit->target.port == target->port && streq(permit->target.host, target->host) &&
           streq(permit->verdict.rule, verdict->rule);
}

static bool is_permitted(const Warden *warden, const Target *target, const Verdict *verdict) {
    const Permit *permit;

    TAILQ_FOREACH (permit, &warden->permits, link)
        if (permit_covers(permit, target, verdict))
            return true;
    return false;
}

bool question_is_approved(const Exchange *exchange) {
    return is_permitted(warden_of(exchange->session), &exchange->session->target, &exchange->verdict);
}

typedef struct Digest {
    char text[2 * EVP_MAX_MD_SIZE + 1];
} Digest;

static Digest digest_of(const Buffer *body) {
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    Digest digest = {""};

    (void) EVP_Digest(buffer_data(body), body->size, sum, &size, EVP_sha256(), NULL);
    for (size_t i = 0; i < size; i++)
        snprintf(digest.text + 2 * i, 3, "%02x", sum[i]);
    return digest;
}

/* Without an outcome, it is the record of the asking. */
static void record(const Question *question, const Outcome *outcome, const char *digest) {
    Reporter *reporter = &question->warden->gate->reporter;
    AUTO(buffer_done) Buffer subject = {0}, id = {0};

    if ((!outcome || !outcome->caller) && !report_may_record(reporter, &reporter->questions))
        return;
    if (question->exchange)
        describe_request(question->exchange, &subject);
    else
        buffer_printf(&subject, "a connection to %s", target_format(&question->target).text);
    buffer_printf(&id, "%s-%" PRIu64, question->warden->task, question->number);

    Record record = record_new(AUDIT_APPROVAL, "%s %s%s%s.", outcome ? "Held" : "Asked for approval of",
                               buffer_data(&subject), outcome ? ", and " : "", outcome ? outcome->why : "");
    record_text(&record, "CORDON_REQUEST", buffer_data(&id));
    record_text(&record, "CORDON_SHA256", digest);
    if (question->exchange)
        record_request(&record, question->exchange);
    else {
        record_text(&record, "CORDON_HOST", question->target.host);
        record_number(&record, "CORDON_PORT", question->target.port);
    }

    if (outcome) {
        record_verdict(&record, outcome->is_approved, question->verdict.rule);
        record_text(&record, "CORDON_RESULT", outcome->result);
        record_text(&record, "CORDON_CALLER", outcome->caller);
        record_text(&record, "CORDON_REASON", outcome->comment ?: outcome->caller ? NULL : outcome->why);
    } else {
        record_text(&record, "CORDON_VERDICT", "ask");
        record_text(&record, "CORDON_RULE", question->verdict.rule);
    }
    (outcome && outcome->caller ? report_write_always : report_write)(reporter, &record, question->target.origin);
}

static void question_free(Question *question) {
    TAILQ_REMOVE(&question->warden->questions, question, link);
    question->warden->question_count--;
    sd_event_source_disable_unref(question->timer);
    sd_event_source_disable_unref(question->source);
    fd_close(question->fd);
    free(question);
}

static void tell_withdrawn(const Question *question) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_WITHDRAW, question->number);

    if (question->warden->control)
        (void) link_send(question->warden->control, &draft);
}

static void withdraw(Question *question) {
    tell_withdrawn(question);
    record(question, &(Outcome){"withdrawn", "the task gave up waiting"}, NULL);
    question_free(question);
}

static Verdict verdict_of(const Verdict *asking, const Outcome *outcome) {
    Verdict verdict = *asking;

    verdict.reason = REASON_ALLOWED;
    return outcome->is_approved ? verdict
                                : verdict_new(REASON_NOT_APPROVED, "%.300s, and %s", asking->rule, outcome->why);
}

/* Other Questions may come and go meanwhile. */
static void conclude(Question *question, const Outcome *outcome) {
    Verdict verdict = verdict_of(&question->verdict, outcome);
    Gate *gate = question->warden->gate;
    Exchange *exchange = question->exchange;
    Target target = question->target;
    int fd = TAKE_FD(question->fd);

    record(question, outcome, NULL);
    question_free(question);
    if (exchange) {
        exchange_decide(exchange, &verdict);
        intercept_advance(exchange->session);
    } else
        connection_start(gate, fd, &target, &verdict);
}

static int on_timeout(sd_event_source *source, uint64_t now, void *userdata) {
    Question *question = userdata;
    char why[128];

    snprintf(why, sizeof(why), "nobody answered within ApprovalTimeoutSec=%s",
             quantity_format(QUANTITY_TIME, question->warden->gate->limits.of[LIMIT_APPROVAL]).text);
    tell_withdrawn(question);
    conclude(question, &(Outcome){"timeout", why});
    return 0;
}

static int on_hang_up(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    withdraw(userdata);
    return 0;
}

static void append_lines(Buffer *buffer, const char *data, size_t size) {
    for (const char *end; (end = memchr(data, '\n', size)); size -= (size_t) (end + 1 - data), data = end + 1) {
        text_append_escaped(buffer, data, (size_t) (end - data));
        buffer_append_string(buffer, "\n");
    }
    text_append_escaped(buffer, data, size);
}

static void draft_lines(Draft *draft, Field field, const Buffer *text, size_t size) {
    AUTO(buffer_done) Buffer escaped = {0};

    append_lines(&escaped, buffer_data(text), size);
    draft_text(draft, field, buffer_data(&escaped));
    draft->buffer.failed |= escaped.failed || text->failed;
}

static void draft_request(Draft *draft, const Exchange *exchange, const char *digest) {
    AUTO(buffer_done) Buffer url = {0}, headers = {0};
    const Flow *request = &exchange->request;
    size_t shown = MIN(request->body.size, PREVIEW_MAX);

    request_append_url(exchange, true, &url);
    HEADERS_FOREACH (header, &request->headers)
        buffer_printf(&headers, "%s: %s\n", header.name, header.value);
    HEADERS_FOREACH (header, &request->trailers)
        buffer_printf(&headers, "%s (trailer): %s\n", header.name, header.value);
    if (shown < request->body.size)
        shown -= text_incomplete_tail(buffer_data(&request->body), shown);

    draft_text(draft, FIELD_METHOD, exchange->method);
    draft_lines(draft, FIELD_URL, &url, url.size);
    draft_lines(draft, FIELD_HEADERS, &headers, headers.size - (headers.size > 0));
    draft_lines(draft, FIELD_PREVIEW, &request->body, shown);
    draft_number(draft, FIELD_BYTES, request->body.size);
    draft_text(draft, FIELD_DIGEST, digest);
}

/* Returns NULL, or why it cannot ask. */
static const char *pose(Question *question, const char *digest) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_ASK, question->number);
    Warden *warden = question->warden;
    uint64_t timeout = warden->gate->limits.of[LIMIT_APPROVAL];

    draft_text(&draft, FIELD_HOST, question->target.host);
    draft_number(&draft, FIELD_PORT, question->target.port);
    draft_text(&draft, FIELD_RULE, question->verdict.rule);
    draft_number(&draft, FIELD_TIMEOUT, timeout);
    if (question->exchange)
        draft_request(&draft, question->exchange, digest);

    if (!warden->control || link_stream(warden->control)->out.size > BACKLOG_MAX)
        return "cordond is not there to ask anyone";
    if (warden->question_count > QUESTIONS_MAX)
        return "64 others already wait for approval";
    if (draft.buffer.size > QUESTION_SIZE_MAX)
        return "its URL and headers are too long to be shown for approval";
    if (!allowance_take(&warden->asking, QUESTIONS_BURST, QUESTIONS_PER_SECOND))
        return "the task asks for approval too often";
    if (timer_set(warden->gate->event, &question->timer, timeout, on_timeout, question) < 0 ||
        (question->fd >= 0 &&
         sd_event_add_io(warden->gate->event, &question->source, question->fd, EPOLLRDHUP, on_hang_up, question) < 0) ||
        link_send(warden->control, &draft) < 0)
        return "the gate is out of memory";
    return NULL;
}

/* Takes over the socket only if the verdict that it gives still asks. */
static Verdict ask(Warden *warden, const Target *target, const Verdict *verdict, Exchange *exchange, int fd) {
    Digest digest = exchange ? digest_of(&exchange->request.body) : (Digest){""};

    if (is_permitted(warden, target, verdict))
        return verdict_of(verdict, &(Outcome){.is_approved = true});
    Question *question = malloc(sizeof(Question));
    if (!question)
        return verdict_new(REASON_LIMIT, "the gate is out of memory");
    *question = (Question){{0}, warden, ++warden->last_question, *target, *verdict, .exchange = exchange, .fd = fd};
    TAILQ_INSERT_TAIL(&warden->questions, question, link);
    warden->question_count++;
    if (exchange)
        exchange->question = question->number;

    Outcome failure = {"unavailable", pose(question, digest.text)};
    record(question, failure.why ? &failure : NULL, exchange ? digest.text : NULL);
    if (!failure.why)
        return *verdict;
    question->fd = -1;
    question_free(question);
    return verdict_of(verdict, &failure);
}

Verdict question_ask(Exchange *exchange) {
    return ask(warden_of(exchange->session), &exchange->session->target, &exchange->verdict, exchange, -1);
}

void inspection_hold(Gate *gate, int fd, const Target *target, const Verdict *verdict) {
    Verdict answer = ask(gate->warden, target, verdict, NULL, fd);

    if (!verdict_asks(&answer))
        connection_start(gate, fd, target, &answer);
}

static Question *find(const Warden *warden, uint64_t number) {
    Question *question;

    TAILQ_FOREACH (question, &warden->questions, link)
        if (question->number == number)
            break;
    return question;
}

void question_withdraw(Exchange *exchange) {
    Question *question = find(warden_of(exchange->session), exchange->question);

    if (question)
        withdraw(question);
}

static Question *find_permitted(const Warden *warden) {
    Question *question;

    TAILQ_FOREACH (question, &warden->questions, link)
        if (is_permitted(warden, &question->target, &question->verdict))
            break;
    return question;
}

void questions_take_decision(Warden *warden, const Message *decision) {
    const char *caller = message_text(decision, FIELD_CALLER) ?: "someone";
    const char *comment = message_text(decision, FIELD_MESSAGE);
    bool is_approved = message_flag(decision, FIELD_APPROVED);
    AUTO(buffer_done) Buffer why = {0};

    /* The task may have given up a moment ago. */
    Question *question = find(warden, decision->id);
    if (question && question->exchange)
        intercept_advance(question->exchange->session);
    question = find(warden, decision->id);
    if (!question)
        return;

    /* A Permit is known by the verdict's text, and one that was cut could stand for other rules too. */
    bool is_whole = strlen(question->verdict.rule) < sizeof(question->verdict.rule) - 1;
    Permit *permit = is_approved && is_whole && message_flag(decision, FIELD_LASTING) ? malloc(sizeof(Permit)) : NULL;
    if (permit) {
        *permit = (Permit){.target = question->target, .verdict = question->verdict};
        TAILQ_INSERT_TAIL(&warden->permits, permit, link);
    }
    comment = isempty(comment) ? NULL : comment;
    buffer_printf(&why, "%s %s it%s%s", caller, is_approved ? "approved" : "denied",
                  permit ? " for the rest of the task" : "", comment ? ": " : "");
    text_append_escaped(&why, comment ?: "", strlen(comment ?: ""));

    Outcome outcome = {permit        ? "approved-for-task"
                       : is_approved ? "approved"
                                     : "denied",
                       buffer_data(&why), caller, comment, is_approved};
    conclude(question, &outcome);
    while (permit && (question = find_permitted(warden))) {
        tell_withdrawn(question);
        conclude(question, &outcome);
    }
}

void questions_deny_all(Warden *warden, const char *why) {
    while (!TAILQ_EMPTY(&warden->questions))
        conclude(TAILQ_FIRST(&warden->questions), &(Outcome){"unavailable", why});
}

void questions_close(Warden *warden) {
    TAILQ_FOREACH_SAFE (question, &warden->questions, link)
        withdraw(question);
    TAILQ_FOREACH_SAFE (permit, &warden->permits, link)
        free(permit);
}
