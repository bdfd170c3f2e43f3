/* A network policy's way from a profile, through a task's spec, to the gate. */

#include <stdio.h>

#include "base/strv.h"
#include "policy/egress.h"

#define PYPI_HOME "https://pypi.org/"
#define PYPI_INDEX PYPI_HOME "simple/"
#define PYPI_FILES "https://files.pythonhosted.org/"
#define NPM_REGISTRY "https://registry.npmjs.org/"

int on_denied_parse(const char *text, OnDenied *ret, Error *error) {
    static const char *const names[] = {
        [ON_DENIED_LOG] = "log", [ON_DENIED_FREEZE] = "freeze", [ON_DENIED_STOP] = "stop"};

    for (OnDenied action = 0; action < ELEMENTSOF(names); action++)
        if (strcasecmp(text, names[action]) == 0) {
            *ret = action;
            return 0;
        }
    return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not log, freeze or stop", text);
}

int proxy_parse(const char *text, Target *ret, Error *error) {
    bool has_scheme = strncasecmp(text, "http://", strlen("http://")) == 0;
    const char *authority = has_scheme ? text + strlen("http://") : text;
    size_t size = strlen(authority);
    Target proxy;

    /* This error does not quote the text, which holds a password. */
    if (strchr(text, '@'))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "a profile is not secret, so it cannot hold a user name or password for the proxy");
    if (size > 0 && authority[size - 1] == '/')
        size--;
    if (!target_parse(&proxy, authority, size, has_scheme ? 80 : 0) || proxy.port == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.200s\" is not an HTTP proxy, such as http://proxy.example.org:3128", text);
    *ret = proxy;
    return 0;
}

static void registries_to_draft(const NetworkSettings *network, Draft *draft) {
    AUTO(buffer_done) Buffer files = {0};

    draft_texts(draft, FIELD_NPM_PACKAGE, network->npm);
    if (network->npm)
        draft_text(draft, FIELD_NPM_PLACE, isempty(network->npm_registry) ? NPM_REGISTRY : network->npm_registry);
    if (!network->pypi)
        return;

    const char *index = isempty(network->pypi_index) ? PYPI_INDEX : network->pypi_index;
    draft_texts(draft, FIELD_PYPI_PACKAGE, network->pypi);
    draft_text(draft, FIELD_PYPI_PLACE, index);
    draft_texts(draft, FIELD_PYPI_PLACE, network->pypi_files);
    if (network->pypi_files)
        return;

    /* Mirrors keep packages/ beside simple/. */
    buffer_printf(&files, "%s/../packages/", index);
    draft->buffer.failed |= files.failed;
    draft_text(draft, FIELD_PYPI_PLACE, buffer_data(&files));
    if (startswith(index, PYPI_HOME))
        draft_text(draft, FIELD_PYPI_PLACE, PYPI_FILES);
}

void egress_to_draft(const Profile *profile, Draft *draft) {
    const NetworkSettings *network = &profile->network;
    OnDenied action = ON_DENIED_LOG;
    Error error;

    if (!isempty(network->on_denied) && on_denied_parse(network->on_denied, &action, &error) < 0)
        draft->buffer.failed = true;
    draft_number(draft, FIELD_ON_DENIED, action);
    draft_texts(draft, FIELD_ALLOW, network->allow);
    draft_texts(draft, FIELD_DENY, network->deny);
    draft_texts(draft, FIELD_OPTION_ALLOW, network->option_allow);
    draft_texts(draft, FIELD_OPTION_DENY, network->option_deny);
    draft_texts(draft, FIELD_ASK, network->ask);
    draft_texts(draft, FIELD_OPTION_ASK, network->option_ask);
    draft_number(draft, FIELD_LOG_QUERY_STRINGS, network->log_query_strings);
    registries_to_draft(network, draft);
    draft_texts(draft, FIELD_EXPECT_DENIED, network->expect_denied);
    draft_texts(draft, FIELD_ALLOW_PRIVATE, network->allow_private);
    draft_texts(draft, FIELD_RESTRICT_ADDRESSES, network->restrict_addresses);
    if (!isempty(network->upstream_proxy))
        draft_text(draft, FIELD_UPSTREAM_PROXY, network->upstream_proxy);
}

static int add_rule(Rules *hosts, UrlRules *urls, const char *text, DefaultPorts default_ports, bool is_option,
                    Error *error) {
    return url_rule_is_meant(text) ? url_rules_add(urls, text, is_option, error)
                                   : rules_add(hosts, text, default_ports, is_option, error);
}

static int add_ask(Egress *egress, const char *text, bool is_option, Error *error) {
    int r = add_rule(&egress->ask, &egress->ask_urls, text, DEFAULT_PORTS_ALL, is_option, error);

    return r < 0 || is_option || url_rule_is_meant(text)
               ? r
               : rules_add(&egress->ask_grants, text, DEFAULT_PORTS_WEB, false, error);
}

static int add_value(Egress *egress, const Value *value, Error *error) {
    bool is_npm = value->field == FIELD_NPM_PACKAGE || value->field == FIELD_NPM_PLACE;
    Registry *registry = &egress->registries[is_npm ? ECOSYSTEM_NPM : ECOSYSTEM_PYPI];

    switch (value->field) {
    case FIELD_ALLOW:
    case FIELD_OPTION_ALLOW:
        return add_rule(&egress->allow, &egress->allow_urls, value->data, DEFAULT_PORTS_WEB,
                        value->field == FIELD_OPTION_ALLOW, error);
    case FIELD_DENY:
    case FIELD_OPTION_DENY:
        return add_rule(&egress->deny, &egress->deny_urls, value->data, DEFAULT_PORTS_ALL,
                        value->field == FIELD_OPTION_DENY, error);
    case FIELD_ASK:
    case FIELD_OPTION_ASK:
        return add_ask(egress, value->data, value->field == FIELD_OPTION_ASK, error);
    case FIELD_PYPI_PACKAGE:
    case FIELD_NPM_PACKAGE:
        return strv_append(&registry->packages, value->data) < 0 ? error_oom(error) : 0;
    case FIELD_PYPI_PLACE:
    case FIELD_NPM_PLACE:
        return registry_add_place(registry, value->data, error);
    case FIELD_GRANT_HOST:
        return rules_add(&egress->secret_hosts, value->data, DEFAULT_PORTS_ALL, false, error);
    case FIELD_EXPECT_DENIED:
        return rules_add(&egress->expect_denied, value->data, DEFAULT_PORTS_ALL, false, error);
    case FIELD_ALLOW_PRIVATE:
        return rules_add(&egress->allow_private, value->data, DEFAULT_PORTS_ALL, false, error);
    case FIELD_RESTRICT_ADDRESSES:
        return rules_add(&egress->restrict_addresses, value->data, DEFAULT_PORTS_ALL, false, error);
    case FIELD_UPSTREAM_PROXY:
        return proxy_parse(value->data, &egress->proxy, error);
    default:
        return 0;
    }
}

int egress_from_message(const Message *spec, Egress *ret, Error *error) {
    Egress egress = {.log_query_strings = message_flag(spec, FIELD_LOG_QUERY_STRINGS)};

    snprintf(egress.profile, sizeof(egress.profile), "%s", message_text(spec, FIELD_PROFILE) ?: "");
    FIELD_FOREACH (value, spec) {
        int r = add_value(&egress, &value, error);
        if (r < 0) {
            egress_done(&egress);
            return r;
        }
    }
    *ret = egress;
    return 0;
}

int egress_from_profile(const Profile *profile, Egress *ret, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Message spec;

    draft_text(&draft, FIELD_PROFILE, profile->name);
    egress_to_draft(profile, &draft);
    for (size_t i = 0; i < profile->grants.count; i++)
        draft_texts(&draft, FIELD_GRANT_HOST, profile->grants.items[i].hosts);
    if (draft_seal(&draft, 0) < 0 ||
        message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &spec) <= 0)
        return error_oom(error);
    return egress_from_message(&spec, ret, error);
}

void egress_done(Egress *egress) {
    rules_done(&egress->allow);
    rules_done(&egress->deny);
    rules_done(&egress->expect_denied);
    rules_done(&egress->allow_private);
    rules_done(&egress->restrict_addresses);
    rules_done(&egress->ask);
    rules_done(&egress->ask_grants);
    rules_done(&egress->secret_hosts);
    url_rules_done(&egress->allow_urls);
    url_rules_done(&egress->deny_urls);
    url_rules_done(&egress->ask_urls);
    for (Ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        registry_done(&egress->registries[ecosystem]);
}

bool egress_needs_inspection(const Message *spec) {
    FIELD_FOREACH (value, spec)
        switch (value.field) {
        case FIELD_GRANT:
        case FIELD_ASK:
        case FIELD_OPTION_ASK:
        case FIELD_PYPI_PLACE:
        case FIELD_NPM_PLACE:
            return true;
        case FIELD_ALLOW:
        case FIELD_OPTION_ALLOW:
        case FIELD_DENY:
        case FIELD_OPTION_DENY:
            if (url_rule_is_meant(value.data))
                return true;
            break;
        default:
            break;
        }
    return false;
}

OnDenied egress_on_denied(const Message *spec) {
    return (OnDenied) MIN(message_number(spec, FIELD_ON_DENIED, ON_DENIED_LOG), ON_DENIED_STOP);
}
