#include "daemon/tenant.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "daemon/reception.h"
#include "policy/settings.h"

#define BURST_SECONDS 4
/* A large call counts as one more for each of these. */
#define BYTES_PER_CALL (128 * KIB)
/* An unused Tenant is kept until its rate has recovered, or a new connection would bring a new burst. */
#define LINGER_USEC (2 * BURST_SECONDS * USEC_PER_SEC)
/* No valid call has this many values. One that does, or cannot be read, weighs the most that any bus carries. */
#define VALUES_MAX 65536
#define WEIGHT_MAX (128 * MIB)

void tenant_free(Tenant *tenant) {
    TAILQ_REMOVE(&reception.tenants, tenant, link);
    user_done(&tenant->user);
    free(tenant->runner);
    free(tenant);
}

Tenant *tenant_get(uid_t uid) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    TAILQ_FOREACH_SAFE (tenant, &reception.tenants, link) {
        if (tenant->user.uid == uid)
            return tenant;
        if (tenant->peers == 0 && tenant->calls == 0 && tenant->bytes == 0 && tenant->last_used + LINGER_USEC < now)
            tenant_free(tenant);
    }

    Tenant *tenant = malloc(sizeof(Tenant));
    if (!tenant)
        return NULL;
    *tenant = (Tenant){
        .user.uid = uid,
        .rate_max = setting_info[SETTING_CALL_RATE].fallback,
        .calls_max = setting_info[SETTING_PENDING_CALLS].fallback,
        .bytes_max = setting_info[SETTING_CALL_BYTES].fallback,
    };
    snprintf(tenant->user.name, sizeof(tenant->user.name), "%s",
             uid == 0 ? "root" : quantity_format(QUANTITY_COUNT, uid).text);
    TAILQ_INSERT_TAIL(&reception.tenants, tenant, link);
    return tenant;
}

void tenant_set_user(Tenant *tenant, User *user) {
    Settings settings;

    user_done(&tenant->user);
    tenant->user = *user;
    tenant->looked_up = now_usec(CLOCK_MONOTONIC);
    user->groups = NULL;

    /* A mistake in the files stops new tasks, and must not stop anyone from ending those that run. */
    if (settings_load(&(SettingsOwner){tenant->user.uid, tenant->user.name, tenant->user.groups}, &settings,
                      &(Error){0}) < 0)
        return;
    tenant->rate_max = settings.of[SETTING_CALL_RATE];
    tenant->calls_max = settings.of[SETTING_PENDING_CALLS];
    tenant->bytes_max = settings.of[SETTING_CALL_BYTES];
}

int tenant_admit(Tenant *tenant, uint64_t weight, Error *error) {
    uint64_t rate = MIN(tenant->rate_max, USEC_PER_SEC);

    tenant->last_used = now_usec(CLOCK_MONOTONIC);
    if (tenant->user.uid == 0 || allowance_take_at(&tenant->rate, 1 + MIN(weight, MESSAGE_SIZE_MAX) / BYTES_PER_CALL,
                                                   BURST_SECONDS * rate, rate, tenant->last_used))
        return 0;
    return error_set(error, ERROR_BUSY,
                     "%s is making more than %" PRIu64 " calls a second, the limit of CallRateMax=", tenant->user.name,
                     rate);
}

static int weigh_values(sd_bus_message *call, size_t *count, uint64_t *weight) {
    const char *contents;
    char type;
    int r;

    while ((r = sd_bus_message_peek_type(call, &type, &contents)) > 0) {
        union {
            const char *text;
            uint64_t number;
        } value;

        if (++*count > VALUES_MAX)
            return -E2BIG;
        if (!contents)
            r = sd_bus_message_read_basic(call, type, &value);
        else if ((r = sd_bus_message_enter_container(call, type, contents)) >= 0 &&
                 (r = weigh_values(call, count, weight)) >= 0)
            r = sd_bus_message_exit_container(call);
        if (r < 0)
            return r;
        *weight += sizeof(value) + (contents ? strlen(contents) : strchr("sog", type) ? strlen(value.text) : 0);
    }
    return r;
}

uint64_t call_weigh(sd_bus_message *call) {
    uint64_t weight = KIB + strlen(sd_bus_message_get_path(call));

    int r = sd_bus_message_rewind(call, true);
    if (r >= 0)
        r = weigh_values(call, &(size_t){0}, &weight);
    (void) sd_bus_message_rewind(call, true);
    return r < 0 ? WEIGHT_MAX : weight;
}

int charge_take(Charge *charge, Tenant *tenant, uint64_t calls, uint64_t bytes, Error *error) {
    if (tenant->user.uid == 0)
        return 0;
    if (calls > 0 && tenant->calls + calls > tenant->calls_max)
        return error_set(error, ERROR_BUSY,
                         "%" PRIu64 " calls of %s are waiting, the limit of PendingCallsMax=", tenant->calls_max,
                         tenant->user.name);
    /* One that is alone is never too large for this: the limits on its arguments judge it. */
    if (tenant->bytes > 0 && tenant->bytes + bytes > tenant->bytes_max)
        return error_set(error, ERROR_BUSY,
                         "the waiting calls and answers of %s would hold more than %s, the limit of CallBytesMax=",
                         tenant->user.name, quantity_format(QUANTITY_SIZE, tenant->bytes_max).text);

    *charge = (Charge){tenant, calls, bytes};
    tenant->calls += calls;
    tenant->bytes += bytes;
    return 0;
}

int charge_call(Charge *charge, sd_bus_message *call, Error *error) {
    const Peer *peer = peer_of(call);

    if (!peer || !peer->tenant || peer->tenant->user.uid == 0)
        return 0;
    return charge_take(charge, peer->tenant, 1, reception_is_handling(call) ? reception.weight : call_weigh(call),
                       error);
}

void charge_release(Charge *charge) {
    if (charge->tenant) {
        charge->tenant->calls -= charge->calls;
        charge->tenant->bytes -= charge->bytes;
    }
    *charge = (Charge){0};
}
