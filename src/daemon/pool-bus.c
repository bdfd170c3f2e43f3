#include "base/strv.h"
#include "daemon/pool.h"

/* A DropPools() that waits for the standbys that it has dropped. */
struct Emptying {
    sd_bus_message *call;
    Charge charge;
    char **ids;
    TAILQ_ENTRY(Emptying) link;
};

static int append_pool(sd_bus_message *reply, const Pool *pool) {
    AUTO(strv_freep) char **ready = NULL;
    const Message *shape = &pool->shape;
    uint64_t building = 0;
    const Task *task;
    int r = 0;

    TAILQ_FOREACH (task, &pool->account->manager->tasks, link)
        if (task->standby.pool == pool && !task->standby.is_ready)
            building++;
        else if (task->standby.pool == pool && r >= 0)
            r = strv_append(&ready, task->spec.id);

    if (r < 0 || (r = sd_bus_message_open_container(reply, 'r', "susssttas")) < 0 ||
        (r = sd_bus_message_append(reply, "sussstt", message_text(shape, FIELD_OWNER), pool->account->uid,
                                   message_text(shape, FIELD_PROFILE), message_text(shape, FIELD_ISOLATION),
                                   message_text(shape, FIELD_IMAGE), message_number(shape, FIELD_POOL_SIZE, 0),
                                   building)) < 0 ||
        (r = sd_bus_message_append_strv(reply, ready)) < 0)
        return r;
    return sd_bus_message_close_container(reply);
}

int pools_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    uint64_t size = 0;
    const Pool *pool;

    int r = sd_bus_message_new_method_return(call, &reply);
    if (r >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(susssttas)");
    TAILQ_FOREACH (pool, &manager->pools.all, link)
        if (r >= 0 && caller_may(caller, ROLE_READ, pool->account->uid)) {
            r = append_pool(reply, pool);
            size += KIB + 32 * pool->size;
        }
    if (r >= 0 && (r = sd_bus_message_close_container(reply)) >= 0)
        r = caller_send(call, reply, size);
    return r < 0 ? error_errno(error, r, "cannot list the pools") : 0;
}

static Emptying *emptying_free(Emptying *emptying) {
    if (!emptying)
        return NULL;
    sd_bus_message_unref(emptying->call);
    charge_release(&emptying->charge);
    strv_free(emptying->ids);
    free(emptying);
    return NULL;
}
DEFINE_CLEANUP(Emptying *, emptying_free)

int pools_empty(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(emptying_freep) Emptying *emptying = calloc(1, sizeof(Emptying));
    const Task *task;

    if (!emptying)
        return error_oom(error);
    int r = charge_call(&emptying->charge, call, error);
    if (r < 0)
        return r;

    TAILQ_FOREACH_SAFE (pool, &manager->pools.all, link)
        if (caller_may(caller, ROLE_RUN, pool->account->uid))
            pool_drop(pool);
    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task->standby.is_one && !task->standby.partner && caller_may(caller, ROLE_RUN, manager_owner_of(task)) &&
            strv_append(&emptying->ids, task->spec.id) < 0)
            return error_oom(error);

    emptying->call = sd_bus_message_ref(call);
    TAILQ_INSERT_TAIL(&manager->pools.emptyings, emptying, link);
    emptying = NULL;
    manager_dispatch(manager);
    return 0;
}

static bool is_done(const Manager *manager, const Emptying *emptying) {
    STRV_FOREACH (id, emptying->ids)
        if (manager_find(manager, *id))
            return false;
    return true;
}

void pools_answer(Manager *manager, bool all) {
    TAILQ_FOREACH_SAFE (emptying, &manager->pools.emptyings, link)
        if (all || is_done(manager, emptying)) {
            (void) sd_bus_reply_method_return(emptying->call, NULL);
            TAILQ_REMOVE(&manager->pools.emptyings, emptying, link);
            emptying_free(emptying);
        }
}
