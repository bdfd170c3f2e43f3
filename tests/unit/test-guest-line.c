#include "unit.h"

#include <sys/socket.h>
#include <time.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "keeper/guest.h"

typedef struct Rig {
    GuestLine line;
    int guest;
    Message answer;
} Rig;

static void rig_done(Rig *rig) {
    stream_done(&rig->line.stream);
    fd_close(rig->guest);
}

static Rig rig_new(void) {
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    return (Rig){guest_line_new(ends[0]), ends[1]};
}

static void prepare(const Rig *rig, uint64_t id, uint64_t status, const void *data, size_t size) {
    AUTO(draft_done) Draft reply = draft_new(MESSAGE_REPLY, id);

    draft_number(&reply, FIELD_STATUS, status);
    draft_bytes(&reply, FIELD_DATA, data, size);
    assert_int_equal(draft_write(&reply, rig->guest), 0);
}

static int call(Rig *rig) {
    return guest_line_call(&rig->line, GUEST_READ, "path", NULL, 0, now_usec(CLOCK_MONOTONIC) + 20 * USEC_PER_MSEC,
                           &rig->answer);
}

static void test_the_guests_errno_leaves_the_line_usable(void **state) {
    AUTO(rig_done) Rig rig = rig_new();

    prepare(&rig, 1, ENOENT, BYTES(""));
    prepare(&rig, 2, 0, BYTES("text"));
    assert_int_equal(call(&rig), -ENOENT);
    assert_int_equal(call(&rig), 0);
    assert_string_equal(message_value(&rig.answer, FIELD_DATA).data, "text");
}

static void test_a_late_answer_ends_the_line(void **state) {
    AUTO(rig_done) Rig rig = rig_new();

    assert_int_equal(call(&rig), -ETIMEDOUT);
    prepare(&rig, 2, 0, BYTES(""));
    assert_int_equal(call(&rig), -ETIMEDOUT);
}

static void test_an_answer_to_another_call_or_with_no_errno_ends_the_line(void **state) {
    AUTO(rig_done) Rig other = rig_new(), wild = rig_new();

    prepare(&other, 2, 0, BYTES(""));
    prepare(&wild, 1, UINT32_MAX, BYTES(""));
    assert_int_equal(call(&other), -EBADMSG);
    assert_int_equal(call(&wild), -EBADMSG);
    assert_int_equal(wild.line.fault, -EBADMSG);
}

static void test_a_disk_has_to_add_up(void **state) {
    GuestDisk disk = {.block_size = 4096, .blocks = 10, .free = 5, .available = 4}, got;
    AUTO(rig_done) Rig rig = rig_new();

    prepare(&rig, 1, 0, &disk, sizeof(disk));
    prepare(&rig, 2, 0, &disk, sizeof(disk) - 1);
    disk.free = 11;
    prepare(&rig, 3, 0, &disk, sizeof(disk));
    for (int i = 0; i < 3; i++) {
        assert_int_equal(call(&rig), 0);
        assert_int_equal(guest_parse_disk(&rig.answer, &got), i == 0 ? 0 : -EBADMSG);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_guests_errno_leaves_the_line_usable),
        cmocka_unit_test(test_a_late_answer_ends_the_line),
        cmocka_unit_test(test_an_answer_to_another_call_or_with_no_errno_ends_the_line),
        cmocka_unit_test(test_a_disk_has_to_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
