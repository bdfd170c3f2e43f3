#include "daemon/subject.h"

#include <fcntl.h>

#include "base/base64.h"
#include "base/fd.h"
#include "unit/layout.h"

static int append_array(sd_bus_message *reply, const char *type, Buffer *text) {
    const void *data;
    size_t size;
    int r;

    if ((r = sd_bus_message_enter_container(reply, 'v', type)) < 0 ||
        (r = sd_bus_message_read_array(reply, type[1], &data, &size)) < 0)
        return r;
    base64_encode(text, data, size);
    buffer_append_string(text, "\n");
    return sd_bus_message_exit_container(reply);
}

int subject_read(sd_bus_message *reply, uid_t *ret_uid, pid_t *ret_pid, char **ret_subject) {
    AUTO(buffer_done) Buffer text = {0};
    uint32_t uid = UINT32_MAX, pid = 0;
    bool has_groups = false;
    const char *key;

    int r = sd_bus_message_enter_container(reply, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(reply, 'e', "sv")) > 0 &&
           (r = sd_bus_message_read(reply, "s", &key)) >= 0) {
        if (streq(key, "UnixUserID") || streq(key, "ProcessID"))
            r = sd_bus_message_read(reply, "v", "u", streq(key, "ProcessID") ? &pid : &uid);
        else if (streq(key, "UnixGroupIDs") || streq(key, "LinuxSecurityLabel"))
            r = append_array(reply, streq(key, "UnixGroupIDs") ? "au" : "ay", &text);
        else
            r = sd_bus_message_skip(reply, "v");
        has_groups |= streq(key, "UnixGroupIDs");
        if (r >= 0)
            r = sd_bus_message_exit_container(reply);
    }
    if (r < 0 || uid == UINT32_MAX)
        return r < 0 ? r : -ENODATA;

    *ret_uid = uid;
    *ret_pid = (pid_t) pid;
    /* polkit is not asked about root. */
    bool is_whole = uid != 0 && has_groups && pid > 0 &&
                    file_read(AT_FDCWD, name_format("/proc/%u/cgroup", pid).text, &text, 16 * KIB) >= 0;
    *ret_subject = is_whole ? buffer_steal(&text) : NULL;
    return 0;
}
