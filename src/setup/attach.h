#pragma once

/* A spec's volumes and ReadOnlyPaths=. Each is first put on the stage, and then placed in the task's root. For a
 * microVM the host does the one and the guest the other. */

#include "policy/attachment.h"
#include "setup/privilege.h"
#include "unit/layout.h"

typedef struct Attaching Attaching;
/* The index counts those of its kind. */
typedef int AttachHandler(const Attaching *attaching, const Attachment *attachment, unsigned index, Error *error);
struct Attaching {
    const Message *spec;
    User user;
    AttachHandler *on_volume, *on_host_path;
    void *userdata;
};

int attach_each(const Attaching *attaching, Error *error);

Name attach_volume_stage(const Attachment *volume);
Name attach_host_path_stage(unsigned index);
/* Returns 1, or 0 if it is optional and missing. */
int attach_stage_host_path(const Attachment *shown, unsigned index, Error *error);

/* Once its file system is mounted on its stage. */
int attach_place_volume(const Attachment *volume, User user, Error *error);
int attach_place_host_path(const char *source, const Attachment *shown, User user, Error *error);
