#pragma once

/* Each tool is one row in a table, and each of its parameters one more. Its schema and the check of its arguments are
 * both made from those. */

#include "mcp/request.h"

typedef enum ParameterType {
    PARAMETER_TEXT, /* goes on the bus as it is; not empty, and at most `maximum` bytes */
    PARAMETER_DATA, /* any string */
    PARAMETER_CHOICE,
    PARAMETER_INTEGER,
    PARAMETER_NUMBER,
    PARAMETER_BOOLEAN,
    PARAMETER_VARIABLES,
} ParameterType;

typedef struct Parameter {
    const char *name;
    ParameterType type;
    const char *description;
    bool required;
    double minimum, maximum;
    const char *choices[5];
} Parameter;

typedef enum ToolTrait {
    TOOL_READS_ONLY = 1 << 0,
    TOOL_DESTROYS = 1 << 1,
    TOOL_IDEMPOTENT = 1 << 2,
    TOOL_REACHES_OUT = 1 << 3,
} ToolTrait;

#define PARAMETERS_MAX 8

struct Tool {
    const char *name, *title;
    void (*run)(Request *request);
    ToolTrait traits;
    const char *description;
    Parameter parameters[PARAMETERS_MAX];
    json_t *(*output_schema)(void);
};

/* Each ends with an empty row. */
extern const Tool process_tools[], file_tools[], task_tools[];

const Tool *tool_find(const char *name, Error *error);
json_t *tools_describe(Revision revision);
/* Also removes the optional arguments that are null or empty. */
int tool_check(const Tool *tool, json_t *arguments, Error *error);

/* A checked argument, or the fallback. */
const char *argument_text(const Request *request, const char *name, const char *fallback);
void argument_data(const Request *request, const char *name, Buffer *ret);
uint64_t argument_count(const Request *request, const char *name, uint64_t fallback);
uint64_t argument_usec(const Request *request, const char *name, uint64_t fallback);
bool argument_flag(const Request *request, const char *name);
