#include "policy/share.h"

const char *const resource_keys[RESOURCE_COUNT] = {
#define X(resource, key, quantity) key,
    RESOURCES(X)
#undef X
};

static const struct {
    Setting host, owner; /* SETTING_COUNT for none */
    const char *noun;
} resources[RESOURCE_COUNT] = {
    [RESOURCE_RUNNING] = {SETTING_HOST_RUNNING, SETTING_RUNNING, "tasks"},
    [RESOURCE_MEMORY] = {SETTING_COUNT, SETTING_MEMORY, "memory"},
    [RESOURCE_MEMORY_COMMIT] = {SETTING_HOST_MEMORY_COMMIT, SETTING_MEMORY_COMMIT, "promised memory"},
    [RESOURCE_PROCESSES] = {SETTING_COUNT, SETTING_PROCESSES, "processes"},
    [RESOURCE_SCRATCH] = {SETTING_HOST_SCRATCH, SETTING_SCRATCH, "scratch"},
    [RESOURCE_USERS] = {SETTING_DYNAMIC_USERS, SETTING_COUNT, "dynamic users"},
};

void amounts_add(Amounts *sum, const Amounts *more) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        sum->of[resource] = saturating_add(sum->of[resource], more->of[resource]);
}

Amounts share_ceiling(const Settings *settings, SettingScope scope) {
    Amounts ceiling;

    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        Setting setting = scope == SCOPE_HOST ? resources[resource].host : resources[resource].owner;

        ceiling.of[resource] = setting == SETTING_COUNT ? UNLIMITED : settings->of[setting];
    }
    return ceiling;
}

uint64_t share_taken(const Share *share, Resource resource) {
    return share->used.of[resource] - MIN(share->used.of[resource], share->pooled.of[resource]);
}

static Fit fit_of(uint64_t ceiling, uint64_t used, uint64_t leaving, uint64_t wanted) {
    if (saturating_add(used, wanted) <= ceiling)
        return FIT_NOW;
    if (saturating_add(used - MIN(used, leaving), wanted) <= ceiling)
        return FIT_SOON;
    return wanted <= ceiling ? FIT_LATER : FIT_NEVER;
}

static void explain(const Share *share, SettingScope scope, Resource resource, uint64_t wanted, Error *error) {
    Setting setting = scope == SCOPE_HOST ? resources[resource].host : resources[resource].owner;
    const SettingInfo *info = &setting_info[setting == SETTING_COUNT ? resources[resource].owner : setting];
    QuantityText ceiling = quantity_format_rounded(info->quantity, share->ceiling.of[resource]);
    QuantityText needed = quantity_format_rounded(info->quantity, wanted);

    if (scope == SCOPE_HOST)
        error_format(error, ERROR_QUOTA_EXCEEDED, "over the host's quota of %s (%s=%s%s): the task needs %s",
                     resources[resource].noun, info->key, ceiling.text,
                     setting == SETTING_COUNT ? " on cordon.slice" : "", needed.text);
    else
        error_format(error, ERROR_QUOTA_EXCEEDED,
                     "over the owner's quota of %s (%s=%s): %s in use, and the task needs %s", resources[resource].noun,
                     info->key, ceiling.text,
                     quantity_format_rounded(info->quantity, share_taken(share, resource)).text, needed.text);
}

Fit share_fit(const Share *share, SettingScope scope, const Amounts *wanted, Error *error) {
    Fit worst = FIT_NOW;

    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        Fit fit = fit_of(share->ceiling.of[resource], share_taken(share, resource), share->leaving.of[resource],
                         wanted->of[resource]);

        if (fit > worst)
            explain(share, scope, resource, wanted->of[resource], error);
        worst = MAX(worst, fit);
    }
    return worst;
}

Fit room_fit(const Room *room, uint64_t size) {
    uint64_t needed = room->overcommit ? 1 : size;

    if (saturating_add(needed, room->overcommit ? 0 : room->promised) <= room->spare)
        return FIT_NOW;
    if (needed <= saturating_add(room->spare, room->leaving))
        return FIT_SOON;
    return needed <= saturating_add(room->spare, room->held) ? FIT_LATER : FIT_NEVER;
}
