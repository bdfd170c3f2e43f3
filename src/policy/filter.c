/* libseccomp cannot allow a call and refuse some of its arguments in one filter, so a policy becomes two: an allowlist
 * of calls, and a guard that allows all but certain arguments. The kernel runs both and takes the stricter answer. */

#include "policy/filter.h"

#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/conf.h"
#include "base/fd.h"
#include "base/library.h"
#include "base/strv.h"
#include "base/text.h"

#define PROGRAM_SIZE_MAX (32 * KIB)

/* clang-format off */
#define FUNCTIONS(X) \
    X(seccomp_arch_add) X(seccomp_arch_native) X(seccomp_arch_remove) X(seccomp_attr_set) X(seccomp_export_bpf) \
    X(seccomp_init) X(seccomp_release) X(seccomp_rule_add) X(seccomp_rule_add_array) X(seccomp_syscall_resolve_name) \
    X(seccomp_syscall_resolve_num_arch)
/* clang-format on */
LIBRARY(lib, "libseccomp.so.2", FUNCTIONS)

typedef struct Named {
    const char *name;
    int number;
} Named;
/* clang-format off */
#define NAMED(constant) {#constant, constant}
/* clang-format on */

static const Named errnos[] = {
    {"none", 0},   NAMED(EPERM),        NAMED(ENOSYS),          NAMED(ENOMEM),
    NAMED(EINVAL), NAMED(EAFNOSUPPORT), NAMED(EPROTONOSUPPORT), {0},
};

/* Those that could be of use to a process without capabilities. */
static const Named families[] = {
    NAMED(AF_UNIX), NAMED(AF_INET), NAMED(AF_INET6), NAMED(AF_NETLINK), NAMED(AF_PACKET), NAMED(AF_ALG),
    NAMED(AF_CAN),  NAMED(AF_TIPC), NAMED(AF_RDS),   NAMED(AF_VSOCK),   NAMED(AF_XDP),    {0},
};

typedef struct Compiler {
    scmp_filter_ctx allowlist, guard;
    scmp_filter_ctx narrow; /* a guard for the 32-bit ABI alone, if there is need */
    char *const *calls;
    uint64_t families; /* one bit each */
    bool has_allowlist, has_families;
    /* The section being read. */
    bool refusing, lifted;
    uint32_t refusal;
} Compiler;

static int look_up(const Named *table, const char *what, const char *name, Error *error) {
    Spelling spelling = {.wrong = name};

    for (; table->name; table++) {
        if (streq(table->name, name))
            return table->number;
        spelling_offer(&spelling, table->name);
    }
    return error_set(error, ERROR_INVALID_ARGUMENT, "unknown %s \"%.100s\"; the nearest valid one is %s", what, name,
                     spelling.nearest);
}

int filter_check_family(const char *word, Error *error) {
    return MIN(look_up(families, "address family", word, error), 0);
}

static int collect_set(const ConfLine *line, void *userdata, Error *error) {
    const char *set = startswith(line->section, "Refuse ");

    return !line->key && set && set[0] == '@' && strv_append(userdata, set) < 0 ? error_oom(error) : 0;
}

int filter_check_widening(const char *word, Error *error) {
    AUTO(strv_freep) char **valid = NULL;
    Spelling spelling = {.wrong = word};

    int r = lib_load(error);
    if (r < 0 || (word[0] != '@' && lib.seccomp_syscall_resolve_name(word) != __NR_SCMP_ERROR))
        return r;

    r = conf_parse("task.seccomp", task_seccomp, strlen(task_seccomp), collect_set, &valid, error);
    if (r < 0 || strv_contains(valid, word))
        return r;

    for (int number = 0; word[0] != '@' && number < 1024; number++) {
        AUTO_FREE char *name = lib.seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

        if (name && strv_append(&valid, name) < 0)
            return error_oom(error);
    }
    STRV_FOREACH (candidate, valid)
        spelling_offer(&spelling, *candidate);
    return error_set(error, ERROR_INVALID_ARGUMENT,
                     "unknown system call or set \"%.100s\"; the nearest valid one is %s", word, spelling.nearest);
}

/* 0 if there is none. */
static uint32_t narrow_architecture(void) {
    uint32_t native = lib.seccomp_arch_native();

    return native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : native == SCMP_ARCH_AARCH64 ? SCMP_ARCH_ARM : 0;
}

static scmp_filter_ctx context_new(uint32_t fallback) {
    uint32_t narrow = narrow_architecture();

    /* Any other ABI, such as x32, has no calls at all. */
    scmp_filter_ctx context = lib.seccomp_init(fallback);
    if (context && (lib.seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) < 0 ||
                    (narrow && lib.seccomp_arch_add(context, narrow) < 0))) {
        lib.seccomp_release(context);
        return NULL;
    }
    return context;
}

static void compiler_done(Compiler *compiler) {
    lib.seccomp_release(compiler->allowlist);
    lib.seccomp_release(compiler->guard);
    lib.seccomp_release(compiler->narrow);
}

static int add_call(Compiler *compiler, const char *name, bool allow, Error *error) {
    /* A call that this libseccomp does not know yet stays off the allowlist. */
    int number = lib.seccomp_syscall_resolve_name(name);
    if (number == __NR_SCMP_ERROR || (!allow && compiler->refusal == SCMP_ACT_ERRNO(ENOSYS)))
        return 0;

    int r = lib.seccomp_rule_add(compiler->allowlist, allow ? SCMP_ACT_ALLOW : compiler->refusal, number, 0);
    return r < 0 ? error_errno(error, r, "cannot add a rule for %s", name) : 0;
}

static int add_narrow_call(Compiler *compiler, const char *name, Error *error) {
    int r = 0;

    if (!narrow_architecture())
        return 0;
    if (!compiler->narrow) {
        compiler->narrow = lib.seccomp_init(SCMP_ACT_ALLOW);
        r = !compiler->narrow ? -ENOMEM
                              : lib.seccomp_attr_set(compiler->narrow, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
        if (r >= 0 && (r = lib.seccomp_arch_add(compiler->narrow, narrow_architecture())) >= 0)
            r = lib.seccomp_arch_remove(compiler->narrow, SCMP_ARCH_NATIVE);
    }
    if (r >= 0)
        r = lib.seccomp_rule_add(compiler->narrow, compiler->refusal, lib.seccomp_syscall_resolve_name(name), 0);
    return r < 0 ? error_errno(error, r, "cannot add a 32-bit rule for %s", name) : 0;
}

static int parse_condition(const char *text, struct scmp_arg_cmp *ret) {
    /* Most arguments are ints, whose upper half the kernel ignores and a caller can fill with anything. */
    uint64_t mask = UINT32_MAX;
    char *end;

    const char *p = startswith(text, "arg");
    if (!p || *p < '0' || *p > '5')
        return -EINVAL;
    unsigned argument = (unsigned) (*p++ - '0');
    if (*p == '&') {
        mask = strtoull(p + 1, &end, 0);
        if (mask == 0 || *end != '=')
            return -EINVAL;
        p = end;
    }
    if ((p[0] != '=' && p[0] != '!') || p[1] != '=')
        return -EINVAL;

    uint64_t value = strtoull(p + 2, &end, 0);
    if (end == p + 2 || *end || (p[0] == '=' && (value & ~mask)))
        return -EINVAL;
    *ret = p[0] == '=' ? SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value) : SCMP_CMP(argument, SCMP_CMP_NE, value);
    return 0;
}

static int add_guard(Compiler *compiler, char *const *words, Error *error) {
    struct scmp_arg_cmp conditions[6];
    unsigned count = 0;

    int number = words ? lib.seccomp_syscall_resolve_name(words[0]) : __NR_SCMP_ERROR;
    if (number == __NR_SCMP_ERROR)
        return error_set(error, ERROR_FAILED, "When= needs a known system call");
    STRV_FOREACH (word, words + 1)
        if (count == ELEMENTSOF(conditions) || parse_condition(*word, &conditions[count++]) < 0)
            return error_set(error, ERROR_FAILED, "bad condition \"%.100s\"", *word);

    int r = lib.seccomp_rule_add_array(compiler->guard, compiler->refusal, number, count, conditions);
    return r < 0 ? error_errno(error, r, "cannot add a rule for %s", words[0]) : 0;
}

static int add_families(Compiler *compiler, char *const *names, Error *error) {
    STRV_FOREACH (name, names) {
        int family = look_up(families, "address family", *name, error);
        if (family < 0)
            return family;
        compiler->families |= UINT64_C(1) << family;
    }
    return 0;
}

/* For i386, libseccomp turns each of these rules into a refusal of that whole socketcall() operation. They go in ahead
 * of the narrower When= rules, because it leaks those that a later rule makes redundant. */
static int guard_families(Compiler *compiler) {
    static const int calls[] = {SCMP_SYS(socket), SCMP_SYS(socketpair)};
    unsigned highest = 63 - (unsigned) __builtin_clzll(compiler->families | 1);
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(calls) && r >= 0; i++) {
        r = lib.seccomp_rule_add(compiler->guard, SCMP_ACT_ERRNO(EAFNOSUPPORT), calls[i], 1,
                                 SCMP_A0(SCMP_CMP_GT, highest));
        for (unsigned family = 0; family <= highest && r >= 0; family++)
            if (!(compiler->families >> family & 1))
                r = lib.seccomp_rule_add(compiler->guard, SCMP_ACT_ERRNO(EAFNOSUPPORT), calls[i], 1,
                                         SCMP_A0(SCMP_CMP_EQ, family));
    }
    return r;
}

static int on_line(const ConfLine *line, void *userdata, Error *error) {
    AUTO(strv_freep) char **words = NULL;
    Compiler *compiler = userdata;
    int r = 0;

    if (!line->key) {
        const char *set = startswith(line->section, "Refuse ");
        if (!set && !streq(line->section, "Allow"))
            return error_set(error, ERROR_FAILED, "unknown section [%.100s]", line->section);
        compiler->has_allowlist |= !set;
        compiler->refusing = set;
        compiler->lifted = set && strv_contains(compiler->calls, set);
        compiler->refusal = SCMP_ACT_ERRNO(EPERM);
        return 0;
    }

    if (strv_append_words(&words, line->value) < 0)
        return error_oom(error);
    if (streq(line->key, "Calls")) {
        STRV_FOREACH (word, words)
            if (r >= 0 && !strv_contains(compiler->calls, *word))
                r = add_call(compiler, *word, !compiler->refusing || compiler->lifted, error);
        return r;
    }
    if (streq(line->key, "Calls32") && compiler->refusing) {
        STRV_FOREACH (word, words)
            if (r >= 0 && !compiler->lifted)
                r = add_narrow_call(compiler, *word, error);
        return r;
    }
    if (streq(line->key, "Families") && !compiler->refusing) {
        if (compiler->has_families)
            return error_set(error, ERROR_FAILED, "Families= comes only once");
        compiler->has_families = true;
        r = add_families(compiler, words, error);
        if (r >= 0 && (r = guard_families(compiler)) < 0)
            return error_errno(error, r, "cannot add the rules for socket families");
        return r;
    }
    if (streq(line->key, "When") && compiler->refusing)
        return compiler->lifted ? 0 : add_guard(compiler, words, error);
    if (streq(line->key, "Errno") && compiler->refusing) {
        r = look_up(errnos, "errno", line->value, error);
        compiler->refusal = SCMP_ACT_ERRNO((unsigned) r);
        return MIN(r, 0);
    }
    return error_set(error, ERROR_FAILED, "unknown key \"%.100s\"", line->key);
}

static int export_program(scmp_filter_ctx context, Draft *draft, Field field) {
    AUTO(buffer_done) Buffer program = {0};

    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;

    int r = lib.seccomp_export_bpf(context, fd);
    if (r >= 0)
        r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(fd, &program, PROGRAM_SIZE_MAX);
    if (r >= 0)
        draft_bytes(draft, field, buffer_data(&program), program.size);
    return r;
}

int filter_compile(const char *policy, char *const *calls, char *const *extra_families, Draft *draft, Field field,
                   Error *error) {
    int r = lib_load(error);
    if (r < 0)
        return r;

    AUTO(compiler_done)
    Compiler compiler = {context_new(SCMP_ACT_ERRNO(ENOSYS)), context_new(SCMP_ACT_ALLOW), .calls = calls};
    if (!compiler.allowlist || !compiler.guard)
        return error_set(error, ERROR_FAILED, "libseccomp cannot make a filter");

    r = add_families(&compiler, extra_families, error);
    if (r >= 0)
        r = conf_parse("seccomp policy", policy, strlen(policy), on_line, &compiler, error);
    STRV_FOREACH (call, calls)
        if (r >= 0)
            r = add_call(&compiler, *call, true, error);
    if (r < 0)
        return r;

    /* The guard goes first: the allowlist may be the end of seccomp() itself. */
    r = export_program(compiler.guard, draft, field);
    if (r >= 0 && compiler.narrow)
        r = export_program(compiler.narrow, draft, field);
    if (r >= 0 && compiler.has_allowlist)
        r = export_program(compiler.allowlist, draft, field);
    return r < 0 ? error_errno(error, r, "cannot compile the seccomp policy") : 0;
}
