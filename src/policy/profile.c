/* A profile's keys: reading them, showing them, and letting options set some. */

#include "policy/profile.h"

#include "base/conf.h"
#include "base/strv.h"
#include "policy/access.h"
#include "policy/attachment.h"
#include "policy/audit-level.h"
#include "policy/filter.h"
#include "policy/name.h"
#include "policy/profile-network.h"
#include "policy/profile-root.h"
#include "policy/profile-secret.h"
#include "policy/tier.h"

#define LIST_LENGTH_MAX 1024
#define POOL_SIZE_MAX 256

typedef enum KeyKind {
    KEY_TEXT,        /* char * */
    KEY_FLAG,        /* bool */
    KEY_SIZE,        /* uint64_t: unlike a limit, one that no option narrows */
    KEY_COUNT,       /* uint64_t */
    KEY_WORDS,       /* char **, which an empty value resets */
    KEY_ENVIRONMENT, /* char **, likewise */
    KEY_RULES,       /* char **, likewise: host rules, or one URL rule */
    KEY_ITEMS,       /* char **, likewise: words that `add` takes */
    KEY_BASE,        /* profile-files.c has acted on it */
} KeyKind;

typedef struct Key {
    const char *section, *name;
    KeyKind kind;
    bool is_option;
    size_t offset;
    int (*check)(const char *value, Error *error);
    int (*add)(char ***list, const char *word, Error *error);
} Key;

static int check_pool_size(const char *value, Error *error) {
    return quantity_parse_within(QUANTITY_COUNT, value, 0, POOL_SIZE_MAX, &(uint64_t){0}, error);
}

/* The keeper may have to hold all of it in memory. */
static int check_record_size(const char *value, Error *error) {
    return quantity_parse_within(QUANTITY_SIZE, value, KIB, 128 * MIB, &(uint64_t){0}, error);
}

/* The numeric keys are in limit.c. */
static const Key keys[] = {
    {"Task", "Description", KEY_TEXT, false, offsetof(Profile, description), NULL, NULL},
    {"Task", PROFILE_BASE_KEY, KEY_BASE, false, 0, NULL, NULL},
    {"Task", "Users", KEY_WORDS, false, offsetof(Profile, users), access_check_member, NULL},
    {"Task", "Groups", KEY_WORDS, false, offsetof(Profile, groups), access_check_member, NULL},
    {"Task", "Agent", KEY_TEXT, false, offsetof(Profile, agent), access_check_agent, NULL},
    {"Task", "Isolation", KEY_TEXT, true, offsetof(Profile, isolation), tier_check_name, NULL},
    {"Task", "Image", KEY_TEXT, true, offsetof(Profile, image), root_check_image, NULL},
    {"Task", "WritableRoot", KEY_FLAG, true, offsetof(Profile, writable_root), NULL, NULL},
    {"Task", "AsRoot", KEY_FLAG, true, offsetof(Profile, as_root), NULL, NULL},
    {"Task", "WarmPool", KEY_COUNT, false, offsetof(Profile, pool_size), check_pool_size, NULL},
    {"Task", "Environment", KEY_ENVIRONMENT, true, offsetof(Profile, environment), NULL, NULL},
    {"Task", "Audit", KEY_TEXT, true, offsetof(Profile, audit), audit_level_check, NULL},
    {"Task", "LogOutput", KEY_FLAG, false, offsetof(Profile, log_output), NULL, NULL},
    {"Task", "Record", KEY_FLAG, false, offsetof(Profile, record), NULL, NULL},
    {"Task", "RecordSizeMax", KEY_SIZE, false, offsetof(Profile, record_size), check_record_size, NULL},
    {"Task", "RecordCommandSizeMax", KEY_SIZE, false, offsetof(Profile, record_command_size), check_record_size, NULL},
    {"Task", "SystemCallAllow", KEY_WORDS, false, offsetof(Profile, system_calls), filter_check_widening, NULL},
    {"Task", "AddressFamilyAllow", KEY_WORDS, false, offsetof(Profile, address_families), filter_check_family, NULL},
    {"Task", "Volume", KEY_ITEMS, true, offsetof(Profile, volumes), NULL, attachment_add_volume},
    {"Task", "AllowVolumes", KEY_FLAG, false, offsetof(Profile, allow_volumes), NULL, NULL},
    {"Task", "ReadOnlyPaths", KEY_ITEMS, false, offsetof(Profile, read_only_paths), NULL, attachment_add_host_path},
    {"Network", "Allow", KEY_RULES, true, offsetof(Profile, network.allow), NULL, NULL},
    {"Network", "Deny", KEY_RULES, true, offsetof(Profile, network.deny), NULL, NULL},
    {"Network", "Ask", KEY_RULES, true, offsetof(Profile, network.ask), NULL, NULL},
    {"Network", "SelfApproval", KEY_FLAG, false, offsetof(Profile, network.self_approval), NULL, NULL},
    {"Network", "AllowPyPI", KEY_ITEMS, false, offsetof(Profile, network.pypi), NULL, network_add_pypi},
    {"Network", "PyPIIndex", KEY_TEXT, false, offsetof(Profile, network.pypi_index), network_check_place, NULL},
    {"Network", "PyPIFiles", KEY_ITEMS, false, offsetof(Profile, network.pypi_files), NULL, network_add_place},
    {"Network", "AllowNpm", KEY_ITEMS, false, offsetof(Profile, network.npm), NULL, network_add_npm},
    {"Network", "NpmRegistry", KEY_TEXT, false, offsetof(Profile, network.npm_registry), network_check_place, NULL},
    {"Network", "LogQueryStrings", KEY_FLAG, false, offsetof(Profile, network.log_query_strings), NULL, NULL},
    {"Network", "AllowPrivate", KEY_ITEMS, false, offsetof(Profile, network.allow_private), NULL, network_add_range},
    {"Network", "RestrictAddresses", KEY_ITEMS, false, offsetof(Profile, network.restrict_addresses), NULL,
     network_add_range},
    {"Network", "OnDenied", KEY_TEXT, false, offsetof(Profile, network.on_denied), network_check_on_denied, NULL},
    {"Network", "ExpectDenied", KEY_ITEMS, false, offsetof(Profile, network.expect_denied), NULL, network_add_host},
    {"Network", "UpstreamProxy", KEY_TEXT, false, offsetof(Profile, network.upstream_proxy), network_check_proxy, NULL},
    {"Ceiling", "Allow", KEY_RULES, false, offsetof(Profile, network.ceiling), NULL, NULL},
    {"Ceiling", "Images", KEY_WORDS, false, offsetof(Profile, images), root_check_image_glob, NULL},
    {"Ceiling", "WritableRoot", KEY_FLAG, false, offsetof(Profile, may_write_root), NULL, NULL},
    {"Ceiling", "AsRoot", KEY_FLAG, false, offsetof(Profile, may_be_root), NULL, NULL},
};

static const char *const sections[] = {"Task", "Network", "Ceiling"};

int profile_new(const char *name, Profile **ret) {
    AUTO(profile_freep) Profile *profile = malloc(sizeof(Profile));
    if (!profile)
        return -ENOMEM;

    *profile = (Profile){
        .name = strdup(name),
        .description = strdup(""),
        .agent = strdup(""),
        .isolation = strdup("native"),
        .image = strdup("host"),
        .audit = strdup("full"),
        .limits = limits_default(),
        .record_size = 32 * MIB,
        .record_command_size = 8 * MIB,
        .allow_volumes = true,
        .network = {.on_denied = strdup("log"),
                    .self_approval = true,
                    .upstream_proxy = strdup(""),
                    .pypi_index = strdup(""),
                    .npm_registry = strdup("")},
    };
    if (!profile->name || !profile->description || !profile->agent || !profile->isolation || !profile->image ||
        !profile->audit || !profile->network.on_denied || !profile->network.upstream_proxy ||
        !profile->network.pypi_index || !profile->network.npm_registry)
        return -ENOMEM;
    *ret = TAKE_PTR(profile);
    return 0;
}

Profile *profile_free(Profile *profile) {
    if (!profile)
        return NULL;
    free(profile->name);
    free(profile->description);
    free(profile->agent);
    strv_free(profile->users);
    strv_free(profile->groups);
    free(profile->isolation);
    free(profile->image);
    free(profile->audit);
    strv_free(profile->images);
    strv_free(profile->files);
    strv_free(profile->environment);
    strv_free(profile->volumes);
    strv_free(profile->read_only_paths);
    strv_free(profile->system_calls);
    strv_free(profile->address_families);
    network_settings_done(&profile->network);
    grants_done(&profile->grants);
    free(profile);
    return NULL;
}

static int assign_list(const Key *key, char ***list, const char *value, Error *error) {
    AUTO(strv_freep) char **words = NULL;

    if (key->kind == KEY_RULES && url_rule_is_meant(value))
        return network_add_rule(list, value, error);

    int r = conf_split_quoted(value, &words, error);
    if (r < 0)
        return r;
    if (!words)
        *list = strv_free(*list);

    STRV_FOREACH (word, words) {
        if (key->kind == KEY_ENVIRONMENT)
            r = environment_assign(list, *word, error);
        else if (key->kind == KEY_RULES)
            r = network_add_rule(list, *word, error);
        else if (key->kind == KEY_ITEMS)
            r = key->add(list, *word, error);
        else if (strv_length(*list) >= LIST_LENGTH_MAX)
            r = error_set(error, ERROR_INVALID_ARGUMENT, "the list is longer than %d items", LIST_LENGTH_MAX);
        else if ((r = key->check(*word, error)) >= 0 && !strv_contains(*list, *word) && strv_append(list, *word) < 0)
            r = error_oom(error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int assign(Profile *profile, const Key *key, const char *value, Error *error) {
    void *target = (char *) profile + key->offset;
    uint64_t number;
    int r;

    switch (key->kind) {
    case KEY_TEXT:
        if (key->check && (r = key->check(value, error)) < 0)
            return r;
        free(*(char **) target);
        *(char **) target = strdup(value);
        return *(char **) target ? 0 : error_oom(error);
    case KEY_FLAG:
        r = quantity_parse(QUANTITY_BOOLEAN, value, &number, error);
        if (r >= 0)
            *(bool *) target = number;
        return r;
    case KEY_SIZE:
        return key->check(value, error) ?: quantity_parse(QUANTITY_SIZE, value, target, error);
    case KEY_COUNT:
        return key->check(value, error) ?: quantity_parse(QUANTITY_COUNT, value, target, error);
    case KEY_BASE:
        return 0;
    default:
        return assign_list(key, target, value, error);
    }
}

static bool limit_in_section(Limit limit, const char *section) {
    return streq(section, limit_info[limit].section) || streq(section, "Ceiling");
}

static int refuse_key(const ConfLine *line, Error *error) {
    Spelling spelling = {.wrong = line->key};
    const char *elsewhere = NULL;

    for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++)
        if (streq(key->section, line->section))
            spelling_offer(&spelling, key->name);
        else if (streq(key->name, line->key) && !elsewhere)
            elsewhere = key->section;
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limit_in_section(limit, line->section))
            spelling_offer(&spelling, limit_info[limit].key);
        else if (streq(limit_info[limit].key, line->key))
            elsewhere = limit_info[limit].section;

    if (elsewhere)
        return error_set(error, ERROR_BAD_PROFILE, "%s= belongs in [%s], not in [%s]", line->key, elsewhere,
                         line->section);
    return error_set(error, ERROR_BAD_PROFILE, "unknown key \"%.100s\" in [%s]; the nearest valid one is %s", line->key,
                     line->section, spelling.nearest);
}

static int check_section(const char *section, Error *error) {
    Spelling spelling = {.wrong = section};

    for (size_t i = 0; i < ELEMENTSOF(sections); i++) {
        if (streq(section, sections[i]))
            return 0;
        spelling_offer(&spelling, sections[i]);
    }
    spelling_offer(&spelling, "Secret NAME");
    return error_set(error, ERROR_BAD_PROFILE, "unknown section [%.100s]; the nearest valid one is [%s]", section,
                     spelling.nearest);
}

static int assign_limit(Profile *profile, Limit limit, const ConfLine *line, Error *error) {
    bool is_ceiling = streq(line->section, "Ceiling");
    uint64_t *target = is_ceiling ? &profile->ceiling.of[limit] : &profile->limits.of[limit];

    if (!isempty(line->value))
        return limit_parse(limit, line->value, target, error);
    *target = is_ceiling ? 0 : limit_info[limit].fallback;
    return 0;
}

static int on_line(const ConfLine *line, void *userdata, Error *error) {
    if (secret_is_section(line->section))
        return secret_on_line(userdata, line, error);
    if (!line->key)
        return check_section(line->section, error);

    const Key *key = keys;
    while (key < keys + ELEMENTSOF(keys) && !(streq(key->section, line->section) && streq(key->name, line->key)))
        key++;

    Limit limit = limit_by_key(line->key);
    int r;
    if (key < keys + ELEMENTSOF(keys))
        r = assign(userdata, key, line->value, error);
    else if (limit < LIMIT_COUNT && limit_in_section(limit, line->section))
        r = assign_limit(userdata, limit, line, error);
    else
        return refuse_key(line, error);
    if (r < 0)
        error_prefix(error, "%s", line->key);
    return r;
}

int profile_parse(Profile *profile, const char *file, const char *text, size_t size, Error *error) {
    if (strv_append(&profile->files, file) < 0)
        return error_oom(error);

    int r = conf_parse(file, text, size, on_line, profile, error);
    if (r < 0)
        error->kind = ERROR_BAD_PROFILE;
    return r;
}

Limits profile_maximum(const Profile *profile) {
    Limits maximum;

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        maximum.of[limit] =
            profile->is_past_ceiling ? UNLIMITED : MAX(profile->limits.of[limit], profile->ceiling.of[limit]);
    return maximum;
}

static int apply_limit_option(Profile *profile, Limit limit, uint64_t maximum, const char *value, Error *error) {
    uint64_t wanted;

    int r = limit_parse(limit, value, &wanted, error);
    if (r < 0)
        return r;
    if (wanted > maximum)
        return error_set(error, ERROR_ABOVE_CEILING, "%s is above the ceiling of profile %s, which is %s",
                         quantity_format(limit_info[limit].quantity, wanted).text, profile->name,
                         quantity_format(limit_info[limit].quantity, maximum).text);
    profile->limits.of[limit] = wanted;
    return 0;
}

/* A hold and a trail are for whoever looks into an incident, so the caller cannot cut them short. */
static bool is_for_investigators(Limit limit) {
    return limit == LIMIT_HOLD || limit == LIMIT_AUDIT_RECORDS || limit == LIMIT_AUDIT_SIZE;
}

int profile_apply_option(Profile *profile, const Limits *maximum, const char *name, const char *value, Error *error) {
    Limit limit = limit_by_key(name);

    if (is_for_investigators(limit))
        return error_set(error, ERROR_ABOVE_CEILING, "only a profile can set this");
    if (streq(name, "Audit") && audit_level_by_name(value) < audit_level_by_name(profile->audit))
        return error_set(error, ERROR_ABOVE_CEILING, "profile %s has Audit=%s, which an option can only raise",
                         profile->name, profile->audit);
    if (streq(name, "Isolation") && tier_by_name(value) < tier_by_name(profile->isolation))
        return error_set(error, ERROR_ABOVE_CEILING, "profile %s has Isolation=%s, which an option can only raise",
                         profile->name, profile->isolation);
    if (limit < LIMIT_COUNT)
        return apply_limit_option(profile, limit, maximum->of[limit], value, error);
    if (root_check_option(profile, name, value, error) < 0)
        return -EINVAL;
    if (streq(name, "Secret"))
        return secret_apply_option(profile, value, error);

    for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++) {
        if (!streq(key->name, name))
            continue;
        if (!key->is_option)
            return error_set(error, ERROR_ABOVE_CEILING, "only a profile can set this");
        /* One variable an item, and no quoting: a caller's value arrives as it is. */
        if (key->kind == KEY_ENVIRONMENT)
            return environment_assign(&profile->environment, value, error);
        if (streq(name, "Volume"))
            return profile->allow_volumes || profile->is_past_ceiling
                       ? attachment_add_volume(&profile->volumes, value, error)
                       : error_set(error, ERROR_ABOVE_CEILING, "profile %s has AllowVolumes=no", profile->name);
        if (streq(name, "Allow"))
            return network_allow_option(profile, value, error);
        if (key->kind == KEY_RULES)
            return network_add_rule(streq(name, "Ask") ? &profile->network.option_ask : &profile->network.option_deny,
                                    value, error);
        return assign(profile, key, value, error);
    }
    return -ENOENT;
}

void profile_offer_options(Spelling *spelling) {
    spelling_offer(spelling, "Secret");
    for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++)
        if (key->is_option)
            spelling_offer(spelling, key->name);
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (!is_for_investigators(limit))
            spelling_offer(spelling, limit_info[limit].key);
}

static void visit_quoted(const Key *key, const char *item, ProfileVisitor *visitor, void *userdata) {
    AUTO(buffer_done) Buffer quoted = {0};

    conf_append_quoted(&quoted, item);
    visitor(key->section, key->name, buffer_data(&quoted), true, userdata);
}

static void visit_key(const Profile *profile, const Key *key, ProfileVisitor *visitor, void *userdata) {
    const void *source = (const char *) profile + key->offset;

    switch (key->kind) {
    case KEY_TEXT:
        visitor(key->section, key->name, *(char *const *) source, false, userdata);
        break;
    case KEY_FLAG:
        visitor(key->section, key->name, *(const bool *) source ? "yes" : "no", false, userdata);
        break;
    case KEY_SIZE:
        visitor(key->section, key->name, quantity_format(QUANTITY_SIZE, *(const uint64_t *) source).text, false,
                userdata);
        break;
    case KEY_COUNT:
        visitor(key->section, key->name, quantity_format(QUANTITY_COUNT, *(const uint64_t *) source).text, false,
                userdata);
        break;
    case KEY_BASE:
        break;
    default:
        STRV_FOREACH (item, *(char **const *) source)
            if (key->kind != KEY_RULES)
                visit_quoted(key, *item, visitor, userdata);
            else
                visitor(key->section, key->name, *item, true, userdata);
    }
}

void profile_visit(const Profile *profile, ProfileVisitor *visitor, void *userdata) {
    for (const char *const *section = sections; section < sections + ELEMENTSOF(sections); section++) {
        const Limits *limits = streq(*section, "Ceiling") ? &profile->ceiling : &profile->limits;

        for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++)
            if (streq(key->section, *section))
                visit_key(profile, key, visitor, userdata);
        for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
            if (limit_in_section(limit, *section) && (limits == &profile->limits || limits->of[limit] > 0))
                visitor(*section, limit_info[limit].key,
                        quantity_format(limit_info[limit].quantity, limits->of[limit]).text, false, userdata);
    }
    secrets_visit(profile, visitor, userdata);
}
