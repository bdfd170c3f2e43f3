#include "daemon/image-store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/filter.h"
#include "policy/name.h"

/* No image's name starts with a dot. */
#define NEW_NAME IMAGE_NAMES "/.new"

void manifest_done(Manifest *manifest) {
    buffer_done(&manifest->bytes);
}

static Name name_path(const char *name) {
    return name_format(IMAGE_NAMES "/%s", name);
}

int image_name_check(const char *name, Error *error) {
    if (streq(name, IMAGE_HOST))
        return error_set(error, ERROR_INVALID_ARGUMENT, "the image \"" IMAGE_HOST "\" is the host's own /usr");
    return name_check("image name", name, error);
}

static int refuse_missing(const char *name, Error *error) {
    error_format(error, ERROR_NO_SUCH_IMAGE, "there is no image \"%s\" (see \"cordonctl image list\")", name);
    return -ENOENT;
}

int image_store_load(const char *name, Manifest *ret, Error *error) {
    Name path = name_path(name);

    int r = image_name_check(name, error);
    if (r < 0)
        return r;
    r = file_read(AT_FDCWD, path.text, &ret->bytes, IMAGE_MANIFEST_MAX + MESSAGE_HEADER_SIZE);
    if (r < 0)
        return r == -ENOENT ? refuse_missing(name, error) : error_errno(error, r, "cannot read %s", path.text);
    if (message_parse(buffer_data(&ret->bytes), ret->bytes.size, IMAGE_MANIFEST_MAX, &ret->message) <= 0 ||
        image_check(&ret->message, error) < 0)
        return error_set(error, ERROR_BAD_IMAGE, "%s is damaged; remove the image and import it again", path.text);
    return 0;
}

static int list(const char *directory, char ***ret, Error *error) {
    int r = directory_list(directory, ret);

    return r < 0 ? error_errno(error, r, "cannot read %s", directory) : 0;
}

int image_store_names(char ***ret, Error *error) {
    return list(IMAGE_NAMES, ret, error);
}

int image_store_add_to_spec(const Profile *profile, Draft *spec, Error *error) {
    AUTO(manifest_done) Manifest manifest = {0};

    if (!streq(profile->image, IMAGE_HOST)) {
        int r = image_store_load(profile->image, &manifest, error);
        if (r < 0)
            return r;
        image_copy(spec, &manifest.message);
    }
    draft_number(spec, FIELD_WRITABLE_ROOT, profile->writable_root);
    draft_number(spec, FIELD_AS_ROOT, profile->as_root);
    return profile->as_root ? filter_compile(root_seccomp, NULL, NULL, spec, FIELD_COMMAND_FILTER, error) : 0;
}

uint64_t image_store_layer_size(const char *hash) {
    struct stat status;

    return stat(image_layer_path(hash).text, &status) < 0 ? 0 : (uint64_t) status.st_size;
}

int image_store_size(uint64_t *ret, Error *error) {
    AUTO(strv_freep) char **hashes = NULL;

    int r = list(IMAGE_LAYERS, &hashes, error);
    *ret = 0;
    STRV_FOREACH (hash, hashes)
        *ret += image_store_layer_size(*hash);
    return r;
}

int image_store_new_file(Error *error) {
    int fd = open(IMAGE_LAYERS, O_TMPFILE | O_RDWR | O_CLOEXEC, 0400);

    return fd < 0 ? error_errno(error, errno, "cannot make a file in " IMAGE_LAYERS) : fd;
}

int image_store_add_layer(int file, const char *hash, Error *error) {
    if (linkat(AT_FDCWD, name_format("/proc/self/fd/%d", file).text, AT_FDCWD, image_layer_path(hash).text,
               AT_SYMLINK_FOLLOW) < 0 &&
        errno != EEXIST)
        return error_errno(error, errno, "cannot add a layer to " IMAGE_LAYERS);
    /* Its data is on disk already, so this costs only its count of links. */
    return fsync(file) < 0 ? error_errno(error, errno, "cannot write to " IMAGE_LAYERS) : 0;
}

int image_store_publish(const char *name, Draft *manifest, Error *error) {
    AUTO_CLOSE int fd = open(NEW_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    int r = fd < 0 ? -errno : file_sync(IMAGE_LAYERS);
    if (r >= 0)
        r = draft_write(manifest, fd);
    if (r >= 0)
        r = fsync(fd) < 0 || rename(NEW_NAME, name_path(name).text) < 0 ? -errno : file_sync(IMAGE_NAMES);
    return r < 0 ? error_errno(error, r, "cannot write to " IMAGE_NAMES) : 0;
}

int image_store_remove(const char *name, Error *error) {
    int r = image_name_check(name, error);
    if (r < 0)
        return r;

    r = unlink(name_path(name).text) < 0 ? -errno : file_sync(IMAGE_NAMES);
    if (r == -ENOENT)
        return refuse_missing(name, error);
    return r < 0 ? error_errno(error, r, "cannot remove %s", name_path(name).text) : 0;
}

static int compare_hashes(const void *a, const void *b) {
    return strcmp(a, b);
}

/* As a sorted array of Hash. */
static int list_named_layers(Buffer *named, Error *error) {
    AUTO(strv_freep) char **names = NULL;

    int r = image_store_names(&names, error);
    STRV_FOREACH (name, names) {
        AUTO(manifest_done) Manifest manifest = {0};

        /* What cannot be read may need any layer. */
        if (r < 0 || (r = image_store_load(*name, &manifest, error)) < 0)
            return r;
        FIELD_FOREACH (value, &manifest.message)
            if (value.field == FIELD_LAYER)
                buffer_append(named, value.data, sizeof(Hash));
    }
    if (named->failed)
        return error_oom(error);
    if (named->size > 0)
        qsort(named->memory, named->size / sizeof(Hash), sizeof(Hash), compare_hashes);
    return r;
}

int image_store_sweep(LayerPredicate *is_held, void *userdata, uint64_t *freed, Error *error) {
    AUTO(strv_freep) char **hashes = NULL;
    AUTO(buffer_done) Buffer named = {0};
    int r;

    if ((r = list_named_layers(&named, error)) < 0 || (r = list(IMAGE_LAYERS, &hashes, error)) < 0)
        return r;
    STRV_FOREACH (hash, hashes) {
        if (!hash_is_valid(*hash) ||
            bsearch(*hash, buffer_data(&named), named.size / sizeof(Hash), sizeof(Hash), compare_hashes) ||
            is_held(*hash, userdata))
            continue;

        *freed += image_store_layer_size(*hash);
        if (unlink(image_layer_path(*hash).text) < 0)
            return error_errno(error, errno, "cannot remove %s", image_layer_path(*hash).text);
    }
    return 0;
}
