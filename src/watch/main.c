/* cordon-watch loads the BPF programs that see what happens inside tasks, and gives each task a ring buffer and a
 * Tally. It reads neither: it answers cordon-setup, and clears up. Nothing waits for it once a task has started. */

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "audit/sighting.h"
#include "base/fd.h"
#include "base/timer.h"
#include "watch/tasks.h"
#include "wire/link.h"

#define SKIPS_INTERVAL_USEC USEC_PER_SEC

typedef struct Watcher {
    sd_event *event;
    Programs programs;
    sd_event_source *clearing, *looking;
    uint64_t skips;
} Watcher;

static int look_for_skips(sd_event_source *source, uint64_t now, void *userdata) {
    Watcher *watcher = userdata;
    uint64_t skips = programs_count_skips(&watcher->programs);

    if (skips > watcher->skips) {
        tasks_note_skip(&watcher->programs);
        (void) sd_notifyf(0, "STATUS=the kernel has preempted its programs, and skipped them %" PRIu64 " times", skips);
    }
    watcher->skips = skips;
    return timer_set(watcher->event, &watcher->looking,
                     tasks_count(&watcher->programs) > 0 ? SKIPS_INTERVAL_USEC : UNLIMITED, look_for_skips, watcher);
}

/* If it fails, the next request tries again, and learns the cause. */
static int open_programs(Watcher *watcher, Error *error) {
    if (watcher->programs.is_open)
        return 0;

    int r = programs_open(&watcher->programs, error);
    /* libbpf has read all of the kernel's types. */
    malloc_trim(0);
    if (r < 0)
        log_warning("Cannot watch tasks: %s", error->message);
    (void) sd_notifyf(0, "STATUS=%s", r < 0 ? error->message : WATCHER_STATUS_GOOD);
    return r;
}

static int on_message(Link *link, const Message *message, void *userdata) {
    AUTO(draft_done) Draft reply = draft_new(MESSAGE_REPLY, message->id);
    int fds[WATCHER_FD_COUNT] = {-1, -1};
    Watcher *watcher = userdata;
    Error error;

    /* cordon has been upgraded. systemd starts the new watcher, and setup asks again. */
    if (message->id != SIGHTING_VERSION)
        return sd_event_exit(watcher->event, 0);

    int r = open_programs(watcher, &error);
    /* What was skipped before a task came is none of its business. */
    (void) look_for_skips(NULL, 0, watcher);
    if (r >= 0 && (r = tasks_add(&watcher->programs, message, fds, &error)) >= 0)
        (void) timer_set(watcher->event, &watcher->looking, SKIPS_INTERVAL_USEC, look_for_skips, watcher);

    r = r < 0 ? link_send_error(link, message->id, &error) : link_send_fds(link, &reply, fds, WATCHER_FD_COUNT);
    for (size_t i = 0; i < WATCHER_FD_COUNT; i++)
        fd_close(fds[i]);
    return r;
}

static void on_close(Link *link, int code, void *userdata) {
    link_free(link);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    Watcher *watcher = userdata;
    Link *link;

    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        (void) link_new(watcher->event, stream_new(fd, 4 * KIB, false), on_message, on_close, watcher, &link);
    return 0;
}

/* One task at a time, and only when no new one is waiting: each removal waits for the kernel. */
static int on_clearing(sd_event_source *source, void *userdata) {
    if (tasks_forget_one())
        return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
    programs_remove_unused(&((Watcher *) userdata)->programs);
    return 0;
}

static int on_task_gone(sd_event_source *source, const struct inotify_event *event, void *userdata) {
    return sd_event_source_set_enabled(((Watcher *) userdata)->clearing, SD_EVENT_ONESHOT);
}

/* The socket of an earlier watcher is replaced in one step. While it is there, cordon-setup waits for us. */
static int open_listener(void) {
    const struct sockaddr_un address = {AF_UNIX, WATCHER_SOCKET ".new"};

    (void) unlink(address.sun_path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *) &address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        rename(address.sun_path, WATCHER_SOCKET) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int run(Watcher *watcher, Error *error) {
    int r;

    if ((r = sd_event_new(&watcher->event)) < 0 || (r = sd_event_set_signal_exit(watcher->event, true)) < 0 ||
        (r = sd_event_set_watchdog(watcher->event, true)) < 0 ||
        (r = sd_event_add_defer(watcher->event, &watcher->clearing, on_clearing, watcher)) < 0 ||
        (r = sd_event_source_set_priority(watcher->clearing, SD_EVENT_PRIORITY_IDLE)) < 0)
        return error_errno(error, r, "cannot make an event loop");
    r = sd_event_add_inotify(watcher->event, NULL, CORDON_RUNTIME_DIR, IN_DELETE, on_task_gone, watcher);
    if (r < 0)
        return error_errno(error, r, "cannot watch " CORDON_RUNTIME_DIR);
    if ((r = open_listener()) < 0 ||
        (r = sd_event_add_io(watcher->event, NULL, r, EPOLLIN, on_connection, watcher)) < 0)
        return error_errno(error, r, "cannot listen on " WATCHER_SOCKET);

    /* The task that has started us is built while the programs load. */
    (void) sd_notify(0, "READY=1");
    if (open_programs(watcher, error) >= 0)
        (void) look_for_skips(NULL, 0, watcher);
    r = sd_event_loop(watcher->event);
    if (r < 0)
        return error_errno(error, r, "cannot go on");

    while (tasks_forget_one())
        continue;
    programs_remove_unused(NULL);
    return 0;
}

int main(void) {
    static Watcher watcher;
    Error error;

    watcher.programs = programs_new();
    int r = run(&watcher, &error);
    if (r < 0)
        log_warning("cordon-watch %s", error.message);
    /* LeakSanitizer, which would run at exit(), needs calls that the unit's filter refuses. */
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
