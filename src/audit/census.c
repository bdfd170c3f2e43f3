#include "audit/census.h"

#include <errno.h>

#include "wire/sandbox.h"

#define INIT_PID 1

void census_done(Census *census) {
    free(TAKE_PTR(census->members));
    census->count = 0;
}

Member *census_find(const Census *census, uint32_t pid) {
    for (size_t i = census->count; i-- > 0;)
        if (census->members[i].pid == pid)
            return &census->members[i];
    return NULL;
}

static Seen seen_of(const Member *member, uint16_t kind) {
    return (Seen){.is = {.kind = kind, .process = member->process, .handle = member->handle, .pid = member->pid}};
}

static int take_clone(Census *census, const Trace *trace) {
    const Member *parent = census_find(census, trace->pid);
    Member *existing = census_find(census, trace->child);

    if (existing) {
        existing->threads++;
        return 0;
    }
    if (!parent && trace->pid != INIT_PID)
        return -ESRCH;
    if (census->count == CENSUS_MAX)
        return -E2BIG;

    Member child = parent ? *parent : (Member){.handle = census->next_handle};
    child.pid = trace->child;
    child.threads = 1;
    child.has_executed = child.is_told = false;

    Member *members = reallocarray(census->members, census->count + 1, sizeof(Member));
    if (!members)
        return -ENOMEM;
    census->members = members;
    members[census->count++] = child;
    return 0;
}

static void take_exit(Census *census, Member *member, const Trace *trace) {
    Seen seen = seen_of(member, SIGHTING_EXIT);

    if (--member->threads > 0)
        return;
    seen.is.number = trace->wait_status;
    if (member->has_executed)
        census->sink(&seen, census->userdata);
    *member = census->members[--census->count];
}

/* A Sighting has a path's names from the last to the first. */
static Span as_names(Span path, Buffer *names) {
    while (path.size > 0) {
        const char *slash = memrchr(path.data, '/', path.size), *name = slash ? slash + 1 : path.data;
        size_t length = (size_t) (path.data + path.size - name);

        if (length > 0) {
            buffer_append(names, name, length);
            buffer_append(names, "", 1);
        }
        path.size -= length + (slash ? 1 : 0);
    }
    return (Span){buffer_data(names), names->failed ? 0 : names->size};
}

static void take_exec(Census *census, Member *member, const Trace *trace) {
    AUTO(buffer_done) Buffer given = {0}, executable = {0}, directory = {0}, arguments = {0};

    if (!member->has_executed) {
        member->has_executed = true;
        member->parent = member->process;
        member->process = ++census->processes;
    }
    census->described++;

    Seen seen = seen_of(member, SIGHTING_EXEC);
    buffer_append(&given, trace->executable.data, trace->executable.size);
    trace_append_arguments(trace, &arguments);
    seen.is.parent = member->parent;
    seen.texts[0] = (Span){buffer_data(&given), given.size + 1};
    seen.texts[1] = as_names(trace->executable, &executable);
    seen.texts[2] = as_names(trace->directory, &directory);
    seen.arguments = (Span){buffer_data(&arguments), MIN(arguments.size, SIGHTING_ARGUMENTS_MAX)};
    if (arguments.size > SIGHTING_ARGUMENTS_MAX || arguments.failed)
        seen.is.flags |= SIGHTING_CUT_ARGUMENTS;
    census->sink(&seen, census->userdata);
}

/* gVisor silently leaves out the description of an exec with a string that is not UTF-8, or that is too large to send.
 * The call's return has only numbers, and so gives that away. */
static void take_exec_return(Census *census, uint64_t error) {
    /* Of the failures, only this one comes after the description. */
    if (error != 0 && error != EINTR)
        return;
    if (census->described > 0)
        census->described--;
    else if (error == 0)
        census->lost++;
}

/* The keeper takes their right to fork from processes that it is killing. */
static bool has_doomed(const Census *census) {
    for (size_t i = 0; i < census->count; i++)
        if (census->members[i].doomed_at)
            return true;
    return false;
}

static void take_syscall(Census *census, const Trace *trace) {
    if (trace->call == SANDBOX_CALL_ANNOUNCE) {
        if (trace->pid == INIT_PID)
            census->next_handle = (uint32_t) trace->argument;
    } else if (trace->call == SYS_execve || trace->call == SYS_execveat)
        take_exec_return(census, trace->error);
    else if (trace->error == EAGAIN && !has_doomed(census))
        census->refused_forks++;
}

int census_take(Census *census, const void *data, size_t size) {
    Trace trace;

    if (!trace_parse(data, size, &trace))
        return -EBADMSG;

    Member *member = census_find(census, trace.pid);
    if (trace.type == TRACE_CLONE)
        return take_clone(census, &trace);
    if (trace.type == TRACE_SYSCALL)
        take_syscall(census, &trace);
    else if (trace.type == TRACE_EXEC && member)
        take_exec(census, member, &trace);
    else if (trace.type == TRACE_THREAD_EXIT && member)
        take_exit(census, member, &trace);
    return 0;
}
