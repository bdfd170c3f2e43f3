#include "daemon/filter-cache.h"

#include "base/strv.h"
#include "policy/filter.h"
#include "policy/tier.h"

static void set_done(struct FilterSet *set) {
    free(TAKE_PTR(set->widening));
    draft_done(&set->programs);
}

void filter_cache_done(FilterCache *cache) {
    for (size_t i = 0; i < ELEMENTSOF(cache->sets); i++)
        set_done(&cache->sets[i]);
}

/* `programs` gets fields without a header, ready to append to a spec. */
static int compile(const Profile *profile, Draft *programs, Error *error) {
    const TierInfo *tier = &tier_info[tier_by_name(profile->isolation)];
    int r;

    if ((r = filter_compile(task_seccomp, profile->system_calls, profile->address_families, programs, FIELD_TASK_FILTER,
                            error)) < 0 ||
        (r = filter_compile(command_seccomp, NULL, NULL, programs, FIELD_COMMAND_FILTER, error)) < 0 ||
        (tier->command_filter &&
         (r = filter_compile(tier->command_filter, NULL, NULL, programs, FIELD_COMMAND_FILTER, error)) < 0) ||
        (tier->runtime_filter &&
         (r = filter_compile(tier->runtime_filter, (char *[]){(char *) tier->runtime_widening, NULL}, NULL, programs,
                             FIELD_RUNTIME_FILTER, error)) < 0) ||
        (r = filter_compile(keeper_seccomp, NULL, NULL, programs, FIELD_KEEPER_FILTER, error)) < 0 ||
        (r = filter_compile(gate_seccomp, NULL, NULL, programs, FIELD_GATE_FILTER, error)) < 0)
        return r;
    return programs->buffer.failed ? error_oom(error) : 0;
}

int filter_cache_add(FilterCache *cache, const Profile *profile, Draft *spec, Error *error) {
    struct FilterSet *set = NULL;
    Buffer words = {0};

    buffer_printf(&words, "%s ", profile->isolation);
    STRV_FOREACH (call, profile->system_calls)
        buffer_printf(&words, "%s ", *call);
    STRV_FOREACH (family, profile->address_families)
        buffer_printf(&words, "%s ", *family);
    AUTO_FREE char *widening = buffer_steal(&words);
    if (!widening)
        return error_oom(error);

    for (size_t i = 0; i < ELEMENTSOF(cache->sets); i++)
        if (cache->sets[i].widening && streq(cache->sets[i].widening, widening))
            set = &cache->sets[i];
    if (!set) {
        set = &cache->sets[cache->next++ % ELEMENTSOF(cache->sets)];
        set_done(set);

        int r = compile(profile, &set->programs, error);
        if (r < 0)
            return r;
        set->widening = TAKE_PTR(widening);
    }
    buffer_append(&spec->buffer, buffer_data(&set->programs.buffer), set->programs.buffer.size);
    return 0;
}
