#include "unit.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "wire/link.h"

typedef struct End {
    Link *link;
    enum {
        KEEP,
        ECHO,
        FREE,
        REFUSE
    } reaction;
    uint64_t messages, bytes, fds, closes;
    int code;
} End;

typedef struct Fixture {
    sd_event *event;
    End near, far;
} Fixture;

static int on_message(Link *link, const Message *message, void *userdata) {
    End *end = userdata;

    assert_int_equal(message->id, end->messages++);
    end->fds += link_stream(link)->fds[0] >= 0;
    if (end->reaction == FREE)
        end->link = link_free(link);
    /* The message outlasts its Link, until the handler returns. */
    end->bytes += message_value(message, FIELD_DATA).size;
    if (end->reaction != ECHO)
        return end->reaction == REFUSE ? -EPROTO : 0;

    Draft draft = draft_new(MESSAGE_REPLY, message->id);
    draft_copy(&draft, message, FIELD_DATA);
    return link_send_fds(link, &draft, link_stream(link)->fds, message->fd_count);
}

static void on_close(Link *link, int code, void *userdata) {
    End *end = userdata;

    end->closes++;
    end->code = code;
    end->link = link_free(link);
}

static int set_up(void **state) {
    static Fixture f;
    int ends[2];

    f = (Fixture){0};
    *state = &f;
    return sd_event_new(&f.event) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ||
           link_new(f.event, stream_new(ends[0], 4 * MIB, true), on_message, on_close, &f.near, &f.near.link) < 0 ||
           link_new(f.event, stream_new(ends[1], 4 * MIB, true), on_message, on_close, &f.far, &f.far.link) < 0;
}

static int tear_down(void **state) {
    Fixture *f = *state;

    link_free(f->near.link);
    link_free(f->far.link);
    sd_event_unref(f->event);
    return 0;
}

/* Also shows that the loop comes to rest. */
static void settle(Fixture *f) {
    for (int round = 0; sd_event_run(f->event, 0) > 0; round++)
        assert_in_range(round, 0, 10000);
}

static void send_data(End *end, uint64_t id, size_t size, unsigned fd_count) {
    AUTO_FREE char *data = calloc(1, size + 1);
    Draft draft = draft_new(MESSAGE_DATA, id);

    draft_bytes(&draft, FIELD_DATA, data, size);
    assert_int_equal(link_send_fds(end->link, &draft, (int[]){STDERR_FILENO}, fd_count), 0);
}

static void large_messages_flow_both_ways_at_once(void **state) {
    Fixture *f = *state;

    f->far.reaction = ECHO;
    for (unsigned id = 0; id < 6; id++)
        send_data(&f->near, id, 2 * MIB, id % 2);
    assert_int_equal(f->far.messages, 0);
    settle(f);
    assert_int_equal(f->near.bytes, 12 * MIB);
    assert_int_equal(f->near.fds, 3);
    assert_int_equal(f->near.closes + f->far.closes, 0);
}

static void a_peers_last_messages_come_before_the_close(void **state) {
    Fixture *f = *state;

    send_data(&f->near, 0, 1, 0);
    send_data(&f->far, 0, 1, 0);
    send_data(&f->far, 1, 1, 0);
    f->far.link = link_free(f->far.link);
    send_data(&f->near, 1, 1, 1);
    assert_int_equal(f->near.closes, 0);
    settle(f);
    assert_int_equal(f->near.messages, 2);
    assert_int_equal(f->near.closes, 1);
    assert_int_equal(f->near.code, -ECONNRESET);
}

static void a_handler_may_free_its_link(void **state) {
    Fixture *f = *state;

    f->far.reaction = FREE;
    send_data(&f->near, 0, 5, 0);
    send_data(&f->near, 1, 5, 0);
    settle(f);
    assert_int_equal(f->far.bytes, 5);
    assert_int_equal(f->far.closes, 0);
    assert_int_equal(f->near.closes, 1);
    assert_int_equal(link_send_error(f->far.link, 1, &(Error){0}), -ENOTCONN);
}

static void a_handlers_refusal_closes_the_link_with_its_code(void **state) {
    Fixture *f = *state;

    f->far.reaction = REFUSE;
    send_data(&f->near, 0, 0, 0);
    send_data(&f->near, 1, 0, 0);
    settle(f);
    assert_int_equal(f->far.messages, 1);
    assert_int_equal(f->far.code, -EPROTO);
}

static void garbage_closes_the_link(void **state) {
    Fixture *f = *state;

    assert_int_equal(fd_write_all(link_stream(f->near.link)->fd, BYTES("GET / HTTP/1.1\r\n\r\n")), 0);
    settle(f);
    assert_int_equal(f->far.code, -EPROTONOSUPPORT);
}

static void a_link_that_cannot_send_closes_though_its_peer_stays(void **state) {
    Fixture *f = *state;
    AUTO(stream_done) Stream peer = stream_new(dup(link_stream(f->far.link)->fd), 0, false);

    f->far.link = link_free(f->far.link);
    assert_int_equal(shutdown(peer.fd, SHUT_RD), 0);
    send_data(&f->near, 0, 0, 0);
    settle(f);
    assert_int_equal(f->near.closes, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(large_messages_flow_both_ways_at_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_peers_last_messages_come_before_the_close, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_handler_may_free_its_link, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_handlers_refusal_closes_the_link_with_its_code, set_up, tear_down),
        cmocka_unit_test_setup_teardown(garbage_closes_the_link, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_link_that_cannot_send_closes_though_its_peer_stays, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
