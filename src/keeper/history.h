#pragma once

/* What a task's files have been: its snapshots, and its baseline, which is the chain of all that was copied in. */

#include "keeper/pause.h"
#include "keeper/tap.h"

#define SNAPSHOTS_MAX 256
#define BASELINE_LENGTH_MAX 4096

typedef struct Snapshot {
    char *name;
    uint64_t created;
    Archive *files, *baseline;
    TAILQ_ENTRY(Snapshot) link;
} Snapshot;

typedef struct Adoption Adoption;

struct History {
    Store store;
    Archive *baseline;
    TAILQ_HEAD(, Snapshot) snapshots;
    Pause pause;
    bool awaits_files; /* it is a fork, and has yet to get its parent's */
    Adoption *adoption;
};

int history_start(Keeper *keeper);
/* Takes note of the room that a request from cordond grants, if it does. */
void history_note_room(Keeper *keeper, const Message *request);
/* Adds an import that has just started to the baseline, if it succeeds. */
int history_follow_import(Job *job, const Message *request);
void history_forget_client(Client *client);

/* The one that a request names. */
int history_find(const Keeper *keeper, const Message *request, Snapshot **ret, Error *error);
/* For a PauseKind: the job that saves all files in its Tap's sink, and one that puts an archive's in their place. */
int history_save(Keeper *keeper, Held *request, Error *error);
int history_restore(Keeper *keeper, const Held *request, Archive *files, Error *error);
/* Adds the caller, the snapshot and the result of a request to a record, and writes it. */
void history_record(Keeper *keeper, const Message *request, Record *record, const Error *failure);
const char *history_caller(const Message *request);

/* The handlers of requests. */
typedef int HistoryHandler(Client *client, const Message *request, Error *error);
HistoryHandler snapshot_take, snapshot_roll_back, snapshot_list, snapshot_remove, snapshot_compare, snapshot_commit;
HistoryHandler fork_share, fork_adopt;
/* cordond has given up on the fork. */
void fork_abandon(Keeper *keeper);
