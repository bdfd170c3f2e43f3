#include "proxy/proxy.h"

#include <dirent.h>
#include <openssl/x509v3.h>

#include "proxy/session.h"

#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"

DEFINE_CLEANUP(SSL *, SSL_free)

static SSL_CTX *context_new(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    (void) SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    (void) SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    (void) SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    (void) SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    (void) SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static int on_server_name(SSL *tls, int *alert, void *userdata) {
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    Session *session = SSL_get_app_data(tls);

    if (!name)
        return SSL_TLSEXT_ERR_OK;
    Verdict verdict = session_check_host(session, name, strlen(name), "TLS server name");
    if (verdict_allows(&verdict))
        return SSL_TLSEXT_ERR_OK;
    session_report_refusal(session, &verdict);
    *alert = SSL_AD_ACCESS_DENIED;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int on_protocols(SSL *tls, const unsigned char **ret, unsigned char *ret_size, const unsigned char *offered,
                        unsigned size, void *userdata) {
    static const unsigned char ours[] = ALPN_HTTP2 ALPN_HTTP1 "\x08http/1.0";

    /* Whatever else the task goes on to speak is refused with a reason. */
    if (size == 0 || SSL_select_next_proto((unsigned char **) ret, ret_size, ours, sizeof(ours) - 1, offered, size) !=
                         OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_NOACK;
    ((Session *) SSL_get_app_data(tls))->has_spoken = true;
    return SSL_TLSEXT_ERR_OK;
}

int proxy_init(Proxy *proxy, const char *task, const Egress *egress, Grants grants, const ProxyHooks *hooks,
               void *userdata) {
    *proxy = (Proxy){egress, hooks, userdata};
    keyring_init(&proxy->keyring, grants);
    return authority_new(task, &proxy->authority);
}

void proxy_done(Proxy *proxy) {
    keyring_done(&proxy->keyring);
    authority_free(proxy->authority);
    SSL_CTX_free(proxy->for_task);
    SSL_CTX_free(proxy->for_servers);
}

SSL *proxy_accept_tls(Proxy *proxy, Session *session) {
    if (!proxy->for_task && (proxy->for_task = context_new(TLS_server_method()))) {
        (void) SSL_CTX_set_tlsext_servername_callback(proxy->for_task, on_server_name);
        SSL_CTX_set_alpn_select_cb(proxy->for_task, on_protocols, NULL);
    }

    AUTO(SSL_freep) SSL *tls = proxy->for_task ? SSL_new(proxy->for_task) : NULL;
    if (!tls || !SSL_set_app_data(tls, session) || authority_certify(proxy->authority, &session->target, tls) < 0)
        return NULL;
    SSL_set_accept_state(tls);
    return TAKE_PTR(tls);
}

static bool has_hashed_certificates(void) {
    DIR *directory = opendir(X509_get_default_cert_dir());
    const struct dirent *entry = NULL;

    while (directory && (entry = readdir(directory)) &&
           !(strspn(entry->d_name, "0123456789abcdef") == 8 && streq(entry->d_name + 8, ".0")))
        continue;
    bool found = entry;
    if (directory)
        closedir(directory);
    return found;
}

/* The hashed directory is read a certificate at a time, as needed. Parsing the whole bundle takes longer than many a
 * task, so that is left to hosts which have nothing else. */
static SSL_CTX *context_for_servers(void) {
    SSL_CTX *context = context_new(TLS_client_method());

    if (!context)
        return NULL;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    (void) SSL_CTX_set_default_verify_dir(context);
    if (getenv(X509_get_default_cert_file_env()) || !has_hashed_certificates())
        (void) SSL_CTX_set_default_verify_file(context);
    return context;
}

SSL *proxy_connect_tls(Proxy *proxy, const Target *target, bool offers_http2) {
    const char *protocols = offers_http2 ? ALPN_HTTP2 ALPN_HTTP1 : ALPN_HTTP1;

    if (!proxy->for_servers)
        proxy->for_servers = context_for_servers();
    AUTO(SSL_freep) SSL *tls = proxy->for_servers ? SSL_new(proxy->for_servers) : NULL;
    if (!tls || SSL_set_alpn_protos(tls, (const unsigned char *) protocols, (unsigned) strlen(protocols)) != 0)
        return NULL;

    X509_VERIFY_PARAM *check = SSL_get0_param(tls);
    X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (target->address.family
            ? !X509_VERIFY_PARAM_set1_ip_asc(check, target->host)
            : !X509_VERIFY_PARAM_set1_host(check, target->host, 0) || !SSL_set_tlsext_host_name(tls, target->host))
        return NULL;
    SSL_set_connect_state(tls);
    return TAKE_PTR(tls);
}

bool tls_speaks_http2(const SSL *tls) {
    const unsigned char *protocol;
    unsigned size;

    SSL_get0_alpn_selected(tls, &protocol, &size);
    return size == 2 && memcmp(protocol, "h2", 2) == 0;
}
