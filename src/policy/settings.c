#include "policy/settings.h"

#include <unistd.h>

#include "base/conf.h"
#include "base/strv.h"
#include "base/text.h"
#include "config.h"
#include "policy/conf-files.h"

/* By default one owner cannot bring all tasks together to the ceiling of cordon.slice. */
#define OWNER_MEMORY_PERCENT 75
#define MEMORY_PERCENT_MAX 100000

const SettingInfo setting_info[SETTING_COUNT] = {
#define X(setting, scope, key, quantity, fallback, minimum, maximum) \
    {SCOPE_##scope, key, QUANTITY_##quantity, fallback, minimum, maximum},
    SETTINGS(X)
#undef X
};

/* What the sections of one name have set. */
typedef struct Layer {
    uint64_t of[SETTING_COUNT];
    bool has[SETTING_COUNT];
} Layer;

typedef struct Reading {
    const SettingsOwner *owner;
    Layer common, user, others;
    Layer *groups; /* one for each of the owner's */
    size_t group_count;
} Reading;

static void reading_done(Reading *reading) {
    free(reading->groups);
}

static int reading_start(Reading *reading, const SettingsOwner *owner, Error *error) {
    reading->owner = owner;
    reading->group_count = owner ? strv_length(owner->groups) : 0;
    reading->groups = calloc(reading->group_count + 1, sizeof(Layer));
    return reading->groups ? 0 : error_oom(error);
}

static uint64_t share_of_memory(uint64_t percent) {
    return (uint64_t) sysconf(_SC_PHYS_PAGES) * percent / 100 * (uint64_t) sysconf(_SC_PAGESIZE);
}

/* The NAME of "KIND NAME", or NULL. */
static const char *named(const char *section, const char *kind) {
    const char *rest = startswith(section, kind);

    return rest && strspn(rest, WHITESPACE) > 0 ? rest + strspn(rest, WHITESPACE) : NULL;
}

static bool is_user(const SettingsOwner *owner, const char *name) {
    return owner &&
           ((owner->name && streq(name, owner->name)) || streq(name, quantity_format(QUANTITY_COUNT, owner->uid).text));
}

static Layer *find_layer(Reading *reading, const char *section) {
    const char *user = named(section, "User"), *group = named(section, "Group");

    if (streq(section, "Host") || streq(section, "Owner"))
        return &reading->common;
    if (user && is_user(reading->owner, user))
        return &reading->user;
    for (size_t i = 0; group && i < reading->group_count; i++)
        if (streq(reading->owner->groups[i], group))
            return &reading->groups[i];
    return user || group ? &reading->others : NULL;
}

static int refuse_section(const char *section, Error *error) {
    static const char *const sections[] = {"Host", "Owner", "User NAME", "Group NAME"};
    Spelling spelling = {.wrong = section};

    for (size_t i = 0; i < ELEMENTSOF(sections); i++)
        spelling_offer(&spelling, sections[i]);
    return error_set(error, ERROR_BAD_CONFIGURATION, "unknown section [%.100s]; the nearest valid one is [%s]", section,
                     spelling.nearest);
}

static int refuse_key(const ConfLine *line, SettingScope scope, Error *error) {
    Spelling spelling = {.wrong = line->key};

    for (Setting setting = 0; setting < SETTING_COUNT; setting++) {
        bool is_cgroups = setting == SETTING_MEMORY || setting == SETTING_CPU || setting == SETTING_PROCESSES;

        if (setting_info[setting].scope == scope)
            spelling_offer(&spelling, setting_info[setting].key);
        else if (streq(setting_info[setting].key, line->key))
            return error_set(error, ERROR_BAD_CONFIGURATION, "%s= belongs in [%s], not in [%.100s]%s", line->key,
                             scope == SCOPE_HOST ? "Owner" : "Host", line->section,
                             is_cgroups ? "; for the whole host, set it on cordon.slice" : "");
    }
    return error_set(error, ERROR_BAD_CONFIGURATION, "unknown key \"%.100s\" in [%.100s]; the nearest valid one is %s",
                     line->key, line->section, spelling.nearest);
}

static int parse_value(Setting setting, const char *text, uint64_t *ret, Error *error) {
    const SettingInfo *info = &setting_info[setting];
    uint64_t percent;

    if (!startswith(info->key, "Memory") || !strchr(text, '%'))
        return quantity_parse_within(info->quantity, text, info->minimum, info->maximum, ret, error);

    int r = quantity_parse_within(QUANTITY_PERCENT, text, 1, MEMORY_PERCENT_MAX, &percent, error);
    if (r >= 0)
        *ret = MAX(share_of_memory(percent), info->minimum);
    return r;
}

static int on_line(const ConfLine *line, void *userdata, Error *error) {
    SettingScope scope = streq(line->section, "Host") ? SCOPE_HOST : SCOPE_OWNER;
    Layer *layer = find_layer(userdata, line->section);

    if (!layer)
        return refuse_section(line->section, error);
    if (!line->key)
        return 0;

    for (Setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (setting_info[setting].scope != scope || !streq(setting_info[setting].key, line->key))
            continue;
        layer->has[setting] = !isempty(line->value);

        int r = layer->has[setting] ? parse_value(setting, line->value, &layer->of[setting], error) : 0;
        if (r < 0)
            error_prefix(error, "%s", line->key);
        return r;
    }
    return refuse_key(line, scope, error);
}

static int apply_text(void *reading, const char *file, const char *text, size_t size, Error *error) {
    return conf_parse(file, text, size, on_line, reading, error);
}

/* Unless the files say otherwise, root may have all that the host lets tasks have. */
static uint64_t default_of(Setting setting, const SettingsOwner *owner) {
    bool is_root = owner && owner->uid == 0;

    if (setting == SETTING_MEMORY && !is_root)
        return share_of_memory(OWNER_MEMORY_PERCENT);
    if ((setting == SETTING_RUNNING || setting == SETTING_PROCESSES || setting == SETTING_VOLUME_SPACE) && is_root)
        return UNLIMITED;
    return setting_info[setting].fallback;
}

static uint64_t resolve(const Reading *reading, Setting setting) {
    uint64_t largest = 0;
    bool in_group = false;

    if (reading->user.has[setting])
        return reading->user.of[setting];
    for (const Layer *group = reading->groups; group < reading->groups + reading->group_count; group++)
        if (group->has[setting]) {
            largest = MAX(largest, group->of[setting]);
            in_group = true;
        }
    if (in_group)
        return largest;
    return reading->common.has[setting] ? reading->common.of[setting] : default_of(setting, reading->owner);
}

static int conclude(const Reading *reading, int result, Settings *ret, Error *error) {
    if (result < 0) {
        error->kind = ERROR_BAD_CONFIGURATION;
        return result;
    }
    for (Setting setting = 0; setting < SETTING_COUNT; setting++)
        ret->of[setting] = resolve(reading, setting);
    return 0;
}

int settings_parse(const char *file, const char *text, size_t size, const SettingsOwner *owner, Settings *ret,
                   Error *error) {
    AUTO(reading_done) Reading reading = {0};

    int r = reading_start(&reading, owner, error);
    if (r >= 0)
        r = apply_text(&reading, file, text, size, error);
    return conclude(&reading, r, ret, error);
}

int settings_load_from(const char *const *directories, const SettingsOwner *owner, Settings *ret, Error *error) {
    AUTO(reading_done) Reading reading = {0};

    int r = reading_start(&reading, owner, error);
    if (r >= 0)
        r = conf_files_apply_main(directories, "cordon", apply_text, &reading, error);
    if (r >= 0)
        r = conf_files_apply_drop_ins(directories, "cordon", apply_text, &reading, error);
    return conclude(&reading, r, ret, error);
}

int settings_load(const SettingsOwner *owner, Settings *ret, Error *error) {
    return settings_load_from((const char *const[]){CORDON_CONFIG_DIR, CORDON_DATA_DIR, NULL}, owner, ret, error);
}
