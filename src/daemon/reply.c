/* From a keeper's answer to the reply to a bus call. */

#include "daemon/caller.h"
#include "daemon/method.h"

static int append_list(sd_bus_message *reply, const Message *answer, Field field) {
    AUTO_FREE const char **texts = message_texts(answer, field);
    int r;

    if (!texts)
        return -ENOMEM;
    if ((r = sd_bus_message_open_container(reply, 'e', "sv")) < 0 ||
        (r = sd_bus_message_append(reply, "s", field_key(field))) < 0 ||
        (r = sd_bus_message_open_container(reply, 'v', "as")) < 0 ||
        (r = sd_bus_message_append_strv(reply, (char **) texts)) < 0 || (r = sd_bus_message_close_container(reply)) < 0)
        return r;
    return sd_bus_message_close_container(reply);
}

static int append_pair(sd_bus_message *reply, const Message *answer, const Value *value) {
    const char *key = field_key(value->field);

    switch (field_type(value->field)) {
    case FIELD_TYPE_TEXT:
        return sd_bus_message_append(reply, "{sv}", key, "s", value->data);
    case FIELD_TYPE_TEXTS:
        return append_list(reply, answer, value->field);
    case FIELD_TYPE_STATUS:
        return sd_bus_message_append(reply, "{sv}", key, "i", (int32_t) value_number(value));
    case FIELD_TYPE_FLAG:
        return sd_bus_message_append(reply, "{sv}", key, "b", value_number(value) != 0);
    default:
        return sd_bus_message_append(reply, "{sv}", key, "t", value_number(value));
    }
}

/* An a{sv} of the fields that have a key, from the cursor up to the next entry. Returns 1 if there is one. */
static int append_dictionary(sd_bus_message *reply, const Message *answer, Value *cursor) {
    bool seen[FIELD_COUNT] = {0}, more = false;

    int r = sd_bus_message_open_container(reply, 'a', "{sv}");
    while (r >= 0 && (more = message_next(answer, cursor)) && cursor->field != FIELD_ENTRY) {
        if (field_key(cursor->field) && !seen[cursor->field])
            r = append_pair(reply, answer, cursor);
        seen[cursor->field] = true;
    }
    if (r >= 0)
        r = sd_bus_message_close_container(reply);
    return r < 0 ? r : more;
}

static bool find_first_entry(const Message *answer, Value *cursor) {
    while (message_next(answer, cursor))
        if (cursor->field == FIELD_ENTRY)
            return true;
    return false;
}

static int append_entries(sd_bus_message *reply, const Message *answer) {
    Value cursor = {0};

    int r = sd_bus_message_open_container(reply, 'a', "a{sv}");
    for (bool more = find_first_entry(answer, &cursor); r >= 0 && more; more = r > 0)
        r = append_dictionary(reply, answer, &cursor);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int append_results(sd_bus_message *reply, const Method *method, const Message *answer, const int *fds) {
    const Field *field = method->results;
    int r = 0;

    for (const char *type = method->result_signature; *type && r >= 0; type++, field++) {
        Value cursor = {0};

        if (startswith(type, "aa{sv}"))
            r = append_entries(reply, answer);
        else if (*type == 'a')
            r = *field == FIELD_ENTRY && !find_first_entry(answer, &cursor) ? -EBADMSG
                                                                            : append_dictionary(reply, answer, &cursor);
        else if (*type == 'h')
            r = sd_bus_message_append(reply, "h", *fds++);
        else if (*type == 's')
            r = sd_bus_message_append(reply, "s", message_text(answer, *field) ?: "");
        else if (*type == 'i')
            r = sd_bus_message_append(reply, "i", (int32_t) message_number(answer, *field, 0));
        else
            r = sd_bus_message_append(reply, "t", message_number(answer, *field, 0));
        if (*type == 'a')
            type = strchr(type, '}');
    }
    return r;
}

/* On the bus, a field with its key takes more room than on the wire. */
static uint64_t weigh(const Message *answer) {
    uint64_t size = answer->size;

    FIELD_FOREACH (value, answer)
        size += 32;
    return size;
}

void method_reply(const Method *method, const Message *answer, const int *fds, sd_bus_message *call) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    Error error;
    int r;

    if (answer->type == MESSAGE_ERROR)
        message_error(answer, &error);
    else if ((r = sd_bus_message_new_method_return(call, &reply)) < 0 ||
             (r = append_results(reply, method, answer, fds)) < 0 || (r = caller_send(call, reply, weigh(answer))) < 0)
        error_format_errno(&error, r, "cannot pass on the task's answer");
    else
        return;
    (void) caller_refuse(call, &error);
}
