#include "setup/etc.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/mounts.h"
#include "setup/network.h"
#include "setup/root.h"
#include "unit/image.h"
#include "wire/job.h"

#define ETC STAGE_TASK "/etc"
#define BELOW STAGE_BELOW "/etc"
#define HOST_ETC "host-etc"
#define NOBODY "nobody:x:65534:65534:nobody:/:/usr/sbin/nologin\n"
#define NOBODYS_GROUP "nogroup:x:65534:\n"

extern const char host_etc_list[];

PRINTF(3, 4) static int generate(Error *error, const char *path, const char *format, ...) {
    AUTO(buffer_done) Buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    int r = text.failed ? -ENOMEM : file_create(AT_FDCWD, path, 0644, buffer_data(&text), text.size);
    if (r == -ENOENT && (r = file_make_parents(AT_FDCWD, path, 0755)) >= 0)
        r = file_create(AT_FDCWD, path, 0644, buffer_data(&text), text.size);
    return r < 0 ? error_errno(error, r, "cannot write %s", path) : 0;
}

/* Only root is among the users of an image. Anyone else needs our files in place of its own. */
static int generate_users(const Message *spec, User user, Error *error) {
    const char *shell = image_is_on_host(spec) && access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    int r;

    if (message_flag(spec, FIELD_AS_ROOT)) {
        if ((r = generate(error, BELOW "/passwd", "root:x:0:0:root:" TASK_ROOT_HOME ":%s\n" NOBODY, shell)) < 0 ||
            (r = generate(error, BELOW "/group", "root:x:0:\n" NOBODYS_GROUP)) < 0)
            return r;
        return generate(error, STAGE_TASK TASK_APT_CONFIG, "APT::Sandbox::User \"root\";\n");
    }

    r = generate(error, ETC "/passwd",
                 "root:x:0:0:root:/:/usr/sbin/nologin\n" TASK_USER ":x:%u:%u:cordon task:" TASK_HOME ":%s\n" NOBODY,
                 user.uid, user.gid, shell);
    return r < 0 ? r : generate(error, ETC "/group", "root:x:0:\n" TASK_USER ":x:%u:\n" NOBODYS_GROUP, user.gid);
}

static int generate_all(const Message *spec, User user, Error *error) {
    const char *id = message_text(spec, FIELD_TASK), *fallback = image_is_overlaid(spec) ? BELOW : ETC;
    sd_id128_t machine;

    int r = sd_id128_randomize(&machine);
    if (r < 0)
        return error_errno(error, r, "cannot make a machine ID");
    if (mkdir(ETC, 0755) < 0 || symlink("../proc/self/mounts", ETC "/mtab") < 0)
        return error_errno(error, errno, "cannot make /etc");

    if ((r = generate_users(spec, user, error)) < 0 || (r = generate(error, ETC "/hostname", "%s\n", id)) < 0 ||
        (r = generate(error, ETC "/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", id)) < 0 ||
        (r = generate(error, ETC "/machine-id", SD_ID128_FORMAT_STR "\n", SD_ID128_FORMAT_VAL(machine))) < 0 ||
        (r = generate(error, ETC "/resolv.conf", "%s", NETWORK_RESOLV_CONF)) < 0 ||
        (r = generate(error, name_format("%s/host.conf", fallback).text, "multi on\n")) < 0)
        return r;
    return generate(error, name_format("%s/nsswitch.conf", fallback).text,
                    "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n");
}

static int show(const char *source, Error *error) {
    char target[PATH_MAX], link[PATH_MAX] = "";

    snprintf(target, sizeof(target), ETC "%s", source + strlen(HOST_ETC));
    if (readlink(source, link, sizeof(link) - 1) < 0)
        return mounts_bind(source, target, 0, error);

    int r = file_make_parents(AT_FDCWD, target, 0755);
    if (r >= 0 && symlink(link, target) < 0)
        r = -errno;
    return r < 0 ? error_errno(error, r, "cannot make %s", target) : 0;
}

static int show_matches(const char *line, size_t length, Error *error) {
    char pattern[PATH_MAX];
    glob_t matches = {0};

    snprintf(pattern, sizeof(pattern), HOST_ETC "/%.*s", (int) length, line);
    int r = glob(pattern, GLOB_NOSORT, NULL, &matches) == GLOB_NOSPACE ? error_oom(error) : 0;
    for (size_t i = 0; i < matches.gl_pathc && r >= 0; i++)
        r = show(matches.gl_pathv[i], error);
    globfree(&matches);
    return r;
}

int etc_build(const Message *spec, User user, Error *error) {
    int r = generate_all(spec, user, error);
    if (r < 0 || !image_is_on_host(spec))
        return r;

    /* Binding from one overlay makes them all read-only, and keeps any socket among them out of reach. */
    r = mounts_overlay("/etc", HOST_ETC, STAGE_EMPTY, error);
    for (const char *line = host_etc_list; *line && r >= 0;) {
        size_t length = strcspn(line, "\n");

        if (length > 0 && line[0] != '#')
            r = show_matches(line, length, error);
        line += length + (line[length] == '\n');
    }
    return r;
}
