#include "gate/resolver.h"

#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/text.h"
#include "policy/rule.h"

#define THREADS_MAX 12
#define THREAD_STACK_SIZE (1 * MIB)

typedef enum LookupState {
    LOOKUP_WAITING,
    LOOKUP_RUNNING,
    LOOKUP_DONE,
} LookupState;

typedef struct Lookup {
    TAILQ_ENTRY(Lookup) link;
    TAILQ_HEAD(, Query) queries; /* only the main thread touches these */
    Resolver *resolver;
    LookupState state;
    char name[HOST_LENGTH_MAX + 1];
    bool may_search;
    Addresses addresses;
    int code;
} Lookup;

struct Query {
    TAILQ_ENTRY(Query) link;
    Lookup *lookup;
    QueryHandler *handler;
    void *userdata;
};

struct Resolver {
    int wake_fd;
    pthread_mutex_t lock; /* over what follows, and each Lookup's state */
    TAILQ_HEAD(, Lookup) lookups;
    unsigned threads;
};

static Lookup *find_in_state(Resolver *resolver, LookupState state) {
    Lookup *lookup;

    TAILQ_FOREACH (lookup, &resolver->lookups, link)
        if (lookup->state == state)
            break;
    return lookup;
}

static bool is_in_hosts_file(const char *name) {
    AUTO_FREE char *line = NULL;
    bool found = false;
    size_t size = 0;

    FILE *file = fopen(_PATH_HOSTS, "re");
    while (file && !found && getline(&line, &size, file) >= 0) {
        char *rest = line, *words = strsep(&rest, "#");

        for (const char *word; !found && (word = strsep(&words, WHITESPACE));)
            found = strcasecmp(word, name) == 0;
    }
    if (file)
        fclose(file);
    return found;
}

static void resolve(Lookup *lookup) {
    Addresses *addresses = &lookup->addresses;
    size_t counts[2] = {0};
    char name[sizeof(lookup->name) + 1];
    struct addrinfo *list;

    /* A final dot ends the search in every resolver, nscd included. But no name in /etc/hosts has one. */
    snprintf(name, sizeof(name), "%s%s", lookup->name, lookup->may_search || is_in_hosts_file(lookup->name) ? "" : ".");
    lookup->code = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (lookup->code != 0)
        return;
    /* Each family keeps its share, in case the other does not work here. */
    for (const struct addrinfo *item = list; item; item = item->ai_next)
        if ((item->ai_family == AF_INET || item->ai_family == AF_INET6) &&
            counts[item->ai_family == AF_INET]++ < ADDRESSES_MAX / 2)
            addresses->items[addresses->count++] = address_from_socket((const SocketAddress *) item->ai_addr, NULL);
    freeaddrinfo(list);
}

static void *work(void *userdata) {
    Resolver *resolver = userdata;

    pthread_mutex_lock(&resolver->lock);
    for (Lookup *lookup; (lookup = find_in_state(resolver, LOOKUP_WAITING));) {
        lookup->state = LOOKUP_RUNNING;
        pthread_mutex_unlock(&resolver->lock);
        resolve(lookup);
        pthread_mutex_lock(&resolver->lock);
        lookup->state = LOOKUP_DONE;
        (void) eventfd_write(resolver->wake_fd, 1);
    }
    resolver->threads--;
    pthread_mutex_unlock(&resolver->lock);
    return NULL;
}

/* Fails only if no thread is there to do the work. */
static int add_thread(Resolver *resolver) {
    pthread_attr_t attributes;
    pthread_t thread;

    if (resolver->threads == THREADS_MAX)
        return 0;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int r = pthread_create(&thread, &attributes, work, resolver);
    pthread_attr_destroy(&attributes);
    resolver->threads += r == 0;
    return resolver->threads > 0 ? 0 : -r;
}

static Lookup *take_done(Resolver *resolver) {
    pthread_mutex_lock(&resolver->lock);
    Lookup *lookup = find_in_state(resolver, LOOKUP_DONE);
    if (lookup)
        TAILQ_REMOVE(&resolver->lookups, lookup, link);
    pthread_mutex_unlock(&resolver->lock);
    return lookup;
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    (void) eventfd_read(fd, &(eventfd_t){0});

    for (Lookup *lookup; (lookup = take_done(userdata)); free(lookup))
        for (Query *query; (query = TAILQ_FIRST(&lookup->queries)); free(query)) {
            TAILQ_REMOVE(&lookup->queries, query, link);
            query->handler(&lookup->addresses, gai_strerror(lookup->code ?: EAI_NODATA), query->userdata);
        }
    return 0;
}

int resolver_new(sd_event *event, Resolver **ret) {
    AUTO_FREE Resolver *resolver = malloc(sizeof(Resolver));
    if (!resolver)
        return -ENOMEM;

    AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int r = fd < 0 ? -errno : sd_event_add_io(event, NULL, fd, EPOLLIN, on_wake, resolver);
    if (r < 0)
        return r;
    *resolver = (Resolver){.wake_fd = TAKE_FD(fd), .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&resolver->lookups);
    *ret = TAKE_PTR(resolver);
    return 0;
}

static int find_or_start(Resolver *resolver, const char *name, bool may_search, Lookup **ret) {
    Lookup *known;

    TAILQ_FOREACH (known, &resolver->lookups, link)
        if (streq(known->name, name) && known->may_search == may_search) {
            *ret = known;
            return 0;
        }

    AUTO_FREE Lookup *lookup = calloc(1, sizeof(Lookup));
    int r = lookup ? add_thread(resolver) : -ENOMEM;
    if (r < 0)
        return r;
    lookup->resolver = resolver;
    lookup->may_search = may_search;
    snprintf(lookup->name, sizeof(lookup->name), "%s", name);
    TAILQ_INIT(&lookup->queries);
    TAILQ_INSERT_TAIL(&resolver->lookups, lookup, link);
    *ret = TAKE_PTR(lookup);
    return 0;
}

int query_new(Resolver *resolver, const char *name, bool may_search, QueryHandler *handler, void *userdata,
              Query **ret) {
    AUTO_FREE Query *query = malloc(sizeof(Query));
    if (!query)
        return -ENOMEM;
    *query = (Query){.handler = handler, .userdata = userdata};

    pthread_mutex_lock(&resolver->lock);
    int r = find_or_start(resolver, name, may_search, &query->lookup);
    pthread_mutex_unlock(&resolver->lock);
    if (r < 0)
        return r;
    TAILQ_INSERT_TAIL(&query->lookup->queries, query, link);
    *ret = TAKE_PTR(query);
    return 0;
}

Query *query_free(Query *query) {
    if (!query)
        return NULL;

    Lookup *lookup = query->lookup;
    Resolver *resolver = lookup->resolver;
    TAILQ_REMOVE(&lookup->queries, query, link);
    free(query);

    /* So there are never more look-ups than connections and threads. */
    pthread_mutex_lock(&resolver->lock);
    if (lookup->state == LOOKUP_WAITING && TAILQ_EMPTY(&lookup->queries)) {
        TAILQ_REMOVE(&resolver->lookups, lookup, link);
        free(lookup);
    }
    pthread_mutex_unlock(&resolver->lock);
    return NULL;
}
