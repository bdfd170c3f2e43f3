#include "unit/watcher.h"

#include <glob.h>
#include <linux/bpf.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"

static int connect_socket(void) {
    const struct sockaddr_un address = {AF_UNIX, WATCHER_SOCKET};

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *) &address, sizeof(address)) < 0)
        return -errno;
    return TAKE_FD(fd);
}

bool watcher_is_running(void) {
    AUTO_CLOSE int fd = connect_socket();

    return fd >= 0;
}

int watcher_ask(Draft *request, Stream *ret, Error *error) {
    int r = connect_socket();
    if (r == -ENOENT || r == -ECONNREFUSED) {
        error_format(error, ERROR_FAILED, WATCHER_UNIT " is not running");
        return r;
    }
    if (r < 0)
        return error_errno(error, r, "cannot connect to " WATCHER_SOCKET);

    *ret = stream_new(r, 4 * KIB, true);
    if ((r = stream_queue(ret, request, NULL, 0)) < 0 || (r = stream_flush(ret)) < 0)
        return error_errno(error, r == -EPIPE ? ECONNRESET : r, "cannot write to " WATCHER_UNIT);
    return 0;
}

int watcher_await(Stream *stream, Message *ret, Error *error) {
    int r = stream_receive(stream, WATCHER_PATIENCE_USEC, ret);
    if (r < 0)
        return error_errno(error, r, WATCHER_UNIT " did not answer");
    if (ret->type == MESSAGE_REPLY)
        return 0;
    message_error(ret, error);
    return -EIO;
}

Name watcher_task_of(const char *pin) {
    const char *rest = strrchr(pin, '/') + strlen("/" WATCHER_PIN_TASK);

    return name_format("%.*s", (int) strcspn(rest, "-"), rest);
}

/* Not with libbpf, which cordon-sweep would have to load for every task. */
static int remove_entry(const char *pin, const char *map_name) {
    Name path = name_format("%.*s/%s", (int) (strrchr(pin, '/') - pin), pin, map_name);
    uint64_t cgroup = strtoull(strrchr(pin, '-') + 1, NULL, 10);
    union bpf_attr call;

    memset(&call, 0, sizeof(call));
    call.pathname = (uintptr_t) path.text;
    AUTO_CLOSE int map = (int) syscall(SYS_bpf, BPF_OBJ_GET, &call, sizeof(call));
    if (map < 0)
        return errno == ENOENT ? 0 : -errno;

    memset(&call, 0, sizeof(call));
    call.map_fd = (uint32_t) map;
    call.key = (uintptr_t) &cgroup;
    return syscall(SYS_bpf, BPF_MAP_DELETE_ELEM, &call, sizeof(call)) < 0 && errno != ENOENT ? -errno : 0;
}

int watcher_forget(const char *id) {
    AUTO(globfree) glob_t pins = {0};
    int r = 0;

    (void) glob(name_format(WATCHER_PINS "/*/" WATCHER_PIN_TASK "%s-*", id).text, 0, NULL, &pins);
    for (size_t i = 0; i < pins.gl_pathc && r >= 0; i++) {
        const char *pin = pins.gl_pathv[i];

        if ((r = remove_entry(pin, WATCHER_PIN_TALLIES)) >= 0 && (r = remove_entry(pin, WATCHER_PIN_RINGS)) >= 0 &&
            unlink(pin) < 0 && errno != ENOENT)
            r = -errno;
    }
    return r;
}
