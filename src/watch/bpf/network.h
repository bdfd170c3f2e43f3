#pragma once

/* Notes who sends from which port, before the packet leaves, so that the gate can name the process in its own record.
 */

#include <linux/in.h>

#include "watch/bpf/task.h"

INLINE int see_sender(__u32 protocol, struct sock_common *socket) {
    Actor actor;

    if (!find_actor(&actor))
        return 0;

    Origins *origins = &actor.tally->origins;
    struct OriginEntry entry = {protocol, socket ? BPF_CORE_READ(socket, skc_num) : 0, actor.thread->process,
                                actor.thread->handle};
    __u64 index = (origins->count - 1) % ORIGINS_MAX;
    FORGET(index);
    if (index < ORIGINS_MAX && origins->entries[index].protocol == protocol &&
        origins->entries[index].port == entry.port && origins->entries[index].process == entry.process)
        return 0;

    index = __sync_fetch_and_add(&origins->count, 1) % ORIGINS_MAX;
    FORGET(index);
    if (index < ORIGINS_MAX)
        origins->entries[index] = entry;
    return 0;
}

SEC("fentry/tcp_connect")
int on_connect(__u64 *arguments) {
    return see_sender(IPPROTO_TCP, (void *) arguments[0]);
}

SEC("fentry/udp_sendmsg")
int on_udp(__u64 *arguments) {
    return see_sender(IPPROTO_UDP, (void *) arguments[0]);
}

/* A "?" marks what a kernel may lack. */
SEC("?fentry/udpv6_sendmsg")
int on_udp6(__u64 *arguments) {
    return see_sender(IPPROTO_UDP, (void *) arguments[0]);
}

SEC("?fentry/ping_common_sendmsg")
int on_ping(__u64 *arguments) {
    return see_sender(IPPROTO_ICMP, NULL);
}
