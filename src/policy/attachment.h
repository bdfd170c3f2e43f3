#pragma once

/* What is mounted into a task beside its image and scratch: the owner's volumes, and the administrator's host paths. */

#include "base/error.h"

#define VOLUMES_PER_TASK_MAX 8
#define READ_ONLY_PATHS_MAX 32
#define ATTACHMENT_PATH_MAX 1024

typedef struct Attachment {
    char source[ATTACHMENT_PATH_MAX]; /* a volume's name, or a path on the host */
    char path[ATTACHMENT_PATH_MAX];   /* in the task; absolute, without ".", ".." or extra slashes */
    bool read_only, optional;
} Attachment;

/* NAME:PATH, then :ro or :rw. A relative PATH is under /workspace. */
int attachment_parse_volume(const char *text, Attachment *ret, Error *error);
/* SOURCE or SOURCE:PATH, after a "-" if SOURCE may be missing. */
int attachment_parse_host_path(const char *text, Attachment *ret, Error *error);

/* These add one to a profile's list, in its one spelling. */
int attachment_add_volume(char ***list, const char *text, Error *error);
int attachment_add_host_path(char ***list, const char *text, Error *error);

/* Refuses one that lies in another, since root would then walk through what a task wrote, and a volume named twice. */
int attachments_check(char *const *volumes, char *const *host_paths, Error *error);
