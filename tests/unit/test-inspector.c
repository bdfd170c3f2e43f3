#include "unit.h"

#include "gate/dns.h"
#include "gate/inspector.h"
#include "gate/names.h"

#define GET "GET / HTTP/1.1\r\nHost: ok.test\r\n"
#define CHUNKED "POST / HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: chunked\r\n\r\n"
#define BAD "GET / HTTP/1.1\r\nHost: no.test\r\n\r\n"
#define RETRY \
    "\x16\3\3\0\x58\2\0\0\x54\3\3\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a" \
    "\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"

static const Egress egress;

/* Sends the bytes in pieces of every small size, and whole. The server answers once they are all sent. */
static void expect(uint16_t port, const char *data, size_t size, const char *answer, size_t answer_size,
                   const char *refusal) {
    for (size_t step = 1; step <= 8; step++) {
        AUTO(inspector_done) Inspector inspector;
        AUTO(buffer_done) Buffer passed = {0};

        inspector_init(&inspector, &egress, &(Target){"ok.test", .port = port});
        for (size_t at = 0, piece = step == 8 ? size : step; at < size; at += piece)
            inspector_from_task(&inspector, data + at, MIN(piece, size - at), &passed);
        for (size_t at = 0; at < answer_size; at += step)
            inspector_from_server(&inspector, answer + at, MIN(step, answer_size - at), &passed);

        if (refusal) {
            assert_contains(inspector.check.verdict.rule, refusal);
            assert_null(memmem(buffer_data(&passed), passed.size, BYTES("no.test")));
        } else {
            assert_string_equal(inspector.check.verdict.rule, "");
            assert_buffer(&passed, data, size);
        }
    }
}

static void http_passes_only_where_its_host_and_its_end_are_beyond_doubt(void **state) {
    static const char *const cases[][2] = {
        {GET "\r\n" GET "Content-Length: 33\r\n\r\n" BAD GET "\r\n", NULL},
        {CHUNKED "21;x=y\r\n" BAD "\r\n0\r\nSum: 1\r\n\r\n" GET "\r\n", NULL},
        {"\r\nGET http://OK.test.:81/ HTTP/1.0\nhost:  ok.test:81 \n\n", NULL},
        {GET "\r\n" BAD, "Host is no.test"},
        {CHUNKED "1\r\nx\r\n0\r\n\r\n" BAD, "Host is no.test"},
        {"GET / HTTP/1.1\r\nHost: ok.test:22\r\n\r\n", "Host is ok.test:22"},
        {GET "Host: no.test\r\n\r\n", "more than one Host"},
        {GET "Host : no.test\r\n\r\n", "malformed"},
        {GET " no.test\r\n\r\n", "folded"},
        {GET "A: b\rHost: no.test\r\n\r\n", "line break"},
        {GET "A: b\n\n" BAD, "line break"},
        {"get / http/1.1\r\nHost: no.test\r\n\r\n", "malformed"},
        {"CONNECT ok.test:81 HTTP/1.1\r\n\r\n", "tunnel"},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "HTTP/2"},
        {GET "Transfer-Encoding: chunked\r\nContent-Length: 40\r\n\r\n0\r\n\r\n" BAD, "HTTP request"},
        {GET "Transfer-Encoding: gzip, chunked\r\n\r\n", "Transfer-Encoding"},
        {CHUNKED "1;\nx\r\n" BAD, "chunks"},
        {CHUNKED "1\r\nxyz\r\n", "chunks"},
        {CHUNKED "0\r\nHost: no.test\r\n\r\n", "after its body"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        expect(81, cases[i][0], strlen(cases[i][0]), BYTES(""), cases[i][1]);
}

static void a_101_in_a_body_is_no_upgrade(void **state) {
    static const char requests[] = GET "\r\n" GET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" BAD;

    expect(80, BYTES(requests), BYTES("HTTP/1.1 304 A\r\nContent-Length: 9\r\n\r\nHTTP/1.1 101 B\r\n\r\n"), NULL);
    expect(80, BYTES(requests),
           BYTES("HTTP/1.1 200 A\r\nContent-Length: 18\r\n\r\nHTTP/1.1 101 B\r\n\r\nHTTP/1.1 204 C\r\n\r\n"),
           "no.test");
}

static void other_protocols_pass_except_on_the_ports_of_the_web(void **state) {
    expect(6379, BYTES("GET key\r\n" BAD), BYTES(""), NULL);
    expect(7, BYTES("no line break"), BYTES(""), NULL);
    expect(27017, BYTES("\x16\1\0\0\7\0\0\0"), BYTES(""), NULL);
    expect(443, BYTES("SSH-2.0-x y\r\n\0\0"), BYTES(""), NULL);
    expect(80, BYTES("GET /\r\nHost: no.test\r\n\r\n"), BYTES(""), "none of them");
}

/* Appends a ClientHello with a server name of seven bytes, so many times, in records of the given size. */
static void add_hello(Buffer *records, const char *name, int times, size_t record_size) {
    AUTO(buffer_done) Buffer hello = {0};

    buffer_append(&hello, (char[]){1, 0, 0, (char) (43 + 16 * times), 3, 3, [37] = 0}, 38);
    buffer_append(&hello, (char[]){0, 0, 2, 0x13, 1, 1, 0, 0, (char) (16 * times)}, 9);
    for (int i = 0; i < times; i++) {
        buffer_append(&hello, BYTES("\0\0\0\14\0\12\0\0\7"));
        buffer_append_string(&hello, name);
    }
    for (size_t size; (size = MIN(record_size, hello.size)) > 0; buffer_consume(&hello, size)) {
        buffer_append(records, (char[]){0x16, 3, 1, 0, (char) size}, 5);
        buffer_append(records, buffer_data(&hello), size);
    }
}

static void a_hello_is_checked_however_it_is_split(void **state) {
    static const struct {
        uint16_t port;
        const char *name;
        int times;
        const char *refusal;
    } cases[] = {{443, "OK.test", 1},
                 {443, "no.test", 1, "is no.test"},
                 {443, "ok.test", 2, "malformed"},
                 {443, "", 0, "no server name"},
                 {636, "", 0},
                 {636, "ok.tes\n", 1, "not a host"}};

    for (size_t size = 1; size < 90; size++)
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
            AUTO(buffer_done) Buffer sent = {0};

            add_hello(&sent, cases[i].name, cases[i].times, size);
            expect(cases[i].port, buffer_data(&sent), sent.size, BYTES(""), cases[i].refusal);
        }
}

static void a_second_hello_is_checked_even_if_it_is_sent_early(void **state) {
    for (int is_bad = 0; is_bad <= 1; is_bad++) {
        AUTO(buffer_done) Buffer sent = {0};

        add_hello(&sent, "ok.test", 1, 100);
        buffer_append(&sent, BYTES("\x14\3\3\0\1\1\x17\3\3\0\2xx"));
        add_hello(&sent, is_bad ? "no.test" : "ok.test", 1, 100);
        expect(443, buffer_data(&sent), sent.size, BYTES(RETRY), is_bad ? "is no.test" : NULL);
    }
}

static void a_query_is_read_whole_or_not_at_all(void **state) {
    static const char packet[] = "\1\2\1\0\0\1\0\0\0\0\0\0\2Ok\4test\0\0\1\0\1";
    DnsQuery query;

    assert_true(dns_parse(BYTES(packet), &query));
    assert_string_equal(query.name, "Ok.test");
    assert_int_equal(query.family, AF_INET);
    for (size_t size = 0; size < sizeof(packet) - 1; size++)
        assert_true(!dns_parse(packet, size, &query) || query.problem == DNS_FORMERR);
}

static void a_full_table_forgets_the_name_used_longest_ago(void **state) {
    AUTO(names_done) Names names = {0};
    Address kept, forgotten, other;
    Target target;

    assert_int_equal(names_assign(&names, "kept", AF_INET6, &kept), 0);
    assert_int_equal(names_assign(&names, "forgotten", AF_INET, &forgotten), 0);
    for (int i = 0; i < NAMES_MAX; i++) {
        char name[16];

        snprintf(name, sizeof(name), "n%d", i);
        assert_int_equal(names_assign(&names, name, AF_INET, &other), 0);
        assert_true(names_target(&names, &kept, 1, &target));
        assert_string_equal(target.host, "kept");
    }
    assert_false(names_target(&names, &forgotten, 1, &target));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_passes_only_where_its_host_and_its_end_are_beyond_doubt),
        cmocka_unit_test(a_101_in_a_body_is_no_upgrade),
        cmocka_unit_test(other_protocols_pass_except_on_the_ports_of_the_web),
        cmocka_unit_test(a_hello_is_checked_however_it_is_split),
        cmocka_unit_test(a_second_hello_is_checked_even_if_it_is_sent_early),
        cmocka_unit_test(a_query_is_read_whole_or_not_at_all),
        cmocka_unit_test(a_full_table_forgets_the_name_used_longest_ago),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
