#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/strv.h"
#include "daemon/pool.h"
#include "daemon/vault.h"
#include "policy/profile.h"
#include "unit/image.h"

/* A standby has bound parts of /etc, and its overlay has cached what it has seen of /usr. */
static const char *const host_paths[] = {
    "/var/lib/dpkg/status",  "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/pacman/local", "/etc/ld.so.cache",
    "/etc/ssl/certs",        "/etc/localtime",
    "/etc/alternatives",     "/usr/bin",
    "/usr/local/bin",        CORDON_LIBEXEC_DIR,
};

PRINTF(2, 3) static void add_file(uint64_t *stamp, const char *format, ...) {
    struct stat status = {0};
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);

    (void) stat(path, &status);
    const uint64_t parts[] = {status.st_ino, (uint64_t) status.st_size, (uint64_t) status.st_ctim.tv_sec,
                              (uint64_t) status.st_ctim.tv_nsec};
    for (size_t i = 0; i < ELEMENTSOF(parts); i++)
        *stamp = (*stamp ^ parts[i]) * UINT64_C(0x100000001b3);
}

static void add_profile(uint64_t *stamp, const char *directory, const char *name) {
    AUTO(strv_freep) char **drop_ins = NULL;
    char path[PATH_MAX];

    add_file(stamp, "%s/%s.conf", directory, name);
    snprintf(path, sizeof(path), "%s/%s.conf.d", directory, name);
    (void) directory_list(path, &drop_ins);
    STRV_FOREACH (drop_in, drop_ins)
        add_file(stamp, "%s/%s", path, *drop_in);
}

int pool_find_profiles(Pool *pool) {
    AUTO(profile_freep) Profile *profile = NULL;

    int r = profile_load(profile_directories, message_text(&pool->shape, FIELD_PROFILE), &profile, &(Error){0});
    if (r < 0)
        return r;
    STRV_FOREACH (file, profile->files) {
        const char *base = strrchr(*file, '/') + 1;
        AUTO_FREE char *name = strndup(base, strlen(base) - strlen(".conf"));

        if (!name || (!strstr(*file, ".conf.d/") && strv_append(&pool->profiles, name) < 0))
            return -ENOMEM;
    }
    return 0;
}

uint64_t pool_stamp(const Pool *pool) {
    const Message *shape = &pool->shape;
    uint64_t stamp = 1;

    for (const char *const *directory = profile_directories; *directory; directory++)
        STRV_FOREACH (name, pool->profiles)
            add_profile(&stamp, *directory, *name);
    for (size_t i = 0; i < ELEMENTSOF(host_paths); i++)
        add_file(&stamp, "%s", host_paths[i]);
    FIELD_FOREACH (value, shape)
        if (value.field == FIELD_IMAGE && !streq(value.data, IMAGE_HOST))
            add_file(&stamp, IMAGE_NAMES "/%s", value.data);
        else if (value.field == FIELD_GRANT_CREDENTIAL)
            add_file(&stamp, "%s", vault_path(value.data).text);
    return stamp;
}
