#pragma once

/* Finding configuration files as systemd does. `directories` has the strongest first, and ends in NULL. */

#include "base/error.h"

typedef int ConfFileHandler(void *target, const char *file, const char *text, size_t size, Error *error);

/* Each STEM for which some DIRECTORY/STEM.conf exists, sorted. */
int conf_files_list(const char *const *directories, char ***ret, Error *error);
int conf_files_apply_path(const char *path, ConfFileHandler *handler, void *target, Error *error);
/* Applies the strongest DIRECTORY/NAME.conf. Returns 0 if there is none, or if it is masked by a link to /dev/null. A
 * link that leads nowhere is an error: a weaker file must not silently take its place. */
int conf_files_apply_main(const char *const *directories, const char *name, ConfFileHandler *handler, void *target,
                          Error *error);
/* Applies the files of NAME.conf.d in the same way, in the order of their names. */
int conf_files_apply_drop_ins(const char *const *directories, const char *name, ConfFileHandler *handler, void *target,
                              Error *error);
