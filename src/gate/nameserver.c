/* The task's DNS server, over UDP and TCP, at whatever address it asks. No query goes any further: an allowed name is
 * resolved only when the task connects. A name that is not allowed gets an address too, so that the refusal can name
 * the port and say why. */

#include "base/fd.h"
#include "gate/dns.h"
#include "gate/gate.h"
#include "gate/peer.h"
#include "wire/addresses.h"

/* Past that, the client that has been quiet longest is closed. */
#define CLIENTS_MAX 128
#define QUERY_MAX 4096

struct DnsClient {
    TAILQ_ENTRY(DnsClient) link;
    Gate *gate;
    Address address; /* that it connected to */
    Origin origin;
    Peer peer;
    Buffer in;
};

static DnsCode find_address(Gate *gate, const Target *target, int family, Address *ret) {
    if (family == AF_INET6 && !gate->has_ipv6)
        return DNS_NOERROR;
    if (!target_is_localhost(target))
        return names_assign(&gate->names, target->host, family, ret) < 0 ? DNS_SERVFAIL : DNS_NOERROR;
    address_parse(family == AF_INET ? "127.0.0.1" : "::1", ret);
    return DNS_NOERROR;
}

/* Returns the answer's size, which is 0 if there is to be none. */
static size_t respond(Gate *gate, Origin origin, const void *packet, size_t size,
                      uint8_t answer[static DNS_ANSWER_MAX]) {
    Address address = {0};
    DnsQuery query;
    Target target;

    bool is_dns = dns_parse(packet, size, &query);
    if (!is_dns || query.problem != DNS_NOERROR) {
        Verdict verdict = verdict_new(REASON_PROTOCOL, "it is not a DNS query");

        report_lookup(&gate->reporter, origin, "", 0, "none", NULL, &verdict);
        return is_dns ? dns_answer(&query, query.problem, NULL, answer) : 0;
    }

    bool is_name = target_set(&target, query.name, query.name_size, 0) && !target.address.family;
    Verdict verdict = !is_name                       ? verdict_new(REASON_PROTOCOL, "it is not a host name")
                      : target_is_localhost(&target) ? verdict_new(REASON_ALLOWED, "the task's own loopback")
                                                     : egress_decide_lookup(&gate->egress, &target);
    /* Other types get an empty answer. An error would make a resolver try again. */
    DnsCode code = !query.family ? DNS_NOERROR
                   : is_name     ? find_address(gate, &target, query.family, &address)
                                 : DNS_NXDOMAIN;

    const Address *found = address.family ? &address : NULL;
    report_lookup(&gate->reporter, origin, is_name ? target.host : query.name,
                  is_name ? strlen(target.host) : query.name_size, dns_type_format(query.type).text, found, &verdict);
    return dns_answer(&query, code, found, answer);
}

int nameserver_receive(Gate *gate, int fd, void *userdata) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    } control;
    uint8_t packet[QUERY_MAX], answer[DNS_ANSWER_MAX];
    struct iovec data = {packet, sizeof(packet)};
    SocketAddress sender;
    struct msghdr header = {.msg_name = &sender,
                            .msg_namelen = sizeof(sender),
                            .msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof(control)};

    ssize_t size = recvmsg(fd, &header, 0);
    int r = size >= 0 ? 1 : errno == EAGAIN ? 0 : -errno;
    (void) inlet_count_dropped(userdata);
    if (r <= 0)
        return r;

    /* The control data names the address that was asked, and makes that the answer's source. */
    Origin origin = origins_find(gate->origins, IPPROTO_UDP, ntohs(sender.in.sin_port));
    data = (struct iovec){answer, respond(gate, origin, packet, (size_t) size, answer)};
    if (data.iov_len > 0)
        (void) sendmsg(fd, &header, 0);
    return 1;
}

static void report_other_protocol(const DnsClient *client) {
    Verdict verdict = verdict_of_dns_port();
    Gate *gate = client->gate;
    Target target;

    (void) gate_target(gate, &client->address, DNS_PORT, &target);
    target.origin = client->origin;
    report_refusal(&gate->reporter, &(Attempt){.protocol = "tcp", .target = &target, .verdict = &verdict},
                   egress_is_alarm(&gate->egress, &target));
}

static void client_free(DnsClient *client) {
    if (client->in.size > 0)
        report_other_protocol(client);
    TAILQ_REMOVE(&client->gate->dns_clients, client, link);
    client->gate->dns_client_count--;
    peer_close(&client->peer);
    buffer_done(&client->in);
    free(client);
}

/* Returns false if the client has to go. */
static bool answer_queries(DnsClient *client) {
    uint8_t answer[2 + DNS_ANSWER_MAX];

    while (client->in.size >= 2) {
        const uint8_t *data = (const uint8_t *) buffer_data(&client->in);
        size_t length = (size_t) (data[0] << 8 | data[1]);

        if (client->in.size < 2 + length)
            return length <= QUERY_MAX;
        size_t size = respond(client->gate, client->origin, data + 2, length, answer + 2);
        if (size == 0)
            return false;
        answer[0] = (uint8_t) (size >> 8);
        answer[1] = (uint8_t) size;
        buffer_append(&client->peer.out, answer, 2 + size);
        buffer_consume(&client->in, 2 + length);
    }
    return !client->in.failed;
}

static void on_client(void *userdata) {
    DnsClient *client = userdata;
    Peer *peer = &client->peer;
    const char *data;

    size_t size = peer_flush(peer) ? peer_read(peer, QUERY_MAX, &data) : 0;
    if (size > 0) {
        buffer_append(&client->in, data, size);
        TAILQ_REMOVE(&client->gate->dns_clients, client, link);
        TAILQ_INSERT_TAIL(&client->gate->dns_clients, client, link);
        peer_again(peer);
    }
    if (!answer_queries(client) || (peer_flush(peer) && peer->ended) || peer->broken)
        client_free(client);
}

void nameserver_accept(Gate *gate, int fd, const Address *address, Origin origin) {
    DnsClient *client = calloc(1, sizeof(DnsClient));
    if (!client) {
        fd_close(fd);
        return;
    }
    if (gate->dns_client_count == CLIENTS_MAX)
        client_free(TAILQ_FIRST(&gate->dns_clients));

    client->gate = gate;
    client->address = *address;
    client->origin = origin;
    TAILQ_INSERT_TAIL(&gate->dns_clients, client, link);
    gate->dns_client_count++;
    if (peer_open(&client->peer, gate->event, fd, on_client, client) < 0)
        client_free(client);
}

void nameserver_close(Gate *gate) {
    TAILQ_FOREACH_SAFE (client, &gate->dns_clients, link) {
        client->peer.readable = true;
        on_client(client);
    }
    TAILQ_FOREACH_SAFE (client, &gate->dns_clients, link)
        client_free(client);
}
