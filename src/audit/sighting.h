#pragma once

/* What the watcher's BPF programs tell a task's keeper and gate. Each task has a ring buffer of Sightings, and a Tally
 * that all three have mapped. Programs stay attached for as long as a task that started under them, so an upgrade may
 * change any of this, with the version. */

#include <linux/types.h>

/* The ID of a request to the watcher. */
#define SIGHTING_VERSION 2

/* Of the cgroup that holds a task's commands, counted from the root; in a Slurm job it is one deeper. The
 * commands' own are one below. */
#define SIGHTING_CGROUP_LEVEL 5

/* A longer path loses its start, and longer arguments their end. */
#define SIGHTING_PATH_MAX 4096
#define SIGHTING_ARGUMENTS_MAX 147456

enum {
    SIGHTING_EXEC, /* the name that was given, the executable's path, the working directory's, and the arguments */
    SIGHTING_EXIT,
    SIGHTING_SYSCALL,
    /* The rest have a path, and the last four a target. */
    SIGHTING_CREATE,
    SIGHTING_WRITE,
    SIGHTING_REMOVE,
    SIGHTING_MKDIR,
    SIGHTING_RMDIR,
    SIGHTING_RENAME,
    SIGHTING_EXCHANGE,
    SIGHTING_LINK,
    SIGHTING_SYMLINK,
    SIGHTING_KIND_COUNT,
};

#define SIGHTING_TEXTS 3
/* Flags. */
#define SIGHTING_CUT(text) (1U << (text))
#define SIGHTING_CUT_ARGUMENTS 0x08U
#define SIGHTING_NARROW 0x10U /* the call was made in the 32-bit ABI */
#define SIGHTING_FOLDS 0x20U  /* its repeats are counted in a Tally's folds */

/* Its texts follow it, end to end. Each is a run of strings with their NULs: for a path, its names from the last to the
 * first. */
typedef struct Sighting {
    __u64 time;      /* CLOCK_MONOTONIC, in nanoseconds */
    __u64 fold;      /* the word that it put in the slot */
    __u64 displaced; /* and the one that was there */
    __u32 process, parent, handle, pid;
    __u32 number; /* of a system call; or a wait status */
    __u32 error;
    __u32 arguments_at, arguments_size; /* from the end of this structure */
    __u16 kind, flags, slot;
    __u16 sizes[SIGHTING_TEXTS];
    __u32 reserved;
} Sighting;

/* A fold is one word, so that kernel and keeper can both change it: a hash of what was done and by whom, whether its
 * repeats go without saying, and their number. */
#define FOLD_SLOTS 1024
#define FOLD_REPEATS(word) ((word) &0xfffffULL)
#define FOLD_SILENT 0x100000ULL
#define FOLD_TAG(word) ((word) & ~0x1fffffULL)

/* Who has lately sent from which port. It fills whole pages, because the gate maps nothing else of the Tally. */
#define ORIGINS_MAX 4095
typedef struct Origins {
    __u64 count, reserved;
    struct OriginEntry {
        __u32 protocol, port, process, handle;
    } entries[ORIGINS_MAX];
} Origins;

enum {
    TOPIC_PROGRAMS,
    TOPIC_FILES,
    TOPIC_SYSCALLS,
    TOPIC_COUNT,
};

typedef struct Tally {
    Origins origins;
    /* From the watcher. */
    __u64 seed, strict;
    __u64 skips; /* how often it has found that the kernel left a program out */
    /* From the keeper: the topics that are only to be counted. */
    __u64 muted[TOPIC_COUNT];
    /* From the kernel. */
    __u64 processes, overruns, withheld;
    __u64 halted; /* the ring of a strict task is all but full, so whatever acts is killed */
    __u64 folds[FOLD_SLOTS];
} Tally;
