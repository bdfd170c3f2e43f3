#pragma once

/* A Sighting with texts is too large for the stack, so it is put together on a Page. The kernel never runs a program
 * twice at once on one processor, so each program has one Page for each. */

#include "watch/bpf/task.h"

#define NAME_SIZE_MAX 256
#define TEXT_SIZE_MAX (SIGHTING_PATH_MAX + NAME_SIZE_MAX)
#define TEXTS_SIZE_MAX (SIGHTING_TEXTS * TEXT_SIZE_MAX)
/* Each name takes two bytes or more, and a step from one mount to the next none. */
#define PATH_STEPS_MAX (SIGHTING_PATH_MAX / 2 + 64)

typedef struct Page {
    /* A walk's state. On the stack, the verifier would follow it through every step. */
    __u64 dentry, mount, used, end, arrived;
    Sighting sighting;
    char texts[TEXTS_SIZE_MAX];
} Page;

INLINE struct mount *mount_of(struct vfsmount *mount) {
    return (struct mount *) ((char *) mount - bpf_core_field_offset(struct mount, mnt));
}

INLINE void page_begin(Page *page, const Actor *actor, __u16 kind) {
    sighting_begin(&page->sighting, actor, kind);
    page->used = 0;
}

INLINE bool page_append(Page *page, const void *string, __u32 size_max) {
    __u64 used = *(volatile __u64 *) &page->used;
    if (used > TEXTS_SIZE_MAX - size_max)
        return false;

    long size = bpf_probe_read_kernel_str(page->texts + used, size_max, string);
    if (size > 0)
        page->used = used + (__u64) size;
    return size > 0;
}

/* It ends at the root of the mount namespace, which is the task's whatever a process has made its own root. */
static long path_step(__u32 step, Page **context) {
    Page *page = *context;
    struct dentry *dentry = (void *) page->dentry;
    struct mount *mount = (void *) page->mount;

    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        page->dentry = (__u64) BPF_CORE_READ(mount, mnt_mountpoint);
        page->mount = (__u64) BPF_CORE_READ(mount, mnt_parent);
        page->arrived = page->mount == (__u64) mount;
        return page->arrived ? 1 : 0;
    }
    if (page->used >= page->end || !page_append(page, BPF_CORE_READ(dentry, d_name.name), NAME_SIZE_MAX))
        return 1;
    page->dentry = (__u64) BPF_CORE_READ(dentry, d_parent);
    /* A memfd is in no directory. */
    page->arrived = page->dentry == (__u64) dentry;
    return page->arrived ? 1 : 0;
}

INLINE void page_end_text(Page *page, int text, __u64 start, bool is_whole) {
    page->sighting.sizes[text] = (__u16) (page->used - start);
    if (!is_whole)
        page->sighting.flags |= (__u16) SIGHTING_CUT(text);
}

INLINE void page_add_path(Page *page, int text, struct vfsmount *mount, struct dentry *dentry) {
    __u64 start = page->used;

    page->dentry = (__u64) dentry;
    page->mount = (__u64) mount_of(mount);
    page->end = start + SIGHTING_PATH_MAX;
    page->arrived = false;
    bpf_loop(PATH_STEPS_MAX, path_step, &page, 0);
    page_end_text(page, text, start, page->arrived);
}

INLINE void page_add_string(Page *page, int text, const void *string) {
    __u64 start = page->used;

    page_end_text(page, text, start, page_append(page, string, TEXT_SIZE_MAX));
}

INLINE void page_send(Page *page, const Actor *actor) {
    __u64 used = *(volatile __u64 *) &page->used;

    if (used <= TEXTS_SIZE_MAX)
        sighting_send(actor, &page->sighting, sizeof(Sighting) + used);
}
