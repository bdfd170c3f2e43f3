#include "setup/guest/lookout.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "policy/audit-level.h"
#include "setup/mounts.h"

#define LAUNCH_TRIES 15000
#define LAUNCH_RETRY_MSEC 2

int lookout_launch(Lookout *lookout, const Message *spec, Error *error) {
    pid_t pid;

    *lookout = (Lookout){watch_new(), -1};
    if (audit_level_of(spec) == AUDIT_LEVEL_COMMANDS)
        return 0;

    int r = mounts_new("bpf", "/sys/fs/bpf", MOUNT_INERT, "mode=700", error);
    if (r < 0)
        return r;
    if ((r = file_make_parents(AT_FDCWD, WATCHER_PINS "/-", 0700)) < 0 ||
        (r = file_make_parents(AT_FDCWD, WATCHER_SOCKET, 0700)) < 0 ||
        (r = -posix_spawn(&pid, CORDON_LIBEXEC_DIR "/cordon-watch", NULL, NULL,
                          (char *[]){(char *) "cordon-watch", NULL}, environ)) < 0)
        return error_errno(error, r, "cannot run cordon-watch");
    return 0;
}

int lookout_await(Lookout *lookout, const Message *spec, const char *cgroup, Error *error) {
    Watching *watching = &lookout->watching;

    if (audit_level_of(spec) == AUDIT_LEVEL_COMMANDS)
        return 0;
    for (int i = 0; i < LAUNCH_TRIES && access(WATCHER_SOCKET, F_OK) < 0; i++)
        (void) poll(NULL, 0, LAUNCH_RETRY_MSEC);

    int r = watch_ask(watching, spec, cgroup, error);
    if (r < 0 || watch_hear(watching) < 0)
        return r;
    lookout->ring_fd = watching->stream.fds[WATCHER_FD_RING];
    lookout->tally =
        mmap(NULL, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED, watching->stream.fds[WATCHER_FD_TALLY], 0);

    r = lookout->tally == MAP_FAILED ? -errno : ring_map(&lookout->ring, lookout->ring_fd, watch_ring_size(spec));
    return r < 0 ? error_errno(error, r, "cannot map the watcher's buffers") : 0;
}

static void keep(const void *sighting, size_t size, void *userdata) {
    Lookout *lookout = userdata;

    if (lookout->backlog.size + size > GUEST_BACKLOG_MAX || !buffer_reserve(&lookout->backlog, sizeof(size) + size)) {
        lookout->overruns++;
        return;
    }
    buffer_append(&lookout->backlog, &size, sizeof(size));
    buffer_append(&lookout->backlog, sighting, size);
}

void lookout_drain(Lookout *lookout) {
    (void) ring_drain(&lookout->ring, keep, lookout);
}

static uint64_t take(__u64 *counter) {
    return __atomic_exchange_n(counter, 0, __ATOMIC_SEQ_CST);
}

/* A sighting is sent before its first repeat is counted. So a fold that had repeats before the ring was drained, or has
 * none now, is one that the keeper can close. `folds` comes as they were then. */
static void take_folds(Tally *tally, __u64 folds[static FOLD_SLOTS]) {
    for (size_t slot = 0; slot < FOLD_SLOTS; slot++) {
        __u64 before = folds[slot], word = before;

        folds[slot] = 0;
        while (word != 0 && FOLD_TAG(word) == FOLD_TAG(before) && (FOLD_REPEATS(before) > 0 || FOLD_REPEATS(word) == 0))
            if (__atomic_compare_exchange_n(&tally->folds[slot], &word, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
                folds[slot] = word;
                break;
            }
    }
}

int lookout_answer(Lookout *lookout, const Message *request, Draft *reply) {
    Value value = message_value(request, FIELD_DATA);
    Buffer *backlog = &lookout->backlog;
    Tally *tally = lookout->tally;
    GuestLook look;

    if (!tally || value.size != sizeof(look)) {
        draft_text(reply, FIELD_MESSAGE, lookout->watching.cause.message);
        return -ENODEV;
    }
    memcpy(&look, value.data, sizeof(look));
    for (size_t topic = 0; topic < TOPIC_COUNT; topic++)
        __atomic_store_n(&tally->muted[topic], look.muted[topic], __ATOMIC_RELAXED);

    GuestTally taken = {0};
    for (size_t slot = 0; look.settles && slot < FOLD_SLOTS; slot++)
        taken.folds[slot] = __atomic_load_n(&tally->folds[slot], __ATOMIC_ACQUIRE);
    bool is_whole = ring_drain(&lookout->ring, keep, lookout);
    for (size_t size; backlog->size > 0 && reply->buffer.size < GUEST_DATA_MAX;) {
        memcpy(&size, buffer_data(backlog), sizeof(size));
        draft_bytes(reply, FIELD_ENTRY, buffer_data(backlog) + sizeof(size), size);
        buffer_consume(backlog, sizeof(size) + size);
    }

    bool has_more = backlog->size > 0 || !is_whole, settles = look.settles && !has_more;
    if (settles)
        take_folds(tally, taken.folds);
    taken.now_usec = now_usec(CLOCK_MONOTONIC);
    taken.skips = take(&tally->skips);
    taken.overruns = take(&tally->overruns) + lookout->overruns;
    taken.withheld = take(&tally->withheld);
    lookout->overruns = 0;
    draft_number(reply, FIELD_RUNNING, has_more);
    draft_bytes(reply, FIELD_DATA, &taken, settles ? sizeof(taken) : offsetof(GuestTally, folds));
    return 0;
}
