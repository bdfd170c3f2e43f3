#include "unit.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "wire/stream.h"

typedef struct Pair {
    Stream sender, receiver;
    int fds_before;
} Pair;

/* The smallest socket buffer that there is, so that most writes are partial. */
static Pair pair_new(size_t limit, bool takes_fds) {
    int before = count_open_fds(), ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), 0);
    return (Pair){stream_new(ends[0], limit, false), stream_new(ends[1], limit, takes_fds), before};
}

static void pair_done(Pair *pair) {
    stream_done(&pair->sender);
    stream_done(&pair->receiver);
    assert_int_equal(count_open_fds(), pair->fds_before);
}

/* The payload follows from the ID, and each descriptor is a counter that holds the ID and its own place. */
static int queue(Stream *stream, uint64_t id, size_t size, unsigned fd_count) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_DATA, id);
    AUTO(buffer_done) Buffer data = {0};
    int fds[MESSAGE_FDS_MAX];

    random_bytes(&(uint64_t){id}, &data, size);
    draft_bytes(&draft, FIELD_DATA, buffer_data(&data), size);
    for (unsigned i = 0; i < fd_count; i++)
        fds[i] = eventfd((unsigned) id * 10 + i + 1, 0);
    int r = stream_queue(stream, &draft, fds, fd_count);
    for (unsigned i = 0; i < fd_count; i++)
        close(fds[i]);
    return r;
}

static void assert_intact(const Stream *stream, const Message *message, uint64_t id) {
    AUTO(buffer_done) Buffer data = {0};
    Value value = message_value(message, FIELD_DATA);
    eventfd_t count;

    assert_int_equal(message->id, id);
    random_bytes(&(uint64_t){id}, &data, value.size);
    assert_buffer(&data, value.data, value.size);
    for (unsigned i = 0; i < message->fd_count; i++) {
        assert_int_equal(fcntl(stream->fds[i], F_GETFD), FD_CLOEXEC);
        assert_int_equal(eventfd_read(stream->fds[i], &count), 0);
        assert_int_equal(count, id * 10 + i + 1);
    }
}

static void messages_keep_their_order_and_descriptors_through_partial_writes(void **state) {
    AUTO(pair_done) Pair pair = pair_new(MIB, true);
    uint64_t seed = 9, sent = 0, received = 0;
    Message message;

    while (received < 600) {
        /* In bursts, of more descriptors than one sendmsg() takes. */
        for (uint32_t burst = sent - received < 10 ? random_below(&seed, 60) : 0; burst > 0; burst--) {
            size_t size = random_below(&seed, random_below(&seed, 20) ? 100 : 300000);
            assert_int_equal(queue(&pair.sender, sent++, size, random_below(&seed, MESSAGE_FDS_MAX + 1)), 0);
        }
        assert_int_equal(stream_flush(&pair.sender), 0);

        int r = stream_fill(&pair.receiver);
        while (r >= 0 && (r = stream_next(&pair.receiver, &message)) > 0)
            assert_intact(&pair.receiver, &message, received++);
        assert_int_equal(r, 0);
    }
}

static void receiving_reads_nothing_beyond_the_message(void **state) {
    AUTO(pair_done) Pair pair = pair_new(MIB, true);
    Message message;

    assert_int_equal(stream_receive(&pair.receiver, USEC_PER_MSEC, &message), -ETIMEDOUT);
    assert_int_equal(queue(&pair.sender, 1, 10, 2), 0);
    assert_int_equal(queue(&pair.sender, 2, 10, 0), 0);
    assert_int_equal(stream_flush_wait(&pair.sender, UNLIMITED), 0);
    assert_int_equal(stream_receive(&pair.receiver, UNLIMITED, &message), 1);
    assert_intact(&pair.receiver, &message, 1);

    AUTO(stream_done) Stream heir = stream_new(TAKE_FD(pair.receiver.fd), MIB, false);
    assert_int_equal(stream_receive(&heir, 0, &message), 1);
    assert_intact(&heir, &message, 2);
}

static void unwanted_descriptors_never_arrive(void **state) {
    AUTO(pair_done) Pair pair = pair_new(MIB, false);
    int before = count_open_fds();
    Message message;

    assert_int_equal(queue(&pair.sender, 1, 0, 3), 0);
    assert_int_equal(stream_flush(&pair.sender), 0);
    assert_int_equal(stream_receive(&pair.receiver, 0, &message), -EBADMSG);
    assert_int_equal(count_open_fds(), before);
}

static void a_message_over_the_limit_is_refused_by_its_header(void **state) {
    AUTO(pair_done) Pair pair = pair_new(109, false);
    Message message;

    assert_int_equal(queue(&pair.sender, 1, 100, 0), 0);
    assert_int_equal(queue(&pair.sender, 2, 101, 0), 0);
    assert_int_equal(stream_flush(&pair.sender), 0);
    assert_int_equal(stream_receive(&pair.receiver, 0, &message), 1);
    assert_int_equal(stream_receive(&pair.receiver, 0, &message), -EMSGSIZE);
    assert_int_equal(pair.receiver.in.size, MESSAGE_HEADER_SIZE);
}

static void a_peer_that_goes_in_mid_message_is_an_error_not_a_signal(void **state) {
    AUTO(pair_done) Pair pair = pair_new(MIB, true);
    Message message;

    assert_int_equal(queue(&pair.sender, 1, 100000, 2), 0);
    assert_int_equal(stream_flush_wait(&pair.sender, USEC_PER_MSEC), -ETIMEDOUT);
    closep(&pair.sender.fd);
    assert_int_equal(stream_receive(&pair.receiver, UNLIMITED, &message), -ECONNRESET);
    assert_int_equal(queue(&pair.receiver, 2, 0, 1), 0);
    assert_int_equal(stream_flush(&pair.receiver), -EPIPE);
}

static void a_peer_that_never_reads_costs_bounded_memory(void **state) {
    AUTO(pair_done) Pair pair = pair_new(MIB, false);
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_DATA, 1);
    AUTO_FREE char *data = calloc(1, 8 * MIB);
    int r = 0;

    draft_bytes(&draft, FIELD_DATA, data, 8 * MIB);
    for (int i = 0; i < 20 && r == 0; i++)
        r = stream_queue(&pair.sender, &draft, NULL, 0);
    assert_int_equal(r, -ENOBUFS);
    assert_in_range(pair.sender.out.size, STREAM_BACKLOG_MAX, STREAM_BACKLOG_MAX + 9 * MIB);
}

static void a_bad_descriptor_queues_nothing(void **state) {
    AUTO(pair_done) Pair pair = pair_new(MIB, true);
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_REPLY, 1);

    assert_int_equal(stream_queue(&pair.sender, &draft, (int[]){STDERR_FILENO, -1}, 2), -EBADF);
    assert_int_equal(pair.sender.out.size + pair.sender.out_fds.size, 0);
}

/* As cordon-init has it in a microVM. */
static void a_serial_port_does_in_place_of_a_socket(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_READY, 7);
    AUTO(stream_done) Stream host = stream_new(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK), KIB, false);
    struct termios raw;
    Message message;

    assert_int_equal(unlockpt(host.fd), 0);
    AUTO(stream_done) Stream guest = stream_new(open(ptsname(host.fd), O_RDWR | O_NOCTTY | O_NONBLOCK), KIB, true);
    assert_int_equal(tcgetattr(guest.fd, &raw), 0);
    cfmakeraw(&raw);
    assert_int_equal(tcsetattr(guest.fd, TCSANOW, &raw), 0);

    for (Stream *from = &host, *to = &guest; from; from = from == &host ? &guest : NULL, to = &host) {
        assert_int_equal(stream_queue(from, &draft, NULL, 0), 0);
        assert_int_equal(stream_flush(from), 0);
        assert_int_equal(stream_receive(to, USEC_PER_MINUTE, &message), 1);
        assert_int_equal(message.id, 7);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_serial_port_does_in_place_of_a_socket),
        cmocka_unit_test(messages_keep_their_order_and_descriptors_through_partial_writes),
        cmocka_unit_test(receiving_reads_nothing_beyond_the_message),
        cmocka_unit_test(unwanted_descriptors_never_arrive),
        cmocka_unit_test(a_message_over_the_limit_is_refused_by_its_header),
        cmocka_unit_test(a_peer_that_goes_in_mid_message_is_an_error_not_a_signal),
        cmocka_unit_test(a_peer_that_never_reads_costs_bounded_memory),
        cmocka_unit_test(a_bad_descriptor_queues_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
