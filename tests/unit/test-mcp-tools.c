/* What cordon-mcp's tools ask of the task, and what they tell the model. */

#include "base/quantity.h"
#include "base/text.h"
#include "mcp-talk.h"
#include "mcp/capture.h"
#include "mcp/edit.h"
#include "mcp/tool.h"

static void arguments_are_checked_before_there_is_a_task(void **state) {
    static const char *const cases[][3] = {
        {"exec", "{}", "exec needs the argument command"},
        {"exec", "{'command':['ls']}", "command must be a string"},
        {"exec", "{'command':''}", "command is empty"},
        {"exec", "{'command':'a\\u0000b'}", "command has a NUL"},
        {"exec", "{'cmd':'ls'}", "it takes command, cwd, env, stdin, timeout_seconds"},
        {"exec", "{'command':'ls','timeout_seconds':0}", "timeout_seconds must be from 0.001 to"},
        {"exec", "{'command':'ls','env':{'A=B':'c'}}", "env must be an object"},
        {"read_file", "{'path':'a','limit':1.5}", "limit must be an integer"},
        {"read_file", "{'path':'a','offset':1e300}", "offset must be from 0"},
        {"write_file", "{'path':'a','content':'','encoding':'hex'}", "encoding must be one of text, base64"},
        {"status", "{'verbose':true}", "it takes none"},
    };

    initialize("2025-11-25");
    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        use(1, cases[i][0], cases[i][1]);
        assert_hears(cases[i][2]);
        assert_contains(buffer_data(&said), "'isError':true");
    }
    assert_null(rig.sandbox.facts.description);

    use(1, "exec", "{'command':'ls','cwd':'','stdin':null,'env':{'A':'b'},'timeout_seconds':1.5}");
    const json_t *options = json_object_get(rig_call(&rig), "options");
    assert_null(json_object_get(options, "WorkingDirectory"));
    assert_string_equal(member_text(options, "TimeoutSec"), quantity_format(QUANTITY_TIME, 1500000).text);
    assert_string_equal(json_string_value(json_array_get(json_object_get(options, "Environment"), 0)), "A=b");
}

static void the_manual_names_every_tool_and_argument(void **state) {
    AUTO(buffer_done) Buffer manual = {0};
    json_auto_t *tools = tools_describe(REVISION_2025_11_25);
    const char *name;
    json_t *schema;
    char part[64];

    assert_int_equal(file_read(AT_FDCWD, "man/cordon-mcp.1.scd", &manual, MIB), 0);
    assert_true(json_array_size(tools) > 0);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);

        snprintf(part, sizeof(part), "\n*%s*(", member_text(tool, "name"));
        const char *entry = strstr(buffer_data(&manual), part) ?: "";
        AUTO_FREE char *signature = strndup(entry, strcspn(entry, ")"));
        assert_contains(signature, part);
        json_object_foreach(json_object_get(json_object_get(tool, "inputSchema"), "properties"), name, schema) {
            assert_contains(signature, name);
        }
    }
}

static void a_command_gets_its_input_and_our_words_come_before_its_own(void **state) {
    AUTO(buffer_done) Buffer input = {0};

    initialize("2025-11-25");
    use(1, "exec", "{'command':'cat','stdin':'a\\u0000b'}");
    launch(1);
    assert_int_equal(fd_read_all(rig.pipes[0], &input, 10), 0);
    assert_buffer(&input, BYTES("a\0b"));
    assert_int_equal(fd_write_all(rig.pipes[1], BYTES("out\x1b\xff")), 0);
    assert_int_equal(fd_write_all(rig.pipes[2], BYTES("err\n")), 0);
    rig_close_pipes(&rig);
    answer("Wait", "[137,{'status':137,'signal':9,'limit':'MemoryMax','message':'It ran into a limit.',"
                   "'blocked':['blocked a.test:443: no rule']}]");
    assert_hears(
        "'text':'The command exited with status 137 (signal 9, Killed).\\nIt ran into a limit. Use less memory");
    assert_contains(buffer_data(&said), "The sandbox blocked a.test:443: no rule.\\nThat is its network policy");
    assert_contains(buffer_data(&said), "--- stdout ---\\nout\\\\x1b\\\\xff\\n--- stderr ---\\nerr\\n'");
    assert_contains(buffer_data(&said), "'isError':true");
}

static void a_background_process_tells_each_thing_once(void **state) {
    initialize("2025-11-25");
    use(1, "start_process", "{'command':'serve','until':'ready','wait_seconds':1000}");
    launch(7);
    assert_int_equal(fd_write_all(rig.pipes[2], BYTES("rea")), 0);
    assert_null(rig_call(&rig));
    assert_int_equal(fd_write_all(rig.pipes[2], BYTES("dy \xc3")), 0);
    answer("Wait", "[-1,{'status':-1,'blocked':['blocked one']}]");
    assert_hears("'running':true,'process':7,'stdout':'','stderr':'ready '");
    assert_contains(buffer_data(&said), "blocked one");

    use(2, "stop_process", "{'process':7,'signal':'INT'}");
    assert_int_equal(member_number(rig_call(&rig), "signal"), SIGINT);
    answer("Signal", "[]");
    assert_int_equal(fd_write_all(rig.pipes[2], BYTES("\xa9")), 0);
    rig_close_pipes(&rig);
    answer("Wait", "[130,{'status':130,'blocked':['blocked one','blocked two']}]");
    assert_hears("'running':false,'process':7,'status':130,'stdout':'','stderr':'é'");
    assert_contains(buffer_data(&said), "blocked two");
    assert_null(strstr(buffer_data(&said), "blocked one"));

    use(3, "write_process", "{'process':7,'input':'x'}");
    assert_hears("The process has exited");
    use(4, "read_process", "{'process':8}");
    assert_hears("There is no process 8");
}

static void background_processes_are_bounded_and_one_that_has_exited_makes_room(void **state) {
    int held[64];

    initialize("2025-11-25");
    for (int i = 0; i < 64; i++) {
        use(1, "start_process", "{'command':'serve','wait_seconds':0}");
        launch(i + 1);
        held[i] = TAKE_FD(rig.pipes[1]);
        await();
        answer("Wait", "[-1,{}]");
        assert_hears("is running");
    }
    use(1, "start_process", "{'command':'serve'}");
    assert_hears("which is the limit");

    close(held[0]);
    answer("Wait", "[0,{'status':0}]");
    use(1, "start_process", "{'command':'serve'}");
    assert_string_equal(member_text(rig_call(&rig), "member"), "Spawn");
    for (int i = 1; i < 64; i++)
        close(held[i]);
}

static void a_task_that_has_ended_is_explained_and_not_replaced(void **state) {
    initialize("2025-11-25");
    use(1, "exec", "{'command':'true'}");
    rig_answer(&rig, NULL, &(Error){ERROR_TASK_ENDED, "task a reached its idle time limit"});
    assert_hears("it reached its idle time limit (IdleTimeoutSec=5s)");
    assert_contains(buffer_data(&said), "read_file and diff still work");

    rig.sandbox.facts.result = RESULT_TIMEOUT;
    use(2, "read_file", "{'path':'a'}");
    assert_string_equal(member_text(rig_call(&rig), "member"), "ReadFile");
    rig_answer(&rig, NULL, &(Error){ERROR_NO_SUCH_TASK, "there is no task"});
    assert_hears("it reached its time limit (RuntimeMaxSec=1min)");
    assert_null(strstr(buffer_data(&said), "still work"));
}

static const char *block_text(size_t index) {
    return member_text(json_array_get(json_object_get(json_object_get(received, "result"), "content"), index), "text");
}

static void read_with(const char *arguments, const char *data, size_t size) {
    use(1, "read_file", arguments);
    while (rig_call(&rig))
        rig_read(&rig, data, size);
    hear();
}

static void following_the_notes_reads_all_of_a_file_once(void **state) {
    AUTO(buffer_done) Buffer file = {0}, seen = {0};
    unsigned long line = 1, byte = 0;
    uint64_t seed = 1;
    char arguments[100];

    for (int i = 0; i < 300; i++) {
        for (uint32_t length = random_below(&seed, i % 50 == 7 ? 2000 : 20); length > 0; length--)
            buffer_append_string(&file, "日a");
        buffer_append_string(&file, i < 299 ? "\n" : "end");
    }
    initialize("2025-11-25");
    do {
        snprintf(arguments, sizeof(arguments), "{'path':'a','offset':%lu,'byte_offset':%lu}", line, byte);
        read_with(arguments, buffer_data(&file), file.size);
        assert_in_range(strlen(block_text(0)), 1, RIG_OUTPUT_MAX);
        buffer_append_string(&seen, block_text(0));

        unsigned long next = strtoul((strchr(block_text(1), '=') ?: "=") + 1, NULL, 10);
        byte = strstr(block_text(1), "byte_offset=") ? next : byte;
        line = strstr(block_text(1), "byte_offset=") ? 1 : next;
    } while (!isempty(block_text(1)));
    assert_buffer(&seen, buffer_data(&file), file.size);
}

static void a_read_finds_a_far_line_and_knows_what_is_not_text(void **state) {
    AUTO(buffer_done) Buffer file = {0};

    initialize("2025-11-25");
    for (int i = 1; i <= 400000; i++)
        buffer_printf(&file, "%d\n", i);
    read_with("{'path':'a','offset':399998,'limit':2}", buffer_data(&file), file.size);
    assert_string_equal(block_text(0), "399998\n399999\n");
    assert_contains(block_text(1), "offset=400000");
    read_with("{'path':'a','offset':400001}", buffer_data(&file), file.size);
    assert_contains(block_text(0), "past the end");
    read_with("{'path':'a','encoding':'base64'}", buffer_data(&file), file.size);
    assert_contains(block_text(1), "byte_offset=768");

    read_with("{'path':'a'}", BYTES(""));
    assert_contains(block_text(0), "empty");
    read_with("{'path':'a'}", BYTES("caf\xe9"));
    assert_contains(block_text(1), "not UTF-8");
    read_with("{'path':'a'}", BYTES("\177ELF\0"));
    assert_contains(buffer_data(&said), "'isError':true");
    read_with("{'path':'a'}", BYTES("\x89PNG\r\n\x1a\n\0"));
    assert_contains(buffer_data(&said), "{'type':'image','data':'iVBORw0KGgoA','mimeType':'image/png'}");
}

static void an_edit_is_exact_or_says_how_to_mend_it(void **state) {
    static const struct {
        const char *file, *before, *after, *result, *words;
        bool all;
    } cases[] = {
        {"a\nb\xff\nc", "b", "$&\\1", "a\n$&\\1\xff\nc", "     2\t$&\\1\\xff\n"},
        {"abc", "abc", "", "", "Made 1 replacement"},
        {"a a\na", "a", "aa", "aa aa\naa", "Made 3 replacements", true},
        {"a\r\nb\r\n", "a\nb", "x\ny\r\nz", "x\r\ny\r\nz\r\n", "Made 1"},
        {"a\r\nb\n", "b\n", "x\ny\n", "a\r\nx\ny\n", "Made 1"},
        {"a\nb\na", "a", "x", NULL, "occurs 2 times, at lines 1, 3;"},
        {"aaa", "aa", "x", NULL, "occurs 2 times"},
        {"aaaaaaaaaaa", "a", "x", NULL, "more than 10 times"},
        {"x\n\n\tif a:\n\t\tb\n", "if a:\n    b", "c", NULL, "line 3 differs from it only in white space"},
        {"a", "b", "c", NULL, "read the file again"},
        {"a", " ", "c", NULL, "read the file again"},
        {"a", "", "c", NULL, "old_string is empty"},
        {"a", "a", "a", NULL, "are the same"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(buffer_done) Buffer file = {0}, result = {0}, report = {0};
        AUTO(edit_done) Edit edit = {.all = cases[i].all};
        Error error;

        buffer_append_string(&file, cases[i].file);
        buffer_append_string(&edit.before, cases[i].before);
        buffer_append_string(&edit.after, cases[i].after);
        assert_int_equal(edit_apply(&edit, &file, &result, &report, &error) >= 0, cases[i].result != NULL);
        assert_contains(cases[i].result ? buffer_data(&report) : error.message, cases[i].words);
        if (cases[i].result)
            assert_string_equal(buffer_data(&result), cases[i].result);
    }
}

static void a_capture_is_bounded_whatever_comes_and_counts_what_it_cuts(void **state) {
    uint64_t seed = 2;

    for (int round = 0; round < 500; round++) {
        AUTO(capture_done) Capture capture = {.keep = 50};
        AUTO(buffer_done) Buffer all = {0}, text = {0}, whole = {0};
        bool plain = round % 2;

        for (uint32_t pieces = random_below(&seed, 60); pieces > 0; pieces--) {
            size_t before = all.size;

            if (plain)
                buffer_printf(&all, "é%u\n", pieces);
            else
                random_awkward_text(&seed, &all);
            capture_add(&capture, buffer_data(&all) + before, all.size - before);
            assert_true(capture.data.size <= 4 * capture.keep + all.size - before);
        }
        uint64_t cut = capture_take(&capture, 100, true, &text);
        text_append_readable(&whole, buffer_data(&all), all.size);
        assert_true(text_is_valid(buffer_data(&text), text.size) && text.size < 100 + 30);
        assert_int_equal(cut > 0, whole.size > 100);
        if (cut == 0)
            assert_buffer(&text, buffer_data(&whole), whole.size);
        else if (plain) {
            const char *mark = strstr(buffer_data(&text), "\n[... "), *tail = strchr(mark + 1, '\n') + 1;
            size_t head = all.size - cut - strlen(tail);

            assert_in_range(head, mark - buffer_data(&text), mark + 1 - buffer_data(&text));
            assert_memory_equal(buffer_data(&text), buffer_data(&all), head);
            assert_string_equal(tail, buffer_data(&all) + head + cut);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_server(arguments_are_checked_before_there_is_a_task),
        test_with_server(the_manual_names_every_tool_and_argument),
        test_with_server(a_command_gets_its_input_and_our_words_come_before_its_own),
        test_with_server(a_background_process_tells_each_thing_once),
        test_with_server(background_processes_are_bounded_and_one_that_has_exited_makes_room),
        test_with_server(a_task_that_has_ended_is_explained_and_not_replaced),
        test_with_server(following_the_notes_reads_all_of_a_file_once),
        test_with_server(a_read_finds_a_far_line_and_knows_what_is_not_text),
        test_with_server(an_edit_is_exact_or_says_how_to_mend_it),
        test_with_server(a_capture_is_bounded_whatever_comes_and_counts_what_it_cuts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
