/* TLS and HTTP/2 through a Session, between a client and servers that live in memory. */

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/fd.h"
#include "proxy-rig.h"
#include "proxy/http2.h"
#include "unit.h"

#define ENDS_MAX 4

/* The task, or a server. With HTTP/2, `seen` has a line for each header and each end of a stream. */
typedef struct End {
    Channel channel;
    nghttp2_session *http2;
    Buffer seen;
    Flow sending, received;
    Http2Stream stream;
} End;

static struct {
    Rig rig;
    End task, servers[ENDS_MAX];
    size_t server_count;
    Authority *trusted, *signer;
    const char *server_name;
    bool server_has_http2;
} world;

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name, size_t name_size,
                     const uint8_t *value, size_t value_size, uint8_t flags, void *userdata) {
    buffer_printf(&((End *) userdata)->seen, "%d %s=%s\n", frame->hd.stream_id, name, value);
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
                   void *userdata) {
    End *end = userdata;

    http2_take_data(&end->stream, &end->received, data, size);
    return nghttp2_session_consume_connection(http2, size);
}

static int on_close(nghttp2_session *http2, int32_t id, uint32_t code, void *userdata) {
    buffer_printf(&((End *) userdata)->seen, "%d closed %s\n", id, nghttp2_http2_strerror(code));
    return 0;
}

static ssize_t on_wants_data(nghttp2_session *http2, int32_t id, uint8_t *data, size_t size, uint32_t *flags,
                             nghttp2_data_source *source, void *userdata) {
    End *end = userdata;

    end->stream.id = id;
    return http2_give_data(http2, &end->stream, &end->sending, data, size, flags);
}

static const nghttp2_data_provider provider = {.read_callback = on_wants_data};

static int on_protocols(SSL *tls, const unsigned char **ret, unsigned char *ret_size, const unsigned char *offered,
                        unsigned size, void *userdata) {
    *ret = offered + 1;
    *ret_size = offered[0];
    return world.server_has_http2 ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static void end_done(End *end) {
    nghttp2_session_del(end->http2);
    channel_done(&end->channel);
    buffer_done(&end->seen);
    flow_done(&end->sending);
    flow_done(&end->received);
    *end = (End){0};
}

static End *server_new(void) {
    End *server = &world.servers[world.server_count++];
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    Target name;

    assert_in_range(world.server_count, 1, ENDS_MAX);
    SSL_CTX_set_alpn_select_cb(context, on_protocols, NULL);
    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    assert_true(target_set(&name, world.server_name, strlen(world.server_name), 443));
    assert_int_equal(authority_certify(world.signer, &name, tls), 0);
    SSL_set_accept_state(tls);
    assert_int_equal(channel_start_tls(&server->channel, tls), 0);
    return server;
}

static bool carry(Channel *from, Channel *to) {
    size_t size = channel_wants_wire(to) ? from->wire_out.size : 0;

    buffer_append(&to->wire_in, buffer_data(&from->wire_out), size);
    buffer_consume(&from->wire_out, size);
    return size > 0;
}

static bool end_advance(End *end, Channel *proxy) {
    static const Http2Callbacks callbacks = {.on_header = on_header, .on_data = on_data, .on_close = on_close};
    Channel *channel = &end->channel;
    bool busy = carry(proxy, channel);

    busy |= channel_read(channel);
    if (!end->http2 && channel_is_open(channel) && tls_speaks_http2(channel->tls))
        assert_int_equal(http2_new(end != &world.task, &callbacks, end, &end->http2), 0);
    if (end->http2) {
        busy |= http2_read(end->http2, channel) > 0;
        busy |= http2_write(end->http2, channel) > 0;
    }
    busy |= channel_write(channel);
    return carry(channel, proxy) || busy;
}

static void run(void) {
    Session *session = world.rig.session;

    for (bool busy = true; busy;) {
        rig_advance(&world.rig);
        busy = end_advance(&world.task, &session->task);
        TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link) {
            upstream->userdata = upstream->userdata ?: server_new();
            busy |= end_advance(upstream->userdata, &upstream->channel);
        }
    }
}

/* The client trusts only the task's authority, and as strictly as OpenSSL can. */
static void connect_task(const char *host, const char *server_name, const char *protocols) {
    AUTO(buffer_done) Buffer pem = {0};
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    assert_int_equal(authority_append_certificate(world.rig.proxy.authority, &pem), 0);
    assert_null(strstr(buffer_data(&pem), "PRIVATE"));
    BIO *bio = BIO_new_mem_buf(buffer_data(&pem), -1);
    X509 *root = PEM_read_bio_X509(bio, NULL, NULL, NULL);
    assert_true(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root));
    X509_free(root);
    BIO_free(bio);

    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    assert_true(X509_VERIFY_PARAM_set_flags(SSL_get0_param(tls), X509_V_FLAG_X509_STRICT));
    assert_true(SSL_set1_host(tls, host));
    assert_true(SSL_set_tlsext_host_name(tls, server_name));
    assert_int_equal(SSL_set_alpn_protos(tls, (const unsigned char *) protocols, (unsigned) strlen(protocols)), 0);
    SSL_set_connect_state(tls);

    end_done(&world.task);
    rig_connect(&world.rig, host, 443);
    assert_int_equal(channel_start_tls(&world.task.channel, tls), 0);
    run();
}

static int set_up(void **state) {
    AUTO(buffer_done) Buffer pem = {0};

    memset(&world, 0, sizeof(world));
    rig_init(&world.rig);
    world.server_name = "api.test";
    if (directory_make(state) < 0 || authority_new("servers", &world.trusted) < 0 ||
        authority_append_certificate(world.signer = world.trusted, &pem) < 0)
        return -1;
    Path path = path_in(state, "trust.pem");
    return file_create(AT_FDCWD, path.text, 0600, buffer_data(&pem), pem.size) ?: setenv("SSL_CERT_FILE", path.text, 1);
}

static int tear_down(void **state) {
    rig_done(&world.rig);
    end_done(&world.task);
    for (size_t i = 0; i < ENDS_MAX; i++)
        end_done(&world.servers[i]);
    authority_free(world.trusted);
    return directory_remove(state);
}

static void say(End *end, const char *text) {
    buffer_append_string(&end->channel.out, text);
    run();
}

/* Names and values by turns, ending in NULL. A stream of 0 makes it a request. */
static void submit(End *end, int32_t stream, bool has_body, const char *const *words) {
    AUTO(headers_done) Headers headers = {0};
    size_t count;

    for (; *words; words += 2)
        headers_add(&headers, words[0], words[1]);
    AUTO_FREE nghttp2_nv *pairs = http2_pairs(&headers, &count);
    if (stream > 0)
        assert_int_equal(nghttp2_submit_response(end->http2, stream, pairs, count, has_body ? &provider : NULL), 0);
    else
        assert_true(nghttp2_submit_request(end->http2, NULL, pairs, count, has_body ? &provider : NULL, NULL) > 0);
    run();
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define REQUEST(method, authority) ":method", method, ":scheme", "http", ":authority", authority, ":path", "/a/../b"

static void the_certificate_passes_strict_checks_for_names_and_addresses(void **state) {
    static const char *const hosts[] = {"api.test", "192.0.2.1", "2001:db8::1",
                                        "a-name-that-is-too-long-for-the-subject.of-any-certificate.at-all.test"};

    for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
        connect_task(hosts[i], strchr(hosts[i], '2') ? NULL : hosts[i], "");
        assert_string_equal(world.task.channel.failure, "");
        assert_true(channel_is_open(&world.task.channel));
    }
    assert_int_equal(world.server_count, 0);
}

static void another_server_name_is_refused(void **state) {
    connect_task("api.test", "other.test", "");
    assert_false(channel_is_open(&world.task.channel));
    assert_string_equal(buffer_data(&world.rig.log),
                        "refused server-name: the TLS server name is other.test, not the host that was connected to\n");
}

static void a_secret_goes_only_to_a_server_with_a_good_certificate(void **state) {
    static const char request[] = "GET / HTTP/1.1\r\nX-Key: " TLS_PLACEHOLDER "\r\n\r\n";

    connect_task("api.test", "api.test", "\x08http/1.1");
    world.server_name = "other.test";
    say(&world.task, request);
    assert_contains(buffer_data(&world.task.channel.in), "not trusted: hostname mismatch");

    world.server_name = "api.test";
    world.signer = world.rig.proxy.authority;
    say(&world.task, request);
    assert_contains(buffer_data(&world.task.channel.in), "not trusted: unable to get local issuer");
    assert_int_equal(world.servers[0].channel.in.size + world.servers[1].channel.in.size, 0);
    assert_null(strstr(buffer_data(&world.rig.log), "used"));

    world.signer = world.trusted;
    say(&world.task, request);
    assert_contains(buffer_data(&world.servers[2].channel.in), "X-Key: Strict-Value~4567\r\n");
}

static void http2_carries_secrets_and_trailers(void **state) {
    End *task = &world.task, *server = &world.servers[0];

    world.server_has_http2 = true;
    connect_task("api.test", "api.test", "\x02h2");
    buffer_append_string(&task->sending.body, "question");
    task->sending.ended = true;
    submit(task, 0, true, WORDS(REQUEST("POST", "api.test"), "authorization", PLACEHOLDER, "te", "trailers"));
    assert_string_equal(buffer_data(&server->seen),
                        "1 :method=POST\n1 :scheme=https\n1 :authority=api.test\n1 :path=/b\n1 authorization=" VALUE
                        "\n1 accept-encoding=identity\n1 te=trailers\n");
    assert_buffer(&server->received.body, BYTES("question"));

    buffer_append_string(&server->sending.body, VALUE);
    headers_add(&server->sending.trailers, "grpc-message", VALUE);
    server->sending.ended = true;
    submit(server, 1, true, WORDS(":status", "200"));
    assert_string_equal(buffer_data(&task->seen), "1 :status=200\n1 grpc-message=" PLACEHOLDER "\n1 closed NO_ERROR\n");
    assert_buffer(&task->received.body, BYTES(PLACEHOLDER));
}

static void each_stream_is_decided(void **state) {
    End *task = &world.task;

    connect_task("api.test", "api.test", "\x02h2");
    submit(task, 0, false, WORDS(REQUEST("DELETE", "api.test")));
    submit(task, 0, false, WORDS(REQUEST("GET", "other.test")));
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test"), "host", "other.test"));
    submit(task, 0, false, WORDS(REQUEST("POST", "api.test"), "transfer-encoding", "chunked"));
    submit(task, 0, false, WORDS(REQUEST("POST", "api.test"), "content-length", "5"));
    assert_contains(buffer_data(&task->seen), "1 :status=403");
    assert_contains(buffer_data(&task->seen), "3 :status=403");
    assert_contains(buffer_data(&task->seen), "5 :status=403");
    assert_contains(buffer_data(&task->seen), "7 closed PROTOCOL_ERROR");
    assert_contains(buffer_data(&task->seen), "9 closed PROTOCOL_ERROR");
    assert_int_equal(world.server_count, 0);
}

static void a_stalled_stream_stops_its_sender_and_no_other_stream(void **state) {
    End *task = &world.task, *server = &world.servers[0];
    AUTO_FREE char *body = calloc(1, 8 * MIB);

    world.server_has_http2 = true;
    connect_task("api.test", "api.test", "\x02h2");
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    buffer_append(&server->sending.body, body, 8 * MIB);
    server->sending.ended = true;
    submit(server, 1, true, WORDS(":status", "200"));
    assert_true(server->sending.body.size > 5 * MIB);

    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    submit(server, 3, false, WORDS(":status", "204"));
    assert_contains(buffer_data(&task->seen), "3 closed NO_ERROR");

    for (task->stream.id = 1; http2_tend(task->http2, &task->stream, &task->sending, true);)
        run();
    assert_int_equal(task->received.body.size, 8 * MIB);
}

static void a_reset_passes_either_way(void **state) {
    End *task = &world.task, *server = &world.servers[0];

    world.server_has_http2 = true;
    connect_task("api.test", "api.test", "\x02h2");
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    assert_int_equal(nghttp2_submit_rst_stream(task->http2, 0, 1, NGHTTP2_CANCEL), 0);
    assert_int_equal(nghttp2_submit_rst_stream(server->http2, 0, 3, NGHTTP2_REFUSED_STREAM), 0);
    run();
    assert_contains(buffer_data(&server->seen), "1 closed CANCEL");
    assert_contains(buffer_data(&task->seen), "3 closed REFUSED_STREAM");
}

static void past_the_gates_limit_a_connection_gets_only_one_stream(void **state) {
    End *task = &world.task;

    world.server_has_http2 = true;
    connect_task("api.test", "api.test", "\x02h2");
    Session *other = session_new(&world.rig.proxy, &world.rig.session->target, NULL);
    for (size_t i = 0; i <= EXTRA_STREAMS_MAX; i++)
        assert_non_null(exchange_new(other));
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    exchange_free(TAILQ_FIRST(&other->exchanges));
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    session_free(other);

    assert_string_equal(buffer_data(&task->seen), "3 closed REFUSED_STREAM\n");
    assert_int_equal(world.rig.proxy.extra_count, 1);
    assert_contains(buffer_data(&world.rig.log), "refused limit");
}

static void streams_to_a_server_without_http2_get_a_connection_each(void **state) {
    End *task = &world.task;

    connect_task("api.test", "api.test", "\x02h2");
    submit(task, 0, false, WORDS(REQUEST("POST", "api.test"), "cookie", "a=1", "cookie", "b=2"));
    submit(task, 0, false, WORDS(REQUEST("GET", "api.test")));
    assert_string_equal(buffer_data(&world.servers[0].channel.in),
                        "POST /b HTTP/1.1\r\nHost: api.test\r\ncookie: a=1; b=2\r\nAccept-Encoding: identity\r\n"
                        "Content-Length: 0\r\n\r\n");
    say(&world.servers[1], "HTTP/1.1 200 OK\r\nKeep-Alive: 5\r\nX-A: b\r\nContent-Length: 2\r\n\r\nok");
    assert_string_equal(buffer_data(&task->seen), "3 :status=200\n3 x-a=b\n3 content-length=2\n3 closed NO_ERROR\n");
}

#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        test(the_certificate_passes_strict_checks_for_names_and_addresses),
        test(another_server_name_is_refused),
        test(a_secret_goes_only_to_a_server_with_a_good_certificate),
        test(http2_carries_secrets_and_trailers),
        test(each_stream_is_decided),
        test(a_stalled_stream_stops_its_sender_and_no_other_stream),
        test(a_reset_passes_either_way),
        test(past_the_gates_limit_a_connection_gets_only_one_stream),
        test(streams_to_a_server_without_http2_get_a_connection_each),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
