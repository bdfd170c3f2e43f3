/* cordon-mcp's protocol: lines, versions, batches, progress and cancellation. */

#include "mcp-talk.h"
#include "mcp/request.h"

#define PING "{'jsonrpc':'2.0','id':1,'method':'ping'}"
#define CAPABILITIES "'io.modelcontextprotocol/clientCapabilities':{}"
#define MODERN(version) "'_meta':{'io.modelcontextprotocol/protocolVersion':'" version "'," CAPABILITIES "}"

static void each_bad_message_gets_its_error_and_the_next_is_served(void **state) {
    static const char *const cases[][2] = {
        {"{'jsonrpc'", "'id':null,'error':{'code':-32700"},
        {"\xff", "'code':-32700"},
        {PING " and more", "'code':-32700"},
        {"5", "'id':null,'error':{'code':-32600"},
        {"{'id':4,'method':'ping'}", "'id':4,'error':{'code':-32600"},
        {"{'jsonrpc':'2.0','id':null,'method':'ping'}", "'code':-32600"},
        {"{'jsonrpc':'2.0','id':1.5,'method':'ping'}", "'id':null,'error':{'code':-32600"},
        {"{'jsonrpc':'2.0','id':'x','method':'prompts/list'}", "'id':'x','error':{'code':-32601"},
        {"{'jsonrpc':'2.0','id':1,'method':'ping','params':[]}", "'code':-32602"},
        {"{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'exce'}}", "the nearest is exec"},
        {"{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'exec','arguments':1}}", "'code':-32602"},
        {"{'jsonrpc':'2.0','id':1,'method':'tools/list','params':{'cursor':'2'}}", "'code':-32602"},
        {"{'jsonrpc':'2.0','id':1,'method':'initialize','params':{'protocolVersion':'1'}}", "initialized already"},
        {"[" PING "]", "'id':null,'error':{'code':-32600"},
    };

    initialize("2025-11-25");
    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        tell("%s", cases[i][0]);
        assert_hears(cases[i][1]);
        tell(PING "\r");
        assert_string_equal(hear(), "{'jsonrpc':'2.0','id':1,'result':{}}");
    }
    assert_null(rig_call(&rig));
}

static void notifications_answers_and_blank_lines_get_nothing(void **state) {
    tell("{'jsonrpc':'2.0','method':'notifications/initialized'}\n\n \r");
    tell("{'jsonrpc':'2.0','method':'tools/call','params':{'name':'status'}}");
    tell("{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':9}}");
    tell("{'jsonrpc':'2.0','method':'notifications/cancelled'}");
    tell("{'jsonrpc':'2.0','id':null,'error':{'code':1,'message':''}}");
    assert_silence();
    assert_null(rig_call(&rig));
}

static void a_line_may_come_in_pieces_and_is_bounded(void **state) {
    AUTO_FREE char *ping = with_double_quotes(PING "\n"), *blanks = malloc(LINE_SIZE_MAX);

    memset(blanks, ' ', LINE_SIZE_MAX);
    for (size_t over = 0; over < 2; over++) {
        server_feed(&rig.server, blanks, LINE_SIZE_MAX - strlen(PING) + over);
        for (const char *at = ping; *at; at++)
            server_feed(&rig.server, at, 1);
        assert_hears(over ? "longer than the limit of 16M" : "'result':{}");
    }
    tell(PING);
    assert_hears("'result':{}");
}

static void half_a_surrogate_pair_does_not_lose_the_request(void **state) {
    tell("{'jsonrpc':'2.0','id':'\\ud83d\\ude00 \\ud83d \\uDE00 \\\\ud83d','method':'ping'}");
    assert_hears("'id':'😀 \xef\xbf\xbd \xef\xbf\xbd \\\\ud83d'");
}

static void the_version_is_the_clients_or_else_the_newest_and_decides_what_is_said(void **state) {
    static const struct {
        const char *asked, *settled;
        bool annotated, structured;
    } cases[] = {
        {"2024-11-05", "2024-11-05"},
        {"2025-03-26", "2025-03-26", true},
        {"2025-06-18", "2025-06-18", true, true},
        {"2025-11-25", "2025-11-25", true, true},
        {"2026-07-28", "2025-11-25", true, true},
        {"1999-01-01", "2025-11-25", true, true},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        rig.server.revision = REVISION_NONE;
        initialize(cases[i].asked);
        assert_string_equal(member_text(json_object_get(received, "result"), "protocolVersion"), cases[i].settled);
        tell("{'jsonrpc':'2.0','id':1,'method':'tools/list'}");
        assert_int_equal(strstr(hear(), "readOnlyHint") != NULL, cases[i].annotated);
        assert_int_equal(strstr(buffer_data(&said), "outputSchema") != NULL, cases[i].structured);
        assert_null(strstr(buffer_data(&said), "resultType"));

        use(2, "exec", "{'command':'true'}");
        launch(1);
        rig_close_pipes(&rig);
        answer("Wait", "[0,{'status':0}]");
        assert_int_equal(strstr(hear(), "structuredContent") != NULL, cases[i].structured);
    }
}

static void a_request_that_names_its_version_needs_no_handshake(void **state) {
    tell("{'jsonrpc':'2.0','id':1,'method':'tools/list'}");
    assert_hears("send initialize first");
    tell("{'jsonrpc':'2.0','id':1,'method':'server/discover','params':{" MODERN("2026-07-28") "}}");
    assert_hears("'supportedVersions':['2026-07-28','2025-11-25'");
    tell("{'jsonrpc':'2.0','id':1,'method':'tools/list','params':{" MODERN("2026-07-28") "}}");
    assert_hears("'ttlMs':3600000,'cacheScope':'private','resultType':'complete','_meta'");
    tell("{'jsonrpc':'2.0','id':1,'method':'tools/list','params':{" MODERN("2099-01-01") "}}");
    assert_hears("'code':-32022");
    assert_contains(buffer_data(&said), "'2024-11-05'],'requested':'2099-01-01'");
    tell("{'jsonrpc':'2.0','id':1,'method':'tools/list','params':{'_meta':{"
         "'io.modelcontextprotocol/protocolVersion':'2026-07-28'}}}");
    assert_hears("'code':-32602");
    assert_null(rig_call(&rig));
}

static void a_batch_is_answered_when_its_last_call_is(void **state) {
    initialize("2025-03-26");
    tell("[]");
    assert_hears("'code':-32600");
    tell("[{'jsonrpc':'2.0','method':'notifications/initialized'}]");
    tell("[{'jsonrpc':'2.0','id':2,'method':'tools/call','params':{'name':'list_snapshots'}},7," PING "]");
    rig_answer(&rig, NULL, NULL);
    assert_silence();
    answer("ListSnapshots", "[[]]");
    assert_hears("There is no snapshot");
    assert_int_equal(json_array_size(received), 3);
}

static void progress_counts_up_with_the_last_line_and_stops_with_the_answer(void **state) {
    initialize("2025-11-25");
    tell("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'exec','arguments':{'command':'make'},"
         "'_meta':{'progressToken':'p'}}}");
    rig_answer(&rig, NULL, NULL);
    launch(1);
    assert_int_equal(fd_write_all(rig.pipes[1], BYTES("first\n10%\r20%\x1b\n")), 0);
    await();
    assert_hears("'method':'notifications/progress','params':{'progressToken':'p','progress':1,");
    await();
    assert_hears("'progress':2,'message':'20%\\\\x1b'");

    rig_close_pipes(&rig);
    answer("Wait", "[0,{'status':0}]");
    while (!strstr(hear(), "'result'"))
        continue;
    assert_int_equal(sd_event_run(rig.server.event, 1100 * USEC_PER_MSEC), 0);
}

static void a_cancelled_command_is_killed_and_not_answered_whenever_that_comes(void **state) {
    initialize("2025-11-25");
    for (int early = 0; early < 2; early++) {
        use(1, "exec", "{'command':'sleep 100'}");
        if (!early)
            launch(5);
        tell("{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':'1'}}");
        assert_false(TAILQ_EMPTY(&rig.server.requests));
        tell("{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':1}}");
        if (early)
            launch(5);
        assert_int_equal(member_number(rig_call(&rig), "signal"), SIGKILL);
        answer("Signal", "[]");
        rig_close_pipes(&rig);
        answer("Wait", "[137,{'status':137}]");
        assert_silence();
        assert_true(TAILQ_EMPTY(&rig.server.processes));
    }
}

static void a_cancelled_edit_writes_nothing_and_gives_up_its_turn(void **state) {
    initialize("2025-11-25");
    use(1, "edit_file", "{'path':'a','old_string':'x','new_string':'y'}");
    use(2, "list_snapshots", "{}");
    assert_int_equal(json_array_size(rig.sandbox.calls), 1);
    tell("{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':1}}");
    rig_read(&rig, BYTES("x"));
    answer("ListSnapshots", "[[]]");
    assert_hears("'id':2");
    assert_null(rig_call(&rig));
}

static void calls_under_way_are_bounded_and_have_ids_of_their_own(void **state) {
    initialize("2025-11-25");
    for (int id = 1; id <= REQUESTS_MAX; id++)
        use(id, "status", "{}");
    assert_silence();
    use(1, "status", "{}");
    assert_hears("'id':1,'error':{'code':-32600");
    use(1000, "status", "{}");
    assert_hears("which is the limit");
}

static void a_start_that_fails_is_told_to_all_who_wait_and_tried_again(void **state) {
    initialize("2025-11-25");
    for (int id = 1; id < 3; id++)
        tell("{'jsonrpc':'2.0','id':%d,'method':'tools/call','params':{'name':'status'}}", id);
    rig_answer(&rig, NULL, &(Error){ERROR_QUOTA_EXCEEDED, "the quota is used up"});
    for (int id = 1; id < 3; id++)
        assert_hears("The sandbox could not start. The quota is used up.");
    assert_null(rig_call(&rig));
    use(3, "status", "{}");
    assert_string_equal(member_text(rig_call(&rig), "member"), "GetAll");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_server(each_bad_message_gets_its_error_and_the_next_is_served),
        test_with_server(notifications_answers_and_blank_lines_get_nothing),
        test_with_server(a_line_may_come_in_pieces_and_is_bounded),
        test_with_server(half_a_surrogate_pair_does_not_lose_the_request),
        test_with_server(the_version_is_the_clients_or_else_the_newest_and_decides_what_is_said),
        test_with_server(a_request_that_names_its_version_needs_no_handshake),
        test_with_server(a_batch_is_answered_when_its_last_call_is),
        test_with_server(progress_counts_up_with_the_last_line_and_stops_with_the_answer),
        test_with_server(a_cancelled_command_is_killed_and_not_answered_whenever_that_comes),
        test_with_server(a_cancelled_edit_writes_nothing_and_gives_up_its_turn),
        test_with_server(calls_under_way_are_bounded_and_have_ids_of_their_own),
        test_with_server(a_start_that_fails_is_told_to_all_who_wait_and_tried_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
