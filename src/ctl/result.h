#pragma once

/* The file of --result-file or --diff. It is settled before the task runs, so that a stale one cannot be mistaken for
 * the result, and one that came out of the task cannot take its place. */

#include <jansson.h>

#include "base/error.h"

typedef struct ResultFile {
    const char *path; /* NULL if none is wanted */
    int parent, fd;
} ResultFile;

int result_file_open(const char *option, const char *path, ResultFile *ret, Error *error);
void result_file_done(ResultFile *file);
/* Makes `fd` the file that the path names. */
int result_file_reclaim(ResultFile *file);

/* `status` is cordonctl's own, and `failure` is set if cordon refused or failed. All but the status may be NULL. */
int result_file_write(ResultFile *file, const char *id, int status, json_t *details, const Error *failure,
                      Error *error);
/* For a command line that was refused. */
void result_file_refuse(const char *path, const Error *failure);
