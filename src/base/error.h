#pragma once

/* A failure that a person will read. Functions return a negative errno; those that take an Error also say there what
 * failed, and never log. The kind becomes the D-Bus error name. */

#include <errno.h>

#include "base/macro.h"

/* The values cross the wire: append only. */
typedef enum ErrorKind {
    ERROR_FAILED,
    ERROR_ACCESS_DENIED,
    ERROR_INVALID_ARGUMENT,
    ERROR_NO_SUCH_PROFILE,
    ERROR_BAD_PROFILE,
    ERROR_ABOVE_CEILING,
    ERROR_NAME_IN_USE,
    ERROR_START_FAILED,
    ERROR_NO_SUCH_TASK,
    ERROR_TASK_ENDED,
    ERROR_TASK_FROZEN,
    ERROR_NO_SUCH_HANDLE,
    ERROR_LIMIT_EXCEEDED,
    ERROR_BUSY,
    ERROR_NO_SUCH_FILE,
    ERROR_IS_DIRECTORY,
    ERROR_NOT_DIRECTORY,
    ERROR_NOT_EMPTY,
    ERROR_PERMISSION_DENIED,
    ERROR_DISK_FULL,
    ERROR_NO_SUCH_SECRET,
    ERROR_NO_SUCH_APPROVAL,
    ERROR_BAD_CONFIGURATION,
    ERROR_QUOTA_EXCEEDED,
    ERROR_HOST_DISK_FULL,
    ERROR_RESTARTING,
    ERROR_NO_SUCH_IMAGE,
    ERROR_BAD_IMAGE,
    ERROR_IMAGE_IN_USE,
    ERROR_NO_SUCH_VOLUME,
    ERROR_VOLUME_IN_USE,
    ERROR_NO_SUCH_SNAPSHOT,
    ERROR_BLOCKED,
    ERROR_KIND_COUNT,
} ErrorKind;

typedef struct Error {
    ErrorKind kind;
    char message[1024]; /* valid UTF-8, but not yet safe for a terminal */
} Error;

void error_format(Error *error, ErrorKind kind, const char *format, ...) PRINTF(3, 4);
/* Appends the errno's description. Either sign of code will do. */
void error_format_errno(Error *error, int code, const char *format, ...) PRINTF(3, 4);
/* Puts "CONTEXT: " before the message. */
void error_prefix(Error *error, const char *format, ...) PRINTF(2, 3);

/* Fills in the Error and gives -EINVAL. */
#define error_set(error, kind, ...) (error_format(error, kind, __VA_ARGS__), -EINVAL)
/* Fills in the Error and gives the code, negative. */
#define error_errno(error, code, ...) \
    ({ \
        int code_ = (code); \
        error_format_errno(error, code_, __VA_ARGS__); \
        (code_ < 0) ? code_ : (code_ > 0) ? -code_ : -EIO; \
    })
#define error_oom(error) error_errno(error, ENOMEM, "cannot allocate")

/* "io.cordon1.Error.…" */
const char *error_bus_name(ErrorKind kind);
/* The kind for an errno that a file operation inside a task gave. */
ErrorKind error_kind_of_file_errno(int code);

/* One line on stderr, with a syslog priority for the journal and with control characters escaped. */
void log_warning(const char *format, ...) PRINTF(1, 2);
