#include "records.h"

#include <errno.h>

#include "base/text.h"
#include "report/playback.h"

typedef struct Heard {
    Buffer streams[3]; /* the notices, stdout and stderr */
} Heard;

static void heard_done(Heard *heard) {
    for (size_t i = 0; i < ELEMENTSOF(heard->streams); i++)
        buffer_done(&heard->streams[i]);
}

static void on_cue(const Cue *cue, void *userdata) {
    Heard *heard = userdata;

    if (cue->kind == CUE_OUTPUT)
        buffer_append(&heard->streams[cue->run.stream], cue->data, cue->run.length);
    if (cue->kind == CUE_NOTICE)
        buffer_printf(&heard->streams[0], "%s; ", cue->data);
}

static void add(json_t *commands, json_t *record) {
    assert_int_equal(playback_add(commands, record), 0);
    json_decref(record);
}

static size_t text_pieces, data_pieces;

/* As the keeper would, and the journal. */
static void send_piece(json_t *commands, Piece *piece, uint64_t *offset) {
    json_t *record = record_at(1, "recording|HANDLE=1|OFFSET=%llu", (unsigned long long) *offset);
    AUTO(record_done) Record written = {0};

    piece_write(piece, &written);
    assert_false(written.truncated);
    for (const char *line = buffer_data(&written.fields); *line; line = strchr(line, '\n') + 1)
        assert_int_equal(entry_record_add(record, line, strcspn(line, "\n")), 0);
    text_pieces += json_object_get(record, "text") != NULL;
    data_pieces += json_object_get(record, "data") != NULL;
    add(commands, record);
    *offset += piece->data.size;
    piece_done(piece);
}

static void any_output_comes_back_byte_for_byte(void **state) {
    AUTO(heard_done) Heard printed = {0}, heard = {0};
    json_auto_t *commands = json_object();
    AUTO(piece_done) Piece piece = {0};
    uint64_t seed = 7, offset = 0, time = 0;

    for (int round = 0; round < 2000; round++) {
        int stream = 1 + (int) random_below(&seed, 2);
        Buffer *all = &printed.streams[stream];
        size_t at = all->size;

        if (round < 1000)
            random_bytes(&seed, all, random_below(&seed, round % 500 == 0 ? 200000 : 40));
        else {
            random_awkward_text(&seed, all);
            buffer_append_string(all, "\\x41 and enough plain words for all of it to be kept as text");
        }
        time += random_below(&seed, 20000);
        while ((at += piece_add(&piece, stream, time, buffer_data(all) + at, all->size - at)) < all->size)
            send_piece(commands, &piece, &offset);
    }
    send_piece(commands, &piece, &offset);

    assert_true(text_pieces > 0 && data_pieces > 0);

    assert_int_equal(playback_run(commands, on_cue, &heard), 0);
    for (int stream = 1; stream <= 2; stream++)
        assert_buffer(&heard.streams[stream], buffer_data(&printed.streams[stream]), printed.streams[stream].size);
    assert_string_equal(buffer_data(&heard.streams[0]), "the journal does not have the end of the output; ");
}

static void what_is_lost_cut_or_damaged_is_marked(void **state) {
    json_auto_t *commands = json_object();
    AUTO(heard_done) Heard heard = {0};

    add(commands, record_at(1, "recording|HANDLE=1|FORMAT=1|OFFSET=0|TIMING=1:0:1|DATA=YQ=="));
    add(commands, record_at(1, "recording|HANDLE=1|FORMAT=2|OFFSET=1|TIMING=1:0:1|DATA=YQ=="));
    add(commands, record_at(1, "recording|HANDLE=1|FORMAT=1|OFFSET=9|TIMING=1:0:1|DATA=Yg==|CUT=RecordSizeMax"));
    add(commands, record_at(1, "recording|HANDLE=1|FORMAT=1|OFFSET=10|TIMING=|DATA=|BYTES=15"));
    assert_int_equal(playback_run(commands, on_cue, &heard), 0);
    assert_string_equal(buffer_data(&heard.streams[1]), "ab");
    assert_string_equal(
        buffer_data(&heard.streams[0]),
        "a piece is damaged, or of a later version of cordon; 8 bytes are missing from the journal here; "
        "cut here by RecordSizeMax=; 5 more bytes were not kept; ");
}

static void a_malformed_piece_is_refused(void **state) {
    static const char *const timings[] = {"1:0:2", "", "0:0:1", "3:0:1", "1:0", "1:-1:1", "1:0:1:", "1:0:1 x"};

    for (size_t i = 0; i < ELEMENTSOF(timings); i++) {
        AUTO(piece_done) Piece piece = {0};

        assert_int_equal(piece_read(&piece, timings[i], "", "YQ=="), -EBADMSG);
    }
    for (const char *const *text = (const char *const[]){"\\", "\\q", "\\x", "\\x4", "\\x4g", NULL}; *text; text++) {
        AUTO(piece_done) Piece piece = {0};

        assert_int_equal(piece_read(&piece, "1:0:1", *text, ""), -EBADMSG);
    }
}

static void a_transcript_is_the_same_however_the_output_was_split(void **state) {
    static const char output[] = "a\tb\r\n\n\033[2Jé日\xff\rx\n#2 $ not ours\xe2\x80";

    for (size_t cut = 0; cut < sizeof(output); cut++) {
        AUTO(transcript_done) Transcript transcript = {0};

        transcript_add(&transcript, 1, output, cut);
        transcript_add(&transcript, 1, output + cut, sizeof(output) - 1 - cut);
        transcript_add(&transcript, 2, BYTES("oops"));
        transcript_end_line(&transcript);
        assert_string_equal(buffer_data(&transcript.canvas.text),
                            "| a\tb\n| \n| \\x1b[2Jé日\\xff\\rx\n| #2 $ not ours\\xe2\\x80\n! oops\n");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_output_comes_back_byte_for_byte),
        cmocka_unit_test(what_is_lost_cut_or_damaged_is_marked),
        cmocka_unit_test(a_malformed_piece_is_refused),
        cmocka_unit_test(a_transcript_is_the_same_however_the_output_was_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
