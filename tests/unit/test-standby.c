#include "policy/limit.h"
#include "policy/share.h"
#include "unit.h"
#include "unit/standby.h"

#define ID "0123456789ab"

static Draft order_with(const char *isolation, Limit limit, uint64_t value) {
    Draft draft = draft_new(MESSAGE_SPEC, 0);
    Limits limits = limits_default();

    draft_text(&draft, FIELD_TASK, "ba9876543210");
    draft_text(&draft, FIELD_ISOLATION, isolation);
    draft_number(&draft, FIELD_POOL_SIZE, 2);
    limits_to_field(&limits, &draft, FIELD_PROFILE_LIMITS);
    if (limit < LIMIT_COUNT)
        limits.of[limit] = value;
    limits_to_draft(&limits, &draft);
    return draft;
}

static Draft order_plain(void) {
    return order_with("native", LIMIT_COUNT, 0);
}

static Draft order_plus(Field field, const char *text) {
    Draft draft = order_plain();

    draft_text(&draft, field, text);
    return draft;
}

static Message view(Draft *draft) {
    Message message;

    assert_int_equal(draft_seal(draft, 0), 0);
    assert_true(message_parse(buffer_data(&draft->buffer), draft->buffer.size, MESSAGE_SIZE_MAX, &message) > 0);
    return message;
}

/* These take over their Drafts. */
static Draft part_of(Draft order, Draft (*take)(const Message *order)) {
    Message message = view(&order);
    Draft part = take(&message);

    draft_done(&order);
    return part;
}

static bool share_a_pool(Draft first, Draft second) {
    AUTO(draft_done) Draft a = part_of(first, standby_shape), b = part_of(second, standby_shape);

    return a.buffer.size == b.buffer.size && memcmp(buffer_data(&a.buffer), buffer_data(&b.buffer), a.buffer.size) == 0;
}

static bool suits(Draft order) {
    Message message = view(&order);
    bool result = standby_suits(&message);

    draft_done(&order);
    return result;
}

static void who_a_task_is_makes_no_difference_to_its_pool(void **state) {
    const Field fields[] = {FIELD_NAME, FIELD_AGENT, FIELD_LABEL, FIELD_ENVIRONMENT, FIELD_BOUND_TO, FIELD_REQUEST};

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        assert_true(share_a_pool(order_plain(), order_plus(fields[i], "a=b")));
    assert_true(share_a_pool(order_plain(), order_plus(FIELD_OPTION_ALLOW, "example.org")));
}

static void what_is_built_in_does(void **state) {
    const Field fields[] = {FIELD_OWNER, FIELD_PROFILE, FIELD_IMAGE_DIGEST, FIELD_TASK_FILTER, FIELD_ALLOW};

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        assert_false(share_a_pool(order_plain(), order_plus(fields[i], "other")));
    assert_false(share_a_pool(order_plain(), order_plus(FIELD_OPTION_ALLOW, "GET https://example.org/a")));
    assert_false(share_a_pool(order_plain(), order_with("gvisor", LIMIT_COUNT, 0)));
}

static void only_a_limit_that_can_change_is_left_to_the_claim(void **state) {
    const struct {
        const char *isolation;
        Limit limit;
        uint64_t value;
        bool changes;
    } cases[] = {
        {"native", LIMIT_MEMORY, 4 * GIB, true},
        {"gvisor", LIMIT_MEMORY, 4 * GIB, false},
        {"microvm", LIMIT_PROCESSES, 10, false},
        {"native", LIMIT_CPU, 50, true},
        {"native", LIMIT_CPU, 200, false},
        {"native", LIMIT_DESCRIPTORS, 100, false},
        {"gvisor", LIMIT_RUNTIME, USEC_PER_SEC, true},
        {"native", LIMIT_RUNTIME, USEC_PER_DAY, false},
        {"native", LIMIT_COLLECT, USEC_PER_SEC, true},
        {"native", LIMIT_COLLECT, USEC_PER_DAY, false},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_int_equal(share_a_pool(order_with(cases[i].isolation, LIMIT_COUNT, 0),
                                      order_with(cases[i].isolation, cases[i].limit, cases[i].value)),
                         cases[i].changes);
}

static void some_tasks_always_start_cold(void **state) {
    const Field fields[] = {FIELD_VOLUME, FIELD_READ_ONLY_PATH, FIELD_GRANT_MINT, FIELD_PARENT_TASK};

    assert_true(suits(order_plain()));
    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        assert_false(suits(order_plus(fields[i], "x")));
    assert_false(suits(order_with("native", LIMIT_SCRATCH, GIB)));
}

static void a_claimed_task_has_the_orders_identity_and_its_own_placeholder(void **state) {
    Draft first = order_plus(FIELD_GRANT, "api"), second = order_with("native", LIMIT_MEMORY, 64 * MIB);

    draft_text(&first, FIELD_GRANT_VARIABLE, "TOKEN");
    draft_text(&first, FIELD_GRANT_PLACEHOLDER, "first");
    draft_text(&first, FIELD_ENVIRONMENT, "PRIVATE=first");
    draft_text(&first, FIELD_AGENT, "first");
    draft_text(&second, FIELD_NAME, "second");
    draft_text(&second, FIELD_ENVIRONMENT, "TOKEN=second");

    AUTO(draft_done) Draft shape = part_of(first, standby_shape), claim = part_of(second, standby_claim);
    AUTO(draft_done) Draft standby = draft_new(MESSAGE_SPEC, 0);
    AUTO(spec_done) Spec merged = {0};
    Message shaped = view(&shape), claimed = view(&claim);

    draft_text(&standby, FIELD_TASK, ID);
    draft_number(&standby, FIELD_STANDBY, USEC_PER_SEC);
    assert_int_equal(standby_add_shape(&standby, &shaped, &(Error){0}), 0);
    Message built = view(&standby);
    assert_true(spec_is_standby(&built));
    assert_int_equal(standby_merge(&built, &claimed, &merged), 0);

    const Message *spec = &merged.message;
    assert_false(spec_is_standby(spec));
    assert_string_equal(merged.id, ID);
    assert_string_equal(message_text(spec, FIELD_NAME), "second");
    assert_null(message_text(spec, FIELD_AGENT));
    assert_null(memmem(spec->body, spec->size, "first", strlen("first")));
    assert_int_equal(limits_from_message(spec).of[LIMIT_MEMORY], 64 * MIB);
    assert_string_equal(message_text(spec, FIELD_ENVIRONMENT),
                        name_format("TOKEN=%s", message_text(&built, FIELD_GRANT_PLACEHOLDER)).text);
}

static void pools_keep_no_task_out_of_a_share(void **state) {
    Share share = {.ceiling.of[RESOURCE_RUNNING] = 2, .used.of[RESOURCE_RUNNING] = 2};
    const Amounts one = {.of[RESOURCE_RUNNING] = 1};

    assert_int_equal(share_fit(&share, SCOPE_OWNER, &one, &(Error){0}), FIT_LATER);
    share.pooled = one;
    assert_int_equal(share_fit(&share, SCOPE_OWNER, &one, &(Error){0}), FIT_NOW);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(who_a_task_is_makes_no_difference_to_its_pool),
        cmocka_unit_test(what_is_built_in_does),
        cmocka_unit_test(only_a_limit_that_can_change_is_left_to_the_claim),
        cmocka_unit_test(some_tasks_always_start_cold),
        cmocka_unit_test(a_claimed_task_has_the_orders_identity_and_its_own_placeholder),
        cmocka_unit_test(pools_keep_no_task_out_of_a_share),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
