#include "daemon/order.h"

#include <stdio.h>
#include <sys/random.h>

#include "base/strv.h"
#include "daemon/fork.h"
#include "daemon/image-store.h"
#include "daemon/restart.h"
#include "daemon/slurm.h"
#include "daemon/task.h"
#include "policy/access.h"
#include "policy/attachment.h"
#include "policy/audit-level.h"
#include "policy/egress.h"
#include "policy/name.h"
#include "policy/tier.h"

/* Each value is checked against those before it, and a task's are kept in /run for as long as it lives. */
#define USER_OPTIONS_SIZE_MAX MIB

typedef struct Order {
    Profile *profile;
    Limits usual, maximum; /* the profile's, before any option */
    char *name, *agent, **labels;
    bool is_run, bound;
    char *request;
    uint64_t patience; /* for capacity */
    Draft command;
    Draft options;      /* those that went into the profile, as fields for the spec */
    const Task *parent; /* of a fork */
    char *snapshot;
} Order;

static void order_done(Order *order) {
    profile_free(order->profile);
    free(order->name);
    free(order->agent);
    free(order->request);
    strv_free(order->labels);
    draft_done(&order->command);
    draft_done(&order->options);
    free(order->snapshot);
}

static int set_name(char **target, const char *what, const char *value, Error *error) {
    int r = name_check(what, value, error);
    if (r < 0)
        return r;

    free(*target);
    *target = strdup(value);
    return *target ? 0 : error_oom(error);
}

static int set_task_name(Order *order, const char *value, Error *error) {
    return set_name(&order->name, "task name", value, error);
}

static int set_agent(Order *order, const char *value, Error *error) {
    return set_name(&order->agent, "agent name", value, error);
}

static int add_label(Order *order, const char *value, Error *error) {
    int r = label_check(value, error);
    if (r < 0)
        return r;
    if (strv_assign(&order->labels, value) < 0)
        return error_oom(error);
    if (strv_length(order->labels) > LABELS_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "there are more than %d labels", LABELS_MAX);
    return 0;
}

static int set_bound(Order *order, const char *value, Error *error) {
    uint64_t bound = 0;

    if (order->is_run)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the task of Run is always bound to its caller");

    int r = quantity_parse(QUANTITY_BOOLEAN, value, &bound, error);
    order->bound = bound;
    return r;
}

static int set_request(Order *order, const char *value, Error *error) {
    if (order->is_run)
        draft_text(&order->command, FIELD_REQUEST, value);
    return set_name(&order->request, "request ID", value, error);
}

static int set_waiting(Order *order, const char *value, Error *error) {
    uint64_t waits = 0;

    int r = quantity_parse(QUANTITY_BOOLEAN, value, &waits, error);
    if (waits && order->patience == 0)
        order->patience = UNLIMITED;
    return r;
}

static int set_patience(Order *order, const char *value, Error *error) {
    return quantity_parse_within(QUANTITY_TIME, value, USEC_PER_MSEC, UNLIMITED, &order->patience, error);
}

static int set_pool(Order *order, const char *value, Error *error) {
    if (!streq(value, "0"))
        return error_set(error, ERROR_ABOVE_CEILING, "only a profile can set this, but 0 asks for a cold start");
    order->profile->pool_size = 0;
    return 0;
}

/* check_access() has seen to it, since it counts for the options before it too. */
static int skip_override(Order *order, const char *value, Error *error) {
    return 0;
}

static int set_snapshot(Order *order, const char *value, Error *error) {
    if (!order->parent)
        return error_set(error, ERROR_INVALID_ARGUMENT, "only a fork starts from a snapshot");
    return set_name(&order->snapshot, "snapshot name", value, error);
}

/* The options that are not profile keys. */
static const struct {
    const char *name;
    int (*set)(Order *order, const char *value, Error *error);
} own_options[] = {{"Name", set_task_name},
                   {"Agent", set_agent},
                   {"OverrideCeiling", skip_override},
                   {"Labels", add_label},
                   {"BindToCaller", set_bound},
                   {"RequestId", set_request},
                   {"WaitForCapacity", set_waiting},
                   {"CapacityWaitSec", set_patience},
                   {"WarmPool", set_pool},
                   {"Snapshot", set_snapshot}};

static int apply_value(Order *order, const Option *option, const char *value, Error *error) {
    char percentage[512];

    for (size_t i = 0; i < ELEMENTSOF(own_options); i++)
        if (streq(option->name, own_options[i].name))
            return own_options[i].set(order, value, error);

    Limit limit = limit_by_key(option->name);
    if (option->is_number && limit < LIMIT_COUNT && limit_info[limit].quantity == QUANTITY_PERCENT) {
        snprintf(percentage, sizeof(percentage), "%s%%", value);
        value = percentage;
    }

    int r = profile_apply_option(order->profile, &order->maximum, option->name, value, error);
    if (r >= 0)
        fork_remember(&order->options, option->name, value);
    if (r >= 0 && order->profile->is_for_user && order->options.buffer.size > USER_OPTIONS_SIZE_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the task's options are larger than 1M together");
    return r;
}

static bool is_list(const char *name) {
    return streq(name, "Labels") || streq(name, "Environment") || streq(name, "Allow") || streq(name, "Deny") ||
           streq(name, "Ask") || streq(name, "Secret") || streq(name, "Volume");
}

static int on_option(const Option *option, void *userdata, Error *error) {
    Order *order = userdata;
    OptionGroup groups = order->is_run ? method_find("Exec")->options : 0;
    Spelling spelling = {.wrong = option->name};
    int r = is_list(option->name) ? 0 : -ENOENT;
    const char *single;

    STRV_FOREACH (value, option->values)
        if ((r = apply_value(order, option, *value, error)) < 0)
            break;
    if (r >= 0 && !is_list(option->name))
        r = option_single(option, &single, error);
    if (r == -ENOENT)
        r = option_apply(option, groups, &order->command, error);
    if (r != -ENOENT)
        return r;

    for (size_t i = 0; i < ELEMENTSOF(own_options); i++)
        spelling_offer(&spelling, own_options[i].name);
    profile_offer_options(&spelling);
    option_offer(groups, &spelling);
    return streq(spelling.nearest, option->name) ? option_single(option, &single, error)
                                                 : option_refuse(&spelling, error);
}

static int find_override(const Option *option, void *userdata, Error *error) {
    const char *value;

    if (!streq(option->name, "OverrideCeiling"))
        return 0;
    return option_single(option, &value, error) ?: quantity_parse(QUANTITY_BOOLEAN, value, userdata, error);
}

/* Reads ahead, and comes back to the argument after the profile's name. */
static int check_access(sd_bus_message *call, const Caller *caller, Order *order, Error *error) {
    Profile *profile = order->profile;
    uint64_t override = 0;
    int r;

    profile->is_for_user = !caller_has(caller, ROLE_ADMIN);
    if (profile->is_for_user && (r = access_decide(profile, caller->uid, caller->name, caller->groups, error)) < 0)
        return r;

    AUTO(draft_done) Draft skipped = draft_new(MESSAGE_EXEC, 0);
    if ((order->is_run && (r = method_read_argv(call, &skipped, error)) < 0) ||
        (r = options_read(call, find_override, &override, error)) < 0)
        return r;
    if (override && profile->is_for_user)
        return error_set(error, ERROR_ACCESS_DENIED, "only an administrator may override the ceiling of a profile");
    profile->is_past_ceiling = override;

    if ((r = sd_bus_message_rewind(call, true)) < 0 || (!order->parent && (r = sd_bus_message_skip(call, "s")) < 0))
        return error_errno(error, r, "cannot read the options");
    return 0;
}

static int inherit(Order *order, const Caller *caller, Error *error) {
    int r = fork_inherit(order->parent, caller->uid, order->profile, &order->maximum, &order->options, error);

    FIELD_FOREACH (value, &order->parent->spec.message)
        if (r >= 0 && (value.field == FIELD_AGENT || value.field == FIELD_LABEL) &&
            !slurm_gave_label(&order->parent->spec.message, value.data))
            r = (value.field == FIELD_AGENT ? set_agent : add_label)(order, value.data, error);
    return r;
}

static int read_order(sd_bus_message *call, const Caller *caller, Order *order, Error *error) {
    const char *profile = order->parent ? message_text(&order->parent->spec.message, FIELD_PROFILE) : NULL;

    int r = profile ? 0 : sd_bus_message_read(call, "s", &profile);
    if (r < 0)
        return error_errno(error, r, "cannot read the profile's name");
    r = profile_load(profile_directories, isempty(profile) ? "default" : profile, &order->profile, error);
    if (r < 0 || (r = check_access(call, caller, order, error)) < 0)
        return r;
    order->usual = order->profile->limits;
    order->maximum = profile_maximum(order->profile);

    if (order->parent && (r = inherit(order, caller, error)) < 0)
        return r;
    if (!order->is_run)
        return options_read(call, on_option, order, error);

    order->command = draft_new(MESSAGE_EXEC, 0);
    draft_text(&order->command, FIELD_CALLER, caller->name);
    if ((r = method_read_argv(call, &order->command, error)) < 0 ||
        (r = options_read(call, on_option, order, error)) < 0)
        return r;
    return method_check_request(&order->command, error);
}

static int check_name(const Manager *manager, uid_t owner, const Order *order, Error *error) {
    const Task *task = order->name ? manager_find(manager, order->name) : NULL;

    if (order->name && (!task || manager_owner_of(task) != owner))
        task = manager_find_named(manager, owner, order->name);
    if (task && (task_is_live(task) || streq(task->spec.id, order->name)))
        return error_set(error, ERROR_NAME_IN_USE, "the name \"%s\" is in use by task %s", order->name, task->spec.id);
    return 0;
}

/* 60 random bits, in letters and digits that cannot be taken for one another. */
int order_add_id(Draft *spec, Error *error) {
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    char id[TASK_ID_LENGTH + 1] = "";

    if (getrandom(id, TASK_ID_LENGTH, 0) != TASK_ID_LENGTH)
        return error_errno(error, errno, "cannot make an ID");
    for (size_t i = 0; i < TASK_ID_LENGTH; i++)
        id[i] = alphabet[id[i] & 31];
    draft_text(spec, FIELD_TASK, id);
    return 0;
}

/* Tasks take turns at the processors, or all would crowd onto the first. */
void order_add_processors(Manager *manager, const Limits *limits, Draft *spec) {
    draft_number(spec, FIELD_FIRST_CPU, manager->next_cpu);
    manager->next_cpu += limits_cpu_count(limits);
}

static int place(Manager *manager, const Task *parent, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(order_done) Order order = {.is_run = sd_bus_message_is_method_call(call, NULL, "Run"), .parent = parent};
    AUTO(draft_done) Draft spec = draft_new(MESSAGE_SPEC, 0);
    const char *agent;
    int r;

    if ((r = read_order(call, caller, &order, error)) < 0)
        return r;
    if (order.request &&
        (r = restart_rejoin(manager, order.request, order.is_run ? &order.command : NULL, call, caller, error)) != 0)
        return r;
    if ((r = access_choose_agent(order.profile, order.agent, &agent, error)) < 0 ||
        (r = check_name(manager, caller->uid, &order, error)) < 0 ||
        (r = slurm_add_to_spec(call, caller->uid, &spec, &order.labels, error)) < 0 ||
        (r = tier_check_host(tier_by_name(order.profile->isolation), error)) < 0 ||
        (r = attachments_check(order.profile->volumes, order.profile->read_only_paths, error)) < 0 ||
        (r = order_add_id(&spec, error)) < 0 ||
        (r = filter_cache_add(&manager->filters, order.profile, &spec, error)) < 0 ||
        (r = image_store_add_to_spec(order.profile, &spec, error)) < 0)
        return r;

    const Profile *profile = order.profile;
    draft_text(&spec, FIELD_NAME, order.name);
    draft_text(&spec, FIELD_OWNER, caller->name);
    draft_number(&spec, FIELD_OWNER_UID, caller->uid);
    draft_texts(&spec, FIELD_OWNER_GROUP, caller->groups);
    draft_text(&spec, FIELD_AGENT, agent);
    draft_number(&spec, FIELD_OTHER_APPROVER, !profile->network.self_approval);
    draft_number(&spec, FIELD_PAST_CEILING, profile->is_past_ceiling);
    draft_texts(&spec, FIELD_LABEL, order.labels);
    draft_text(&spec, FIELD_BOUND_TO, order.bound || order.is_run ? sd_bus_message_get_sender(call) : NULL);
    draft_text(&spec, FIELD_REQUEST, order.request);
    draft_number(&spec, FIELD_CAPACITY_WAIT, order.patience);
    draft_number(&spec, FIELD_ONE_SHOT, order.is_run);
    draft_text(&spec, FIELD_PROFILE, profile->name);
    draft_text(&spec, FIELD_ISOLATION, profile->isolation);
    draft_text(&spec, FIELD_IMAGE, profile->image);
    draft_texts(&spec, FIELD_ENVIRONMENT, profile->environment);
    draft_number(&spec, FIELD_AUDIT, audit_level_by_name(profile->audit));
    draft_number(&spec, FIELD_LOG_OUTPUT, profile->log_output);
    draft_number(&spec, FIELD_RECORD, profile->record);
    draft_number(&spec, FIELD_RECORD_SIZE, profile->record_size);
    draft_number(&spec, FIELD_RECORD_COMMAND_SIZE, profile->record_command_size);
    draft_number(&spec, FIELD_ORDERED, now_usec(CLOCK_MONOTONIC));
    draft_texts(&spec, FIELD_VOLUME, profile->volumes);
    draft_texts(&spec, FIELD_READ_ONLY_PATH, profile->read_only_paths);
    limits_to_draft(&profile->limits, &spec);
    limits_to_field(&order.usual, &spec, FIELD_PROFILE_LIMITS);
    draft_number(&spec, FIELD_POOL_SIZE, profile->pool_size);
    egress_to_draft(profile, &spec);
    buffer_append(&spec.buffer, buffer_data(&order.options.buffer), order.options.buffer.size);
    spec.buffer.failed |= order.options.buffer.failed;
    r = grants_to_draft(profile, caller->uid, &spec, error);
    if (r < 0 || (parent && (r = fork_complete_spec(parent, order.snapshot, &spec, error)) < 0))
        return r;

    order_add_processors(manager, &profile->limits, &spec);
    return task_create(manager, &spec, &order.command, call, error);
}

int order_place(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    return place(manager, NULL, call, caller, error);
}

int order_fork(Task *parent, sd_bus_message *call, const Caller *caller, Error *error) {
    return place(parent->manager, parent, call, caller, error);
}
