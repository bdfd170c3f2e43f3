#include "machine/slot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "erofs/erofs.h"
#include "machine/plan.h"

static int read_exactly(int fd, uint64_t offset, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(fd, (char *) data + done, size - done, (off_t) (offset + done));
        if (n <= 0)
            return n < 0 ? -errno : -ESTALE;
        done += (size_t) n;
    }
    return 0;
}

static const CatalogEntry *entries_of(const Slot *slot) {
    return (const void *) (slot->map + slot->size);
}

static uint64_t start_of(const CatalogEntry *entry) {
    return (uint64_t) entry->block * EROFS_BLOCK;
}

int slot_open_layer(Slot *slot, int fd) {
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    *slot = (Slot){fd, -1, (uint64_t) status.st_size};
    return 0;
}

int slot_open_catalog(Slot *slot, int fd, int directory) {
    CatalogEnd end;

    int r = slot_open_layer(slot, fd);
    if (r < 0)
        return r;
    if (slot->size < sizeof(end) || read_exactly(fd, slot->size - sizeof(end), &end, sizeof(end)) < 0 ||
        end.magic != CATALOG_MAGIC || end.count > CATALOG_NAMES_MAX || end.paths_size > UINT32_MAX ||
        end.system_size > SLOT_SIZE || end.system_size % _Alignof(CatalogEntry) != 0)
        return -EBADMSG;

    size_t size = end.count * sizeof(CatalogEntry) + end.paths_size;
    if (end.system_size + size + sizeof(end) != slot->size)
        return -EBADMSG;
    char *map = mmap(NULL, slot->size, PROT_READ, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        return -errno;
    slot->map = map;
    slot->map_size = slot->size;
    slot->size = end.system_size;
    if (end.paths_size > 0 && map[end.system_size + size - 1] != 0)
        return -EBADMSG;
    slot->open = calloc(SLOT_OPEN_MAX, sizeof(*slot->open));
    if (!slot->open)
        return -ENOMEM;

    uint64_t taken = end.system_size;
    for (const CatalogEntry *entry = entries_of(slot); entry < entries_of(slot) + end.count; entry++) {
        if (start_of(entry) < taken || entry->size == 0 || entry->size > SLOT_SIZE || entry->path >= end.paths_size)
            return -EBADMSG;
        taken = start_of(entry) + entry->size;
    }
    slot->directory = directory;
    slot->count = end.count;
    return 0;
}

void slot_done(Slot *slot) {
    for (size_t i = 0; slot->open && i < SLOT_OPEN_MAX; i++)
        if (slot->open[i].entry)
            fd_close(slot->open[i].fd);
    free(TAKE_PTR(slot->open));
    if (slot->map)
        (void) munmap(TAKE_PTR(slot->map), slot->map_size);
}

static int read_file(Slot *slot, const CatalogEntry *entry, uint64_t offset, char *data, size_t size) {
    struct OpenFile *open = &slot->open[(entry - entries_of(slot)) % SLOT_OPEN_MAX];
    const char *path = (const char *) (entries_of(slot) + slot->count) + entry->path;
    struct stat status;
    int r = 0;

    if (open->entry != entry) {
        AUTO_CLOSE int fd = openat(slot->directory, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

        if (fd < 0 || fstat(fd, &status) < 0)
            r = errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? -ESTALE : -errno;
        else if (!S_ISREG(status.st_mode) || (uint64_t) status.st_size != entry->size ||
                 (uint64_t) status.st_mtim.tv_sec * 1000000000 + (uint64_t) status.st_mtim.tv_nsec !=
                     entry->modified_nsec)
            r = -ESTALE;
        else {
            fd_close(open->entry ? open->fd : -1);
            *open = (struct OpenFile){entry, TAKE_FD(fd)};
        }
    }
    if (r >= 0)
        r = read_exactly(open->fd, offset, data, size);
    if (r == -ESTALE)
        slot->stale = path;
    return r;
}

/* The first file that ends after the offset. */
static uint64_t find_file(const Slot *slot, uint64_t offset) {
    uint64_t low = 0, high = slot->count;

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (start_of(&entries_of(slot)[middle]) + entries_of(slot)[middle].size <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int slot_read(Slot *slot, uint64_t offset, char *data, size_t size) {
    uint64_t end = offset + size;

    memset(data, 0, size);
    int r = offset < slot->size ? read_exactly(slot->fd, offset, data, MIN(end, slot->size) - offset) : 0;
    for (uint64_t i = find_file(slot, offset); r >= 0 && i < slot->count && start_of(&entries_of(slot)[i]) < end; i++) {
        const CatalogEntry *entry = &entries_of(slot)[i];
        uint64_t from = MAX(offset, start_of(entry)), to = MIN(end, start_of(entry) + entry->size);

        r = read_file(slot, entry, from - start_of(entry), data + (from - offset), to - from);
    }
    return r;
}
