#include <time.h>

#include "base/timer.h"
#include "daemon/order.h"
#include "daemon/pool.h"
#include "daemon/quota.h"
#include "unit/standby.h"

/* For the host, and one for each pool. */
#define BUILDING_MAX 4
/* After a change. */
#define SOON_USEC (20 * USEC_PER_MSEC)
/* Nothing tells us of a changed file. */
#define REVIEW_USEC (2 * USEC_PER_SEC)
/* A task from a pool has the processors to itself for so long, unless it is gone sooner. Claims that follow each other
 * put the pools off for no longer. */
#define HEAD_START_USEC USEC_PER_SEC

typedef struct Round {
    Host host;
    uint64_t allowed; /* how many more standbys the host may have */
    size_t building;
    bool is_trimming; /* a standby is on its way out, and still counted */
} Round;

static int build(Pool *pool, Round *round, Error *error) {
    AUTO(draft_done) Draft spec = draft_new(MESSAGE_SPEC, 0);
    Manager *manager = pool->account->manager;
    Limits limits = limits_from_message(&pool->shape);
    Task *task;
    int r;

    draft_number(&spec, FIELD_STANDBY, pool->settings.of[SETTING_POOL_IDLE]);
    draft_number(&spec, FIELD_ORDERED, now_usec(CLOCK_MONOTONIC));
    order_add_processors(manager, &limits, &spec);
    if ((r = order_add_id(&spec, error)) < 0 || (r = standby_add_shape(&spec, &pool->shape, error)) < 0 ||
        (r = task_create_standby(manager, &spec, pool, &task, error)) < 0)
        return r;

    pool->has_filled = true;
    round->building++;
    quota_add(&round->host, task);
    r = task_launch(task);
    return r < 0 ? error_errno(error, r, "cannot start its unit") : 0;
}

/* Beside the standbys, there must be room on the disk and in memory for a task that cannot use them. */
static Fit fit_beside(const Pool *pool, const Host *host, bool one_more) {
    Share owners = pool->account->share, hosts = host->share;
    Amounts wanted = {{
        [RESOURCE_MEMORY] = pool->claim.of[RESOURCE_MEMORY],
        [RESOURCE_PROCESSES] = pool->claim.of[RESOURCE_PROCESSES],
    }};
    Error error;

    if (one_more)
        amounts_add(&wanted, &pool->claim);
    owners.pooled = hosts.pooled = (Amounts){0};
    if (room_fit(&host->room, pool->claim.of[RESOURCE_SCRATCH] * (one_more ? 2 : 1)) != FIT_NOW)
        return FIT_LATER;

    Fit fit = share_fit(&owners, SCOPE_OWNER, &wanted, &error), other = share_fit(&hosts, SCOPE_HOST, &wanted, &error);
    return MAX(fit, other);
}

/* The task that opens a pool starts first. */
static bool awaits_first_task(const Pool *pool) {
    return !pool->has_filled && pool->account->queued > 0;
}

static void tend(Pool *pool, Round *round) {
    uint64_t size = MIN(pool->size, round->allowed), count = 0;
    Task *task, *youngest = NULL;
    bool is_building = false;
    Error error;

    round->allowed -= size;
    TAILQ_FOREACH (task, &pool->account->manager->tasks, link) {
        if (task->standby.pool != pool)
            continue;
        if (count >= size || now_usec(CLOCK_MONOTONIC) - task->ticket.since >= pool->settings.of[SETTING_POOL_IDLE]) {
            standby_drop(task);
            continue;
        }
        count++;
        is_building |= !task->standby.is_ready;
        youngest = task;
    }

    /* While a task is being built, its room on the disk may be both promised and taken. */
    if (youngest && !round->is_trimming && round->host.room.promised == 0 &&
        fit_beside(pool, &round->host, false) > FIT_SOON) {
        pool->size = count - 1;
        round->is_trimming = true;
        standby_drop(youngest);
    } else if (count < size && !is_building && round->building < BUILDING_MAX && !awaits_first_task(pool) &&
               fit_beside(pool, &round->host, true) == FIT_NOW && build(pool, round, &error) < 0) {
        log_warning("Cannot fill a pool of the profile %s: %s", message_text(&pool->shape, FIELD_PROFILE),
                    error.message);
        pool_drop(pool);
    }
}

static void tend_all(Manager *manager, uint64_t now) {
    Round round = {quota_count(manager), UNLIMITED};
    const Task *task;
    Error error;

    TAILQ_FOREACH (task, &manager->tasks, link) {
        round.building += task->standby.pool && !task->standby.is_ready;
        round.is_trimming |= task->standby.is_one && !task_is_live(task);
    }

    bool is_measured = quota_measure_host(&round.host, false, &error) >= 0;
    TAILQ_FOREACH_SAFE (pool, &manager->pools.all, link)
        if (!is_measured || manager->drain || pool->last_use + pool->settings.of[SETTING_POOL_IDLE] <= now ||
            quota_measure_account(pool->account, false, &error) < 0 || pool_is_stale(pool))
            pool_drop(pool);
        else {
            round.allowed = MIN(round.allowed, pool->settings.of[SETTING_POOLED]);
            tend(pool, &round);
        }
}

/* When the last head start ends. */
static uint64_t busy_until(const Manager *manager) {
    uint64_t until = 0;
    const Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task->standby.partner || task->standby.was_one)
            until = MAX(until, task->ticket.since + HEAD_START_USEC);
    return until;
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata) {
    Manager *manager = userdata;
    Pools *pools = &manager->pools;
    uint64_t now = now_usec(CLOCK_MONOTONIC), delay = REVIEW_USEC;

    pools->due_since = pools->due_since ?: now;

    uint64_t until = MIN(busy_until(manager), pools->due_since + HEAD_START_USEC);
    if (until > now)
        delay = until - now;
    else {
        pools->due_since = 0;
        tend_all(manager, now);
    }

    pools->is_woken = false;
    if (TAILQ_EMPTY(&pools->all)) {
        pools->due_since = 0;
        manager_dispatch(manager);
        return 0;
    }
    return timer_set(manager->event, &pools->timer, delay, on_timer, manager);
}

void pools_wake(Manager *manager) {
    Pools *pools = &manager->pools;
    Pool *pool;

    pools_answer(manager, false);
    /* A pool keeps its account, also while it has no standby. */
    TAILQ_FOREACH (pool, &pools->all, link)
        pool->account->task_count++;
    if (!TAILQ_EMPTY(&pools->all) && !pools->is_woken)
        pools->is_woken = timer_set(manager->event, &pools->timer, SOON_USEC, on_timer, manager) >= 0;
}
