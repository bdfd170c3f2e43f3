#include "unit.h"

#include "wire/message.h"

static ssize_t parse(const Draft *draft, Message *ret) {
    return message_parse(buffer_data(&draft->buffer), draft->buffer.size, MESSAGE_SIZE_MAX, ret);
}

static Message seal(Draft *draft) {
    Message message;

    assert_int_equal(draft_seal(draft, 0), 0);
    assert_int_equal(parse(draft, &message), draft->buffer.size);
    return message;
}

static void the_bytes_on_the_wire_never_change(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_ERROR, 9);

    draft_set_id(&draft, 0x0102);
    draft_number(&draft, FIELD_ERROR_KIND, 0x0304);
    draft_text(&draft, FIELD_MESSAGE, "hi");
    assert_int_equal(draft_seal(&draft, 5), 0);
    assert_buffer(&draft.buffer, BYTES("\1\5\2\0\34\0\0\0\2\1\0\0\0\0\0\0"
                                       "\0\0\0\0\10\0\0\0\4\3\0\0\0\0\0\0\0"
                                       "\1\0\0\0\2\0\0\0hi\0"));
}

static void fields_come_back_and_the_last_value_wins(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_EXEC, UINT64_MAX), copy = draft_new(MESSAGE_START, 0);

    draft_texts(&draft, FIELD_ARGUMENT, (char *[]){(char[]){"a"}, (char[]){""}, NULL});
    draft_bytes(&draft, FIELD_DATA, BYTES("\0\xff"));
    draft_number(&draft, FIELD_TIMEOUT, 1);
    draft_number(&draft, FIELD_TIMEOUT, UNLIMITED);
    draft_text(&draft, FIELD_PATH, NULL);

    Message message = seal(&draft);
    assert_int_equal(message.type, MESSAGE_EXEC);
    assert_int_equal(message.id, UINT64_MAX);
    assert_int_equal(message_value(&message, FIELD_DATA).size, 2);
    assert_int_equal(message_number(&message, FIELD_TIMEOUT, 0), UNLIMITED);
    assert_int_equal(message_number(&message, FIELD_OFFSET, 7), 7);
    assert_false(message_flag(&message, FIELD_CLOSE));
    assert_null(message_text(&message, FIELD_PATH));

    draft_copy(&copy, &message, FIELD_ARGUMENT);
    message = seal(&copy);
    AUTO_FREE const char **arguments = message_texts(&message, FIELD_ARGUMENT);
    assert_string_equal(arguments[0], "a");
    assert_string_equal(arguments[1], "");
    assert_null(arguments[2]);
}

static void a_newer_peers_fields_and_errors_are_tolerated(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_ERROR, 1);
    size_t count = 0;
    Error error;

    draft_bytes(&draft, FIELD_COUNT, BYTES("\0"));
    draft_number(&draft, FIELD_ERROR_KIND, 9999);
    draft_bytes(&draft, (Field) UINT32_MAX, BYTES("x"));

    Message message = seal(&draft);
    FIELD_FOREACH (value, &message)
        count++;
    assert_int_equal(count, 1);
    message_error(&message, &error);
    assert_int_equal(error.kind, ERROR_FAILED);
}

static void an_error_crosses_whole(void **state) {
    AUTO(draft_done) Draft draft = draft_new_error(3, &(Error){ERROR_DISK_FULL, "100% full"});
    Message message = seal(&draft);
    Error error;

    message_error(&message, &error);
    assert_int_equal(error.kind, ERROR_DISK_FULL);
    assert_string_equal(error.message, "100% full");
}

static void a_part_of_a_message_asks_for_more(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_REPLY, 1);

    draft_text(&draft, FIELD_PATH, "/workspace");
    Message message = seal(&draft);
    for (size_t size = 0; size < draft.buffer.size; size++) {
        assert_int_equal(message_parse(buffer_data(&draft.buffer), size, MIB, &message), 0);
        assert_int_equal(message_length(buffer_data(&draft.buffer), size),
                         size < MESSAGE_HEADER_SIZE ? MESSAGE_HEADER_SIZE : draft.buffer.size);
    }
}

static ssize_t parse_with_byte(size_t at, char byte) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_REPLY, 1);

    draft_text(&draft, FIELD_MESSAGE, "abc");
    Message message = seal(&draft);
    draft.buffer.memory[at] = byte;
    return parse(&draft, &message);
}

static void each_malformed_header_is_refused(void **state) {
    assert_int_equal(parse_with_byte(0, WIRE_VERSION + 1), -EPROTONOSUPPORT);
    assert_int_equal(parse_with_byte(1, MESSAGE_FDS_MAX + 1), -EBADMSG);
    assert_int_equal(parse_with_byte(4, 8), -EBADMSG);                 /* the body ends in a field's header */
    assert_int_equal(parse_with_byte(7, 0x7f), -EMSGSIZE);             /* before any of that body has come */
    assert_int_equal(parse_with_byte(16, FIELD_ERROR_KIND), -EBADMSG); /* a number of three bytes */
    assert_int_equal(parse_with_byte(20, 4), -EBADMSG);                /* the field overruns the body */
    assert_int_equal(parse_with_byte(25, 0), -EBADMSG);                /* NUL in a text */
    assert_int_equal(parse_with_byte(27, 'd'), -EBADMSG);              /* no NUL after it */
}

static void a_draft_is_sealed_up_to_the_limit(void **state) {
    AUTO_FREE char *data = calloc(1, MESSAGE_SIZE_MAX);

    for (size_t over = 0; over < 2; over++) {
        AUTO(draft_done) Draft draft = draft_new(MESSAGE_DATA, 1);

        draft_bytes(&draft, FIELD_DATA, data, MESSAGE_SIZE_MAX - 9 + over);
        assert_int_equal(draft_seal(&draft, MESSAGE_FDS_MAX), over ? -EMSGSIZE : 0);
        assert_int_equal(draft_seal(&draft, MESSAGE_FDS_MAX + 1), -EMSGSIZE);
    }
}

static void no_damage_leads_a_reader_out_of_the_message(void **state) {
    uint64_t seed = 8;
    int accepted = 0;

    for (int round = 0; round < 20000; round++) {
        AUTO(draft_done) Draft draft = draft_new(MESSAGE_EXEC, 1);

        draft_text(&draft, FIELD_ARGUMENT, "sleep");
        draft_number(&draft, FIELD_TIMEOUT, 5);
        draft_bytes(&draft, FIELD_DATA, BYTES("\0\0\0\0\0\0\0\0\0\0\0\0"));
        Message message = seal(&draft);
        for (int i = 0; i < 2; i++) {
            size_t at = random_below(&seed, draft.buffer.size);
            draft.buffer.memory[at] = (char) random_below(&seed, 64);
        }
        if (parse(&draft, &message) <= 0)
            continue;
        accepted++;
        FIELD_FOREACH (value, &message) {
            assert_true(value.data + value.size < message.body + message.size);
            assert_int_equal(value.data[value.size], 0);
        }
    }
    assert_in_range(accepted, 1000, 19000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bytes_on_the_wire_never_change),
        cmocka_unit_test(fields_come_back_and_the_last_value_wins),
        cmocka_unit_test(a_newer_peers_fields_and_errors_are_tolerated),
        cmocka_unit_test(an_error_crosses_whole),
        cmocka_unit_test(a_part_of_a_message_asks_for_more),
        cmocka_unit_test(each_malformed_header_is_refused),
        cmocka_unit_test(a_draft_is_sealed_up_to_the_limit),
        cmocka_unit_test(no_damage_leads_a_reader_out_of_the_message),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
