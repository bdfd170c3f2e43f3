/* HTTP/1 through a Session, in the clear. */

#include "base/base64.h"
#include "proxy-rig.h"
#include "unit.h"

#define HOST " HTTP/1.1\r\nHost: api.test\r\n"
#define IDENTITY "Accept-Encoding: identity\r\n"
#define EMPTY_OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

static Rig rig;

static int set_up(void **state) {
    rig_init(&rig);
    rig_connect(&rig, "api.test", 80);
    return 0;
}

static int tear_down(void **state) {
    rig_done(&rig);
    return rig.proxy.exchange_count == 0 && rig.proxy.held_size == 0 ? 0 : -1;
}

static void from_task(const char *text) {
    rig_feed(&rig, &rig.session->task, text, strlen(text));
}

static void from_server(const char *text) {
    rig_feed(&rig, &rig_upstream(&rig)->channel, text, strlen(text));
}

static void end(Channel *channel) {
    channel->wire_ended = true;
    rig_advance(&rig);
}

static void expect(Channel *channel, const char *text) {
    assert_string_equal(buffer_data(&channel->wire_out), text);
    buffer_truncate(&channel->wire_out, 0);
}

#define task_gets(text) expect(&rig.session->task, text)
#define server_gets(text) expect(&rig_upstream(&rig)->channel, text)
#define task_has() buffer_data(&rig.session->task.wire_out)

static void expect_refusal(const char *host, const char *request, const char *why) {
    rig_connect(&rig, host, 80);
    from_task(request);
    if (!startswith(task_has(), "HTTP/1.1 403 ") || rig_upstream(&rig))
        fail_msg("\"%s\" was not refused", request);
    assert_contains(task_has(), why);
    assert_contains(buffer_data(&rig.log), why);
}

static void the_swap_is_only_in_the_secrets_header(void **state) {
    from_task("POST /a/../" PLACEHOLDER HOST "authorization: Bearer " PLACEHOLDER "\r\nX-Other: " PLACEHOLDER
              "\r\nAccept-Encoding: br\r\nContent-Length: 47\r\n\r\n" PLACEHOLDER);
    server_gets("POST /" PLACEHOLDER HOST "authorization: Bearer " VALUE "\r\nX-Other: " PLACEHOLDER "\r\n" IDENTITY
                "Content-Length: 47\r\n\r\n" PLACEHOLDER);
    from_server("HTTP/1.1 200 " VALUE "\r\nX: " VALUE "\r\nContent-Length: 17\r\n\r\n" VALUE);
    task_gets("HTTP/1.1 200 " PLACEHOLDER "\r\nX: " PLACEHOLDER "\r\nContent-Length: 47\r\n\r\n" PLACEHOLDER);
    assert_string_equal(buffer_data(&rig.log), "used api\nanswered 200\n");
}

static void basic_credentials_are_swapped_and_their_echo_is_swapped_back(void **state) {
    AUTO(buffer_done) Buffer fake = {0}, real = {0}, text = {0};

    base64_encode(&fake, BYTES("u:" PLACEHOLDER));
    base64_encode(&real, BYTES("u:" VALUE));
    buffer_printf(&text, "GET /" HOST "Authorization: basic  %s\r\n\r\n", buffer_data(&fake));
    from_task(buffer_data(&text));
    assert_contains(buffer_data(&rig_upstream(&rig)->channel.wire_out), buffer_data(&real));

    from_server("HTTP/1.1 200 OK\r\n\r\n");
    from_server(buffer_data(&real));
    end(&rig_upstream(&rig)->channel);
    assert_contains(task_has(), buffer_data(&fake));
    assert_null(strstr(task_has(), buffer_data(&real)));

    buffer_truncate(&text, 0);
    buffer_printf(&text, "GET / HTTP/1.1\r\nAuthorization: Basic %s\r\n\r\n", buffer_data(&fake));
    expect_refusal("other.test", buffer_data(&text), "not for this host");
}

static void a_placeholder_out_of_place_or_out_of_date_is_refused(void **state) {
    static const char request[] = "GET /" HOST "Authorization: " PLACEHOLDER "\r\n\r\n";
    Secret *secret = &rig.proxy.keyring.secrets[0];

    expect_refusal("other.test", "GET /?" PLACEHOLDER " HTTP/1.1\r\n\r\n", "not for this host");
    expect_refusal("api.test", "GET /" HOST "X-Key: " TLS_PLACEHOLDER "\r\n\r\n", "only over TLS");
    secret_revoke(secret);
    expect_refusal("api.test", request, "revoked");
    secret_expire(secret);
    rig_set_secret(&rig, 0, "too-late");
    expect_refusal("api.test", request, "expired");
}

static void after_rotation_the_new_value_is_sent_and_both_are_filtered(void **state) {
    assert_int_equal(keyring_set(&rig.proxy.keyring, &rig.proxy.keyring.secrets[0], BYTES("a\r\nX: y")), -EINVAL);
    rig_set_secret(&rig, 0, "second");
    from_task("GET /" HOST "Authorization: " PLACEHOLDER "\r\n\r\n");
    server_gets("GET /" HOST "Authorization: second\r\n" IDENTITY "\r\n");
    from_server("HTTP/1.1 204 No Content\r\nX: second " VALUE "\r\n\r\n");
    task_gets("HTTP/1.1 204 No Content\r\nX: " PLACEHOLDER " " PLACEHOLDER "\r\n\r\n");
}

static void what_could_be_read_in_two_ways_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"POST /" HOST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "malformed"},
        {"POST /" HOST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "malformed"},
        {"POST /" HOST "Content-Length: -1\r\n\r\n", "malformed"},
        {"POST /" HOST "Content-Length:\r\n\r\n", "malformed"},
        {"POST /" HOST "Transfer-Encoding: gzip, chunked\r\n\r\n", "other than chunked"},
        {"POST /" HOST "Transfer-Encoding : chunked\r\n\r\n", "malformed"},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "ambiguous"},
        {"POST /" HOST "Transfer-Encoding: chunked\r\n\r\n1\r\naXY0\r\n\r\n", "chunks"},
        {"POST /" HOST "Transfer-Encoding: chunked\r\n\r\n0\r\nX-HTTP-Method: DELETE\r\n\r\n", "trailer"},
        {"GET /" HOST "A: b\r\n c\r\n\r\n", "folded"},
        {"GET /" HOST "A: b\nC: d\r\n\r\n", "line break"},
        {"GET /" HOST "Host: api.test\r\n\r\n", "more than one Host"},
        {"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n", "not the host"},
        {"GET / HTTP/1.1\r\nHost: api.test:81\r\n\r\n", "not the host"},
        {"GET http://other.test/" HOST "\r\n", "not the host"},
        {"GET https://api.test/" HOST "\r\n", "neither a path"},
        {"TRACE /" HOST "\r\n", "TRACE"},
        {"CONNECT other.test:80" HOST "\r\n", "CONNECT"},
        {"POST /" HOST "X-HTTP-Method-Override: DELETE\r\n\r\n", "Deny=DELETE"},
        {"SSH-2.0-client\r\n", "malformed"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        expect_refusal("api.test", cases[i][0], cases[i][1]);
}

static void a_head_may_be_64k_and_no_more(void **state) {
    AUTO(buffer_done) Buffer fits = {0}, over = {0};
    int padding = (int) (HEADERS_SIZE_MAX - strlen("GET /" HOST "X: \r\n\r\n"));

    buffer_printf(&fits, "GET /" HOST "X: %0*d\r\n\r\n", padding, 0);
    buffer_printf(&over, "GET /" HOST "X: %0*d\r\n\r\n", padding + 1, 0);
    from_task(buffer_data(&fits));
    assert_non_null(rig_upstream(&rig));
    expect_refusal("api.test", buffer_data(&over), "longer than 64K");
}

static void each_pipelined_request_is_decided_and_answered_in_turn(void **state) {
    from_task("HEAD http://API.test?q" HOST "\r\nDELETE /" HOST "\r\nGET /3" HOST "\r\n");
    server_gets("HEAD /?q" HOST IDENTITY "\r\n");
    from_server("HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n");
    assert_non_null(startswith(task_has(), "HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\nHTTP/1.1 403 "));
    server_gets("GET /3" HOST IDENTITY "\r\n");
    assert_ptr_equal(rig_upstream(&rig), TAILQ_FIRST(&rig.session->upstreams));
}

static void chunks_trailers_and_interim_responses_pass(void **state) {
    from_task("PUT /" HOST "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n");
    server_gets("PUT /" HOST "Expect: 100-continue\r\n" IDENTITY "Transfer-Encoding: chunked\r\n\r\n");
    from_server("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: " VALUE "\r\n\r\n");
    task_gets("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: " PLACEHOLDER "\r\n\r\n");
    from_task("02;x=y\r\nab\r\n0\r\nEmpty:\r\nSum: 1\r\n\r\n");
    server_gets("2\r\nab\r\n0\r\nEmpty: \r\nSum: 1\r\n\r\n");

    from_server("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n");
    task_gets("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n");
    from_server("7\r\n>\xc3\xa9Real\r\n");
    task_gets("");
    from_server("b\r\n-Value~0123\r\n0\r\nT: " VALUE "\r\n\r\n");
    task_gets("30\r\n>" PLACEHOLDER "\r\n0\r\nT: " PLACEHOLDER "\r\n\r\n");
}

static void a_host_without_a_secret_keeps_its_compression_and_length(void **state) {
    rig_connect(&rig, "other.test", 80);
    from_task("GET / HTTP/1.1\r\nAccept-Encoding: br\r\n\r\n");
    server_gets("GET / HTTP/1.1\r\nHost: other.test\r\nAccept-Encoding: br\r\n\r\n");
    from_server("HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 5000000000\r\n\r\nab");
    task_gets("HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 5000000000\r\n\r\nab");
}

static void a_host_is_searched_only_for_its_own_secrets(void **state) {
    Grant *grant = &rig.proxy.keyring.grants.items[1];
    Error error;

    assert_int_equal(rules_add(&grant->rules, "other.test", DEFAULT_PORTS_ALL, false, &error), 0);
    rig_connect(&rig, "other.test", 80);
    from_task("GET / HTTP/1.1\r\n\r\n");
    from_server("HTTP/1.1 204 " VALUE " Strict-Value~4567\r\n\r\n");
    task_gets("HTTP/1.1 204 " VALUE " " TLS_PLACEHOLDER "\r\n\r\n");
}

static void a_callers_value_can_neither_shadow_nor_probe_an_administrators(void **state) {
    static const char *const guesses[] = {"=\xc3\xa9Real", "=\xc3\xa9Mock", ("=" VALUE), "Value"};

    rig.proxy.keyring.grants.items[1].is_callers = true;
    for (size_t i = 0; i < ELEMENTSOF(guesses); i++) {
        rig_set_secret(&rig, 1, guesses[i]);
        from_task("GET /" HOST "\r\n");
        from_server("HTTP/1.1 204 =" VALUE " Strict-Value~4567\r\n\r\n");
        task_gets("HTTP/1.1 204 =" PLACEHOLDER " " TLS_PLACEHOLDER "\r\n\r\n");
    }
}

static void a_response_that_is_cut_short_does_not_look_whole(void **state) {
    from_task("GET /" HOST "\r\n");
    from_server("HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\na\n\xc3\xa9Real");
    end(&rig_upstream(&rig)->channel);
    task_gets("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n");
    assert_true(rig.session->task.shut);

    rig_connect(&rig, "api.test", 80);
    from_task("GET / HTTP/1.0\r\n\r\n");
    from_server("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n");
    end(&rig_upstream(&rig)->channel);
    assert_true(rig.session->task.cut);
}

static void a_response_that_cannot_be_read_or_searched_is_a_502(void **state) {
    static const char *const responses[] = {
        "HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n" VALUE,
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n" VALUE,
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
        "220 " VALUE "\r\n",
    };

    for (size_t i = 0; i < ELEMENTSOF(responses); i++) {
        rig_connect(&rig, "api.test", 80);
        from_task("GET /" HOST "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n");
        server_gets("GET /" HOST IDENTITY "\r\n");
        from_server(responses[i]);
        assert_non_null(startswith(task_has(), "HTTP/1.1 502 "));
        assert_null(strstr(task_has(), VALUE));
    }
}

#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"

static void only_a_101_opens_a_websocket(void **state) {
    from_task("GET /" HOST UPGRADE "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\nearly");
    server_gets("GET /" HOST UPGRADE IDENTITY "\r\n");
    from_server("HTTP/1.1 101 Yes\r\n" UPGRADE "\r\n\x81\x11" VALUE);
    task_gets("HTTP/1.1 101 Yes\r\n" UPGRADE "\r\n\x81\x2f" PLACEHOLDER);
    server_gets("early");
    end(&rig.session->task);
    assert_true(rig_upstream(&rig)->channel.shut);

    rig_connect(&rig, "api.test", 80);
    from_task("GET /" HOST UPGRADE "\r\nDELETE /" HOST "\r\n");
    from_server(EMPTY_OK);
    server_gets("GET /" HOST UPGRADE IDENTITY "\r\n");
    assert_contains(task_has(), "HTTP/1.1 403 ");
}

static void a_body_that_a_server_might_not_read_ends_its_connection(void **state) {
    from_task("GET /" HOST "Content-Length: 8\r\n\r\nDELETE /");
    server_gets("GET /" HOST IDENTITY "Connection: close\r\nContent-Length: 8\r\n\r\nDELETE /");
    from_server(EMPTY_OK);
    assert_int_equal(rig_upstream(&rig)->state, UPSTREAM_OVER);
}

static void a_get_is_retried_on_a_stale_connection_and_a_post_is_not(void **state) {
    from_task("GET /1" HOST "\r\nGET /2" HOST "\r\nPOST /3" HOST "\r\n");
    from_server(EMPTY_OK);
    end(&rig_upstream(&rig)->channel);
    server_gets("GET /2" HOST IDENTITY "\r\n");
    from_server(EMPTY_OK);
    end(&rig_upstream(&rig)->channel);
    assert_string_equal(buffer_data(&rig.log),
                        "answered 200\nanswered 200\nanswered 0 it closed the connection without a response\n");
}

static void a_task_that_does_not_read_stops_the_server_being_read(void **state) {
    static const char block[16 * KIB];
    size_t fed = 0;

    from_task("GET /" HOST "\r\n");
    from_server("HTTP/1.1 200 OK\r\n\r\n");
    for (Channel *server = &rig_upstream(&rig)->channel; channel_wants_wire(server); fed += sizeof(block)) {
        assert_true(fed < 1 * MIB);
        rig_feed(&rig, server, block, sizeof(block));
    }
}

#define ASK "POST /ask" HOST "Authorization: " PLACEHOLDER "\r\n"

static void an_approved_request_goes_once_on_a_fresh_connection(void **state) {
    from_task("GET /" HOST "\r\n");
    from_server(EMPTY_OK);
    Upstream *idle = rig_upstream(&rig);
    server_gets("GET /" HOST IDENTITY "\r\n");

    from_task(ASK "Expect: 100-continue\r\nContent-Length: 2\r\n\r\na");
    task_gets(EMPTY_OK "HTTP/1.1 100 Continue\r\n\r\n");
    assert_null(rig.asked);
    from_task("b");
    assert_buffer(&rig.asked->request.body, BYTES("ab"));
    assert_ptr_equal(rig_upstream(&rig), idle);

    rig_decide(&rig, true);
    server_gets("POST /ask" HOST "Authorization: " VALUE "\r\n" IDENTITY "Content-Length: 2\r\n\r\nab");
    end(&rig_upstream(&rig)->channel);
    assert_non_null(startswith(task_has(), "HTTP/1.1 502 "));
    server_gets("");
    expect(&idle->channel, "");
}

static void a_held_request_can_be_denied_withdrawn_or_lose_its_secret(void **state) {
    from_task(ASK "\r\n");
    rig_decide(&rig, false);
    assert_contains(task_has(), "somebody said so");
    from_task(ASK "\r\n");
    end(&rig.session->task);
    assert_contains(buffer_data(&rig.log), "withdrawn");
    assert_null(rig_upstream(&rig));

    rig_connect(&rig, "api.test", 80);
    from_task(ASK "\r\n");
    secret_revoke(&rig.proxy.keyring.secrets[0]);
    rig_decide(&rig, true);
    assert_contains(task_has(), "revoked");
    server_gets("");
}

static void only_a_body_within_the_limit_is_held(void **state) {
    AUTO_FREE char *body = calloc(1, HELD_BODY_MAX + 1);

    expect_refusal("api.test", ASK "Content-Length: 16777217\r\n\r\n", "more than 16M");
    for (size_t extra = 0; extra < 2; extra++) {
        rig_connect(&rig, "api.test", 80);
        from_task(extra ? ASK "Transfer-Encoding: chunked\r\n\r\n1000001\r\n" : ASK "Content-Length: 16777216\r\n\r\n");
        rig_feed(&rig, &rig.session->task, body, HELD_BODY_MAX + extra);
        assert_int_equal(!rig.asked, extra);
        assert_int_equal(!!strstr(task_has(), "more than 16M"), extra);
    }

    rig.is_approved = true;
    rig_connect(&rig, "api.test", 80);
    from_task(ASK "Content-Length: 16777217\r\n\r\n");
    assert_non_null(rig_upstream(&rig));
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        test(the_swap_is_only_in_the_secrets_header),
        test(basic_credentials_are_swapped_and_their_echo_is_swapped_back),
        test(a_placeholder_out_of_place_or_out_of_date_is_refused),
        test(after_rotation_the_new_value_is_sent_and_both_are_filtered),
        test(what_could_be_read_in_two_ways_is_refused),
        test(a_head_may_be_64k_and_no_more),
        test(each_pipelined_request_is_decided_and_answered_in_turn),
        test(chunks_trailers_and_interim_responses_pass),
        test(a_host_without_a_secret_keeps_its_compression_and_length),
        test(a_host_is_searched_only_for_its_own_secrets),
        test(a_callers_value_can_neither_shadow_nor_probe_an_administrators),
        test(a_response_that_is_cut_short_does_not_look_whole),
        test(a_response_that_cannot_be_read_or_searched_is_a_502),
        test(only_a_101_opens_a_websocket),
        test(a_body_that_a_server_might_not_read_ends_its_connection),
        test(a_get_is_retried_on_a_stale_connection_and_a_post_is_not),
        test(a_task_that_does_not_read_stops_the_server_being_read),
        test(an_approved_request_goes_once_on_a_fresh_connection),
        test(a_held_request_can_be_denied_withdrawn_or_lose_its_secret),
        test(only_a_body_within_the_limit_is_held),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
