#pragma once

/* The device-mapper calls that need no libdevmapper, so that cordon-setup and cordon-sweep start quickly. */

#include <sys/types.h>

#include "base/macro.h"

#define MAPPING_PARAMETERS_MAX 256

/* Of one target. The parameters may hold a key. If it fails half-way, the name is left for mapping_remove(). */
int mapping_create(const char *name, const char *uuid, const char *type, uint64_t size, const char *parameters);
int mapping_device(const char *name, dev_t *ret);
/* -ENXIO if there is none. If it is open: -EBUSY, or with `deferred`, success, and its last close removes it. */
int mapping_remove(const char *name, bool deferred);
/* The names of all mappings on the host. */
int mapping_list(char ***ret);
/* Removes those of tasks whose unit is gone, and whose sweep did not run to its end. */
void mapping_remove_orphans(void);
