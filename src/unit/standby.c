#include "unit/standby.h"

#include "policy/egress.h"
#include "policy/grant.h"
#include "policy/tier.h"

typedef enum Part {
    PART_SHAPE,
    PART_CLAIM,
    PART_RULE,  /* of the claim, unless the gate inspects: that one has prepared for its rules */
    PART_OWN,   /* each standby has its own */
    PART_NEVER, /* an order that has it starts cold */
} Part;

static const Part parts[FIELD_COUNT] = {
    [FIELD_NAME] = PART_CLAIM,
    [FIELD_AGENT] = PART_CLAIM,
    [FIELD_LABEL] = PART_CLAIM,
    [FIELD_BOUND_TO] = PART_CLAIM,
    [FIELD_ONE_SHOT] = PART_CLAIM,
    [FIELD_REQUEST] = PART_CLAIM,
    [FIELD_CAPACITY_WAIT] = PART_CLAIM,
    [FIELD_PAST_CEILING] = PART_CLAIM,
    [FIELD_ENVIRONMENT] = PART_CLAIM,
    [FIELD_LIMITS] = PART_CLAIM,
    [FIELD_ORDER] = PART_CLAIM,
    [FIELD_ORDERED] = PART_CLAIM,
    [FIELD_OPTION_ALLOW] = PART_RULE,
    [FIELD_OPTION_DENY] = PART_RULE,
    [FIELD_TASK] = PART_OWN,
    [FIELD_FIRST_CPU] = PART_OWN,
    [FIELD_GRANT_PLACEHOLDER] = PART_OWN,
    /* A standby would keep others from a volume, miss a path that is replaced, and use up a token's life. */
    [FIELD_VOLUME] = PART_NEVER,
    [FIELD_READ_ONLY_PATH] = PART_NEVER,
    [FIELD_GRANT_MINT] = PART_NEVER,
    [FIELD_PARENT_TASK] = PART_NEVER,
    /* Nor could it move to the job's slice. */
    [FIELD_BATCH_JOB] = PART_NEVER,
};

bool spec_is_standby(const Message *spec) {
    return message_value(spec, FIELD_STANDBY).data;
}

static Limits profile_limits(const Message *order) {
    return limits_from_value(message_value(order, FIELD_PROFILE_LIMITS));
}

bool standby_suits(const Message *order) {
    if (message_number(order, FIELD_POOL_SIZE, 0) == 0)
        return false;
    FIELD_FOREACH (value, order)
        if (parts[value.field] == PART_NEVER)
            return false;
    /* One large task must not have several more of its size reserved. */
    return limits_from_message(order).of[LIMIT_SCRATCH] == profile_limits(order).of[LIMIT_SCRATCH];
}

/* Whether a standby that has the profile's value can be given the order's. */
static bool can_change(const Message *order, Limit limit, const Limits *from, const Limits *to) {
    bool is_resizable = tier_info[tier_of(order)].is_resizable;

    switch (limit) {
    case LIMIT_IDLE:
    case LIMIT_COMMANDS:
    case LIMIT_CONNECTIONS:
    case LIMIT_BYTES_SENT:
    case LIMIT_BYTES_RECEIVED:
    case LIMIT_APPROVAL:
        return true;
    case LIMIT_RUNTIME: /* The unit's RuntimeMaxSec= allows for these two, and is fixed. */
    case LIMIT_COLLECT:
        return to->of[limit] <= from->of[limit];
    case LIMIT_CPU: /* The watcher's ring and the affinity go by the count. */
        return is_resizable && limits_cpu_count(from) == limits_cpu_count(to);
    case LIMIT_MEMORY:
    case LIMIT_PROCESSES:
    case LIMIT_READ_BANDWIDTH:
    case LIMIT_WRITE_BANDWIDTH:
    case LIMIT_READ_IOPS:
    case LIMIT_WRITE_IOPS:
        return is_resizable;
    default:
        return false;
    }
}

static Draft take_part(const Message *order, MessageType type, Part wanted) {
    Part of_rules = egress_needs_inspection(order) ? PART_SHAPE : PART_CLAIM;
    Draft draft = draft_new(type, 0);

    FIELD_FOREACH (value, order)
        if ((parts[value.field] == PART_RULE ? of_rules : parts[value.field]) == wanted)
            draft_bytes(&draft, value.field, value.data, value.size);
    return draft;
}

Draft standby_shape(const Message *order) {
    Limits usual = profile_limits(order), wanted = limits_from_message(order), built;
    Draft draft = take_part(order, MESSAGE_SPEC, PART_SHAPE);

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        built.of[limit] = can_change(order, limit, &usual, &wanted) ? usual.of[limit] : wanted.of[limit];
    limits_to_draft(&built, &draft);
    return draft;
}

Draft standby_claim(const Message *order) {
    return take_part(order, MESSAGE_CLAIM, PART_CLAIM);
}

int standby_add_shape(Draft *spec, const Message *shape, Error *error) {
    int r = 0;

    FIELD_FOREACH (value, shape) {
        draft_bytes(spec, value.field, value.data, value.size);
        if (r >= 0 && value.field == FIELD_GRANT_VARIABLE)
            r = grant_draw_placeholder(value.data, spec, error);
    }
    return r;
}

int standby_merge(const Message *standby, const Message *claim, Spec *ret) {
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    FIELD_FOREACH (value, standby)
        if (value.field != FIELD_STANDBY && parts[value.field] != PART_CLAIM)
            draft_bytes(&draft, value.field, value.data, value.size);
    FIELD_FOREACH (value, claim)
        draft_bytes(&draft, value.field, value.data, value.size);
    /* These are the placeholders that its gate knows. They come last, and so replace the order's. */
    draft_copy(&draft, standby, FIELD_ENVIRONMENT);
    draft_number(&draft, FIELD_WARM, true);
    return spec_from_draft(&draft, ret);
}
