#include "daemon/pool.h"

#include <time.h>

#include "base/strv.h"
#include "unit/standby.h"

/* For each owner. Beyond it, the one that was used longest ago goes. */
#define POOLS_MAX 8

void pool_drop(Pool *pool) {
    Manager *manager = pool->account->manager;
    Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task->standby.pool == pool)
            standby_drop(task);
    TAILQ_REMOVE(&manager->pools.all, pool, link);
    buffer_done(&pool->bytes);
    strv_free(pool->profiles);
    free(pool);
}

bool pools_drop(Manager *manager, const Account *account) {
    const Task *task;

    TAILQ_FOREACH_SAFE (pool, &manager->pools.all, link)
        if (!account || pool->account == account)
            pool_drop(pool);
    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task->standby.is_one && !task->standby.partner && (!account || task->ticket.account == account))
            return true;
    return false;
}

bool pool_is_stale(const Pool *pool) {
    return memcmp(&pool->settings, &pool->account->settings, sizeof(Settings)) != 0 || pool->stamp != pool_stamp(pool);
}

void pools_drop_stale(Manager *manager) {
    TAILQ_FOREACH_SAFE (pool, &manager->pools.all, link)
        if (pool_is_stale(pool))
            pool_drop(pool);
}

void pools_done(Manager *manager) {
    (void) pools_drop(manager, NULL);
    pools_answer(manager, true);
    manager->pools.timer = sd_event_source_disable_unref(manager->pools.timer);
}

/* Empty if the order has no pool. */
static Draft shape_of(const Task *order) {
    if (order->ticket.account->settings.of[SETTING_POOLED] == 0 || !standby_suits(&order->spec.message))
        return (Draft){0};

    Draft shape = standby_shape(&order->spec.message);
    if (draft_seal(&shape, 0) < 0)
        draft_done(&shape);
    return shape;
}

static Pool *find(const Task *order, const Buffer *shape) {
    Pool *pool;

    TAILQ_FOREACH (pool, &order->manager->pools.all, link)
        if (pool->account == order->ticket.account && pool->bytes.size == shape->size &&
            memcmp(buffer_data(&pool->bytes), buffer_data(shape), shape->size) == 0)
            break;
    return pool;
}

Task *pools_find_standby(const Task *order) {
    AUTO(draft_done) Draft shape = shape_of(order);
    Pool *pool = find(order, &shape.buffer);
    Task *task;

    if (pool && pool_is_stale(pool)) {
        pool_drop(pool);
        return NULL;
    }
    if (!pool || pool->account->limiting || task_has_large_options(order))
        return NULL;
    TAILQ_FOREACH (task, &order->manager->tasks, link)
        if (task->standby.pool == pool && standby_can_be_claimed(task))
            break;
    return task;
}

static Pool *pool_new(const Task *order, Draft *shape) {
    Account *account = order->ticket.account;
    size_t count = 0;

    TAILQ_FOREACH_SAFE (other, &order->manager->pools.all, link)
        if (other->account == account && ++count >= POOLS_MAX)
            pool_drop(other);

    AUTO_FREE Pool *pool = malloc(sizeof(Pool));
    if (!pool)
        return NULL;
    *pool = (Pool){account, shape->buffer, .claim = order->ticket.claim, .settings = account->settings};
    if (message_parse(buffer_data(&pool->bytes), pool->bytes.size, MESSAGE_SIZE_MAX, &pool->shape) <= 0 ||
        pool_find_profiles(pool) < 0) {
        strv_free(pool->profiles);
        return NULL;
    }
    *shape = (Draft){0};
    pool->stamp = pool_stamp(pool);
    return TAKE_PTR(pool);
}

void pools_note_use(const Task *order) {
    AUTO(draft_done) Draft shape = shape_of(order);
    Pools *pools = &order->manager->pools;

    Pool *pool = find(order, &shape.buffer);
    if (pool)
        TAILQ_REMOVE(&pools->all, pool, link);
    else if (shape.buffer.size == 0 || !(pool = pool_new(order, &shape)))
        return;
    TAILQ_INSERT_HEAD(&pools->all, pool, link);
    pool->size = message_number(&pool->shape, FIELD_POOL_SIZE, 0);
    pool->last_use = now_usec(CLOCK_MONOTONIC);
}
