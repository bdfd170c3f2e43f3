/* The keeper's calls: see machine/call.h. */

#include <fcntl.h>
#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "machine/plan.h"
#include "policy/attachment.h"
#include "setup/attach.h"
#include "setup/guest/guest.h"
#include "setup/guest/visit.h"
#include "setup/root.h"
#include "unit/usage.h"

typedef struct Server {
    Guest *guest;
    Stream keeper;
    int cgroup, health, events;
} Server;

typedef int CallHandler(Server *server, const Message *request, Draft *reply);

static const char *path_of(const Message *request) {
    return message_text(request, FIELD_PATH) ?: "";
}

static int call_read(Server *server, const Message *request, Draft *reply) {
    AUTO(buffer_done) Buffer text = {0};

    int r = file_read(server->cgroup, path_of(request), &text, GUEST_DATA_MAX);
    draft_bytes(reply, FIELD_DATA, buffer_data(&text), MIN(text.size, GUEST_DATA_MAX));
    return r;
}

static int call_write(Server *server, const Message *request, Draft *reply) {
    return file_printf(server->cgroup, path_of(request), "%s", message_value(request, FIELD_DATA).data ?: "");
}

static int call_make(Server *server, const Message *request, Draft *reply) {
    Name procs = name_format("%s/cgroup.procs", path_of(request));
    User user = server->guest->setup.user;

    /* cordon-init puts the command there. */
    if (mkdirat(server->cgroup, path_of(request), 0755) < 0 ||
        fchownat(server->cgroup, procs.text, user.uid, user.gid, 0) < 0)
        return -errno;
    return 0;
}

static int call_remove(Server *server, const Message *request, Draft *reply) {
    return unlinkat(server->cgroup, path_of(request), AT_REMOVEDIR) < 0 ? -errno : 0;
}

static int call_disk(Server *server, const Message *request, Draft *reply) {
    struct statfs disk;
    struct stat status;

    if (statfs(STAGE_SCRATCH, &disk) < 0 || stat(STAGE_SCRATCH, &status) < 0)
        return -errno;

    uint64_t faults = cgroup_counter(server->health, ".", "errors_count", NULL) +
                      cgroup_counter(server->health, ".", "warning_count", NULL);
    GuestDisk answer = {
        status.st_dev, (uint64_t) disk.f_bsize, disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_ffree, faults};
    draft_bytes(reply, FIELD_DATA, &answer, sizeof(answer));
    return 0;
}

static int call_look(Server *server, const Message *request, Draft *reply) {
    return lookout_answer(&server->guest->lookout, request, reply);
}

/* A frozen file system is as clean on the disk as one that was unmounted, whoever still holds it. */
static int call_halt(Server *server, const Message *request, Draft *reply) {
    Guest *guest = server->guest;
    Attachment volume;
    int r = 0;

    (void) epoll_ctl(server->events, EPOLL_CTL_DEL, guest->init, NULL);
    (void) syscall(SYS_pidfd_send_signal, guest->init, SIGKILL, NULL, 0);
    (void) poll(&(struct pollfd){guest->init, POLLIN}, 1, -1);
    FIELD_FOREACH (value, &guest->setup.spec.message) {
        if (value.field != FIELD_VOLUME || attachment_parse_volume(value.data, &volume, &(Error){0}) < 0 ||
            volume.read_only)
            continue;

        AUTO_CLOSE int fd = open(attach_volume_stage(&volume).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || ioctl(fd, FIFREEZE, 0) < 0)
            r = -errno;
    }
    return r;
}

static CallHandler *const handlers[GUEST_CALL_COUNT] = {
    [GUEST_READ] = call_read, [GUEST_WRITE] = call_write, [GUEST_MAKE] = call_make, [GUEST_REMOVE] = call_remove,
    [GUEST_DISK] = call_disk, [GUEST_LOOK] = call_look,   [GUEST_HALT] = call_halt,
};

static int answer(Server *server) {
    Message request;

    int r = stream_fill(&server->keeper);
    while (r >= 0 && (r = stream_next(&server->keeper, &request)) > 0) {
        AUTO(draft_done) Draft reply = draft_new(MESSAGE_REPLY, request.id);
        uint64_t call = message_number(&request, FIELD_OPERATION, GUEST_CALL_COUNT);

        r = call < GUEST_CALL_COUNT ? handlers[call](server, &request, &reply) : -EOPNOTSUPP;
        draft_number(&reply, FIELD_STATUS, (uint64_t) -MIN(r, 0));
        r = stream_queue(&server->keeper, &reply, NULL, 0) ?: stream_flush_wait(&server->keeper, UNLIMITED);
    }
    return r;
}

static int open_health(void) {
    char disk[32] = "";

    if (readlink(DISK_PREFIX DISK_SCRATCH, disk, sizeof(disk) - 1) < 0)
        return -1;
    return open(name_format("/sys/fs/ext4/%s", disk).text, O_PATH | O_CLOEXEC);
}

int guest_serve(Guest *guest) {
    Server server = {guest, stream_new(guest->calls, GUEST_REQUEST_MAX, false),
                     open(guest->setup.cgroup.text, O_PATH | O_CLOEXEC), open_health(), epoll_create1(EPOLL_CLOEXEC)};
    int ring = guest->lookout.ring_fd, fds[] = {guest->calls, guest->init, guest->visits, ring}, r = 0;

    if (server.cgroup < 0 || server.health < 0 || server.events < 0 || signal(SIGCHLD, SIG_IGN) == SIG_ERR ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return -errno;
    /* The ring by edge, as in the keeper. */
    for (size_t i = 0; i < ELEMENTSOF(fds); i++)
        if (fds[i] >= 0 &&
            epoll_ctl(server.events, EPOLL_CTL_ADD, fds[i],
                      &(struct epoll_event){fds[i] == ring ? EPOLLIN | EPOLLET : EPOLLIN, {.fd = fds[i]}}) < 0)
            return -errno;

    for (struct epoll_event event; r >= 0;) {
        if (epoll_wait(server.events, &event, 1, -1) < 0)
            r = errno == EINTR ? 0 : -errno;
        else if (event.data.fd == guest->init)
            return call_halt(&server, NULL, NULL);
        else if (event.data.fd == guest->visits)
            visit_accept(guest->visits);
        else if (event.data.fd == ring)
            lookout_drain(&guest->lookout);
        else
            r = answer(&server);
    }
    return r;
}
