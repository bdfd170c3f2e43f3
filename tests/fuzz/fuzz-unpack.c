#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "tar.h"
#include "tree/tree.h"

static int check_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    require(type == FTW_NS || ((S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode)) &&
                               !(status->st_mode & (S_ISUID | S_ISGID))));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer archive = {0};
    char top[] = "/tmp/cordon-fuzz-XXXXXX";
    struct stat victim;
    Error error;

    buffer_append(&archive, data, size);
    mend_checksums((char *) buffer_data(&archive), archive.size);
    AUTO_CLOSE int in = memfd_create("archive", MFD_CLOEXEC);
    require(fd_write_all(in, buffer_data(&archive), archive.size) == 0 && lseek(in, 0, SEEK_SET) == 0);

    require(mkdtemp(top));
    AUTO_CLOSE int outside = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(file_create(outside, "victim", 0600, "", 0) == 0 && mkdirat(outside, "d", 0700) == 0 &&
            symlinkat("..", outside, "d/up") == 0);
    AUTO_CLOSE int inside = openat(outside, "d", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    (void) tree_unpack(in, inside, &error);

    (void) nftw(top, check_entry, 16, FTW_PHYS);
    require(fstatat(outside, "victim", &victim, AT_SYMLINK_NOFOLLOW) == 0 && victim.st_mode == (S_IFREG | 0600) &&
            victim.st_size == 0 && victim.st_nlink == 1);
    require(tree_remove(outside, "d", &error) == 0 && unlinkat(outside, "victim", 0) == 0 && rmdir(top) == 0);
    return 0;
}
