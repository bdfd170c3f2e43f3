#include "watch/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

/* The inode of the host's own. */
#define HOST_CGROUP_NAMESPACE 0xeffffffbU
#define PIN_PROGRAM "program-"
#define PIN_LINK "link-"
/* A directory, made when all else is there. */
#define PIN_COMPLETE "complete"

extern const unsigned char watch_bpf_o[];
extern const size_t watch_bpf_o_size;

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

Programs programs_new(void) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < watch_bpf_o_size; i++)
        hash = (hash ^ watch_bpf_o[i]) * UINT64_C(0x100000001b3);
    return (Programs){name_format(WATCHER_PINS "/%016" PRIx64, hash), .rings = -1, .tallies = -1};
}

static Name pin_path(const char *directory, const char *prefix, const char *name) {
    return name_format("%s/%s%s", directory, prefix, name);
}

static void remove_build(const char *directory) {
    AUTO(globfree) glob_t pins = {0};

    (void) rmdir(pin_path(directory, "", PIN_COMPLETE).text);
    (void) glob(pin_path(directory, "", "*").text, 0, NULL, &pins);
    for (size_t i = 0; i < pins.gl_pathc; i++)
        (void) unlink(pins.gl_pathv[i]);
    (void) rmdir(directory);
}

void programs_remove_unused(const Programs *kept) {
    AUTO(globfree) glob_t builds = {0};

    (void) glob(WATCHER_PINS "/*", 0, NULL, &builds);
    for (size_t i = 0; i < builds.gl_pathc; i++) {
        AUTO(globfree) glob_t tasks = {0};

        if (!(kept && streq(builds.gl_pathv[i], kept->directory.text)) &&
            glob(pin_path(builds.gl_pathv[i], WATCHER_PIN_TASK, "*").text, 0, NULL, &tasks) == GLOB_NOMATCH)
            remove_build(builds.gl_pathv[i]);
    }
}

PRINTF(2, 0) static int on_log(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int check_host(Error *error) {
    struct stat status;

    if (access(WATCHER_KERNEL_TYPES, R_OK) < 0)
        return error_errno(error, errno, "the kernel does not describe its types in " WATCHER_KERNEL_TYPES);
    if (stat("/proc/self/ns/cgroup", &status) == 0 && status.st_ino != HOST_CGROUP_NAMESPACE)
        return error_set(error, ERROR_FAILED, "tasks cannot be watched from inside a container");
    return 0;
}

static int attach(struct bpf_program *program, const char *directory, Error *error) {
    const char *name = bpf_program__name(program);

    AUTO(bpf_link__destroyp) struct bpf_link *link = bpf_program__attach(program);
    if (!link || bpf_link__pin(link, pin_path(directory, PIN_LINK, name).text) < 0 ||
        bpf_program__pin(program, pin_path(directory, PIN_PROGRAM, name).text) < 0)
        return error_errno(error, errno, "cannot attach a program to %s", bpf_program__section_name(program));
    return 0;
}

static int load(const char *directory, Error *error) {
    static const char *const maps[] = {WATCHER_PIN_RINGS, WATCHER_PIN_TALLIES};
    struct bpf_program *program;

    int r = check_host(error);
    if (r < 0)
        return r;
    if (mkdir(directory, 0700) < 0)
        return error_errno(error, errno, "cannot make a directory in " WATCHER_PINS);

    libbpf_set_print(on_log);
    AUTO(bpf_object__closep) struct bpf_object *object = bpf_object__open_mem(watch_bpf_o, watch_bpf_o_size, NULL);
    if (!object)
        return error_errno(error, errno, "cannot read the BPF programs");
    bpf_object__for_each_program(program, object) {
        const char *function = strchr(bpf_program__section_name(program), '/') + 1;

        if (!bpf_program__autoload(program) && bpf_program__set_attach_target(program, 0, function) == 0)
            (void) bpf_program__set_autoload(program, true);
    }
    r = bpf_object__load(object);
    if (r < 0)
        return error_errno(error, r, "the kernel does not take the BPF programs");

    for (size_t i = 0; i < ELEMENTSOF(maps); i++)
        if ((r = bpf_map__pin(bpf_object__find_map_by_name(object, maps[i]), pin_path(directory, "", maps[i]).text)) <
            0)
            return error_errno(error, r, "cannot pin a map in " WATCHER_PINS);
    bpf_object__for_each_program(program, object) if (bpf_program__autoload(program) &&
                                                      (r = attach(program, directory, error)) < 0) return r;
    if (mkdir(pin_path(directory, "", PIN_COMPLETE).text, 0700) < 0)
        return error_errno(error, errno, "cannot make a directory in " WATCHER_PINS);
    return 0;
}

void programs_close(Programs *programs) {
    programs->rings = fd_close(programs->rings);
    programs->tallies = fd_close(programs->tallies);
    while (programs->count > 0)
        fd_close(programs->fds[--programs->count]);
    programs->is_open = false;
}

static int open_pins(Programs *programs) {
    const char *directory = programs->directory.text;
    AUTO(globfree) glob_t pins = {0};
    int r;

    if ((r = programs->rings = bpf_obj_get(pin_path(directory, "", WATCHER_PIN_RINGS).text)) < 0 ||
        (r = programs->tallies = bpf_obj_get(pin_path(directory, "", WATCHER_PIN_TALLIES).text)) < 0)
        return r;
    (void) glob(pin_path(directory, PIN_PROGRAM, "*").text, 0, NULL, &pins);
    for (size_t i = 0; i < MIN(pins.gl_pathc, PROGRAMS_MAX) && r >= 0; i++)
        r = programs->fds[programs->count++] = bpf_obj_get(pins.gl_pathv[i]);
    return r;
}

int programs_open(Programs *programs, Error *error) {
    const char *directory = programs->directory.text;
    int r;

    if (programs->is_open)
        return 0;
    if (access(pin_path(directory, "", PIN_COMPLETE).text, F_OK) < 0) {
        remove_build(directory);
        r = load(directory, error);
        if (r < 0) {
            remove_build(directory);
            return r;
        }
    }

    r = open_pins(programs);
    if (r < 0) {
        programs_close(programs);
        return error_errno(error, r, "cannot open what is pinned in %s", directory);
    }
    programs->is_open = true;
    return 0;
}

uint64_t programs_count_skips(const Programs *programs) {
    uint64_t skips = 0;

    for (size_t i = 0; i < programs->count; i++) {
        struct bpf_prog_info info;

        memset(&info, 0, sizeof(info));
        if (bpf_obj_get_info_by_fd(programs->fds[i], &info, &(uint32_t){sizeof(info)}) == 0)
            skips += info.recursion_misses;
    }
    return skips;
}
