#pragma once

/* Makes layers and a manifest of what the reader sends: see channel.h. */

#include "convert/hash.h"

/* Of all the files of one import, holes included. */
#define IMAGE_UNPACKED_MAX (128 * GIB)

typedef struct Store {
    /* An empty file for the next layer, which the builder closes. */
    int (*new_file)(void *userdata, Error *error);
    /* Takes an IMAGE_LAYER or an IMAGE_PROGRESS, and frees its contents. */
    int (*report)(void *userdata, Draft *draft, Error *error);
    void *userdata;
} Store;

/* The order has the SIZE that the layers may take together, and the fields of an image to put them on. */
int builder_run(int in, const Message *order, const Store *store, Draft *ret_manifest, Error *error);
