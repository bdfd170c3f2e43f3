/* An archive as a diff's baseline and as a snapshot. Neither may reach past the root. */

#include "tar.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "snapshot/view.h"

static int read_layers(void *userdata, uint64_t offset, void *data, size_t size) {
    const Buffer *archive = userdata;

    require(offset <= archive->size && size <= archive->size - offset && size <= LAYERS_READ_MAX);
    memcpy(data, buffer_data(archive) + offset, size);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer archive = {0};
    char top[] = "/tmp/cordon-fuzz-XXXXXX", root[sizeof(top) + 2];
    struct stat victim;
    Error error;

    buffer_append(&archive, data, size);
    mend_checksums((char *) buffer_data(&archive), archive.size);
    require(mkdtemp(top));
    snprintf(root, sizeof(root), "%s/d", top);
    AUTO_CLOSE int outside = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                   out = open("/dev/null", O_WRONLY | O_CLOEXEC);
    require(file_create(outside, "victim", 0600, "", 0) == 0 && mkdir(root, 0700) == 0 &&
            symlinkat("..", outside, "d/up") == 0 && file_create(outside, "d/f", 0644, "a\nb\nc\n", 6) == 0 &&
            fstat(outside, &victim) == 0);

    Files files = {root, -1, -1, victim.st_dev};
    Layers layers = {&(Layer){size, "/"}, 1, size % 2, read_layers, &archive};
    (void) snapshot_diff(&files, &layers, "/", false, out, &error);
    (void) snapshot_restore(&files, &layers, &error);

    AUTO(walk_done) Walk walk = {&files, .error = &error};
    require(fstatat(outside, "victim", &victim, AT_SYMLINK_NOFOLLOW) == 0 && victim.st_mode == (S_IFREG | 0600) &&
            victim.st_size == 0 && victim.st_nlink == 1);
    require(purge(&walk, outside, "d") == 0 && unlinkat(outside, "victim", 0) == 0 && rmdir(top) == 0);
    return 0;
}
