#include "trail/judge.h"

#include <errno.h>
#include <stdio.h>

#include "audit/recording.h"
#include "policy/name.h"

/* Of a writer's gaps, those that records sent again may still fill. */
#define HOLES_MAX 32

/* A gate reads what tasks and servers send it. If that takes it over, it still cannot speak for the keeper. */
static bool is_gates_event(const char *event) {
    static const char *const events[] = {"dns", "connect", "http", "secret", "approval", "limit", "lost"};

    for (size_t i = 0; i < ELEMENTSOF(events); i++)
        if (streq(event, events[i]))
            return true;
    return false;
}

/* journald looks the unit up later, and finds none for a process that has exited. */
static bool may_be_gates_unit(const Envelope *envelope) {
    char unit[2 * sizeof(Word)];

    snprintf(unit, sizeof(unit), "cordon-gate-%s.service", envelope->task.text);
    return isempty(envelope->unit.text) || streq(envelope->unit.text, unit);
}

static const char *writer_of(const json_t *task, const Envelope *envelope) {
    const char *event = envelope->event.text;

    if (!task || !member_is(task, "boot", envelope->boot.text) || streq(event, "start") || streq(event, "stop"))
        return NULL;
    if (member_is(task, "keeper_uid", envelope->uid.text) && member_is(task, "keeper_pid", envelope->pid.text))
        return streq(envelope->identifier.text, RECORDING_IDENTIFIER) ? "recorder" : "keeper";
    if (!member_is(task, "gate_uid", envelope->uid.text) || !is_gates_event(event))
        return NULL;

    /* Start records of cordon 0.1 do not give the gate's PID. */
    bool is_gate =
        member_is(task, "gate_pid", "") ? may_be_gates_unit(envelope) : member_is(task, "gate_pid", envelope->pid.text);
    return is_gate ? "gate" : NULL;
}

/* Holes are ranges, "from" and "to" included. Returns whether one had that number, which it then no longer has. */
static bool fill_hole(json_t *holes, uint64_t number) {
    for (size_t i = 0; i < json_array_size(holes); i++) {
        json_t *hole = json_array_get(holes, i);

        /* A writer sends again in order, so what lies below will not come any more. */
        if (number >= member_number(hole, "from") && number <= member_number(hole, "to"))
            return json_object_set_new(hole, "from", json_quantity(number + 1)) == 0;
    }
    return false;
}

/* A writer numbers its records, and sends those again that journald may have dropped as it died. */
static int check_sequence(const Judge *judge, json_t *task, const Envelope *envelope, Judgement *judgement) {
    uint64_t number = word_number(&envelope->sequence, 0);
    json_t *writer = member_object(task, judgement->writer);
    if (!writer)
        return -ENOMEM;

    uint64_t last = member_count(writer, "last", 0);
    json_t *holes = json_object_get(writer, "holes");
    if (number <= last) {
        judgement->shown = number == 0 || fill_hole(holes, number);
        return 0;
    }

    bool counted = !judge->skipping && (last > 0 || !json_object_get(task, "resumed"));
    if (counted && number > last + 1) {
        judgement->missing = number - last - 1;
        if (!holes && json_object_set_new(writer, "holes", holes = json_array()) < 0)
            return -ENOMEM;
        if (json_array_size(holes) >= HOLES_MAX)
            json_array_remove(holes, 0);
        if (json_array_append_new(
                holes, json_pack("{s:o,s:o}", "from", json_quantity(last + 1), "to", json_quantity(number - 1))) < 0)
            return -ENOMEM;
    }
    return json_object_set_new(writer, "last", json_quantity(number)) < 0 ? -ENOMEM : 0;
}

static int open_task(Judge *judge, const Envelope *bound, const Word *keeper_pid) {
    json_t *task = json_pack("{s:s,s:s,s:s,s:s,s:s,s:s}", "boot", bound->boot.text, "owner", bound->owner_uid.text,
                             "keeper_uid", bound->keeper_uid.text, "keeper_pid", keeper_pid->text, "gate_uid",
                             bound->gate_uid.text, "gate_pid", bound->gate_pid.text);

    return json_object_set_new(judge->tasks, bound->task.text, task) < 0 ? -ENOMEM : 0;
}

/* Any user can have sudo write to a descriptor of theirs while its real UID is 0. Its real GID is then still theirs. */
static bool is_from_root(const Envelope *envelope) {
    return streq(envelope->uid.text, "0") && word_number(&envelope->gid, 0) == 0;
}

static bool is_roots_bound(const Envelope *envelope) {
    return is_from_root(envelope) && streq(envelope->transport.text, "journal") &&
           task_id_is_valid(envelope->task.text);
}

int judge_look_ahead(Judge *judge, json_t *started, const Envelope *envelope) {
    const char *id = envelope->task.text;

    if (!is_roots_bound(envelope))
        return 0;
    if (streq(envelope->event.text, "start"))
        return json_object_set_new(started, id, json_true()) < 0 ? -ENOMEM : 0;
    if (!streq(envelope->event.text, "stop") || json_object_del(started, id) == 0 ||
        json_object_get(judge->tasks, id) || isempty(envelope->keeper_pid.text))
        return 0;
    return open_task(judge, envelope, &envelope->keeper_pid);
}

static int judge_roots(Judge *judge, const json_t *task, const Envelope *envelope, Judgement *judgement) {
    const char *id = envelope->task.text;

    if (isempty(id))
        return 0;
    if (streq(envelope->event.text, "stop"))
        json_object_del(judge->tasks, id);
    if (!streq(envelope->event.text, "start"))
        return 0;
    if (task) {
        judgement->shown = false;
        return 0;
    }
    return open_task(judge, envelope, isempty(envelope->keeper_pid.text) ? &envelope->pid : &envelope->keeper_pid);
}

int judge_entry(Judge *judge, const Envelope *envelope, Judgement *ret) {
    const char *id = envelope->task.text;
    json_t *task = json_object_get(judge->tasks, id);
    bool is_roots = is_from_root(envelope);
    Judgement judgement = {0};
    int r = 0;

    if (streq(envelope->transport.text, "journal") && !isempty(envelope->uid.text) && !isempty(envelope->pid.text) &&
        !isempty(envelope->event.text) && (isempty(id) || task_id_is_valid(id)))
        judgement.writer = is_roots ? "root" : writer_of(task, envelope);

    if (judgement.writer) {
        judgement.shown = true;
        judgement.owner = task ? member_count(task, "owner", UNLIMITED) : word_number(&envelope->owner_uid, UNLIMITED);
        r = is_roots ? judge_roots(judge, task, envelope, &judgement)
                     : check_sequence(judge, task, envelope, &judgement);
    }
    if (r < 0)
        return r;

    if (judge->viewer != VIEWER_ALL && judgement.owner != judge->viewer)
        judgement.shown = false;
    if (judgement.shown && streq(envelope->event.text, "gate-exit"))
        json_object_del(task, "gate_uid");
    *ret = judgement;
    return 0;
}

void judge_resume(Judge *judge) {
    const char *id;
    json_t *task;

    json_object_foreach(judge->tasks, id, task)(void) json_object_set_new(task, "resumed", json_true());
}

void judge_forget_other_boots(Judge *judge, const char *boot) {
    const char *id;
    json_t *task;
    void *next;

    json_object_foreach_safe(judge->tasks, next, id, task) if (!member_is(task, "boot", boot))
        json_object_del(judge->tasks, id);
}
