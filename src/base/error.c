#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

static const char *const bus_names[ERROR_KIND_COUNT] = {
    [ERROR_FAILED] = "io.cordon1.Error.Failed",
    [ERROR_ACCESS_DENIED] = "io.cordon1.Error.AccessDenied",
    [ERROR_INVALID_ARGUMENT] = "io.cordon1.Error.InvalidArgument",
    [ERROR_NO_SUCH_PROFILE] = "io.cordon1.Error.NoSuchProfile",
    [ERROR_BAD_PROFILE] = "io.cordon1.Error.BadProfile",
    [ERROR_ABOVE_CEILING] = "io.cordon1.Error.AboveCeiling",
    [ERROR_NAME_IN_USE] = "io.cordon1.Error.NameInUse",
    [ERROR_START_FAILED] = "io.cordon1.Error.StartFailed",
    [ERROR_NO_SUCH_TASK] = "io.cordon1.Error.NoSuchTask",
    [ERROR_TASK_ENDED] = "io.cordon1.Error.TaskEnded",
    [ERROR_TASK_FROZEN] = "io.cordon1.Error.TaskFrozen",
    [ERROR_NO_SUCH_HANDLE] = "io.cordon1.Error.NoSuchHandle",
    [ERROR_LIMIT_EXCEEDED] = "io.cordon1.Error.LimitExceeded",
    [ERROR_BUSY] = "io.cordon1.Error.Busy",
    [ERROR_NO_SUCH_FILE] = "io.cordon1.Error.NoSuchFile",
    [ERROR_IS_DIRECTORY] = "io.cordon1.Error.IsDirectory",
    [ERROR_NOT_DIRECTORY] = "io.cordon1.Error.NotDirectory",
    [ERROR_NOT_EMPTY] = "io.cordon1.Error.NotEmpty",
    [ERROR_PERMISSION_DENIED] = "io.cordon1.Error.PermissionDenied",
    [ERROR_DISK_FULL] = "io.cordon1.Error.DiskFull",
    [ERROR_NO_SUCH_SECRET] = "io.cordon1.Error.NoSuchSecret",
    [ERROR_NO_SUCH_APPROVAL] = "io.cordon1.Error.NoSuchApproval",
    [ERROR_NO_SUCH_SNAPSHOT] = "io.cordon1.Error.NoSuchSnapshot",
    [ERROR_BAD_CONFIGURATION] = "io.cordon1.Error.BadConfiguration",
    [ERROR_QUOTA_EXCEEDED] = "io.cordon1.Error.QuotaExceeded",
    [ERROR_HOST_DISK_FULL] = "io.cordon1.Error.HostDiskFull",
    [ERROR_RESTARTING] = "io.cordon1.Error.Restarting",
    [ERROR_NO_SUCH_IMAGE] = "io.cordon1.Error.NoSuchImage",
    [ERROR_BAD_IMAGE] = "io.cordon1.Error.BadImage",
    [ERROR_IMAGE_IN_USE] = "io.cordon1.Error.ImageInUse",
    [ERROR_NO_SUCH_VOLUME] = "io.cordon1.Error.NoSuchVolume",
    [ERROR_VOLUME_IN_USE] = "io.cordon1.Error.VolumeInUse",
    [ERROR_BLOCKED] = "io.cordon1.Error.Blocked",
};

/* A message quotes outside bytes, and cuts them short anywhere. The bus would refuse it, and the caller get no answer.
 */
static void make_valid(char *message) {
    for (size_t size = strlen(message), span; (span = text_valid_span(message, size)) < size; size -= span) {
        message += span;
        *message = '?';
    }
}

void error_format(Error *error, ErrorKind kind, const char *format, ...) {
    va_list arguments;

    error->kind = kind;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    make_valid(error->message);
}

void error_format_errno(Error *error, int code, const char *format, ...) {
    char what[sizeof(error->message) - 128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    error_format(error, ERROR_FAILED, "%s: %s", what, strerror(abs(code)));
}

void error_prefix(Error *error, const char *format, ...) {
    char context[sizeof(error->message) / 2];
    Error cause = *error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(context, sizeof(context), format, arguments);
    va_end(arguments);
    error_format(error, cause.kind, "%s: %s", context, cause.message);
}

const char *error_bus_name(ErrorKind kind) {
    return bus_names[(unsigned) kind < ERROR_KIND_COUNT ? kind : ERROR_FAILED];
}

ErrorKind error_kind_of_file_errno(int code) {
    switch (abs(code)) {
    case ENOENT:
        return ERROR_NO_SUCH_FILE;
    case EISDIR:
        return ERROR_IS_DIRECTORY;
    case ENOTDIR:
        return ERROR_NOT_DIRECTORY;
    case ENOTEMPTY:
        return ERROR_NOT_EMPTY;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_PERMISSION_DENIED;
    case ENOSPC:
    case EFBIG:
        return ERROR_DISK_FULL;
    case EINVAL:
    case ELOOP:
    case ENAMETOOLONG:
        return ERROR_INVALID_ARGUMENT;
    default:
        return ERROR_FAILED;
    }
}

void log_warning(const char *format, ...) {
    char line[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    AUTO_FREE char *escaped = text_escaped(line);
    fprintf(stderr, "<4>%s\n", escaped ?: "out of memory");
}
