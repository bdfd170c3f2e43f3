#pragma once

/* The methods for images. image-store.h has their files, and import.h their making. */

#include "daemon/manager.h"
#include "wire/message.h"

/* ImportImage(), ImportImageFd() and CommitImage(). */
int image_import(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int image_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int image_list_imports(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int image_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int image_prune(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);

/* Removes the layers that no image, task or import needs. */
int image_sweep(Manager *manager, uint64_t *freed, Error *error);
/* `source` may be NULL. */
void image_record(Manager *manager, const char *caller, const char *operation, const char *name,
                  const Message *manifest, const char *source);
