#pragma once

/* Finds the image in an OCI layout, a `docker save` archive or skopeo's "dir" format, and checks every digest on the
 * way to it. Of its configuration, only Env and WorkingDir are used. */

#include "convert/bundle.h"

#define OCI_JSON_MAX (4 * MIB)

typedef struct OciLayer {
    Blob blob;
    Hash packed;   /* empty if the format has none */
    Hash unpacked; /* its diff_id */
} OciLayer;

typedef struct OciImage {
    OciLayer layers[IMAGE_LAYERS_MAX];
    size_t layer_count;
    Draft settings; /* the reader's last message */
} OciImage;

void oci_image_done(OciImage *image);

/* `tag` chooses among several images, and may be NULL. */
int oci_find(const Bundle *bundle, const char *tag, OciImage *image, Error *error);
