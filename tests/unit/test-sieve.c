#include "base/base64.h"
#include "proxy-rig.h"
#include "unit.h"

#define ALL(needles) ((Search){needles, {UINT64_MAX}})

static void add(Needles *needles, size_t limit, const char *text, const char *replacement) {
    AUTO(buffer_done) Buffer from = {0}, to = {0};

    buffer_append_string(&from, text);
    buffer_append_string(&to, replacement);
    assert_int_equal(needles_add(needles, 0, 0, limit, &from, &to), 0);
}

/* Feeds it in pieces of up to `step`, and gives the problem. */
static const char *sift(unsigned status, const char *coding, const void *data, size_t size, size_t step, Buffer *out) {
    AUTO(needles_done) Needles needles = {0};
    AUTO(flow_done) Flow response = {.status = status};
    AUTO(sieve_done) Sieve sieve = {0};

    add(&needles, 1, "secret", "[gone]!");
    headers_add(&response.headers, strchr(coding, '/') ? "Content-Type" : "Content-Encoding", coding);
    sieve_start(&sieve, &ALL(&needles), &response, true);
    for (size_t at = 0; at < size; at += step) {
        buffer_append(&response.body, (const char *) data + at, MIN(step, size - at));
        for (size_t before = out->size; sieve_step(&sieve, &response.body, out); before = out->size)
            assert_true(out->size - before < 2 * SIEVE_WHOLE_MAX);
    }
    sieve_finish(&sieve, &response.body, out);
    return sieve.problem;
}

static void append_deflated(Buffer *buffer, int window_bits, const char *data, size_t size) {
    z_stream stream = {.next_in = (const uint8_t *) data, .avail_in = (uInt) size, .avail_out = 64 * KIB};

    stream.next_out = (uint8_t *) buffer_reserve(buffer, stream.avail_out);
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    buffer_commit(buffer, stream.total_out);
    (void) deflateEnd(&stream);
}

static void where_a_stream_is_cut_changes_nothing(void **state) {
    AUTO(needles_done) Needles needles = {0};
    uint64_t seed = 4;

    add(&needles, 3, "aab", "1");
    add(&needles, 3, "aabab", "2");
    add(&needles, 3, "bba", "3");
    for (int round = 0; round < 500; round++) {
        AUTO(buffer_done) Buffer text = {0}, whole = {0}, pieces = {0};
        AUTO(redactor_done) Redactor redactor = {ALL(&needles)};

        for (int i = 0; i < 200; i++)
            buffer_append(&text, random_below(&seed, 50) == 0 ? "\n" : &"aabbc"[random_below(&seed, 5)], 1);
        redact_whole(&ALL(&needles), buffer_data(&text), text.size, &whole);
        for (size_t at = 0, size; at < text.size; at += size) {
            size = 1 + random_below(&seed, MIN(6, text.size - at));
            redact_piece(&redactor, buffer_data(&text) + at, size, at + size == text.size, &pieces);
        }
        assert_string_equal(buffer_data(&pieces), buffer_data(&whole));
        assert_true(!strstr(buffer_data(&whole), "aab") && !strstr(buffer_data(&whole), "bba"));
    }
}

static void what_is_held_back_says_nothing_about_the_value(void **state) {
    static const char *const guesses[] = {"s", "x", "secre", "secrx", "xxxxx"};
    AUTO(needles_done) Needles needles = {0};

    add(&needles, 1, "secret", "!");
    for (size_t i = 0; i < ELEMENTSOF(guesses); i++) {
        AUTO(redactor_done) Redactor redactor = {ALL(&needles)};
        AUTO(buffer_done) Buffer text = {0}, out = {0};

        buffer_printf(&text, "%100s", guesses[i]);
        redact_piece(&redactor, buffer_data(&text), text.size, false, &out);
        assert_int_equal(out.size, 100 - 32);
        redact_piece(&redactor, BYTES("\n"), false, &out);
        assert_int_equal(out.size, 101);
    }
}

static void no_byte_of_overlapping_matches_is_left(void **state) {
    AUTO(needles_done) Needles needles = {0};
    AUTO(buffer_done) Buffer out = {0};

    add(&needles, 3, "=se", "1");
    add(&needles, 3, "secret", "2");
    add(&needles, 3, "cr", "3");
    redact_whole(&ALL(&needles), BYTES("<=secret>"), &out);
    assert_buffer(&out, BYTES("<12>"));
}

static void a_grpc_message_passes_at_its_end_with_its_new_length(void **state) {
    AUTO(buffer_done) Buffer large = {0}, out = {0};

    assert_null(sift(200, "application/grpc+proto", BYTES("\0\0\0\0\x06secret\0\0\0\0\0"), 1, &out));
    assert_buffer(&out, BYTES("\0\0\0\0\x07[gone]!\0\0\0\0\0"));
    assert_non_null(sift(200, "application/grpc", BYTES("secret"), 1, &out));

    /* The stream breaks off in the next message, so only the message's end can have released the first. */
    buffer_truncate(&out, 0);
    buffer_append(&large, BYTES("\0\0\x02\0\0"));
    buffer_printf(&large, "%0*d\x01", 0x20000, 0);
    assert_non_null(sift(200, "application/grpc", buffer_data(&large), large.size, 1000, &out));
    assert_buffer(&out, buffer_data(&large), large.size - 1);
}

static void the_longest_needle_wins_and_the_oldest_is_dropped(void **state) {
    AUTO(needles_done) Needles needles = {0};
    AUTO(buffer_done) Buffer out = {0};

    add(&needles, 2, "old", "0");
    add(&needles, 2, "key", "1");
    add(&needles, 2, "keys", "2");
    add(&needles, 2, "keys", "2");
    redact_whole(&ALL(&needles), BYTES("old keys key ke"), &out);
    assert_buffer(&out, BYTES("old 2 1 ke"));
}

static void a_value_is_found_in_base64_at_every_offset(void **state) {
    Rig rig;

    rig_init(&rig);
    for (size_t offset = 0; offset < 3; offset++) {
        AUTO(buffer_done) Buffer text = {0}, encoded = {0}, out = {0};

        buffer_printf(&text, "%.*s" VALUE "end", (int) offset, "xx");
        base64_encode(&encoded, buffer_data(&text), text.size);
        redact_whole(&ALL(&rig.proxy.keyring.needles), buffer_data(&encoded), encoded.size, &out);
        assert_null(memmem(buffer_data(&out), out.size, buffer_data(&encoded) + 4, 8));
    }
    rig_done(&rig);
}

static void compression_is_undone_a_piece_at_a_time(void **state) {
    static const int formats[] = {MAX_WBITS + 16, MAX_WBITS, -MAX_WBITS};
    AUTO(buffer_done) Buffer plain = {0};

    buffer_printf(&plain, "%0*dsecret", 1000000, 0);
    for (size_t i = 0; i < 2 * ELEMENTSOF(formats); i++) {
        AUTO(buffer_done) Buffer packed = {0}, out = {0};

        append_deflated(&packed, formats[i / 2], buffer_data(&plain), plain.size);
        assert_null(sift(200, i < 2 ? "gzip" : "deflate", buffer_data(&packed), packed.size, i % 2 ? 1 : MIB, &out));
        assert_string_equal(buffer_data(&out) + 1000000, "[gone]!");
    }
}

static void gzip_may_have_several_members_but_not_half_of_one(void **state) {
    AUTO(buffer_done) Buffer packed = {0}, out = {0};

    append_deflated(&packed, MAX_WBITS + 16, BYTES("sec"));
    append_deflated(&packed, MAX_WBITS + 16, BYTES("ret"));
    assert_null(sift(200, "gzip", buffer_data(&packed), packed.size, 7, &out));
    assert_buffer(&out, BYTES("[gone]!"));
    assert_non_null(sift(200, "gzip", buffer_data(&packed), packed.size - 1, 7, &out));

    buffer_truncate(&out, 0);
    assert_non_null(sift(206, "gzip", buffer_data(&packed), packed.size, 7, &out));
    assert_non_null(sift(200, "gzip", BYTES("secret"), 7, &out));
    assert_non_null(sift(200, "gzip, br", BYTES("secret"), 7, &out));
    assert_int_equal(out.size, 0);
}

static void a_secret_is_found_across_websocket_frames(void **state) {
    AUTO(buffer_done) Buffer out = {0};

    assert_null(sift(101, "", BYTES("\x01\x04>sec\x89\x06secret\x80\x05retse\x81\x00"), 1, &out));
    assert_buffer(&out, BYTES("\x01\x00\x89\x07[gone]!\x80\x0a>[gone]!se\x81\x00"));
    assert_non_null(sift(101, "", BYTES("\xc1\x01x"), 1, &out));
    assert_non_null(sift(101, "", BYTES("\x81\x81maskx"), 1, &out));
}

static void a_large_websocket_frame_goes_out_as_fragments(void **state) {
    AUTO(buffer_done) Buffer frame = {0}, out = {0};

    buffer_append(&frame, BYTES("\x82\x7f\0\0\0\0\0\x01\0\x03"));
    buffer_printf(&frame, "%0*dsecret", 65533, 0);
    assert_null(sift(101, "", buffer_data(&frame), frame.size, MIB, &out));
    assert_memory_equal(buffer_data(&out), "\x02\x7e\xff\xe0", 4);
    assert_string_equal(buffer_data(&out) + 4 + 65504, "\x80\x24"
                                                       "00000000000000000000000000000[gone]!");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(where_a_stream_is_cut_changes_nothing),
        cmocka_unit_test(what_is_held_back_says_nothing_about_the_value),
        cmocka_unit_test(no_byte_of_overlapping_matches_is_left),
        cmocka_unit_test(a_grpc_message_passes_at_its_end_with_its_new_length),
        cmocka_unit_test(the_longest_needle_wins_and_the_oldest_is_dropped),
        cmocka_unit_test(a_value_is_found_in_base64_at_every_offset),
        cmocka_unit_test(compression_is_undone_a_piece_at_a_time),
        cmocka_unit_test(gzip_may_have_several_members_but_not_half_of_one),
        cmocka_unit_test(a_secret_is_found_across_websocket_frames),
        cmocka_unit_test(a_large_websocket_frame_goes_out_as_fragments),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
