#pragma once

/* The files of the image store. An image exists once its name does, and that is written last, so no failure leaves part
 * of one. A layer that no name, task or import needs is garbage. */

#include "base/strv.h"
#include "policy/profile.h"
#include "unit/image.h"

typedef struct Manifest {
    Buffer bytes;
    Message message;
} Manifest;

void manifest_done(Manifest *manifest);

int image_name_check(const char *name, Error *error);
int image_store_load(const char *name, Manifest *ret, Error *error);
/* Sorted. */
int image_store_names(char ***ret, Error *error);
/* Adds a task's image, and what else shapes its root, to its spec. */
int image_store_add_to_spec(const Profile *profile, Draft *spec, Error *error);

/* 0 if it is not there. */
uint64_t image_store_layer_size(const char *hash);
int image_store_size(uint64_t *ret, Error *error);

/* A file that has no name, and so vanishes unless it is added as a layer. */
int image_store_new_file(Error *error);
int image_store_add_layer(int file, const char *hash, Error *error);
/* Makes the layers and then the name last through a power cut. It replaces an image of that name. */
int image_store_publish(const char *name, Draft *manifest, Error *error);
int image_store_remove(const char *name, Error *error);

/* Removes the layers that neither an image nor `is_held` claims, and adds up their sizes. */
typedef bool LayerPredicate(const char *hash, void *userdata);
int image_store_sweep(LayerPredicate *is_held, void *userdata, uint64_t *freed, Error *error);
