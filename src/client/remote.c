#include "client/remote.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/text.h"
#include "client/output.h"
#include "tunnel/tunnel.h"
#include "wire/stream.h"

/* For what we said last to get there, and again for ssh to end. */
#define FAREWELL_MSEC 5000
#define EXIT_SSH 255
#define EXIT_NOT_FOUND 127

static Remote remote;
static Stream control = {.fd = -1}; /* to the child, which takes a socket with each message */
static uid_t uid_there;

int remote_parse(const char *text, Remote *ret, Error *error) {
    const char *host = strrchr(text, '@') ? strrchr(text, '@') + 1 : text, *end = strchr(host, 0), *port = NULL;
    int user_length = (int) (host - text);
    bool is_valid = strlen(text) < sizeof(ret->destination) && user_length != 1;
    Remote parsed = {0};

    if (host[0] == '[') {
        end = strchrnul(++host, ']');
        is_valid &= *end && (!end[1] || end[1] == ':');
        port = is_valid && end[1] ? end + 2 : NULL;
    } else if (strchr(host, ':') && strchr(host, ':') == strrchr(host, ':')) {
        end = strchr(host, ':');
        port = end + 1;
    }

    /* ssh puts both names in the command lines of its configuration, such as ProxyCommand. */
    if (!is_valid || end == host || text[0] == '-' || host[0] == '-' ||
        strspn(text, LETTERS DIGITS "._-@") < (size_t) user_length ||
        host + strspn(host, LETTERS DIGITS "._-:%") < end ||
        (port && (port[strspn(port, DIGITS)] || strlen(port) > 5 || strtoul(port, NULL, 10) - 1 >= UINT16_MAX)))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not of the form [USER@]HOST[:PORT]", text);

    snprintf(parsed.destination, sizeof(parsed.destination), "%.*s%.*s", user_length, text, (int) (end - host), host);
    snprintf(parsed.port, sizeof(parsed.port), "%s", port ?: "");
    *ret = parsed;
    return 0;
}

int remote_choose(const char *text, Error *error) {
    return remote_parse(text, &remote, error);
}

bool remote_is_chosen(void) {
    return !isempty(remote.destination);
}

uid_t remote_uid(void) {
    return uid_there;
}

static int ssh_spawn(const char *command, int input, int output, pid_t *ret, Error *error) {
    const char *argv[8] = {"ssh", "-xT"};
    posix_spawn_file_actions_t actions;
    size_t count = 2;

    if (!isempty(remote.port)) {
        argv[count++] = "-p";
        argv[count++] = remote.port;
    }
    argv[count++] = "--";
    argv[count++] = remote.destination;
    argv[count] = command;

    /* Or its status would be lost. */
    signal(SIGCHLD, SIG_DFL);
    int r = posix_spawn_file_actions_init(&actions);
    if (r != 0)
        return error_oom(error);
    r = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
            ?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
            ?: posix_spawnp(ret, argv[0], &actions, NULL, (char *const *) argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return r != 0 ? error_errno(error, r, "-H needs ssh, which cannot be run") : 0;
}

/* Gives the status of the command, if that ran. ssh has said why it did not. */
static int ssh_wait(pid_t ssh, int patience_msec, Error *error) {
    AUTO_CLOSE int fd = (int) syscall(SYS_pidfd_open, ssh, 0);
    int status = 0;

    if (fd >= 0 && poll(&(struct pollfd){fd, POLLIN}, 1, patience_msec) == 0)
        kill(ssh, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(ssh, &status, 0)) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) == EXIT_SSH)
        return error_set(error, ERROR_FAILED, "cannot reach %s with ssh", remote.destination);
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return error_set(error, ERROR_FAILED, "%s has no cordon on the PATH of ssh's commands, or one without -H",
                         remote.destination);
    return WEXITSTATUS(status);
}

int remote_run(const char *const *argv, Error *error) {
    AUTO(buffer_done) Buffer command = {0};
    pid_t ssh = 0;

    for (; *argv; argv++) {
        buffer_append_string(&command, command.size > 0 ? " '" : "'");
        for (const char *p = *argv; *p; p++)
            buffer_printf(&command, *p == '\'' || *p == '\\' ? "'\\%c'" : "%c", *p);
        buffer_append_string(&command, "'");
    }
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (command.failed || nothing < 0)
        return error_errno(error, command.failed ? ENOMEM : errno, "cannot run ssh");
    return ssh_spawn(buffer_data(&command), nothing, STDOUT_FILENO, &ssh, error) ?: ssh_wait(ssh, -1, error);
}

static int relay_answer(Draft draft) {
    int r = stream_queue(&control, &draft, NULL, 0) ?: stream_flush(&control);

    draft_done(&draft);
    return r;
}

/* Returns 1 when the parent has left. */
static int relay_take_connections(Tunnel *tunnel) {
    Message message;

    if (stream_fill(&control) < 0)
        return 1;
    for (int r; (r = stream_next(&control, &message)) != 0;)
        if (r < 0 || (r = tunnel_connect(tunnel, TAKE_FD(control.fds[0]))) < 0)
            return r;
    return 0;
}

static int relay_serve(Tunnel *tunnel) {
    int r = 0;

    while (r == 0 && !tunnel->is_greeted)
        r = tunnel_step(tunnel, control.fd, -1);
    if (r != 0)
        return r;

    Draft ready = draft_new(MESSAGE_READY, 0);
    draft_number(&ready, FIELD_UID, tunnel->uid);
    for (r = MIN(relay_answer(ready), 0); r == 0;)
        if ((r = tunnel_step(tunnel, control.fd, -1)) > 0)
            r = relay_take_connections(tunnel);

    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + FAREWELL_MSEC * USEC_PER_MSEC;
    while (r > 0 && !tunnel_is_quiet(tunnel) && now_usec(CLOCK_MONOTONIC) < deadline)
        if (tunnel_step(tunnel, -1, FAREWELL_MSEC) < 0)
            break;
    return r;
}

/* ssh makes its stderr non-blocking. After 2>&1 that is the parent's stdout too, which would lose what a slow reader
 * has no room for. So ssh gets a pipe of its own, and a child copies from that. */
static int relay_shield_stderr(void) {
    struct stat status;
    int ends[2];

    if (fstat(STDERR_FILENO, &status) < 0 || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;

    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    pid_t child = fork();
    if (child == 0) {
        char data[4 * KIB];

        close(control.fd);
        close(writer);
        for (ssize_t n; (n = TEMP_FAILURE_RETRY(read(reader, data, sizeof(data)))) > 0;)
            (void) fd_write_all(STDERR_FILENO, data, (size_t) n);
        _exit(0);
    }
    return child < 0 || dup2(writer, STDERR_FILENO) < 0 ? -errno : 0;
}

static int relay(Error *error) {
    /* The parent passes them on to the command, and ssh must be there to carry that. It keeps what is ignored so. */
    static const int ignored[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGPIPE};
    int pair[2];
    pid_t ssh = 0;

    for (size_t i = 0; i < ELEMENTSOF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    int r = relay_shield_stderr();
    if (r < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, r < 0 ? r : errno, "cannot run ssh");
    r = ssh_spawn("cordon-bridge", pair[1], pair[1], &ssh, error);
    close(pair[1]);
    if (r < 0)
        return r;

    AUTO(tunnel_done) Tunnel tunnel = tunnel_new(pair[0], pair[0], NULL);
    r = fd_set_nonblocking(pair[0]) ?: relay_serve(&tunnel);
    if (r < 0 && tunnel.is_greeted)
        say("lost the connection to %s: %s", remote.destination, strerror(-r));
    tunnel_done(&tunnel);
    close(pair[0]);

    int status = ssh_wait(ssh, tunnel.is_greeted || r == -ECONNRESET ? FAREWELL_MSEC : 0, error);
    if (tunnel.is_greeted || r > 0)
        return 0;
    if (status < 0 && r == -ECONNRESET)
        return status;
    return error_set(error, ERROR_FAILED,
                     "cordon-bridge on %s does not greet as expected; the shell's start-up files there must print "
                     "nothing, and cordon's versions must agree",
                     remote.destination);
}

static _Noreturn void relay_main(int socket) {
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    Error error;

    /* It must keep open none of the parent's pipes. */
    if (fd_arrange(0, (int[]){nothing, nothing, STDERR_FILENO, socket}, 4) < 0 || fcntl(3, F_SETFD, FD_CLOEXEC) < 0)
        _exit(EXIT_CORDON);
    control = stream_new(3, KIB, true);
    if (relay(&error) < 0)
        (void) relay_answer(draft_new_error(0, &error));
    _exit(0);
}

static int relay_start(Error *error) {
    Message answer = {0};
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return error_errno(error, errno, "cannot run ssh");
    pid_t child = fork();
    if (child == 0)
        relay_main(pair[1]);
    fd_close(pair[1]);

    /* ssh may be asking for a password, and has time limits of its own. */
    control = stream_new(pair[0], 4 * KIB, false);
    int r = child < 0 ? -errno : stream_receive(&control, USEC_PER_DAY, &answer);
    if (r < 0)
        return error_errno(error, r, "cannot run ssh");
    if (answer.type == MESSAGE_ERROR) {
        message_error(&answer, error);
        return -EHOSTUNREACH;
    }
    uid_there = (uid_t) message_number(&answer, FIELD_UID, UINT32_MAX);
    return 0;
}

int remote_connect(sd_bus **ret, Error *error) {
    AUTO(sd_bus_close_unrefp) sd_bus *bus = NULL;
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_READY, 0);
    int pair[2];

    int r = control.fd < 0 ? relay_start(error) : 0;
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot connect to %s", remote.destination);

    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    if ((r = stream_queue(&control, &draft, &theirs, 1)) >= 0 &&
        (r = stream_flush_wait(&control, USEC_PER_MINUTE)) >= 0 && (r = sd_bus_new(&bus)) >= 0 &&
        (r = sd_bus_set_bus_client(bus, true)) >= 0 && (r = sd_bus_set_fd(bus, ours, ours)) >= 0) {
        (void) TAKE_FD(ours);
        r = sd_bus_start(bus);
    }
    if (r < 0)
        return error_errno(error, r, "cannot connect to the system bus of %s", remote.destination);
    *ret = TAKE_PTR(bus);
    return 0;
}
