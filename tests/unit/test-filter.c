/* Loads the compiled policies in a child, and asks the kernel what they make of each call. Below them lies a filter
 * that answers every probe with ALLOWED. Of two errors the newer filter's wins, so that answer means that the policy
 * let the call through, and no probe is ever carried out. */

#include "unit.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/strv.h"
#include "policy/filter.h"
#include "wire/confine.h"

#define ALLOWED 4000
#define PROBE_MARK 0x70726f62 /* in the fifth argument */
#define HIGH (UINT64_C(1) << 32)

typedef struct Probe {
    const char *call;
    int answer;
    uint64_t arguments[3];
} Probe;

#define PROBES(...) (const Probe[]){__VA_ARGS__}, ELEMENTSOF(((const Probe[]){__VA_ARGS__}))

static const uint32_t abis[] = {
    SCMP_ARCH_NATIVE,
#ifdef __x86_64__
    SCMP_ARCH_X86,
#endif
};

static int number_of(uint32_t abi, const char *call) {
    /* For these libseccomp gives i386's multiplexer. Their own numbers are consecutive. */
    static const char *const direct[] = {"socket", "socketpair", "bind", "connect"};

    for (size_t i = 0; abi == SCMP_ARCH_X86 && i < ELEMENTSOF(direct); i++)
        if (streq(call, direct[i]))
            return 359 + (int) i;
    return call[0] == '#' ? (int) strtol(call + 1, NULL, 0) : seccomp_syscall_resolve_name_arch(abi, call);
}

static int ask(uint32_t abi, long number, const uint64_t *a) {
#ifdef __x86_64__
    if (abi == SCMP_ARCH_X86) {
        __asm__ volatile("int $0x80"
                         : "+a"(number)
                         : "b"(a[0]), "c"(a[1]), "d"(a[2]), "D"(PROBE_MARK)
                         : "r8", "r9", "r10", "r11", "memory");
        return -(int) number;
    }
#endif
    return syscall(number, a[0], a[1], a[2], 0L, (long) PROBE_MARK) < 0 ? errno : 0;
}

static bool load_floor(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[4])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROBE_MARK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ALLOWED),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ELEMENTSOF(code), code}, 0, 0) == 0;
}

static void assert_answers_in(uint32_t abi, Draft *draft, const Probe *probes, size_t count) {
    int numbers[256], status;
    Message message;

    assert_int_equal(draft_seal(draft, 0), 0);
    assert_true(message_parse(buffer_data(&draft->buffer), draft->buffer.size, MIB, &message) > 0);
    for (size_t i = 0; i < count; i++)
        if ((numbers[i] = number_of(abi, probes[i].call)) < 0)
            fail_msg("there is no call %s", probes[i].call);

    int *answers = mmap(NULL, sizeof(numbers), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = fork();
    if (pid == 0) {
        bool loaded = load_floor() && confine_from_message(&message, FIELD_TASK_FILTER) == 0;

        for (size_t i = 0; loaded && i < count; i++)
            answers[i] = ask(abi, numbers[i], probes[i].arguments);
        /* Not _exit(), before which ASan makes calls of its own. */
        syscall(SYS_exit_group, !loaded);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);

    for (size_t i = 0; i < count; i++)
        if (answers[i] != probes[i].answer)
            fail_msg("probe %zu, %s in ABI %#x, gave %d, not %d", i, probes[i].call, abi, answers[i], probes[i].answer);
    munmap(answers, sizeof(numbers));
}

static void assert_answers(Draft *draft, const Probe *probes, size_t count) {
    for (size_t i = 0; i < ELEMENTSOF(abis); i++)
        assert_answers_in(abis[i], draft, probes, count);
}

static void compile(Draft *draft, const char *policy, const char *calls, const char *families) {
    AUTO(strv_freep) char **call_list = NULL, **family_list = NULL;
    Error error;

    assert_int_equal(strv_append_words(&call_list, calls), 0);
    assert_int_equal(strv_append_words(&family_list, families), 0);
    if (filter_compile(policy, call_list, family_list, draft, FIELD_TASK_FILTER, &error) < 0)
        fail_msg("%s", error.message);
}

/* The filters that a command runs under, with a profile's widening. */
static Draft command_filters(const char *calls, const char *families) {
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    compile(&draft, task_seccomp, calls, families);
    compile(&draft, command_seccomp, "", "");
    return draft;
}

static void ordinary_calls_are_allowed(void **state) {
    AUTO(draft_done) Draft draft = command_filters("", "");

    assert_answers(&draft, PROBES({"openat2", ALLOWED}, {"execve", ALLOWED}, {"ptrace", ALLOWED}, {"connect", ALLOWED},
                                  {"clone", ALLOWED, {CLONE_VM | SIGCHLD}}, {"unshare", ALLOWED, {CLONE_FS}},
                                  {"ioctl", ALLOWED, {0, TIOCGWINSZ}}, {"socket", ALLOWED, {AF_UNIX, SOCK_SEQPACKET}},
                                  {"socket", ALLOWED, {AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP}},
                                  {"socket", ALLOWED, {AF_INET6, SOCK_DGRAM, IPPROTO_UDP}},
                                  {"socket", ALLOWED, {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE}},
                                  {"socketpair", ALLOWED, {AF_UNIX, SOCK_STREAM}}));
}

static void dangerous_calls_get_an_errno_to_fall_back_on(void **state) {
    AUTO(draft_done) Draft draft = command_filters("", "");

    assert_answers(&draft,
                   PROBES({"clone", EPERM, {CLONE_NEWUSER | SIGCHLD}}, {"unshare", EPERM, {CLONE_NEWUSER | CLONE_FS}},
                          {"clone3", ENOSYS}, {"setns", EPERM}, {"mount", EPERM}, {"bpf", EPERM},
                          {"perf_event_open", EPERM}, {"userfaultfd", EPERM}, {"init_module", EPERM},
                          {"io_uring_setup", ENOSYS}, {"keyctl", ENOSYS}, {"add_key", ENOSYS}, {"pidfd_getfd", ENOSYS},
                          {"ioctl", EPERM, {0, TIOCSTI}}, {"ioctl", EPERM, {0, TIOCLINUX}}, {"#1000", ENOSYS}));
}

static void no_blocks_are_moved_between_files_behind_the_watchers_back(void **state) {
    AUTO(draft_done) Draft draft = command_filters("", "");
    const uint64_t move_extents = _IOWR('f', 15, uint64_t[5]);

    assert_answers(&draft, PROBES({"ioctl", EINVAL, {0, move_extents}}, {"ioctl", EINVAL, {0, HIGH | move_extents}},
                                  {"ioctl", ALLOWED, {0, FIONREAD}}));
}

static void the_upper_half_of_an_argument_hides_nothing(void **state) {
    AUTO(draft_done) Draft draft = command_filters("", "");

    assert_answers(&draft, PROBES({"ioctl", EPERM, {0, HIGH | TIOCSTI}}, {"clone", EPERM, {HIGH | CLONE_NEWUSER}},
                                  {"socket", EAFNOSUPPORT, {HIGH | AF_VSOCK, SOCK_STREAM}},
                                  {"socket", EAFNOSUPPORT, {HIGH | AF_AX25, SOCK_STREAM}},
                                  {"socket", EAFNOSUPPORT, {HIGH | AF_NETLINK, SOCK_RAW, NETLINK_AUDIT}},
                                  {"socket", EAFNOSUPPORT, {AF_INET, SOCK_STREAM, HIGH | IPPROTO_SCTP}},
                                  {"prlimit64", EPERM, {HIGH | 1}}, {"prlimit64", 0, {0, HIGH | RLIMIT_CORE, 8}}));
}

static void assert_families(const char *extra, uint64_t allowed) {
    AUTO(draft_done) Draft draft = command_filters("", extra);
    Probe probes[64];

    for (unsigned family = 0; family < ELEMENTSOF(probes); family++)
        probes[family] = (Probe){"socket", allowed >> family & 1 ? ALLOWED : EAFNOSUPPORT, {family, SOCK_DGRAM}};
    assert_answers(&draft, probes, ELEMENTSOF(probes));
}

static void four_socket_families_are_open_and_a_profile_can_add_one(void **state) {
    uint64_t shipped = 1 << AF_UNIX | 1 << AF_INET | 1 << AF_INET6 | 1 << AF_NETLINK;

    assert_families("", shipped);
    assert_families("AF_ALG", shipped | UINT64_C(1) << AF_ALG);
}

static void no_socket_call_loads_a_rare_protocol(void **state) {
    AUTO(draft_done) Draft draft = command_filters("", "");

    assert_answers(&draft, PROBES({"socket", EAFNOSUPPORT, {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER}},
                                  {"socket", EAFNOSUPPORT, {AF_INET, SOCK_STREAM, IPPROTO_SCTP}},
                                  {"socket", EAFNOSUPPORT, {AF_INET6, SOCK_SEQPACKET | SOCK_NONBLOCK}},
                                  {"socket", EAFNOSUPPORT, {AF_INET, SOCK_DCCP}},
                                  {"socket", EAFNOSUPPORT, {AF_INET, SOCK_PACKET}},
                                  {"socketpair", EAFNOSUPPORT, {AF_TIPC, SOCK_STREAM}},
                                  {"socketpair", EAFNOSUPPORT, {AF_INET, SOCK_STREAM, IPPROTO_SCTP}},
                                  {"socketpair", EAFNOSUPPORT, {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER}}));
}

static void commands_cannot_touch_init_or_turn_core_dumps_on(void **state) {
    AUTO(draft_done) Draft draft = command_filters("clone3 prlimit64", ""), init = draft_new(MESSAGE_SPEC, 0);

    assert_answers(&draft, PROBES({"clone3", ENOSYS}, {"prlimit64", EPERM, {1, RLIMIT_NOFILE, 8}},
                                  {"prlimit64", ALLOWED, {0, RLIMIT_NOFILE, 8}},
                                  {"prlimit64", ALLOWED, {0, RLIMIT_CORE, 0}}, {"prlimit64", 0, {0, RLIMIT_CORE, 8}},
                                  {"prlimit64", 0, {7, RLIMIT_CORE, 8}}, {"setrlimit", 0, {RLIMIT_CORE, 8}},
                                  {"setrlimit", ALLOWED, {RLIMIT_STACK, 8}}, {"sched_setaffinity", EPERM, {1}},
                                  {"sched_setaffinity", ALLOWED, {0}}, {"setpriority", EPERM, {PRIO_PROCESS, 1}},
                                  {"setpriority", EPERM, {PRIO_USER, 0}}, {"setpriority", ALLOWED, {PRIO_PROCESS, 0}}));
    /* A pointer whose lower half is zero is still a pointer. */
    assert_answers_in(SCMP_ARCH_NATIVE, &draft, PROBES({"prlimit64", 0, {0, RLIMIT_CORE, HIGH}}));

    compile(&init, task_seccomp, "", "");
    assert_answers(&init, PROBES({"clone3", ALLOWED}, {"prlimit64", ALLOWED, {1, RLIMIT_NOFILE, 8}}));
}

static void a_profile_lifts_what_it_names_and_no_more(void **state) {
    AUTO(draft_done) Draft draft = command_filters("@user-namespaces @io-uring bpf kcmp ioctl", "");

    assert_answers(&draft, PROBES({"unshare", ALLOWED, {CLONE_NEWUSER}}, {"mount", ALLOWED}, {"bpf", ALLOWED},
                                  {"io_uring_setup", ALLOWED}, {"kcmp", ALLOWED}, {"perf_event_open", EPERM},
                                  {"keyctl", ENOSYS}, {"ioctl", EPERM, {0, TIOCSTI}}));
}

static void no_other_entry_into_the_kernel_is_open(void **state) {
    AUTO(draft_done) Draft draft = command_filters("", "");

    /* x32's getpid. */
    assert_answers_in(SCMP_ARCH_NATIVE, &draft, PROBES({"#0x40000027", ENOSYS}));
#ifdef __x86_64__
    /* socket, socketpair and connect, with their arguments out of sight. */
    assert_answers_in(SCMP_ARCH_X86, &draft,
                      PROBES({"socketcall", EAFNOSUPPORT, {1, 4096}}, {"socketcall", EAFNOSUPPORT, {8, 4096}},
                             {"socketcall", ALLOWED, {3, 4096}}));
#endif
}

static void the_keeper_can_neither_run_a_program_nor_connect(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);

    compile(&draft, keeper_seccomp, "", "");
    assert_answers(&draft, PROBES({"read", ALLOWED}, {"execve", ENOSYS}, {"clone", ENOSYS}, {"ptrace", ENOSYS},
                                  {"connect", ENOSYS}, {"bind", ENOSYS}, {"socket", ALLOWED, {AF_INET, SOCK_STREAM}},
                                  {"socket", EAFNOSUPPORT, {AF_UNIX, SOCK_DGRAM}}));
}

static void a_mistake_in_a_policy_is_an_error_with_its_line(void **state) {
    static const char *const cases[][2] = {
        {"[Permit]", ":1: unknown section"},
        {"[Allow]\nWhen=read", ":2: unknown key"},
        {"[Allow]\nFamilies=AF_INET7", "the nearest valid one is AF_INET"},
        {"[Refuse a]\nErrno=EPREM", "the nearest valid one is EPERM"},
        {"[Refuse a]\nWhen=", "known system call"},
        {"[Refuse a]\nWhen=raed", "known system call"},
        {"[Refuse a]\nWhen=read arg6==1", "bad condition"},
        {"[Refuse a]\nWhen=read arg0<1", "bad condition"},
        {"[Refuse a]\nWhen=read arg0==1x", "bad condition"},
        {"[Refuse a]\nWhen=read arg0&==1", "bad condition"},
        {"[Refuse a]\nWhen=read arg0&1!=1", "bad condition"},
        {"[Refuse a]\nWhen=read arg0&1==2", "bad condition"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
        Error error;

        if (filter_compile(cases[i][0], NULL, NULL, &draft, FIELD_TASK_FILTER, &error) >= 0)
            fail_msg("%s was accepted", cases[i][0]);
        assert_contains(error.message, cases[i][1]);
    }
}

static void a_message_without_a_filter_confines_nobody(void **state) {
    assert_int_equal(confine_from_message(&(Message){.body = ""}, FIELD_TASK_FILTER), -ENODATA);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_calls_are_allowed),
        cmocka_unit_test(dangerous_calls_get_an_errno_to_fall_back_on),
        cmocka_unit_test(no_blocks_are_moved_between_files_behind_the_watchers_back),
        cmocka_unit_test(the_upper_half_of_an_argument_hides_nothing),
        cmocka_unit_test(four_socket_families_are_open_and_a_profile_can_add_one),
        cmocka_unit_test(no_socket_call_loads_a_rare_protocol),
        cmocka_unit_test(commands_cannot_touch_init_or_turn_core_dumps_on),
        cmocka_unit_test(a_profile_lifts_what_it_names_and_no_more),
        cmocka_unit_test(no_other_entry_into_the_kernel_is_open),
        cmocka_unit_test(the_keeper_can_neither_run_a_program_nor_connect),
        cmocka_unit_test(a_mistake_in_a_policy_is_an_error_with_its_line),
        cmocka_unit_test(a_message_without_a_filter_confines_nobody),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
