/* cordon-fetch writes the source of an image to its stdout, for cordon-convert, and parses none of it. For a path it
 * runs as the caller, so an import reads nothing that they could not. For a registry it runs as a dynamic user. Its
 * stdin is a socket to cordond. */

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "fetch/registry.h"
#include "tree/tree.h"
#include "unit/image.h"

#define TAR_BLOCK ((size_t) 512)
#define PATIENCE_USEC (10 * USEC_PER_MINUTE)
/* The unit's own, which systemd removes. */
#define DOWNLOAD "/var/tmp/image"

/* cordon-convert tells an image from a root by the first name in the archive, and a directory's names have no order. So
 * a telling one goes first, as a FIFO, which it leaves out. */
static int announce_directory(Error *error) {
    bool is_image = access("oci-layout", F_OK) == 0 || (access("manifest.json", F_OK) == 0 && access("bin", F_OK) < 0);
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    char header[8 * TAR_BLOCK];
    size_t size;
    int r = -ENOMEM;

    if (archive && entry) {
        archive_entry_set_pathname(entry, is_image ? "oci-layout" : "root");
        archive_entry_set_mode(entry, S_IFIFO);
        if (archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
            archive_write_set_bytes_per_block(archive, 0) == ARCHIVE_OK &&
            archive_write_open_memory(archive, header, sizeof(header), &size) == ARCHIVE_OK &&
            archive_write_header(archive, entry) == ARCHIVE_OK)
            r = fd_write_all(STDOUT_FILENO, header, TAR_BLOCK);
    }
    archive_write_free(archive);
    archive_entry_free(entry);
    return r < 0 ? error_errno(error, r, "cannot send the directory") : 0;
}

static int send_path(const char *path, Error *error) {
    AUTO(buffer_done) Buffer chunk = {0};
    struct stat status;
    ssize_t n;

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || (S_ISDIR(status.st_mode) && fchdir(fd) < 0)) {
        int r = error_errno(error, errno, "cannot read %.700s", path);

        error->kind = error_kind_of_file_errno(r);
        return r;
    }
    if (S_ISDIR(status.st_mode))
        return announce_directory(error) ?: tree_pack(STDOUT_FILENO, ".", NULL, error);
    if (!S_ISREG(status.st_mode))
        return error_set(error, ERROR_INVALID_ARGUMENT, "%.700s is not a file or a directory", path);

    while ((n = fd_read_some(fd, &chunk, 256 * KIB)) > 0 &&
           (n = fd_write_all(STDOUT_FILENO, buffer_data(&chunk), chunk.size)) >= 0)
        buffer_truncate(&chunk, 0);
    return n < 0 ? error_errno(error, (int) n, "cannot read %.700s", path) : 0;
}

static int fetch(Stream *daemon, Error *error) {
    Message order;

    int r = stream_receive(daemon, PATIENCE_USEC, &order);
    if (r < 0)
        return error_errno(error, r, "cannot get an order (only cordond runs this program)");

    const char *source = message_text(&order, FIELD_SOURCE) ?: "";
    if (!startswith(source, IMAGE_REGISTRY_PREFIX))
        return send_path(source, error);
    r = registry_download(source, DOWNLOAD, message_number(&order, FIELD_SIZE, 0), daemon, error);
    return r < 0 ? r : send_path(DOWNLOAD, error);
}

int main(void) {
    AUTO(stream_done) Stream daemon = stream_new(STDIN_FILENO, 64 * KIB, false);
    Error error;

    (void) signal(SIGPIPE, SIG_IGN);
    int r = fetch(&daemon, &error);

    /* The converter has given up, and knows why. */
    if (r == -EPIPE)
        return EXIT_SUCCESS;
    AUTO(draft_done) Draft answer = r < 0 ? draft_new_error(0, &error) : draft_new(MESSAGE_REPLY, 0);
    return stream_queue(&daemon, &answer, NULL, 0) < 0 || stream_flush_wait(&daemon, PATIENCE_USEC) < 0 ? EXIT_FAILURE
                                                                                                        : EXIT_SUCCESS;
}
