#include "init/history.h"

#include <endian.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/child.h"
#include "snapshot/snapshot.h"
#include "wire/job.h"

_Static_assert(LAYERS_READ_MAX <= FETCH_MAX, "a read is one fetch");

static Files files_of(const Message *request) {
    struct stat base;

    /* When the reader goes away there are permissions to put back. */
    (void) signal(SIGPIPE, SIG_IGN);
    bool layered = fstat(CHILD_FD_ROOT_BASE, &base) == 0 && S_ISDIR(base.st_mode);
    return (Files){"/", layered ? CHILD_FD_ROOT_BASE : -1, layered ? CHILD_FD_ROOT_UPPER : -1,
                   message_number(request, FIELD_SCRATCH_DEVICE, 0)};
}

static int fetch(void *userdata, uint64_t offset, void *data, size_t size) {
    int r = fd_write_all(STDERR_FILENO, &(Fetch){htole64(offset), htole64(size)}, sizeof(Fetch));

    for (size_t done = 0; r >= 0 && done < size;) {
        ssize_t n = read(STDIN_FILENO, (char *) data + done, size - done);
        if (n <= 0)
            return n < 0 ? -errno : -ENODATA;
        done += (size_t) n;
    }
    return r;
}

static void layers_done(Layers *layers) {
    free((void *) layers->items);
}

static int layers_of(const Message *request, Layers *layers, Error *error) {
    AUTO_FREE const char **texts = message_texts(request, FIELD_ARCHIVE);
    size_t count = 0;

    while (texts && texts[count])
        count++;
    Layer *items = texts ? calloc(count + 1, sizeof(Layer)) : NULL;
    if (!items)
        return error_oom(error);
    for (size_t i = 0; i < count; i++) {
        char *rest;

        items[i].size = strtoull(texts[i], &rest, 10);
        items[i].path = rest + (*rest == ' ');
    }
    *layers = (Layers){items, count, message_text(request, FIELD_SNAPSHOT), fetch};
    return 0;
}

int history_save(const Message *request, const char *path, Error *error) {
    Files files = files_of(request);

    return snapshot_save(&files, STDOUT_FILENO, error);
}

int history_restore(const Message *request, const char *path, Error *error) {
    AUTO(layers_done) Layers layers = {0};
    Files files = files_of(request);

    return layers_of(request, &layers, error) ?: snapshot_restore(&files, &layers, error);
}

int history_diff(const Message *request, const char *path, Error *error) {
    AUTO(layers_done) Layers layers = {0};
    Files files = files_of(request);

    return layers_of(request, &layers, error)
               ?: snapshot_diff(&files, &layers, path, message_flag(request, FIELD_LIST), STDOUT_FILENO, error);
}
