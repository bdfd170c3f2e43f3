#pragma once

/* An import or a commit under way. cordon-convert writes layers to files that have no names; when its unit is gone, and
 * with it every way to write to them, cordond names them. It reads nothing of them but their sizes. */

#include "daemon/departure.h"
#include "daemon/image-store.h"
#include "daemon/manager.h"
#include "wire/link.h"

#define IMPORTS_MAX 4

typedef struct ImportedLayer {
    Hash hash;
    int file; /* none if the store has it already */
} ImportedLayer;

struct Import {
    Manager *manager;
    sd_bus_message *call;
    Departure departure;
    Name name, unit, caller, task;
    uid_t uid;
    char *source;
    Draft order; /* for the converter */
    uint64_t room;

    /* The feeder is cordon-fetch, or the keeper of a commit. */
    Link *converter, *feeder;
    bool fed;
    sd_bus_slot *systemd_call;
    struct {
        uint64_t layer, layers, bytes;
    } progress;

    int file; /* being written */
    ImportedLayer layers[2 * IMAGE_LAYERS_MAX];
    size_t layer_count;
    uint64_t added; /* the size of those that are new */
    Buffer manifest;
    Error failure;
    TAILQ_ENTRY(Import) link;
};

int import_new(Manager *manager, sd_bus_message *call, const Caller *caller, const char *name, const char *source,
               Import **ret, Error *error);
Import *import_free(Import *import);
DEFINE_CLEANUP(Import *, import_free)
void imports_done(Manager *manager);

/* Keeps a layer of the store for it. */
void import_hold(Import *import, const char *hash);
bool imports_hold(const Manager *manager, const char *hash);

/* Each of these three starts it, and its end answers the call. */
int import_from_fd(Import *import, int source, Error *error);
/* A path or a registry's reference. */
int import_from_source(Import *import, Error *error);
int import_from_task(Import *import, const Task *task, Error *error);

/* For those. The first failure is the one that the caller hears, unless it only echoes the feeder's. */
void import_fail(Import *import, const Error *error);
void import_fail_feeder(Import *import, const Error *error);
LinkMessageHandler import_on_converter;
/* This may free it. */
LinkCloseHandler import_on_close;
