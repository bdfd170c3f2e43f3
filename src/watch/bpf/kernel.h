#pragma once

/* As much of the kernel's types as the programs read. libbpf finds each member by name in the running kernel, so the
 * order and what is left out do not matter. A name with ___ is one of several shapes that a type may have. */

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define S_IFMT 0170000
#define S_IFDIR 0040000
#define S_IFREG 0100000
#define S_IFLNK 0120000
#define ATTR_SIZE 0x8
#define ATTR_FILE 0x2000
#define FMODE_WRITE 0x2
#define MAY_WRITE 0x2
#define MAP_SHARED 0x1
#define MNT_NS_INTERNAL ((void *) -22L)
#define SIGKILL 9
#define SIGNAL_GROUP_EXIT 0x4
#define X86_TS_COMPAT 0x2
#define ARM64_TIF_32BIT 22

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
    unsigned long s_magic;
};

struct inode {
    unsigned short i_mode;
    unsigned int i_nlink;
    unsigned long i_ino;
    struct super_block *i_sb;
};

struct qstr {
    __u64 hash_len;
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    struct super_block *d_sb;
};

struct vfsmount {
    struct dentry *mnt_root;
    struct super_block *mnt_sb;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
    struct mnt_namespace *mnt_ns;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_mode;
};

struct iattr {
    unsigned int ia_valid;
    struct file *ia_file;
};

struct linux_binprm {
    struct file *file;
    const char *filename;
};

struct mm_struct {
    unsigned long arg_start, arg_end;
};

struct fs_struct {
    struct path pwd;
};

struct signal_struct {
    struct {
        int counter;
    } live;
    int group_exit_code;
    unsigned int flags;
};

struct upid {
    int nr;
};

struct pid {
    struct upid numbers[1];
};

struct kernfs_node {
    const char *name;
};

struct cgroup {
    struct kernfs_node *kn;
    int level;
    struct cgroup *ancestors[];
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct thread_info {
    unsigned long flags;
    __u32 status; /* x86 */
};

struct task_struct {
    struct thread_info thread_info;
    struct mm_struct *mm;
    int exit_code, tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct fs_struct *fs;
    struct signal_struct *signal;
    struct css_set *cgroups;
};

struct pt_regs___x86 {
    unsigned long ax, orig_ax;
};

struct pt_regs___arm64 {
    __u64 regs[31];
    __s32 syscallno;
};

struct sock_common {
    __u16 skc_num;
};

#pragma clang attribute pop
