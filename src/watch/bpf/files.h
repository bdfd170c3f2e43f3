#pragma once

/* Changes to files. Names are watched in the dentry cache, which the kernel updates when, and only when, an operation
 * has succeeded, whatever system call asked for it. A dentry does not say under which mount it was reached, but every
 * such operation begins by asking its mount for write access.
 *
 * An overlay repeats each operation on its upper layer, through a mount that is in no namespace. Those are left out. */

#include <linux/magic.h>

#include "watch/bpf/page.h"

enum {
    PAGE_INSTANTIATE,
    PAGE_INSTANTIATE_NEW,
    PAGE_DELETE,
    PAGE_MOVE,
    PAGE_EXCHANGE,
    PAGE_WRITE,
    PAGE_MAP,
    PAGE_TRUNCATE,
    PAGE_COUNT,
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PAGE_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(Page));
} file_pages SEC(".maps");

INLINE bool is_watched(struct vfsmount *mount) {
    unsigned long type = BPF_CORE_READ(mount, mnt_sb, s_magic);
    struct mount *whole = mount_of(mount);

    return (type == EXT4_SUPER_MAGIC || type == OVERLAYFS_SUPER_MAGIC || type == TMPFS_MAGIC) &&
           BPF_CORE_READ(whole, mnt_ns) != MNT_NS_INTERNAL;
}

SEC("fentry/mnt_want_write")
int on_want_write(__u64 *arguments) {
    struct vfsmount *mount = (void *) arguments[0];
    Actor actor;

    if (!find_actor(&actor))
        return 0;

    struct vfsmount *earlier = (void *) actor.thread->mount;
    if (is_watched(mount)) {
        actor.thread->mount = (__u64) mount;
        actor.thread->link_source = actor.thread->link_target = 0;
    } else if (BPF_CORE_READ(mount, mnt_sb) == BPF_CORE_READ(earlier, mnt_sb))
        actor.thread->mount = 0;
    return 0;
}

/* The mount through which the current operation changes the dentry, or NULL if it is not to be recorded. */
INLINE struct vfsmount *find_change(Actor *actor, struct dentry *dentry) {
    if (!find_actor(actor))
        return NULL;

    struct vfsmount *mount = (void *) actor->thread->mount;
    return BPF_CORE_READ(mount, mnt_sb) == BPF_CORE_READ(dentry, d_sb) ? mount : NULL;
}

INLINE Page *begin_change(const Actor *actor, __u32 index, __u16 kind) {
    Page *page = bpf_map_lookup_elem(&file_pages, &index);

    if (page)
        page_begin(page, actor, kind);
    return page;
}

INLINE __u64 file_hash(const Actor *actor, struct dentry *dentry, struct inode *inode) {
    __u64 hash = fold_hash(actor, (__u64) BPF_CORE_READ(dentry, d_parent));

    return mix(mix(hash, BPF_CORE_READ(dentry, d_name.hash_len)), BPF_CORE_READ(inode, i_ino));
}

SEC("fentry/security_inode_link")
int on_link(__u64 *arguments) {
    Actor actor;

    if (find_change(&actor, (void *) arguments[2]))
        actor.thread->link_source = arguments[0];
    return 0;
}

SEC("fentry/security_inode_symlink")
int on_symlink(__u64 *arguments) {
    Actor actor;

    if (find_change(&actor, (void *) arguments[1]))
        actor.thread->link_target = arguments[2];
    return 0;
}

INLINE int see_new_name(__u32 index, struct dentry *dentry, struct inode *inode) {
    Actor actor;

    struct vfsmount *mount = inode ? find_change(&actor, dentry) : NULL;
    if (!mount)
        return 0;

    __u64 source = actor.thread->link_source, target = actor.thread->link_target;
    unsigned type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    Page *page = begin_change(&actor, index,
                              source            ? SIGHTING_LINK
                              : type == S_IFLNK ? SIGHTING_SYMLINK
                              : type == S_IFDIR ? SIGHTING_MKDIR
                                                : SIGHTING_CREATE);
    if (!page)
        return 0;
    /* That whoever makes a file goes on to write it needs no second record. */
    if (!source && type == S_IFREG)
        fold_begin(actor.tally, file_hash(&actor, dentry, inode), FOLD_SILENT, &page->sighting);
    if (is_withheld(&actor, &page->sighting, TOPIC_FILES))
        return 0;

    page_add_path(page, 0, mount, dentry);
    if (source)
        page_add_path(page, 1, mount, (void *) source);
    else if (type == S_IFLNK)
        page_add_string(page, 1, (void *) target);
    page_send(page, &actor);
    return 0;
}

SEC("fentry/d_instantiate")
int on_instantiate(__u64 *arguments) {
    return see_new_name(PAGE_INSTANTIATE, (void *) arguments[0], (void *) arguments[1]);
}

SEC("fentry/d_instantiate_new")
int on_new_inode(__u64 *arguments) {
    return see_new_name(PAGE_INSTANTIATE_NEW, (void *) arguments[0], (void *) arguments[1]);
}

INLINE int see_old_name(__u32 index, __u16 kind, struct dentry *dentry, struct dentry *target) {
    Actor actor;

    struct vfsmount *mount = find_change(&actor, dentry);
    Page *page = mount ? begin_change(&actor, index, kind) : NULL;
    if (!page || is_withheld(&actor, &page->sighting, TOPIC_FILES))
        return 0;

    page_add_path(page, 0, mount, dentry);
    if (target)
        page_add_path(page, 1, mount, target);
    else if ((BPF_CORE_READ(dentry, d_inode, i_mode) & S_IFMT) == S_IFDIR)
        page->sighting.kind = SIGHTING_RMDIR;
    page_send(page, &actor);
    return 0;
}

SEC("fentry/d_delete")
int on_delete(__u64 *arguments) {
    return see_old_name(PAGE_DELETE, SIGHTING_REMOVE, (void *) arguments[0], NULL);
}

SEC("fentry/d_move")
int on_move(__u64 *arguments) {
    return see_old_name(PAGE_MOVE, SIGHTING_RENAME, (void *) arguments[0], (void *) arguments[1]);
}

SEC("fentry/d_exchange")
int on_exchange(__u64 *arguments) {
    return see_old_name(PAGE_EXCHANGE, SIGHTING_EXCHANGE, (void *) arguments[0], (void *) arguments[1]);
}

INLINE void see_write(const Actor *actor, __u32 index, struct vfsmount *mount, struct dentry *dentry) {
    __u64 hash = file_hash(actor, dentry, BPF_CORE_READ(dentry, d_inode));

    Page *page = fold_repeat(actor->tally, hash) ? NULL : begin_change(actor, index, SIGHTING_WRITE);
    if (!page)
        return;
    fold_begin(actor->tally, hash, 0, &page->sighting);
    if (is_withheld(actor, &page->sighting, TOPIC_FILES))
        return;
    page_add_path(page, 0, mount, dentry);
    page_send(page, actor);
}

INLINE int see_open_file(__u32 index, struct file *file) {
    Actor actor;

    if (!find_actor(&actor) || (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFREG)
        return 0;

    /* Before Linux 6.5, an overlay's upper file goes by the overlay's path. */
    struct vfsmount *mount = BPF_CORE_READ(file, f_path.mnt);
    if (is_watched(mount) && BPF_CORE_READ(file, f_inode, i_sb) == BPF_CORE_READ(mount, mnt_sb))
        see_write(&actor, index, mount, BPF_CORE_READ(file, f_path.dentry));
    return 0;
}

/* write() and its relatives, splice(), copy_file_range() and fallocate(). */
SEC("fentry/security_file_permission")
int on_write(__u64 *arguments) {
    return arguments[1] & MAY_WRITE ? see_open_file(PAGE_WRITE, (void *) arguments[0]) : 0;
}

/* Whatever its protection, which mprotect() can change. */
SEC("fentry/security_mmap_file")
int on_map(__u64 *arguments) {
    struct file *file = (void *) arguments[0];

    if (!(arguments[2] & MAP_SHARED) || !(BPF_CORE_READ(file, f_mode) & FMODE_WRITE))
        return 0;
    return see_open_file(PAGE_MAP, file);
}

SEC("fexit/notify_change")
int on_truncate(__u64 *arguments) {
    struct dentry *dentry = (void *) arguments[1];
    struct iattr *change = (void *) arguments[2];
    unsigned changed = BPF_CORE_READ(change, ia_valid);
    __u64 result = 0;
    Actor actor;

    if (!(changed & ATTR_SIZE) || bpf_get_func_ret(arguments, &result) != 0 || (int) result != 0)
        return 0;

    /* ftruncate() does not ask the mount. An overlay takes the flag off on its way down, but leaves the file. */
    struct file *file = BPF_CORE_READ(change, ia_file);
    if (file && BPF_CORE_READ(file, f_path.dentry) == dentry)
        return see_open_file(PAGE_TRUNCATE, file);

    struct vfsmount *mount = find_change(&actor, dentry);
    if (mount)
        see_write(&actor, PAGE_TRUNCATE, mount, dentry);
    return 0;
}
