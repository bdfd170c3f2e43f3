#include "unit/layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/name.h"

Name name_format(const char *format, ...) {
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

Name layout_owner_slice(uint64_t uid) {
    return name_format("cordon-%" PRIu64 ".slice", uid);
}

Name layout_slice(const Message *spec) {
    uint64_t uid = message_number(spec, FIELD_OWNER_UID, 0), job = message_number(spec, FIELD_BATCH_JOB, 0);

    /* systemd puts a job's inside its owner's, by the name. */
    return job > 0 ? name_format("cordon-%" PRIu64 "-slurm%" PRIu64 ".slice", uid, job) : layout_owner_slice(uid);
}

Name layout_mapping(const char *id) {
    return name_format(MAPPING_PREFIX "%s", id);
}

Name layout_volume_mapping(const char *id, unsigned number) {
    return name_format(VOLUME_MAPPING_PREFIX "%s-%u", id, number);
}

Name layout_task_of_mapping(const char *mapping) {
    const char *rest = startswith(mapping, MAPPING_PREFIX) ?: startswith(mapping, VOLUME_MAPPING_PREFIX) ?: "";
    Name id = name_format("%.*s", (int) strcspn(rest, "-"), rest);

    return task_id_is_valid(id.text) ? id : (Name){""};
}

Name layout_cgroup(const Message *spec) {
    Name slices = layout_owner_slice(message_number(spec, FIELD_OWNER_UID, 0));

    if (message_number(spec, FIELD_BATCH_JOB, 0) > 0)
        slices = name_format("%s/%s", slices.text, layout_slice(spec).text);
    return name_format(CGROUP_TOP "/%s/%s", slices.text, layout_unit(message_text(spec, FIELD_TASK)).text);
}

Name layout_runtime(const char *id, const char *file) {
    return name_format(CORDON_RUNTIME_DIR "/%s%s%s", id, file ? "/" : "", file ?: "");
}

Name layout_gate_runtime(const char *id) {
    return name_format(CORDON_RUNTIME_DIR "/%s.gate", id);
}

Name layout_mint_unit(const char *id, size_t index) {
    return name_format("cordon-mint-%s-%zu.service", id, index);
}

Name layout_mint_runtime(const char *id, size_t index) {
    return name_format(CORDON_RUNTIME_DIR "/%s.mint-%zu", id, index);
}

static int open_socket(const char *id, const char *file, bool listening) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", layout_runtime(id, file).text);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (listening ? bind : connect)(fd, (struct sockaddr *) &address, sizeof(address)) < 0 ||
        (listening && (chmod(address.sun_path, 0600) < 0 || listen(fd, SOMAXCONN) < 0)))
        return -errno;
    return TAKE_FD(fd);
}

int layout_listen(const char *id, const char *file) {
    return open_socket(id, file, true);
}

int layout_connect(const char *id, const char *file) {
    return open_socket(id, file, false);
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
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    FIELD_FOREACH (value, spec)
        if (value.field != FIELD_ENVIRONMENT && value.field != FIELD_ORDER && value.field != FIELD_TASK_FILTER &&
            value.field != FIELD_COMMAND_FILTER && value.field != FIELD_KEEPER_FILTER &&
            value.field != FIELD_GATE_FILTER && value.field != FIELD_RUNTIME_FILTER)
            draft_bytes(&draft, value.field, value.data, value.size);
    return draft;
}

Draft spec_order(const Message *spec) {
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    draft_copy(&draft, spec, FIELD_TASK);
    draft_copy(&draft, spec, FIELD_ORDER);
    return draft;
}

void spec_done(Spec *spec) {
    buffer_done(&spec->bytes);
}
