/* Both ends of a tunnel in one process, with the test as the client and as the bus. */

#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "tunnel/channel.h"

/* A message of D-Bus without fields, and with a body of three bytes. */
#define MESSAGE "l\1\0\1\3\0\0\0\1\0\0\0\0\0\0\0abc"

static struct {
    char directory[32];
    struct sockaddr_un address;
    int wire[2], client, bus;
    Tunnel near, far;
} rig;

static void settle(void) {
    for (int i = 0; i < 20; i++) {
        assert_int_equal(tunnel_step(&rig.near, -1, 0), 0);
        assert_int_equal(tunnel_step(&rig.far, -1, 0), 0);
    }
}

static int set_up(void **state) {
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    int pair[2];

    strcpy(rig.directory, "/tmp/test-tunnel.XXXXXX");
    rig.address.sun_family = AF_UNIX;
    snprintf(rig.address.sun_path, sizeof(rig.address.sun_path), "%s/bus", mkdtemp(rig.directory));
    assert_int_equal(bind(listener, (struct sockaddr *) &rig.address, sizeof(rig.address)) | listen(listener, 1), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, rig.wire), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);

    rig.near = tunnel_new(rig.wire[0], rig.wire[0], NULL);
    rig.far = tunnel_new(rig.wire[1], rig.wire[1], rig.address.sun_path);
    rig.client = pair[0];
    assert_int_equal(tunnel_connect(&rig.near, pair[1]), 0);
    settle();
    rig.bus = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    return 0;
}

static int tear_down(void **state) {
    tunnel_done(&rig.near);
    tunnel_done(&rig.far);
    fd_close(rig.client);
    return close(rig.wire[0]) | close(rig.wire[1]) | close(rig.bus) | unlink(rig.address.sun_path) |
           rmdir(rig.directory);
}

/* Sends a message without a descriptor and then one with it, and gives what stands in for it at the other end. */
static int pass(int from, int fd, int to) {
    Channel *sender = channel_new(0, dup(from), DIRECTION_BOTH, true);
    char data[sizeof(MESSAGE) - 1];
    int passed = -1;

    buffer_append(&sender->out, BYTES(MESSAGE));
    assert_int_equal(channel_attach(sender, fd), 0);
    buffer_append(&sender->out, BYTES(MESSAGE));
    assert_int_equal(channel_flush(sender), 0);
    channel_free(sender);
    settle();

    for (int i = 0; i < 2; i++) {
        struct cmsghdr control[2];
        struct msghdr message = {.msg_iov = &(struct iovec){data, sizeof(data)},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof(control)};

        ssize_t n = recvmsg(to, &message, 0);
        assert_int_equal(message.msg_controllen > 0, i);
        if (i == 1) {
            memcpy(&passed, &control[1], sizeof(passed));
            n += read(to, data + n, sizeof(data) - (size_t) n);
        }
        assert_int_equal(n, sizeof(data));
        assert_memory_equal(data, MESSAGE, sizeof(data));
    }
    assert_int_equal(fd_set_nonblocking(passed), 0);
    return passed;
}

static void a_descriptor_stays_with_its_message_after_the_lines(void **state) {
    static const char lines[] = "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n";
    char data[sizeof(lines)];
    int pipe[2];

    assert_true(rig.near.is_greeted && rig.near.uid == geteuid());
    assert_int_equal(write(rig.client, BYTES(lines)), sizeof(lines) - 1);
    settle();
    assert_int_equal(read(rig.bus, data, sizeof(data)), sizeof(lines) - 1);

    assert_int_equal(pipe2(pipe, 0), 0);
    AUTO_CLOSE int passed = pass(rig.client, pipe[0], rig.bus);
    assert_int_equal(write(pipe[1], "hi", 2) + close(pipe[1]), 2);
    settle();
    assert_int_equal(read(passed, data, sizeof(data)), 2);
    assert_int_equal(read(passed, data, sizeof(data)), 0);
}

static void a_stalled_stream_holds_up_nothing_and_loses_nothing(void **state) {
    AUTO(buffer_done) Buffer sent = {0}, got = {0};
    size_t done = 0;
    int pipe[2], other[2];

    random_bytes(&(uint64_t){1}, &sent, 3 * MIB);
    assert_int_equal(pipe2(pipe, O_NONBLOCK) | pipe2(other, 0), 0);
    AUTO_CLOSE int input = pass(rig.bus, pipe[1], rig.client), reader = pipe[0];
    for (ssize_t n; (n = write(input, buffer_data(&sent) + done, sent.size - done)) > 0; settle())
        done += (size_t) n;
    assert_in_range(done, TUNNEL_WINDOW, 2 * TUNNEL_WINDOW);
    close(pass(rig.bus, other[0], rig.client));
    close(other[1]);

    for (; fd_read_some(reader, &got, MIB) != 0; settle()) {
        ssize_t n = write(input, buffer_data(&sent) + done, sent.size - done);

        done += (size_t) MAX(n, 0);
        input = done == sent.size ? fd_close(input) : input;
    }
    assert_buffer(&got, buffer_data(&sent), sent.size);
}

static void closing_either_end_is_seen_at_the_other(void **state) {
    int pipe[2];

    assert_int_equal(pipe2(pipe, 0), 0);
    AUTO_CLOSE int writer = pipe[1];
    close(pass(rig.bus, pipe[0], rig.client));
    assert_int_equal(write(writer, "x", 1), 1);
    settle();
    assert_true(write(writer, "x", 1) < 0 && errno == EPIPE);

    assert_false(tunnel_is_quiet(&rig.near));
    rig.client = fd_close(rig.client);
    settle();
    assert_true(tunnel_is_quiet(&rig.near));
    assert_int_equal(read(rig.bus, &(char){0}, 1), 0);
}

/* As cordon-mcp attaches to all the commands that it may have. */
static void the_pipes_of_many_commands_can_arrive_together(void **state) {
    const size_t count = 3 * (size_t) 192;
    struct rlimit limit;
    size_t open = 0;
    int pipe[2];

    assert_int_equal(pipe2(pipe, 0), 0);
    AUTO_CLOSE int reader = pipe[0];
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}), 0);

    for (size_t sent = 0; sent < count; sent += 3) {
        Channel *sender = channel_new(0, dup(rig.bus), DIRECTION_BOTH, true);

        for (int i = 0; i < 3; i++)
            assert_int_equal(channel_attach(sender, dup(reader)), 0);
        buffer_append(&sender->out, BYTES(MESSAGE));
        assert_int_equal(channel_flush(sender), 0);
        channel_free(sender);
        assert_int_equal(tunnel_step(&rig.far, -1, 0), 0);
    }
    settle();
    for (size_t i = 0; i < TUNNEL_CHANNELS_MAX; i++)
        open += rig.near.channels[i] != NULL;
    assert_int_equal(open, 1 + count);
    close(pipe[1]);
}

static int digest(Tunnel *tunnel, const void *data, size_t size) {
    buffer_truncate(&tunnel->received, 0);
    buffer_append(&tunnel->received, data, size);
    return tunnel_digest(tunnel);
}

static void the_serving_end_cannot_reach_our_bus_or_fill_our_memory(void **state) {
    static uint32_t data[3 + 64 * KIB / 4] = {1, 2, 64 * KIB};
    AUTO(tunnel_done) Tunnel fresh = tunnel_new(-1, -1, NULL);

    assert_int_equal(digest(&fresh, BYTES("Welcome to this host!\n")), -EPROTONOSUPPORT);
    assert_int_equal(digest(&rig.near, (uint32_t[]){0, 3, 0}, 12), -EPROTO);
    assert_int_equal(digest(&rig.near, (uint32_t[]){2, 2, 1}, 12), -EPROTO);
    for (size_t size = 0; size < TUNNEL_WINDOW; size += data[2])
        assert_int_equal(digest(&rig.near, data, sizeof(data)), 0);
    assert_int_equal(digest(&rig.near, data, sizeof(data)), -EPROTO);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_descriptor_stays_with_its_message_after_the_lines),
        TEST(a_stalled_stream_holds_up_nothing_and_loses_nothing),
        TEST(closing_either_end_is_seen_at_the_other),
        TEST(the_pipes_of_many_commands_can_arrive_together),
        TEST(the_serving_end_cannot_reach_our_bus_or_fill_our_memory),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
