#pragma once

/* A task's files as the directory "root" of a test, with "base" beside it if the root stands for an overlay. */

#include "archives.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "snapshot/snapshot.h"

#define NOBODY 65534

static Error error;

typedef struct Scene {
    Path root;
    Files files;
    int kept; /* the layers, end to end */
    Layer items[8];
    Layers layers;
} Scene;

static inline int read_kept(void *userdata, uint64_t offset, void *data, size_t size) {
    return pread(((Scene *) userdata)->kept, data, size, (off_t) offset) == (ssize_t) size ? 0 : -EIO;
}

static inline void scene_open(void **state, Scene *scene) {
    struct stat status;

    scene->root = path_in(state, "root");
    assert_int_equal(stat(scene->root.text, &status), 0);
    int base = open(path_in(state, "base").text, O_PATH | O_CLOEXEC);
    /* The root has every path at which it differs, as an upper layer must. */
    scene->files = (Files){scene->root.text, base, base < 0 ? -1 : open(scene->root.text, O_PATH), status.st_dev};
    scene->kept = memfd_create("layers", MFD_CLOEXEC);
    scene->layers = (Layers){scene->items, 0, false, read_kept, scene};
}

static inline void scene_done(Scene *scene) {
    fd_close(scene->files.base);
    fd_close(scene->files.upper);
    fd_close(scene->kept);
}

/* What has been written to `kept` since the last is a layer. */
static inline void scene_add_layer(Scene *scene, const char *path) {
    uint64_t size = (uint64_t) lseek(scene->kept, 0, SEEK_CUR);

    for (size_t i = 0; i < scene->layers.count; i++)
        size -= scene->items[i].size;
    scene->items[scene->layers.count++] = (Layer){size, path};
}

static inline void assert_done(int r) {
    if (r < 0)
        fail_msg("%s", error.message);
}

static inline void scene_save(Scene *scene) {
    assert_int_equal(lseek(scene->kept, 0, SEEK_SET), 0);
    assert_done(snapshot_save(&scene->files, scene->kept, &error));
    scene->layers.count = 0;
    scene->layers.is_snapshot = true;
    scene_add_layer(scene, "/");
}

/* Permissions mean nothing to root. */
static inline void become_ordinary(void) {
    if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0))
        abort();
    prctl(PR_SET_DUMPABLE, 1);
    umask(022);
}

static inline int locked_directory_remove(void **state) {
    shell(state, "chmod -R u+rwx .; find . -mindepth 1 -delete");
    return directory_remove(state);
}

#define test_in_scene(test) cmocka_unit_test_setup_teardown(test, directory_make, locked_directory_remove)
