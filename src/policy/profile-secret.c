#include "policy/profile-secret.h"

#include <stdio.h>

#include "base/strv.h"
#include "policy/name.h"

#define SECTION "Secret"
#define ITEMS_MAX 256
#define WORD_LENGTH_MAX 128

static int set_text(char **target, const char *value, Error *error) {
    free(*target);
    return (*target = strdup(value)) ? 0 : error_oom(error);
}

static int add_item(char ***list, const char *item, Error *error) {
    if (strv_length(*list) >= ITEMS_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the list is longer than %d items", ITEMS_MAX);
    return strv_contains(*list, item) || strv_append(list, item) >= 0 ? 0 : error_oom(error);
}

static bool is_word(const char *text, const char *characters) {
    return *text && strlen(text) <= WORD_LENGTH_MAX && !text[strspn(text, characters)];
}

/* The errors here do not quote the text, in case someone put a secret's value there. */
static int set_variable(Grant *grant, const char *value, Error *error) {
    if (!is_word(value, LETTERS DIGITS "_") || strspn(value, DIGITS) > 0)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "a variable's name has letters, digits and \"_\", and does not start with a digit");
    return set_text(&grant->variable, value, error);
}

static int set_username(Grant *grant, const char *value, Error *error) {
    if (*value && !is_word(value, LETTERS DIGITS "_.@+-"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "a user name has letters, digits and any of \"_.@+-\"");
    return set_text(&grant->username, *value ? value : GRANT_USERNAME, error);
}

static int add_host(char ***hosts, const char *word, Error *error) {
    RuleText text;
    Rule rule;
    int r;

    if (strstr(word, "://"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "a secret is for a host, such as api.example.org, not a URL");
    if ((r = rule_normalize(word, &text, error)) < 0 ||
        (r = rule_parse(text.text, DEFAULT_PORTS_ALL, &rule, error)) < 0)
        return r;
    if (rule.kind == RULE_ANY)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a secret for every host could be sent to anyone; name them");
    return add_item(hosts, text.text, error);
}

static int add_header(char ***headers, const char *word, Error *error) {
    static const char *const framing[] = {
        "Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "TE", "Trailer", "Expect"};

    if (!is_word(word, LETTERS DIGITS "-_"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "give the header's name alone, such as Authorization");
    for (size_t i = 0; i < ELEMENTSOF(framing); i++)
        if (strcasecmp(word, framing[i]) == 0)
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "%s says how a request travels, so it cannot carry a secret", framing[i]);
    return add_item(headers, word, error);
}

static int assign_list(char ***list, const char *value, int (*add)(char ***, const char *, Error *), Error *error) {
    AUTO(strv_freep) char **words = NULL;

    int r = conf_split_quoted(value, &words, error);
    if (r >= 0 && !words)
        *list = strv_free(*list);
    STRV_FOREACH (word, words)
        if (r >= 0)
            r = add(list, *word, error);
    return r;
}

static int set_hosts(Grant *grant, const char *value, Error *error) {
    return assign_list(&grant->hosts, value, add_host, error);
}

static int set_headers(Grant *grant, const char *value, Error *error) {
    return assign_list(&grant->headers, value, add_header, error);
}

static int set_plaintext(Grant *grant, const char *value, Error *error) {
    uint64_t flag = 0;

    int r = *value ? quantity_parse(QUANTITY_BOOLEAN, value, &flag, error) : 0;
    grant->plaintext = flag;
    return r;
}

static int set_lifetime(Grant *grant, const char *value, Error *error) {
    return quantity_parse_within(QUANTITY_TIME, *value ? value : "infinity", USEC_PER_SEC, UNLIMITED, &grant->lifetime,
                                 error);
}

static int set_command(char ***command, const char *value, Error *error) {
    *command = strv_free(*command);

    int r = conf_split_quoted(value, command, error);
    if (r >= 0 && *command && (*command)[0][0] != '/')
        return error_set(error, ERROR_INVALID_ARGUMENT, "the program \"%.200s\" needs an absolute path", (*command)[0]);
    return r;
}

static int set_mint(Grant *grant, const char *value, Error *error) {
    return set_command(&grant->mint, value, error);
}

static int set_revoke(Grant *grant, const char *value, Error *error) {
    return set_command(&grant->revoke, value, error);
}

static const struct {
    const char *name;
    int (*set)(Grant *grant, const char *value, Error *error);
} keys[] = {{"Variable", set_variable}, {"Hosts", set_hosts},         {"Header", set_headers},
            {"Username", set_username}, {"Plaintext", set_plaintext}, {"LifetimeSec", set_lifetime},
            {"Mint", set_mint},         {"Revoke", set_revoke}};

bool secret_is_section(const char *section) {
    const char *rest = startswith(section, SECTION);

    return rest && strchr(WHITESPACE, *rest);
}

/* A profile's grant is known by its name, and a caller's by its name and variable. */
static int find_or_add(Grants *grants, const char *name, const char *variable, Grant **ret, Error *error) {
    for (size_t i = 0; i < grants->count; i++) {
        Grant *grant = &grants->items[i];

        if (streq(grant->name, name) && grant->is_callers == (variable != NULL) &&
            (!variable || (grant->variable && streq(grant->variable, variable)))) {
            *ret = grant;
            return 0;
        }
    }

    int r = name_check("secret name", name, error);
    if (r < 0 || (r = grants_add(grants, name, error)) < 0)
        return r;
    *ret = &grants->items[grants->count - 1];
    (*ret)->is_callers = variable != NULL;
    return variable ? set_variable(*ret, variable, error) : 0;
}

int secret_on_line(Profile *profile, const ConfLine *line, Error *error) {
    const char *name = line->section + strlen(SECTION);
    Spelling spelling = {.wrong = line->key};
    Grant *grant = NULL;

    name += strspn(name, WHITESPACE);
    if (!*name)
        return error_set(error, ERROR_BAD_PROFILE, "the section needs the secret's name, as in [Secret forge]");

    int r = find_or_add(&profile->grants, name, NULL, &grant, error);
    if (r < 0 || !line->key)
        return r;

    for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
        if (streq(line->key, keys[i].name)) {
            if ((r = keys[i].set(grant, line->value, error)) < 0)
                error_prefix(error, "%s", line->key);
            return r;
        }
        spelling_offer(&spelling, keys[i].name);
    }
    if (streq(line->key, "Value"))
        return error_set(error, ERROR_BAD_PROFILE,
                         "a profile is not secret; store the value with \"cordonctl secret set %s\"", name);
    return error_set(error, ERROR_BAD_PROFILE, "unknown key \"%.100s\" in [%s]; the nearest valid one is %s", line->key,
                     line->section, spelling.nearest);
}

int secret_apply_option(Profile *profile, const char *value, Error *error) {
    AUTO_FREE char *copy = strdup(value);
    char *host = copy;
    Grant *grant = NULL;

    if (!copy)
        return error_oom(error);

    const char *name = strsep(&host, ":"), *variable = strsep(&host, ":");
    if (isempty(host))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "a secret is given as NAME:VARIABLE:HOST, such as forge:FORGE_TOKEN:api.example.org");

    int r = find_or_add(&profile->grants, name, variable, &grant, error);
    /* Repeats make the list no longer, but cost as much. */
    for (size_t count = 0; r >= 0 && host; count++)
        r = count < ITEMS_MAX ? add_host(&grant->hosts, strsep(&host, ","), error)
                              : error_set(error, ERROR_INVALID_ARGUMENT, "the list is longer than %d items", ITEMS_MAX);
    return r;
}

static void visit_command(const char *section, const char *key, char *const *command, ProfileVisitor *visitor,
                          void *userdata) {
    AUTO(buffer_done) Buffer line = {0};

    STRV_FOREACH (word, command) {
        buffer_append_string(&line, word == command ? "" : " ");
        conf_append_quoted(&line, *word);
    }
    if (command)
        visitor(section, key, buffer_data(&line), false, userdata);
}

void secrets_visit(const Profile *profile, ProfileVisitor *visitor, void *userdata) {
    /* A visitor may keep a section's name until the visit ends. */
    char sections[GRANTS_MAX][sizeof(SECTION " ") + NAME_LENGTH_MAX];

    for (size_t i = 0; i < profile->grants.count; i++) {
        const Grant *grant = &profile->grants.items[i];
        char *section = sections[i];

        snprintf(section, sizeof(sections[i]), SECTION " %s", grant->name);
        if (grant->variable)
            visitor(section, "Variable", grant->variable, false, userdata);
        STRV_FOREACH (host, grant->hosts)
            visitor(section, "Hosts", *host, true, userdata);
        STRV_FOREACH (header, grant_headers(grant))
            visitor(section, "Header", *header, true, userdata);
        visitor(section, "Username", grant->username, false, userdata);
        visitor(section, "Plaintext", grant->plaintext ? "yes" : "no", false, userdata);
        visitor(section, "LifetimeSec", quantity_format(QUANTITY_TIME, grant->lifetime).text, false, userdata);
        visit_command(section, "Mint", grant->mint, visitor, userdata);
        visit_command(section, "Revoke", grant->revoke, visitor, userdata);
    }
}
