#include "wire/link.h"

#include <sys/socket.h>

struct Link {
    Stream stream;
    sd_event_source *source;
    LinkMessageHandler *on_message;
    LinkCloseHandler *on_close;
    void *userdata;
    int fault; /* once there is one, nothing more is sent */
    bool dispatching, freed;
};

static void flush(Link *link) {
    /* After a failed write the peer's last messages are still worth reading. The shutdown makes the end follow them,
     * also if the fault was ours and the peer is still there, waiting. */
    if (link->fault == 0 && (link->fault = stream_flush(&link->stream)) < 0)
        (void) shutdown(link->stream.fd, SHUT_RDWR);
    if (link->fault < 0)
        buffer_truncate(&link->stream.out, 0);
    if (link->source)
        (void) sd_event_source_set_io_events(link->source, EPOLLIN | (link->stream.out.size > 0 ? EPOLLOUT : 0));
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Link *link = userdata;
    Message message;

    if (events & EPOLLOUT)
        flush(link);
    if (events == EPOLLOUT)
        return 0;

    link->dispatching = true;
    int r = stream_fill(&link->stream);
    while (r >= 0 && !link->freed && (r = stream_next(&link->stream, &message)) > 0)
        r = link->on_message(link, &message, link->userdata);
    if (r < 0 && !link->freed) {
        link->source = sd_event_source_disable_unref(link->source);
        if (r == -ECONNRESET && link->fault < 0 && link->fault != -EPIPE)
            r = link->fault;
        link->fault = r;
        link->on_close(link, r, link->userdata);
    }
    link->dispatching = false;

    if (link->freed)
        link_free(link);
    return 0;
}

int link_new(sd_event *event, Stream stream, LinkMessageHandler *on_message, LinkCloseHandler *on_close, void *userdata,
             Link **ret) {
    Link *link = malloc(sizeof(Link));
    if (!link) {
        stream_done(&stream);
        return -ENOMEM;
    }
    *link = (Link){.stream = stream, .on_message = on_message, .on_close = on_close, .userdata = userdata};

    int r = sd_event_add_io(event, &link->source, stream.fd, EPOLLIN, on_io, link);
    if (r < 0) {
        link_free(link);
        return r;
    }
    flush(link);
    *ret = link;
    return 0;
}

Link *link_free(Link *link) {
    if (!link)
        return NULL;

    link->source = sd_event_source_disable_unref(link->source);
    link->freed = true;
    if (!link->dispatching) {
        stream_done(&link->stream);
        free(link);
    }
    return NULL;
}

int link_send_fds(Link *link, Draft *draft, const int *fds, unsigned fd_count) {
    int r = link ? stream_queue(&link->stream, draft, fds, fd_count) : -ENOTCONN;

    draft_done(draft);
    if (r >= 0)
        flush(link);
    return r;
}

int link_send(Link *link, Draft *draft) {
    return link_send_fds(link, draft, NULL, 0);
}

int link_send_error(Link *link, uint64_t id, const Error *error) {
    Draft draft = draft_new_error(id, error);

    return link_send(link, &draft);
}

Stream *link_stream(Link *link) {
    return &link->stream;
}
