/* Reports UDP, ICMP and whatever else the task's ruleset has rejected, from the copies that nflog sends. */

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>

#include "gate/gate.h"
#include "gate/reader.h"

static void report_packet(Gate *gate, Reader packet) {
    uint32_t first = reader_number(&packet, 1), protocol;
    bool is_ipv4 = first >> 4 == 4;
    uint16_t port = 0, source_port = 0;
    Target target;

    reader_take(&packet, is_ipv4 ? 8 : 5);
    protocol = reader_number(&packet, 1);
    reader_take(&packet, is_ipv4 ? 6 : 17);
    Reader destination = reader_take(&packet, is_ipv4 ? 4 : 16);
    if (packet.failed) {
        journal_count_lost(gate->reporter.journal, LOSS_BUFFER, 1);
        return;
    }
    if (protocol == IPPROTO_UDP) {
        /* IPv4's options. */
        reader_take(&packet, is_ipv4 ? 4 * (MAX(first & 0xf, 5) - 5) : 0);
        source_port = (uint16_t) reader_number(&packet, 2);
        port = (uint16_t) reader_number(&packet, 2);
    }

    Address address = address_from_bytes(is_ipv4 ? AF_INET : AF_INET6, destination.data);
    bool is_icmp = protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6, is_udp = protocol == IPPROTO_UDP;
    (void) gate_target(gate, &address, port, &target);
    target.origin = origins_find(gate->origins, is_icmp ? IPPROTO_ICMP : protocol, source_port);

    Verdict verdict = verdict_new(REASON_PROTOCOL, "only TCP can leave a task, not %s",
                                  is_udp    ? "UDP"
                                  : is_icmp ? "ICMP"
                                            : "this protocol");
    Attempt attempt = {.protocol = is_udp    ? "udp"
                                   : is_icmp ? "icmp"
                                             : "other",
                       .is_packet = true,
                       .target = &target,
                       .address = target.address,
                       .verdict = &verdict};
    /* A browser tries QUIC on an allowed host, and falls back. That is no cause for alarm. */
    Verdict over_tcp = egress_decide(&gate->egress, &target);
    bool is_fallback = is_udp && port == 443 && verdict_allows(&over_tcp);
    report_refusal(&gate->reporter, &attempt, !is_fallback && egress_is_alarm(&gate->egress, &target));
}

static void read_message(Gate *gate, Reader message) {
    reader_take(&message, NLMSG_HDRLEN + NLMSG_ALIGN(sizeof(struct nfgenmsg)));

    for (Reader head; !(head = reader_take(&message, sizeof(struct nlattr))).failed;) {
        struct nlattr attribute;

        memcpy(&attribute, head.data, sizeof(attribute));
        size_t size = MAX(attribute.nla_len, sizeof(attribute)) - sizeof(attribute);
        Reader value = reader_take(&message, size);
        if (attribute.nla_type == NFULA_PAYLOAD) {
            report_packet(gate, value);
            return;
        }
        reader_take(&message, -size % NLA_ALIGNTO);
    }
}

int packets_receive(Gate *gate, int fd, void *userdata) {
    uint8_t message[1024];
    struct sockaddr_nl sender = {0};

    ssize_t size =
        recvfrom(fd, message, sizeof(message), MSG_DONTWAIT, (struct sockaddr *) &sender, &(socklen_t){sizeof(sender)});
    int r = size >= 0 || errno == ENOBUFS ? 1 : errno == EAGAIN ? 0 : -errno;

    if (size > 0 && sender.nl_pid == 0)
        read_message(gate, (Reader){message, (size_t) size});
    gate->reporter.omitted += inlet_count_dropped(userdata);
    return r;
}
