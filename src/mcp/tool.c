#include "mcp/tool.h"

#include "base/text.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define TOOL_FOREACH(tool) \
    for (size_t table_ = 0; table_ < ELEMENTSOF(tables); table_++) \
        for (const Tool *tool = tables[table_]; tool->name; tool++)
/* NOLINTEND(bugprone-macro-parentheses) */

static const Tool *const tables[] = {process_tools, file_tools, task_tools};

static const struct {
    const char *schema, *noun;
} types[] = {
    [PARAMETER_TEXT] = {"string", "a string"},
    [PARAMETER_DATA] = {"string", "a string"},
    [PARAMETER_CHOICE] = {"string", "a string"},
    [PARAMETER_INTEGER] = {"integer", "an integer"},
    [PARAMETER_NUMBER] = {"number", "a number"},
    [PARAMETER_BOOLEAN] = {"boolean", "true or false"},
    [PARAMETER_VARIABLES] = {"object", "an object of names and strings"},
};

const Tool *tool_find(const char *name, Error *error) {
    Spelling spelling = {.wrong = name};

    TOOL_FOREACH(tool) {
        if (streq(tool->name, name))
            return tool;
        spelling_offer(&spelling, tool->name);
    }
    error_format(error, ERROR_INVALID_ARGUMENT, "there is no tool \"%.100s\"; the nearest is %s", name,
                 spelling.nearest);
    return NULL;
}

static json_t *describe_parameter(const Parameter *parameter) {
    json_t *schema = json_pack("{ss,ss}", "type", types[parameter->type].schema, "description", parameter->description);
    json_auto_t *choices = json_array();

    for (const char *const *choice = parameter->choices; *choice; choice++)
        (void) json_array_append_new(choices, json_string(*choice));
    if (parameter->type == PARAMETER_CHOICE)
        (void) json_object_set(schema, "enum", choices);
    if (parameter->type == PARAMETER_VARIABLES)
        (void) json_object_set_new(schema, "additionalProperties", json_pack("{ss}", "type", "string"));
    if (parameter->type == PARAMETER_INTEGER)
        (void) json_object_set_new(schema, "minimum", json_integer((json_int_t) parameter->minimum));
    return schema;
}

static json_t *describe_input(const Tool *tool) {
    json_t *properties = json_object(), *required = NULL;

    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++) {
        (void) json_object_set_new(properties, parameter->name, describe_parameter(parameter));
        if (parameter->required) {
            required = required ?: json_array();
            (void) json_array_append_new(required, json_string(parameter->name));
        }
    }
    return json_pack("{ss,so,so*,sb}", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false);
}

static json_t *describe_traits(const Tool *tool) {
    return json_pack("{ss,sb,sb,sb,sb}", "title", tool->title, "readOnlyHint", tool->traits & TOOL_READS_ONLY,
                     "destructiveHint", tool->traits & TOOL_DESTROYS, "idempotentHint", tool->traits & TOOL_IDEMPOTENT,
                     "openWorldHint", tool->traits & TOOL_REACHES_OUT);
}

json_t *tools_describe(Revision revision) {
    json_auto_t *list = json_array();
    bool structured = revision >= REVISION_2025_06_18;

    TOOL_FOREACH(tool) {
        json_t *entry =
            json_pack("{ss,ss*,ss,so,so*,so*}", "name", tool->name, "title", structured ? tool->title : NULL,
                      "description", tool->description, "inputSchema", describe_input(tool), "outputSchema",
                      structured && tool->output_schema ? tool->output_schema() : NULL, "annotations",
                      revision >= REVISION_2025_03_26 ? describe_traits(tool) : NULL);

        if (json_array_append_new(list, entry) < 0)
            return NULL;
    }
    return json_incref(list);
}

static bool is_bus_text(const json_t *value) {
    return json_is_string(value) && text_is_valid(json_string_value(value), json_string_length(value));
}

static bool are_variables(const json_t *object) {
    const char *name;
    json_t *value;

    json_object_foreach((json_t *) object, name, value) {
        if (isempty(name) || strchr(name, '=') || !text_is_valid(name, strlen(name)) || !is_bus_text(value))
            return false;
    }
    return json_is_object(object);
}

static bool has_type(const Parameter *parameter, const json_t *value) {
    double number = json_number_value(value);

    switch (parameter->type) {
    case PARAMETER_INTEGER:
        /* JSON Schema takes 2.0 for one. What is out of range is refused as that. */
        return json_is_number(value) &&
               (number < 0 || number > parameter->maximum || number == (double) (uint64_t) number);
    case PARAMETER_NUMBER:
        return json_is_number(value);
    case PARAMETER_BOOLEAN:
        return json_is_boolean(value);
    case PARAMETER_VARIABLES:
        return are_variables(value);
    default:
        return json_is_string(value);
    }
}

static int check_choice(const Parameter *parameter, const json_t *value, Error *error) {
    AUTO(buffer_done) Buffer names = {0};

    for (const char *const *choice = parameter->choices; *choice; choice++) {
        if (is_bus_text(value) && streq(*choice, json_string_value(value)))
            return 0;
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", *choice);
    }
    return error_set(error, ERROR_INVALID_ARGUMENT, "%s must be one of %s", parameter->name, buffer_data(&names));
}

static int check_value(const Parameter *parameter, const json_t *value, Error *error) {
    const char *name = parameter->name;

    if (!has_type(parameter, value))
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s must be %s", name, types[parameter->type].noun);
    if (json_is_number(value) &&
        (json_number_value(value) < parameter->minimum || json_number_value(value) > parameter->maximum))
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s must be from %.16g to %.16g", name, parameter->minimum,
                         parameter->maximum);
    if (parameter->type == PARAMETER_CHOICE)
        return check_choice(parameter, value, error);
    if (parameter->type != PARAMETER_TEXT)
        return 0;

    if (json_string_length(value) == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s is empty", name);
    if ((double) json_string_length(value) > parameter->maximum)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s is longer than %.0f bytes", name, parameter->maximum);
    if (!is_bus_text(value))
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s has a NUL or a Unicode noncharacter", name);
    return 0;
}

static int refuse_unknown(const Tool *tool, const char *name, Error *error) {
    AUTO(buffer_done) Buffer names = {0};

    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++)
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", parameter->name);
    return error_set(error, ERROR_INVALID_ARGUMENT, "%s has no argument \"%.100s\"; it takes %s", tool->name, name,
                     names.size > 0 ? buffer_data(&names) : "none");
}

int tool_check(const Tool *tool, json_t *arguments, Error *error) {
    const Parameter *parameter;
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe(arguments, next, name, value) {
        for (parameter = tool->parameters; parameter->name && !streq(parameter->name, name);)
            parameter++;
        if (!parameter->name)
            return refuse_unknown(tool, name, error);

        /* Models send these for what they mean to leave out. */
        if (json_is_null(value) || (!parameter->required && json_is_string(value) && json_string_length(value) == 0))
            json_object_del(arguments, name);
        else if (check_value(parameter, value, error) < 0)
            return -EINVAL;
    }
    for (parameter = tool->parameters; parameter->name; parameter++)
        if (parameter->required && !json_object_get(arguments, parameter->name))
            return error_set(error, ERROR_INVALID_ARGUMENT, "%s needs the argument %s", tool->name, parameter->name);
    return 0;
}

const char *argument_text(const Request *request, const char *name, const char *fallback) {
    return json_string_value(json_object_get(request->arguments, name)) ?: fallback;
}

void argument_data(const Request *request, const char *name, Buffer *ret) {
    buffer_append(ret, argument_text(request, name, ""), json_string_length(json_object_get(request->arguments, name)));
}

uint64_t argument_count(const Request *request, const char *name, uint64_t fallback) {
    const json_t *value = json_object_get(request->arguments, name);

    return value ? (uint64_t) json_number_value(value) : fallback;
}

uint64_t argument_usec(const Request *request, const char *name, uint64_t fallback) {
    const json_t *value = json_object_get(request->arguments, name);

    return value ? (uint64_t) (json_number_value(value) * 1000) * USEC_PER_MSEC : fallback;
}

bool argument_flag(const Request *request, const char *name) {
    return json_is_true(json_object_get(request->arguments, name));
}
