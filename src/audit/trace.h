#pragma once

/* Decodes what gVisor's kernel sends from its trace points: a header, then a message in the wire format of Protocol
 * Buffers. Only the few fields that cordon asks for are read, and no size in them is trusted. */

#include "audit/describe.h"

/* The socket's send buffer bounds it. */
#define TRACE_MESSAGE_MAX (256 * KIB)

/* gVisor's numbers. */
typedef enum TraceType {
    TRACE_CLONE = 2,
    TRACE_EXEC = 3,
    TRACE_THREAD_EXIT = 5,
    TRACE_SYSCALL = 6,
} TraceType;

typedef struct Trace {
    TraceType type;
    uint32_t pid;   /* of the process that acts */
    uint32_t child; /* of a clone: the process that gets a thread */
    uint32_t wait_status;
    uint64_t call, argument, error; /* of a system call, with its first argument */
    Span directory, executable;     /* of an exec; not ended by a NUL */
    Span body;
} Trace;

bool trace_parse(const void *data, size_t size, Trace *ret);
/* The arguments of an exec, each with a NUL. */
void trace_append_arguments(const Trace *trace, Buffer *buffer);
