#include "daemon/option.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/quantity.h"
#include "base/strv.h"
#include "policy/name.h"

#define LIST_MAX 1024
/* Of all of a call's lists together: each value is checked against those before it. */
#define VALUES_MAX 8192

static int read_basic(sd_bus_message *call, char type, Option *option) {
    union {
        uint8_t y;
        int b;
        int16_t n;
        uint16_t q;
        int32_t i;
        uint32_t u;
        int64_t x;
        uint64_t t;
        double d;
        const char *s;
    } value;
    char text[400];

    int r = sd_bus_message_read_basic(call, type, &value);
    if (r <= 0)
        return r;

    option->is_number = type != 's' && type != 'b';
    if (type == 'b')
        snprintf(text, sizeof(text), "%s", value.b ? "yes" : "no");
    else if (type == 'd')
        snprintf(text, sizeof(text), "%f", value.d);
    else if (type == 't')
        snprintf(text, sizeof(text), "%s", quantity_format(QUANTITY_COUNT, value.t).text);
    else if (type != 's')
        snprintf(text, sizeof(text), "%" PRId64,
                 type == 'y'   ? value.y
                 : type == 'n' ? value.n
                 : type == 'q' ? value.q
                 : type == 'i' ? value.i
                 : type == 'u' ? (int64_t) value.u
                               : value.x);
    r = strv_append(&option->values, type == 's' ? value.s : text);
    return r < 0 ? r : 1;
}

static int read_value(sd_bus_message *call, Option *option, Error *error) {
    const char *type;

    int r = sd_bus_message_peek_type(call, NULL, &type);
    if (r < 0)
        return error_errno(error, r, "cannot read it");
    option->is_array = streq(type, "as");
    if (!option->is_array && (strlen(type) != 1 || !strchr("ybnqiuxtds", type[0])))
        return error_set(error, ERROR_INVALID_ARGUMENT, "the type \"%s\" is not a string, number, boolean or \"as\"",
                         type);

    r = sd_bus_message_enter_container(call, 'v', type);
    if (r >= 0 && !option->is_array)
        r = read_basic(call, type[0], option);
    else if (r >= 0 && (r = sd_bus_message_enter_container(call, 'a', "s")) >= 0) {
        for (size_t count = 1; (r = read_basic(call, 's', option)) > 0; count++)
            if (count > LIST_MAX)
                return error_set(error, ERROR_INVALID_ARGUMENT, "the list is longer than %d items", LIST_MAX);
        if (r >= 0)
            r = sd_bus_message_exit_container(call);
    }
    if (r >= 0)
        r = sd_bus_message_exit_container(call);
    return r < 0 ? error_errno(error, r, "cannot read it") : 0;
}

static void option_done(Option *option) {
    strv_free(option->values);
}

int options_read(sd_bus_message *call, OptionHandler *handler, void *userdata, Error *error) {
    int r = sd_bus_message_enter_container(call, 'a', "{sv}");

    for (size_t count = 1, values = 0; r >= 0 && (r = sd_bus_message_enter_container(call, 'e', "sv")) > 0; count++) {
        AUTO(option_done) Option option = {0};

        if (count > OPTIONS_MAX)
            return error_set(error, ERROR_INVALID_ARGUMENT, "there are more than %d options", OPTIONS_MAX);
        if ((r = sd_bus_message_read(call, "s", &option.name)) < 0)
            break;
        if ((r = read_value(call, &option, error)) >= 0 && (values += strv_length(option.values)) > VALUES_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the options have more than %d values", VALUES_MAX);
        if (r < 0 || (r = handler(&option, userdata, error)) < 0) {
            error_prefix(error, "option %.100s", option.name);
            return r;
        }
        r = sd_bus_message_exit_container(call);
    }
    if (r >= 0)
        r = sd_bus_message_exit_container(call);
    return r < 0 ? error_errno(error, r, "cannot read the options") : 0;
}

int option_single(const Option *option, const char **ret, Error *error) {
    if (option->is_array)
        return error_set(error, ERROR_INVALID_ARGUMENT, "this takes one value, not a list");
    *ret = option->values[0];
    return 0;
}

int option_refuse(const Spelling *spelling, Error *error) {
    if (!spelling->nearest)
        return error_set(error, ERROR_INVALID_ARGUMENT, "unknown option; this call takes none");
    return error_set(error, ERROR_INVALID_ARGUMENT, "unknown option; the nearest valid one is %s", spelling->nearest);
}

typedef enum OptionKind {
    OPTION_QUANTITY,
    OPTION_TEXT,
    OPTION_TEXTS,
    OPTION_VARIABLES,
    OPTION_ENCODING,
    OPTION_MODE,
} OptionKind;

static const struct Row {
    const char *name;
    OptionGroup group;
    Field field;
    OptionKind kind;
    Quantity quantity;
    uint64_t minimum, maximum; /* of a text, its length */
} rows[] = {
    {"Environment", OPTIONS_COMMAND, FIELD_ENVIRONMENT, OPTION_VARIABLES},
    {"WorkingDirectory", OPTIONS_COMMAND, FIELD_DIRECTORY, OPTION_TEXT, .maximum = PATH_MAX - 1},
    {"TimeoutSec", OPTIONS_COMMAND, FIELD_TIMEOUT, OPTION_QUANTITY, QUANTITY_TIME, USEC_PER_MSEC, UNLIMITED},
    {"Stdin", OPTIONS_COMMAND, FIELD_DATA, OPTION_TEXT, .maximum = DATA_MAX},
    {"StdinEncoding", OPTIONS_COMMAND, FIELD_DATA_BASE64, OPTION_ENCODING},
    {"OutputMax", OPTIONS_COMMAND, FIELD_LENGTH, OPTION_QUANTITY, QUANTITY_SIZE, 0, OUTPUT_MAX},
    {"Terminal", OPTIONS_COMMAND, FIELD_TERMINAL, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Rows", OPTIONS_COMMAND, FIELD_ROWS, OPTION_QUANTITY, QUANTITY_COUNT, 0, UINT16_MAX},
    {"Columns", OPTIONS_COMMAND, FIELD_COLUMNS, OPTION_QUANTITY, QUANTITY_COUNT, 0, UINT16_MAX},
    {"RequestId", OPTIONS_COMMAND, FIELD_REQUEST, OPTION_TEXT, .maximum = NAME_LENGTH_MAX},
    {"Lossless", OPTIONS_SPAWN, FIELD_LOSSLESS, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Last", OPTIONS_SPAWN, FIELD_LAST, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Encoding", OPTIONS_OUTPUT, FIELD_BASE64, OPTION_ENCODING},
    {"Encoding", OPTIONS_INPUT, FIELD_DATA_BASE64, OPTION_ENCODING},
    {"WaitSec", OPTIONS_WAIT, FIELD_TIMEOUT, OPTION_QUANTITY, QUANTITY_TIME, 0, UNLIMITED},
    {"Close", OPTIONS_CLOSE, FIELD_CLOSE, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Length", OPTIONS_READ, FIELD_LENGTH, OPTION_QUANTITY, QUANTITY_SIZE, 0, READ_MAX},
    {"Append", OPTIONS_WRITE, FIELD_APPEND, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Mode", OPTIONS_WRITE, FIELD_MODE, OPTION_MODE},
    {"Offset", OPTIONS_OFFSET, FIELD_OFFSET, OPTION_QUANTITY, QUANTITY_SIZE, 0, 1024 * TIB},
    {"Follow", OPTIONS_STAT, FIELD_FOLLOW, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Recursive", OPTIONS_REMOVE, FIELD_RECURSIVE, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"HostPort", OPTIONS_EXPOSE, FIELD_HOST_PORT, OPTION_QUANTITY, QUANTITY_COUNT, 1024, UINT16_MAX},
    {"AllUsers", OPTIONS_EXPOSE, FIELD_ALL_USERS, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Baseline", OPTIONS_IMPORT, FIELD_BASELINE, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"Path", OPTIONS_DIFF, FIELD_PATH, OPTION_TEXT, .maximum = PATH_MAX - 1},
    {"Snapshot", OPTIONS_DIFF, FIELD_SNAPSHOT, OPTION_TEXT, .maximum = NAME_LENGTH_MAX},
    {"List", OPTIONS_DIFF, FIELD_LIST, OPTION_QUANTITY, QUANTITY_BOOLEAN, 0, 1},
    {"TimeoutSec", OPTIONS_DIFF, FIELD_TIMEOUT, OPTION_QUANTITY, QUANTITY_TIME, USEC_PER_MSEC, USEC_PER_DAY},
    {"Exclude", OPTIONS_EXPORT, FIELD_EXCLUDE, OPTION_TEXTS, .maximum = PATH_MAX - 1},
};

static int parse_mode(const Option *option, const char *text, uint64_t *ret, Error *error) {
    char *end;

    *ret = strtoull(text, &end, option->is_number ? 10 : 8);
    if (!strspn(text, DIGITS) || *end || *ret > 0777)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not a mode from \"0\" to \"777\", in octal",
                         text);
    return 0;
}

static int apply_value(const struct Row *row, const Option *option, const char *text, Draft *request, Error *error) {
    uint64_t number = 0;
    int r = 0;

    switch (row->kind) {
    case OPTION_QUANTITY:
        r = quantity_parse_within(row->quantity, text, row->minimum, row->maximum, &number, error);
        break;
    case OPTION_MODE:
        r = parse_mode(option, text, &number, error);
        break;
    case OPTION_ENCODING:
        number = streq(text, "base64");
        if (!number && !streq(text, "text"))
            r = error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is neither \"text\" nor \"base64\"", text);
        break;
    case OPTION_VARIABLES:
        r = variable_check(text, error);
        break;
    default:
        if (strlen(text) > row->maximum)
            r = error_set(error, ERROR_LIMIT_EXCEEDED, "the value is longer than %" PRIu64 " bytes", row->maximum);
    }

    if (r >= 0 && (field_type(row->field) == FIELD_TYPE_NUMBER || field_type(row->field) == FIELD_TYPE_FLAG))
        draft_number(request, row->field, number);
    else if (r >= 0)
        draft_text(request, row->field, text);
    return r;
}

int option_apply(const Option *option, OptionGroup groups, Draft *request, Error *error) {
    for (const struct Row *row = rows; row < rows + ELEMENTSOF(rows); row++) {
        const char *value;

        if (!(row->group & groups) || !streq(row->name, option->name))
            continue;

        int r = field_type(row->field) == FIELD_TYPE_TEXTS ? 0 : option_single(option, &value, error);
        STRV_FOREACH (text, option->values)
            if (r >= 0)
                r = apply_value(row, option, *text, request, error);
        return r;
    }
    return -ENOENT;
}

void option_offer(OptionGroup groups, Spelling *spelling) {
    for (const struct Row *row = rows; row < rows + ELEMENTSOF(rows); row++)
        if (row->group & groups)
            spelling_offer(spelling, row->name);
}
