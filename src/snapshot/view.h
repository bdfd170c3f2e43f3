#pragma once

/* One directory of a task in its three forms: as it is, as it was in the image, and in the overlay's upper layer. A
 * task can take every permission off its own files, so their owner's are put on while they are open, and off again
 * after. */

#include "snapshot/snapshot.h"
#include "tree/internal.h"

/* Where a walk is. The path is relative to the root. */
typedef struct Walk {
    const Files *files;
    Buffer path;
    unsigned depth;
    Error *error;
} Walk;

void walk_done(Walk *walk);
/* Adds a component, and returns what walk_leave() needs to take it off. */
size_t walk_enter(Walk *walk, const char *name);
void walk_leave(Walk *walk, size_t mark);
/* Says "cannot VERB /PATH: cause". */
int walk_error(const Walk *walk, int code, const char *verb);
/* Whether one of the directories that every task can write to is at the path, or below it. */
bool walk_leads_to_place(const Walk *walk);

/* What is at a name. A mode of 0 stands for nothing. */
typedef struct Entry {
    struct stat status;
    bool is_mount;
} Entry;

/* There is nothing in a directory whose descriptor is negative. */
int entry_read(int directory, const char *name, Entry *ret);

typedef struct Opened {
    int fd;
    mode_t mode; /* that it gets when it is closed */
    bool lifted;
} Opened;
#define OPENED_NONE ((Opened){.fd = -1})

/* Opens a file or a directory for reading, with at least the permissions that are needed. */
int opened_open(int directory, const char *name, mode_t mode, mode_t needed, Opened *ret);
void opened_close(Opened *opened);

typedef enum Ownership {
    OWNERSHIP_FIXED,   /* read-only, though the task's own mounts may lie below it */
    OWNERSHIP_OWN,     /* on scratch */
    OWNERSHIP_FOREIGN, /* writable, but not on scratch: a volume, or /dev/shm */
} Ownership;

typedef struct View {
    Opened live;
    int base, upper;
    Ownership ownership;
    struct stat status; /* as it was found */
} View;
#define VIEW_NONE ((View){.live = OPENED_NONE, .base = -1, .upper = -1})

int view_open_root(const Walk *walk, mode_t needed, View *view);
/* Opens whichever forms of a name are directories. A mount that is not the task's own is not opened. */
int view_open(const Walk *walk, const View *parent, const char *name, const Entry *entry, mode_t needed, View *view);
void view_done(View *view);

/* Whether the task can have changed a name, or anything below it, since it started. */
bool view_may_differ(const View *view, const char *name);
/* Whose the mount at a name is. */
Ownership mount_ownership(const Files *files, int directory, const char *name);

/* Names in byte order, each once. */
typedef struct Names {
    Buffer text;
    const char **items;
    size_t count;
} Names;

void names_done(Names *names);
void names_add(Names *names, const char *name);
/* Adds what a directory holds, if its descriptor is not negative. */
int names_add_directory(Names *names, int directory);
/* Fills in `items`. */
int names_sort(Names *names);
/* All three steps, for what a View has or had. */
int view_list(const Walk *walk, const View *view, Names *names);

/* Removes a name and all below it, at any depth, but for mounts and the directories that lead to them. */
int purge(Walk *walk, int directory, const char *name);
