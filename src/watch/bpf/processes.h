#pragma once

/* Programs, their ends, and the system calls that seccomp refuses them. A process gets its number when it first
 * executes a program. Until then it acts under that of the program whose code it runs. */

#include "watch/bpf/page.h"

/* Longer arguments go straight into the ring, where they take room by one of two sizes. */
#define ARGUMENTS_SHORT 8192
#define ARGUMENTS_MEDIUM 32768

typedef struct ExecPage {
    Page page;
    char more[ARGUMENTS_SHORT];
} ExecPage;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(ExecPage));
} exec_pages SEC(".maps");

/* In the task's PID namespace, which is one below the host's. */
INLINE __u32 read_pid(struct task_struct *task) {
    char *pid = (char *) BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *inner = (void *) (pid + bpf_core_field_offset(struct pid, numbers) + bpf_core_type_size(struct upid));

    return (__u32) BPF_CORE_READ(inner, nr);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments) {
    struct task_struct *parent = (void *) arguments[0], *child = (void *) arguments[1];
    Actor actor;

    if (!find_actor(&actor))
        return 0;

    Thread *thread = bpf_task_storage_get(&threads, child, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread) {
        count_overrun(actor.tally);
        return 0;
    }
    *thread = *actor.thread;
    if (child->tgid != parent->tgid)
        thread->has_executed = false;
    return 0;
}

INLINE void read_arguments(Sighting *sighting, char *to, __u64 start, __u64 size, const __u64 size_max) {
    FORGET(size);
    if (size > size_max) {
        size = size_max;
        sighting->flags |= SIGHTING_CUT_ARGUMENTS;
    }
    sighting->arguments_size = (__u32) size;
    if (bpf_probe_read_user(to, (__u32) size, (void *) start) < 0) {
        sighting->arguments_size = 0;
        sighting->flags |= SIGHTING_CUT_ARGUMENTS;
    }
}

INLINE bool send_long(const Actor *actor, const Page *page, __u64 start, __u64 size, const __u64 size_max) {
    __u64 used = *(volatile __u64 *) &page->used;

    void *ring = bpf_map_lookup_elem(&rings, &actor->cgroup);
    if (!ring || used > TEXTS_SIZE_MAX)
        return false;
    Sighting *sighting = bpf_ringbuf_reserve(ring, sizeof(Sighting) + TEXTS_SIZE_MAX + size_max, 0);
    if (!sighting)
        return false;

    bpf_probe_read_kernel(sighting, (__u32) (sizeof(Sighting) + used), &page->sighting);
    sighting->arguments_at = TEXTS_SIZE_MAX;
    read_arguments(sighting, (char *) (sighting + 1) + TEXTS_SIZE_MAX, start, size, size_max);
    bpf_ringbuf_submit(sighting, wakeup_for(ring, actor->tally, 0));
    return true;
}

/* The arguments are the kernel's own copy, on the stack of a program that has yet to run. */
INLINE void send_with_arguments(const Actor *actor, Page *page, struct mm_struct *memory) {
    __u64 start = BPF_CORE_READ(memory, arg_start), size = BPF_CORE_READ(memory, arg_end) - start;

    if (size > ARGUMENTS_MEDIUM ? send_long(actor, page, start, size, SIGHTING_ARGUMENTS_MAX)
                                : size > ARGUMENTS_SHORT && send_long(actor, page, start, size, ARGUMENTS_MEDIUM))
        return;

    __u64 used = *(volatile __u64 *) &page->used;
    if (used > TEXTS_SIZE_MAX)
        return;
    page->sighting.arguments_at = (__u32) used;
    read_arguments(&page->sighting, page->texts + used, start, size, ARGUMENTS_SHORT);

    __u64 taken = *(volatile __u32 *) &page->sighting.arguments_size;
    if (taken <= ARGUMENTS_SHORT)
        sighting_send(actor, &page->sighting, sizeof(Sighting) + used + taken);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments) {
    struct task_struct *task = (void *) bpf_get_current_task();
    struct linux_binprm *program = (void *) arguments[2];
    __u32 zero = 0;
    Actor actor;

    Page *page = find_actor(&actor) ? bpf_map_lookup_elem(&exec_pages, &zero) : NULL;
    if (!page)
        return 0;
    if (!actor.thread->has_executed) {
        actor.thread->has_executed = true;
        actor.thread->parent = actor.thread->process;
        actor.thread->process = (__u32) __sync_fetch_and_add(&actor.tally->processes, 1) + 1;
    }

    page_begin(page, &actor, SIGHTING_EXEC);
    if (is_withheld(&actor, &page->sighting, TOPIC_PROGRAMS))
        return 0;
    page->sighting.parent = actor.thread->parent;
    page->sighting.pid = read_pid(task);
    page_add_string(page, 0, BPF_CORE_READ(program, filename));
    page_add_path(page, 1, BPF_CORE_READ(program, file, f_path.mnt), BPF_CORE_READ(program, file, f_path.dentry));
    page_add_path(page, 2, BPF_CORE_READ(task, fs, pwd.mnt), BPF_CORE_READ(task, fs, pwd.dentry));
    send_with_arguments(&actor, page, BPF_CORE_READ(task, mm));
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct signal_struct *signal = task->signal;
    Sighting sighting;
    Actor actor;

    if (signal->live.counter > 0 || !find_actor(&actor))
        return 0;

    /* The last two threads can both get here. */
    Thread *leader = bpf_task_storage_get(&threads, task->group_leader, NULL, 0);
    if (!leader || !__sync_lock_test_and_set(&leader->has_executed, 0))
        return 0;

    sighting_begin(&sighting, &actor, SIGHTING_EXIT);
    sighting.pid = read_pid(task);
    sighting.number = (__u32) (signal->flags & SIGNAL_GROUP_EXIT ? BPF_CORE_READ(signal, group_exit_code)
                                                                 : BPF_CORE_READ(task, group_leader, exit_code));
    if (!is_withheld(&actor, &sighting, TOPIC_PROGRAMS))
        sighting_send(&actor, &sighting, sizeof(sighting));
    return 0;
}

INLINE void read_call(Sighting *sighting) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs___x86 *x86 = (void *) bpf_task_pt_regs(task);
    struct pt_regs___arm64 *arm64 = (void *) x86;

    if (bpf_core_field_exists(x86->orig_ax)) {
        sighting->number = (__u32) BPF_CORE_READ(x86, orig_ax);
        sighting->error = (__u32) -BPF_CORE_READ(x86, ax);
        sighting->flags = BPF_CORE_READ(task, thread_info.status) & X86_TS_COMPAT ? SIGHTING_NARROW : 0;
    } else {
        sighting->number = (__u32) BPF_CORE_READ(arm64, syscallno);
        sighting->error = (__u32) -BPF_CORE_READ(arm64, regs[0]);
        sighting->flags = BPF_CORE_READ(task, thread_info.flags) >> ARM64_TIF_32BIT & 1 ? SIGHTING_NARROW : 0;
    }
}

/* The kernel has no hook for refusals alone, other than one that also writes to the host's audit log. */
SEC("fexit/__secure_computing")
int on_seccomp(__u64 *arguments) {
    Sighting sighting;
    __u64 result = 0;
    Actor actor;

    if (bpf_get_func_ret(arguments, &result) != 0 || (int) result != -1 || !find_actor(&actor))
        return 0;

    sighting_begin(&sighting, &actor, SIGHTING_SYSCALL);
    read_call(&sighting);
    __u64 hash = mix(fold_hash(&actor, (__u64) sighting.number << 32 | sighting.error), sighting.flags);
    if (fold_repeat(actor.tally, hash))
        return 0;
    fold_begin(actor.tally, hash, 0, &sighting);
    if (!is_withheld(&actor, &sighting, TOPIC_SYSCALLS))
        sighting_send(&actor, &sighting, sizeof(sighting));
    return 0;
}
