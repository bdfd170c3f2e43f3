/* Preloaded into the programs in gVisor's sandbox. Debian 12's gVisor refuses AT_NO_AUTOMOUNT, which ls and stat pass
 * with every call. It has no automounts, so the flag can go. Debian 13's answers EBADF for the attributes of a
 * symbolic link, which ls reports. Nothing depends on this for safety. */

#include <errno.h>
#include <linux/fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>

/* Not from libc's headers, which would bind the names below to its own types. */
long syscall(long number, ...);
int statx(int directory, const char *path, int flags, unsigned mask, void *ret);
int fstatat(int directory, const char *path, void *ret, int flags);
int fstatat64(int directory, const char *path, void *ret, int flags) __attribute__((alias("fstatat")));
long lgetxattr(const char *path, const char *name, void *ret, size_t size);
long llistxattr(const char *path, char *ret, size_t size);

int statx(int directory, const char *path, int flags, unsigned mask, void *ret) {
    return (int) syscall(SYS_statx, directory, path, flags & ~AT_NO_AUTOMOUNT, mask, ret);
}

int fstatat(int directory, const char *path, void *ret, int flags) {
    return (int) syscall(SYS_newfstatat, directory, path, ret, flags & ~AT_NO_AUTOMOUNT);
}

static long as_unsupported(long result) {
    if (result < 0 && errno == EBADF)
        errno = ENOTSUP;
    return result;
}

long lgetxattr(const char *path, const char *name, void *ret, size_t size) {
    return as_unsupported(syscall(SYS_lgetxattr, path, name, ret, size));
}

long llistxattr(const char *path, char *ret, size_t size) {
    return as_unsupported(syscall(SYS_llistxattr, path, ret, size));
}
