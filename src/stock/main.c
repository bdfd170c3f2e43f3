/* cordon-stock writes the initramfs and the catalog of the host's /usr that all microVMs start from. cordon-setup runs
 * it as the user of a task that has not started, so it can read only what anyone may. */

#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "machine/catalog.h"
#include "machine/plan.h"
#include "stock/initramfs.h"

static int run(const char *modules, Error *error) {
    static const char *const names[] = {"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", NULL};
    static const char *const mount_points[] = {"dev", "files", "proc", "run", "sys", "var", NULL};

    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(error, errno, "cannot open /");
    return initramfs_write(STOCK_FD_INITRAMFS, modules, error)
               ?: catalog_write(STOCK_FD_SYSTEM, root, (char *const *) names, (char *const *) mount_points, error);
}

int main(int argc, char **argv) {
    Error error = {ERROR_FAILED, "only cordon-setup runs this program"};

    if (argc == 2 && run(argv[1], &error) >= 0)
        return EXIT_SUCCESS;
    dprintf(STOCK_FD_LOG, "%s\n", error.message);
    return EXIT_FAILURE;
}
