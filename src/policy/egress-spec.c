/* A network policy's way from a profile, through a task's spec, to the gate. */

#include <stdio.h>

#include "policy/egress.h"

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
    draft_texts(draft, FIELD_EXPECT_DENIED, network->expect_denied);
    draft_texts(draft, FIELD_ALLOW_PRIVATE, network->allow_private);
    draft_texts(draft, FIELD_RESTRICT_ADDRESSES, network->restrict_addresses);
    if (!isempty(network->upstream_proxy))
        draft_text(draft, FIELD_UPSTREAM_PROXY, network->upstream_proxy);
}

static int add_value(Egress *egress, const Value *value, Error *error) {
    switch (value->field) {
    case FIELD_ALLOW:
    case FIELD_OPTION_ALLOW:
        return rules_add(&egress->allow, value->data, DEFAULT_PORTS_WEB, value->field == FIELD_OPTION_ALLOW, error);
    case FIELD_DENY:
    case FIELD_OPTION_DENY:
        return rules_add(&egress->deny, value->data, DEFAULT_PORTS_ALL, value->field == FIELD_OPTION_DENY, error);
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
    Egress egress = {0};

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
}

OnDenied egress_on_denied(const Message *spec) {
    return (OnDenied) MIN(message_number(spec, FIELD_ON_DENIED, ON_DENIED_LOG), ON_DENIED_STOP);
}
