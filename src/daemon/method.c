/* From a bus call to a keeper's request. reply.c has the way back. */

#include "daemon/method.h"

#include <limits.h>
#include <signal.h>

#include "base/quantity.h"

#define NOTE_SIZE_MAX (64 * KIB)
#define NOTE_FIELDS_MAX 32
/* A journal field's name has at most 64 bytes, of which CORDON_NOTE_ takes some. */
#define NOTE_KEY_MAX 48

#define LIST(...) \
    { __VA_ARGS__ }

static const Method methods[] = {
#define X(member, roles, request, signature, names, result_signature, result_names, options, arguments, results) \
    {member, roles, MESSAGE_##request, result_signature, options, LIST arguments, LIST results},
    TASK_METHODS(X)
#undef X
};

const Method *method_find(const char *member) {
    for (size_t i = 0; i < ELEMENTSOF(methods); i++)
        if (streq(methods[i].member, member))
            return &methods[i];
    return NULL;
}

int method_read_argv(sd_bus_message *call, Draft *request, Error *error) {
    size_t count = 0;
    const char *word;

    int r = sd_bus_message_enter_container(call, 'a', "s");
    for (; r >= 0 && (r = sd_bus_message_read(call, "s", &word)) > 0; count++) {
        if (count >= ARGV_COUNT_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the command has more than %d arguments", ARGV_COUNT_MAX);
        if (strlen(word) > ARGUMENT_SIZE_MAX)
            return error_set(
                error, ERROR_LIMIT_EXCEEDED,
                "argument %zu is %zu bytes long, and the kernel's limit is 128K; pass it in a file or on stdin", count,
                strlen(word));
        draft_text(request, FIELD_ARGUMENT, word);
    }
    if (r >= 0)
        r = sd_bus_message_exit_container(call);
    if (r < 0)
        return error_errno(error, r, "cannot read the command");
    return count == 0 ? error_set(error, ERROR_INVALID_ARGUMENT, "the command is empty") : 0;
}

static int read_notes(sd_bus_message *call, Draft *request, Error *error) {
    const char *key, *value;

    int r = sd_bus_message_enter_container(call, 'a', "{ss}");
    for (size_t count = 0; r >= 0 && (r = sd_bus_message_read(call, "{ss}", &key, &value)) > 0; count++) {
        AUTO(buffer_done) Buffer note = {0};

        if (count >= NOTE_FIELDS_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the note has more than %d fields", NOTE_FIELDS_MAX);
        if (!key[0] || strlen(key) > NOTE_KEY_MAX || key[strspn(key, LETTERS DIGITS "_")])
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "\"%.100s\" is not a valid field name: use up to %d letters, digits and \"_\"", key,
                             NOTE_KEY_MAX);
        if (strlen(value) > NOTE_SIZE_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the field %s is longer than 64K", key);
        buffer_printf(&note, "%s=%s", key, value);
        draft_text(request, FIELD_NOTE, buffer_data(&note));
    }
    if (r >= 0)
        r = sd_bus_message_exit_container(call);
    return r < 0 ? error_errno(error, r, "cannot read the fields") : 0;
}

static int read_text(sd_bus_message *call, Field field, Draft *request, Error *error) {
    uint64_t limit = field == FIELD_PATH ? PATH_MAX - 1 : field == FIELD_DATA ? DATA_MAX : NOTE_SIZE_MAX;
    const char *what = field == FIELD_PATH ? "path" : field == FIELD_DATA ? "data" : "text", *text;

    int r = sd_bus_message_read(call, "s", &text);
    if (r < 0)
        return error_errno(error, r, "cannot read the %s", what);
    if (field == FIELD_PATH && !text[0])
        return error_set(error, ERROR_INVALID_ARGUMENT, "the path is empty");
    if (strlen(text) > limit)
        return error_set(error, field == FIELD_PATH ? ERROR_INVALID_ARGUMENT : ERROR_LIMIT_EXCEEDED,
                         "the %s is longer than %s", what, quantity_format(QUANTITY_SIZE, limit).text);
    draft_text(request, field, text);
    return 0;
}

static int read_number(sd_bus_message *call, char type, Field field, Draft *request, Error *error) {
    union {
        uint16_t q;
        int32_t i;
        uint64_t t;
    } value;

    int r = sd_bus_message_read_basic(call, type, &value);
    if (r < 0)
        return error_errno(error, r, "cannot read a number");
    if (field == FIELD_SIGNAL && (value.i < 1 || value.i >= NSIG))
        return error_set(error, ERROR_INVALID_ARGUMENT, "there is no signal %d", value.i);
    draft_number(request, field, type == 'q' ? value.q : type == 'i' ? (uint64_t) value.i : value.t);
    return 0;
}

typedef struct Reading {
    const Method *method;
    Draft *request;
} Reading;

static int on_option(const Option *option, void *userdata, Error *error) {
    const Reading *reading = userdata;
    Spelling spelling = {.wrong = option->name};

    int r = option_apply(option, reading->method->options, reading->request, error);
    if (r != -ENOENT)
        return r;
    option_offer(reading->method->options, &spelling);
    return option_refuse(&spelling, error);
}

int method_check_request(Draft *request, Error *error) {
    size_t size = 0, count = 0;
    Message message;

    int r = draft_seal(request, 0);
    if (r < 0 || message_parse(buffer_data(&request->buffer), request->buffer.size, MESSAGE_SIZE_MAX, &message) <= 0)
        return r == -ENOMEM ? error_oom(error) : error_set(error, ERROR_LIMIT_EXCEEDED, "the call is larger than 32M");

    FIELD_FOREACH (value, &message)
        if (value.field == FIELD_ARGUMENT || value.field == FIELD_ENVIRONMENT) {
            size += value.size + 1;
            count++;
        }
    if (size > ARGV_SIZE_MAX || count > ARGV_COUNT_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED,
                         "the command's arguments and variables are more than 1M, or more than %d", ARGV_COUNT_MAX);
    if (message_flag(&message, FIELD_APPEND) && message_value(&message, FIELD_OFFSET).data)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the options Append and Offset exclude each other");
    return 0;
}

int method_read(const Method *method, sd_bus_message *call, Draft *request, Error *error) {
    const char *contents;
    char type;
    int r = 0;

    for (const Field *field = method->arguments; r >= 0 && sd_bus_message_peek_type(call, &type, &contents) > 0;
         field++)
        if (type == 'a' && streq(contents, "{sv}"))
            r = options_read(call, on_option, &(Reading){method, request}, error);
        else if (type == 'a')
            r = *field == FIELD_NOTE ? read_notes(call, request, error) : method_read_argv(call, request, error);
        else if (type == 's')
            r = read_text(call, *field, request, error);
        else
            r = read_number(call, type, *field, request, error);
    return r < 0 ? r : method_check_request(request, error);
}
