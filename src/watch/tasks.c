#include "watch/tasks.h"

#include <bpf/bpf.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "audit/sighting.h"
#include "base/fd.h"
#include "policy/audit-level.h"
#include "policy/name.h"

#define RING_SIZE_MAX (64 * MIB)

static Tally *tally_map(int fd) {
    Tally *tally = mmap(NULL, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return tally == MAP_FAILED ? NULL : tally;
}

static void tally_unmap(Tally *tally) {
    if (tally)
        munmap(tally, sizeof(Tally));
}
DEFINE_CLEANUP(Tally *, tally_unmap)

static int tally_fill(int fd, const Message *request) {
    AUTO(tally_unmapp) Tally *tally = tally_map(fd);

    if (!tally || getrandom(&tally->seed, sizeof(tally->seed), 0) < 0)
        return -errno;
    tally->strict = audit_level_of(request) == AUDIT_LEVEL_STRICT;
    return 0;
}

int tasks_add(const Programs *programs, const Message *request, int fds[static WATCHER_FD_COUNT], Error *error) {
    const struct bpf_map_create_opts mappable = {.sz = sizeof(mappable), .map_flags = BPF_F_MMAPABLE};
    uint64_t cgroup = message_number(request, FIELD_CGROUP, 0), size = message_number(request, FIELD_SIZE, 0);
    const char *id = message_text(request, FIELD_TASK);
    int *ring = &fds[WATCHER_FD_RING], *tally = &fds[WATCHER_FD_TALLY], r;

    if (!id || !task_id_is_valid(id) || cgroup == 0 || size > RING_SIZE_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the request names no task, or too large a buffer");
    if ((r = *ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "cordon_ring", 0, 0, (uint32_t) size, NULL)) < 0 ||
        (r = *tally =
             bpf_map_create(BPF_MAP_TYPE_ARRAY, "cordon_tally", sizeof(uint32_t), sizeof(Tally), 1, &mappable)) < 0 ||
        (r = tally_fill(*tally, request)) < 0)
        return error_errno(error, r, "cannot make the task's buffers");

    /* It may have asked a watcher that died. The tally goes in last, since the programs look for that first. */
    Name pin = name_format("%s/" WATCHER_PIN_TASK "%s-%" PRIu64, programs->directory.text, id, cgroup);
    if ((r = watcher_forget(id)) < 0 || (r = bpf_obj_pin(*tally, pin.text)) < 0 ||
        (r = bpf_map_update_elem(programs->rings, &cgroup, ring, BPF_ANY)) < 0 ||
        (r = bpf_map_update_elem(programs->tallies, &cgroup, tally, BPF_ANY)) < 0)
        return error_errno(error, r, "cannot add the task to the watcher's maps");
    return 0;
}

bool tasks_forget_one(void) {
    AUTO(globfree) glob_t pins = {0};

    (void) glob(WATCHER_PINS "/*/" WATCHER_PIN_TASK "*", GLOB_NOSORT, NULL, &pins);
    for (size_t i = 0; i < pins.gl_pathc; i++) {
        Name id = watcher_task_of(pins.gl_pathv[i]);

        /* systemd removes it after the task's last process, however the task ended. */
        if (access(layout_runtime(id.text, NULL).text, F_OK) == 0 || errno != ENOENT)
            continue;

        int r = watcher_forget(id.text);
        if (r >= 0 && access(pins.gl_pathv[i], F_OK) < 0)
            return true;
        log_warning("Cannot remove %s: %s", pins.gl_pathv[i], strerror(r < 0 ? -r : EINVAL));
    }
    return false;
}

static void list(const Programs *programs, glob_t *pins) {
    (void) glob(name_format("%s/" WATCHER_PIN_TASK "*", programs->directory.text).text, GLOB_NOSORT, NULL, pins);
}

size_t tasks_count(const Programs *programs) {
    AUTO(globfree) glob_t pins = {0};

    list(programs, &pins);
    return pins.gl_pathc;
}

void tasks_note_skip(const Programs *programs) {
    AUTO(globfree) glob_t pins = {0};

    list(programs, &pins);
    for (size_t i = 0; i < pins.gl_pathc; i++) {
        AUTO_CLOSE int fd = bpf_obj_get(pins.gl_pathv[i]);
        AUTO(tally_unmapp) Tally *tally = fd < 0 ? NULL : tally_map(fd);

        if (tally)
            __atomic_fetch_add(&tally->skips, 1, __ATOMIC_RELAXED);
    }
}
