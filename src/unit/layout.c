#include "unit/layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/name.h"

PRINTF(1, 2) static Name name_format(const char *format, ...) {
    va_list arguments;
    Name name;

    va_start(arguments, format);
    vsnprintf(name.text, sizeof(name.text), format, arguments);
    va_end(arguments);
    return name;
}

Name layout_unit(const char *id) {
    return name_format("cordon-task-%s.service", id);
}

Name layout_gate_unit(const char *id) {
    return name_format("cordon-gate-%s.service", id);
}

Name layout_slice(const Message *spec) {
    return name_format("cordon-%" PRIu64 ".slice", message_number(spec, FIELD_OWNER_UID, 0));
}

Name layout_mapping(const char *id) {
    return name_format(MAPPING_PREFIX "%s", id);
}

Name layout_cgroup(const Message *spec) {
    return name_format(CGROUP_MOUNT "/cordon.slice/%s/%s", layout_slice(spec).text,
                       layout_unit(message_text(spec, FIELD_TASK)).text);
}

Name layout_runtime(const char *id, const char *file) {
    return name_format(CORDON_RUNTIME_DIR "/%s%s%s", id, file ? "/" : "", file ?: "");
}

Name layout_gate_runtime(const char *id) {
    return name_format(CORDON_RUNTIME_DIR "/%s.gate", id);
}

static int spec_parse(Spec *spec) {
    ssize_t size = message_parse(buffer_data(&spec->bytes), spec->bytes.size, MESSAGE_SIZE_MAX, &spec->message);
    if (size < 0)
        return (int) size;
    if (size == 0 || spec->message.type != MESSAGE_SPEC)
        return -EBADMSG;

    spec->id = message_text(&spec->message, FIELD_TASK);
    return spec->id && task_id_is_valid(spec->id) ? 0 : -EBADMSG;
}

int spec_read(int fd, Spec *spec) {
    int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(fd, &spec->bytes, MESSAGE_SIZE_MAX);

    return r < 0 ? r : spec_parse(spec);
}

void spec_mark_spent(int fd) {
    (void) fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL);
}

bool spec_is_spent(int fd) {
    int seals = fcntl(fd, F_GET_SEALS);

    return seals >= 0 && (seals & F_SEAL_SEAL);
}

int spec_from_draft(Draft *draft, Spec *spec) {
    int r = draft_seal(draft, 0);

    spec->bytes = draft->buffer;
    *draft = (Draft){0};
    return r < 0 ? r : spec_parse(spec);
}

Draft spec_identity(const Message *spec) {
    static const Field fields[] = {FIELD_TASK,  FIELD_NAME,     FIELD_OWNER, FIELD_OWNER_UID,
                                   FIELD_AGENT, FIELD_PROFILE,  FIELD_LABEL, FIELD_ISOLATION,
                                   FIELD_IMAGE, FIELD_BOUND_TO, FIELD_LIMITS};
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        draft_copy(&draft, spec, fields[i]);
    return draft;
}

void spec_done(Spec *spec) {
    buffer_done(&spec->bytes);
}
