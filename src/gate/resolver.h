#pragma once

/* Resolves allowed names as any program on the host would, through NSS. getaddrinfo() blocks, so it runs on threads,
 * which exist only while there is work. Queries for one name at one time share a look-up; nothing is cached. */

#include <systemd/sd-event.h>

#include "policy/address.h"

#define ADDRESSES_MAX 16

typedef struct Addresses {
    Address items[ADDRESSES_MAX]; /* the best first */
    size_t count;
} Addresses;

typedef struct Resolver Resolver;
typedef struct Query Query;

/* Without addresses, `failure` says why. The Query is gone by then. */
typedef void QueryHandler(const Addresses *addresses, const char *failure, void *userdata);

/* It lasts as long as the process: a thread cannot be called back from getaddrinfo(). */
int resolver_new(sd_event *event, Resolver **ret);

/* The host's search domains apply only with `may_search`: they would turn an allowed name into another one. */
int query_new(Resolver *resolver, const char *name, bool may_search, QueryHandler *handler, void *userdata,
              Query **ret);
Query *query_free(Query *query);
