#include "daemon/block.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/quantity.h"
#include "base/strv.h"
#include "daemon/block-store.h"
#include "daemon/pool.h"
#include "daemon/task.h"
#include "daemon/user.h"
#include "policy/name.h"

/* A Block() of an owner, while their name is looked up. */
struct Blocking {
    Manager *manager;
    sd_bus_message *call;
    Block block;
    UserLookup *lookup;
    TAILQ_ENTRY(Blocking) link;
};

static const char *kind_of(const Block *block) {
    return startswith(block->key, "agent.") ? "agent" : "owner";
}

int block_check(const Message *spec, Error *error) {
    const char *agent = message_text(spec, FIELD_AGENT);
    Block block;

    int r = block_read(BLOCKS_DIR, name_format("owner.%" PRIu64, message_number(spec, FIELD_OWNER_UID, 0)).text, &block,
                       error);
    if (r == 0 && agent)
        r = block_read(BLOCKS_DIR, name_format("agent.%s", agent).text, &block, error);
    if (r <= 0)
        return r;
    /* The reason may be about someone else, so it is for the auditors. */
    return error_set(error, ERROR_BLOCKED,
                     "the %s %s is blocked; an administrator can undo that with \"cordonctl unblock\"", kind_of(&block),
                     block.name);
}

static void record_change(Manager *manager, AuditEvent event, const Block *block, const char *by) {
    bool has_reason = event == AUDIT_BLOCK && block->reason[0];
    Record record = record_new(event, "%s %s the %s %s%s%s.", by, event == AUDIT_BLOCK ? "blocked" : "unblocked",
                               kind_of(block), block->name, has_reason ? ": " : "", has_reason ? block->reason : "");

    record_text(&record, startswith(block->key, "agent.") ? "CORDON_AGENT" : "CORDON_OWNER", block->name);
    record_text(&record, "CORDON_CALLER", by);
    record_text(&record, "CORDON_REASON", has_reason ? block->reason : NULL);
    manager_record(&record, manager);
}

/* Ending one task may start or free others, so the search starts anew. Those that are queued go first. */
static void refuse_creations(Manager *manager, Phase phase) {
    Error error;

    for (Task *task = TAILQ_FIRST(&manager->tasks); task;)
        if (task->creation && task->phase == phase && block_check(&task->spec.message, &error) < 0) {
            task_refuse(task, &error);
            task = TAILQ_FIRST(&manager->tasks);
        } else
            task = TAILQ_NEXT(task, link);
}

static int put(Manager *manager, sd_bus_message *call, Block *block, Error *error) {
    AUTO(strv_freep) char **keys = NULL;

    int r = block_keys(BLOCKS_DIR, &keys, error);
    if (r < 0)
        return r;
    if (strv_length(keys) >= BLOCKS_MAX && !strv_contains(keys, block->key))
        return error_set(error, ERROR_LIMIT_EXCEEDED, "there are %d blocks, which is the limit", BLOCKS_MAX);

    block->since = now_usec(CLOCK_REALTIME);
    r = block_write(BLOCKS_DIR, block, error);
    if (r < 0)
        return r;
    record_change(manager, AUDIT_BLOCK, block, block->by);
    /* No pool is one agent's. Those of the others come back with their next task. */
    (void) pools_drop(manager, NULL);
    refuse_creations(manager, PHASE_QUEUED);
    refuse_creations(manager, PHASE_STARTING);
    (void) sd_bus_reply_method_return(call, NULL);
    return 0;
}

static void blocking_free(Blocking *blocking) {
    TAILQ_REMOVE(&blocking->manager->blockings, blocking, link);
    user_lookup_free(blocking->lookup);
    sd_bus_message_unref(blocking->call);
    free(blocking);
}

void blocks_done(Manager *manager) {
    TAILQ_FOREACH_SAFE (blocking, &manager->blockings, link)
        blocking_free(blocking);
}

static void on_owner(User *user, const Error *failure, void *userdata) {
    Blocking *blocking = userdata;
    Block *block = &blocking->block;
    Error error;

    if (user) {
        snprintf(block->key, sizeof(block->key), "owner.%u", user->uid);
        snprintf(block->name, sizeof(block->name), "%s", user->name);
    }
    if (!user || put(blocking->manager, blocking->call, block, &error) < 0)
        (void) caller_refuse(blocking->call, user ? &error : failure);
    blocking_free(blocking);
}

/* Returns 1 for an agent, and 0 for an owner. */
static int read_subject(sd_bus_message *call, const char **ret_name, Error *error) {
    const char *kind;

    int r = sd_bus_message_read(call, "ss", &kind, ret_name);
    if (r < 0)
        return error_errno(error, r, "cannot read whom to block");
    if (streq(kind, "agent"))
        return name_check("agent name", *ret_name, error) ?: 1;
    if (!streq(kind, "owner"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is neither \"agent\" nor \"owner\"", kind);
    return 0;
}

static int on_option(const Option *option, void *userdata, Error *error) {
    Block *block = userdata;
    const char *value;

    if (!streq(option->name, "Reason"))
        return option_refuse(&(Spelling){.nearest = "Reason"}, error);
    int r = option_single(option, &value, error);
    if (r < 0)
        return r;

    AUTO_FREE char *escaped = text_escaped(value);
    if (!escaped)
        return error_oom(error);
    if (strlen(escaped) > BLOCK_REASON_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the reason is longer than %d bytes", BLOCK_REASON_MAX);
    memcpy(block->reason, escaped, strlen(escaped) + 1);
    return 0;
}

int block_add(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    Block block = {0};
    const char *name;
    int is_agent, r;

    if ((r = is_agent = read_subject(call, &name, error)) < 0 || (r = options_read(call, on_option, &block, error)) < 0)
        return r;
    snprintf(block.by, sizeof(block.by), "%s", caller->name);
    if (is_agent) {
        snprintf(block.key, sizeof(block.key), "agent.%s", name);
        snprintf(block.name, sizeof(block.name), "%s", name);
        return put(manager, call, &block, error);
    }

    Blocking *blocking = malloc(sizeof(Blocking));
    if (!blocking)
        return error_oom(error);
    *blocking = (Blocking){manager, sd_bus_message_ref(call), block};
    TAILQ_INSERT_TAIL(&manager->blockings, blocking, link);
    r = user_lookup_new(manager->event, name, 0, on_owner, blocking, &blocking->lookup, error);
    if (r < 0)
        blocking_free(blocking);
    return r;
}

/* An owner is known by the name that they had when they were blocked, and by their UID. */
int block_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(strv_freep) char **keys = NULL;
    const char *name;
    int is_agent, r;
    Block block;

    if ((r = is_agent = read_subject(call, &name, error)) < 0 || (r = block_keys(BLOCKS_DIR, &keys, error)) < 0)
        return r;
    STRV_FOREACH (key, keys) {
        const char *rest = startswith(*key, is_agent ? "agent." : "owner.");

        if (!rest || block_read(BLOCKS_DIR, *key, &block, error) <= 0 ||
            (!streq(rest, name) && !streq(block.name, name)))
            continue;
        if ((r = block_erase(BLOCKS_DIR, *key, error)) < 0)
            return r;
        record_change(manager, AUDIT_UNBLOCK, &block, caller->name);
        (void) sd_bus_reply_method_return(call, "b", true);
        return 0;
    }
    (void) sd_bus_reply_method_return(call, "b", false);
    return 0;
}

int block_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    AUTO(strv_freep) char **keys = NULL;
    Block block;

    int r = block_keys(BLOCKS_DIR, &keys, error);
    if (r < 0)
        return r;
    if ((r = sd_bus_message_new_method_return(call, &reply)) >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(sssts)");
    STRV_FOREACH (key, keys)
        if (r >= 0 && block_read(BLOCKS_DIR, *key, &block, error) > 0)
            r = sd_bus_message_append(reply, "(sssts)", kind_of(&block), block.name, block.by, block.since,
                                      block.reason);
    if (r >= 0 && (r = sd_bus_message_close_container(reply)) >= 0)
        r = caller_send(call, reply, strv_length(keys) * sizeof(Block));
    return r < 0 ? error_errno(error, r, "cannot list the blocks") : 0;
}
