#include "setup/stock.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "machine/plan.h"
#include "setup/program.h"
#include "unit/layout.h"

#define MODULES "/usr/lib/modules"
/* Less than cordond waits, so that the caller learns what took so long. */
#define BUILD_PATIENCE_SEC 90

typedef struct Kernel {
    Name image, modules;
} Kernel;

static bool find_release(const char *release, Kernel *ret) {
    const Name images[] = {name_format("/boot/vmlinuz-%s", release), name_format(MODULES "/%s/vmlinuz", release)};

    for (size_t i = 0; i < ELEMENTSOF(images); i++)
        if (access(images[i].text, F_OK) == 0 &&
            access(name_format(MODULES "/%s/modules.dep", release).text, F_OK) == 0) {
            *ret = (Kernel){images[i], name_format(MODULES "/%s", release)};
            return true;
        }
    return false;
}

/* The one that the host runs; or if that has been removed, the newest. */
static int find_kernel(Kernel *ret, Error *error) {
    AUTO(globfree) glob_t installed = {0};
    const char *newest = "";
    struct utsname host;

    if (uname(&host) == 0 && find_release(host.release, ret))
        return 0;
    (void) glob(MODULES "/*", 0, NULL, &installed);
    for (size_t i = 0; i < installed.gl_pathc; i++) {
        const char *release = installed.gl_pathv[i] + strlen(MODULES "/");

        if (strverscmp(release, newest) > 0 && find_release(release, ret))
            newest = release;
    }
    if (!newest[0])
        return error_set(error, ERROR_START_FAILED,
                         "Isolation=microvm needs a kernel in /boot: install the package linux-image-cloud-amd64");
    return 0;
}

/* Changes when packages do, cordon, or the places where software is installed by hand. */
static Name stamp_of(const Kernel *kernel) {
    const char *const patterns[] = {"/var/lib/dpkg/status",
                                    "/var/lib/rpm/rpmdb.sqlite",
                                    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
                                    "/var/lib/pacman/local",
                                    "/usr/*",
                                    "/usr/local/*",
                                    "/usr/local/*/*",
                                    "/usr/local/lib*/*/*-packages",
                                    (CORDON_LIBEXEC_DIR "/*"),
                                    kernel->image.text};
    uint64_t hash = 0;

    for (size_t i = 0; i < ELEMENTSOF(patterns); i++) {
        AUTO(globfree) glob_t found = {0};
        struct stat status;

        (void) glob(patterns[i], 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            if (lstat(found.gl_pathv[j], &status) == 0)
                hash = (hash ^ ((uint64_t) status.st_ctim.tv_sec * 1000000000 + (uint64_t) status.st_ctim.tv_nsec)) *
                           UINT64_C(0x100000001b3) +
                       status.st_ino;
    }
    return name_format("%016" PRIx64 " %s\n", hash, kernel->image.text);
}

static bool is_current(int directory, const char *stamp) {
    static const char *const files[] = {STOCK_KERNEL, STOCK_INITRAMFS, STOCK_SYSTEM};
    AUTO(buffer_done) Buffer stored = {0};
    struct stat mark;

    for (size_t i = 0; i < ELEMENTSOF(files); i++)
        if (faccessat(directory, files[i], F_OK, 0) < 0)
            return false;
    return file_read(directory, STOCK_STAMP, &stored, KIB) >= 0 && streq(buffer_data(&stored), stamp) &&
           fstatat(directory, STOCK_MARK, &mark, 0) == 0 && mark.st_size == 0;
}

/* Running tasks keep the old one. */
static int open_anew(int directory, const char *name, Error *error) {
    (void) unlinkat(directory, name, 0);

    int fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 ? error_errno(error, errno, "cannot write to " STOCK_DIR) : fd;
}

/* On some systems only root may read it. */
static int copy_kernel(const Kernel *kernel, int copy, Error *error) {
    ssize_t n = -1;

    AUTO_CLOSE int image = open(kernel->image.text, O_RDONLY | O_CLOEXEC);
    while (image >= 0 && (n = sendfile(copy, image, NULL, GIB)) > 0)
        continue;
    return n < 0 ? error_errno(error, errno, "cannot copy %s", kernel->image.text) : 0;
}

static int run_stock(const Kernel *kernel, int initramfs, int system, User user, Error *error) {
    AUTO(buffer_done) Buffer said = {0};
    int pair[2], status;

    AUTO_CLOSE int program = program_open(CORDON_LIBEXEC_DIR "/cordon-stock", error);
    if (program < 0)
        return program;
    pid_t pid = pipe2(pair, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(error, errno, "cannot run cordon-stock");
    if (pid == 0) {
        alarm(BUILD_PATIENCE_SEC);
        if (privilege_drop(user, error) >= 0)
            (void) program_become(program, (const char *[]){"cordon-stock", kernel->modules.text, NULL},
                                  (int[]){initramfs, system, pair[1]}, STOCK_FD_COUNT, error);
        _exit(EXIT_FAILURE);
    }

    fd_close(pair[1]);
    (void) fd_read_all(pair[0], &said, sizeof(error->message));
    fd_close(pair[0]);
    if (waitpid(pid, &status, 0) < 0)
        return error_errno(error, errno, "cannot wait for cordon-stock");
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return error_set(error, ERROR_START_FAILED, "listing /usr took more than %d s; try again", BUILD_PATIENCE_SEC);
    if (status != 0)
        return error_set(error, ERROR_START_FAILED, "%.*s", (int) strcspn(said.memory ?: "cordon-stock failed", "\n"),
                         said.memory ?: "cordon-stock failed");
    return 0;
}

/* The stamp goes first and comes last, so that a set that is not whole is never used. */
static int rebuild(int directory, const Kernel *kernel, const char *stamp, User user, Error *error) {
    AUTO_CLOSE int stamped = -1, image = -1, initramfs = -1, system = -1;
    int r;

    if ((r = stamped = open_anew(directory, STOCK_STAMP, error)) < 0 ||
        (r = image = open_anew(directory, STOCK_KERNEL, error)) < 0 ||
        (r = initramfs = open_anew(directory, STOCK_INITRAMFS, error)) < 0 ||
        (r = system = open_anew(directory, STOCK_SYSTEM, error)) < 0 || (r = copy_kernel(kernel, image, error)) < 0 ||
        (r = run_stock(kernel, initramfs, system, user, error)) < 0)
        return r;
    (void) unlinkat(directory, STOCK_MARK, 0);
    r = fsync(image) < 0 || fsync(initramfs) < 0 || fsync(system) < 0 ? -errno
                                                                      : file_create(directory, STOCK_MARK, 0600, "", 0) ?: fd_write_all(stamped, stamp, strlen(stamp));
    return r < 0 ? error_errno(error, r, "cannot write to " STOCK_DIR) : 0;
}

int stock_open(User user, Error *error) {
    Kernel kernel;

    int r = find_kernel(&kernel, error);
    if (r < 0)
        return r;

    (void) file_make_parents(AT_FDCWD, STOCK_DIR "/-", 0700);
    AUTO_CLOSE int directory = open(STOCK_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX) < 0)
        return error_errno(error, errno, "cannot open " STOCK_DIR);

    Name stamp = stamp_of(&kernel);
    if (!is_current(directory, stamp.text) && (r = rebuild(directory, &kernel, stamp.text, user, error)) < 0) {
        error_prefix(error, "cannot prepare the microVM's image");
        return r;
    }
    return TAKE_FD(directory);
}
