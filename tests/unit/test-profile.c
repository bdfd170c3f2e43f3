#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "policy/profile.h"

static Profile *parse(const char *text) {
    Profile *profile;
    Error error;

    assert_int_equal(profile_new("p", &profile), 0);
    if (profile_parse(profile, "p.conf", text, strlen(text), &error) < 0)
        fail_msg("%s", error.message);
    return profile;
}

static void write_setting(const char *section, const char *key, const char *value, bool is_list, void *userdata) {
    buffer_printf(userdata, "[%s]\n%s=%s\n", section, key, value);
}

static char *show(const Profile *profile) {
    Buffer text = {0};

    profile_visit(profile, write_setting, &text);
    return buffer_steal(&text);
}

static void assert_same(const char *one, const char *other) {
    AUTO(profile_freep) Profile *a = parse(one), *b = parse(other);
    AUTO_FREE char *shown_a = show(a), *shown_b = show(b);

    assert_string_equal(shown_a, shown_b);
}

static void put(void **state, const char *name, const char *text) {
    assert_int_equal(file_make_parents(AT_FDCWD, path_in(state, name).text, 0755), 0);
    assert_int_equal(file_create(AT_FDCWD, path_in(state, name).text, 0644, text, strlen(text)), 0);
}

static void put_link(void **state, const char *name, const char *target) {
    assert_int_equal(file_make_parents(AT_FDCWD, path_in(state, name).text, 0755), 0);
    assert_int_equal(symlink(target, path_in(state, name).text), 0);
}

/* NULL if it is refused. */
static Profile *load(void **state, const char *name, Error *error) {
    Path etc = path_in(state, "etc"), usr = path_in(state, "usr");
    Profile *profile = NULL;

    (void) profile_load((const char *[]){etc.text, usr.text, NULL}, name, &profile, error);
    return profile;
}

static void assert_not_loaded(void **state, const char *name, ErrorKind kind, const char *cause) {
    Error error;

    assert_null(load(state, name, &error));
    assert_contains(error.message, cause);
    assert_int_equal(error.kind, kind);
}

static void assert_loads_as(void **state, const char *name, const char *text) {
    Error error;

    AUTO(profile_freep) Profile *profile = load(state, name, &error);
    if (!profile)
        fail_msg("%s", error.message);
    AUTO_FREE char *shown = show(profile);
    assert_same(shown, text);
}

static void a_missing_key_takes_a_finite_default(void **state) {
    AUTO(profile_freep) Profile *profile = parse("");

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
        assert_in_range(profile->limits.of[limit], limit_info[limit].minimum, limit_info[limit].maximum);
        assert_int_not_equal(profile->limits.of[limit], UNLIMITED);
        assert_int_equal(profile_maximum(profile).of[limit], profile->limits.of[limit]);
    }
    assert_false(profile->log_output);
}

static void keys_set_what_they_name(void **state) {
    AUTO(profile_freep)
    Profile *profile = parse("[Task]\nMemoryMax=128M\nRuntimeMaxSec=1h 30min\nLogOutput=yes\n"
                             "Environment=A=1 \"B=two words\"\nEnvironment=A=%h$x\nSystemCallAllow=@bpf bpf bpf\n");

    assert_int_equal(profile->limits.of[LIMIT_MEMORY], 128 * MIB);
    assert_int_equal(profile->limits.of[LIMIT_RUNTIME], 90 * USEC_PER_MINUTE);
    assert_true(profile->log_output);
    assert_int_equal(strv_length(profile->environment), 2);
    assert_true(strv_contains(profile->environment, "A=%h$x") && strv_contains(profile->environment, "B=two words"));
    assert_int_equal(strv_length(profile->system_calls), 2);
}

static void crlf_a_byte_order_mark_and_spaces_change_nothing(void **state) {
    assert_same("[Task]\nMemoryMax=128M\nEnvironment=A=1 B=2\n",
                "\xef\xbb\xbf [ Task ] \r\n\tMemoryMax = 128 m\r\nEnvironment = A=1 \\\r\n  B=2 ");
}

static void an_empty_value_resets_a_key(void **state) {
    assert_same("",
                "[Task]\nMemoryMax=9G\nMemoryMax=\nEnvironment=A=1\nEnvironment=\n[Ceiling]\nTasksMax=9\nTasksMax=");
}

static void an_error_gives_file_line_and_the_nearest_spelling(void **state) {
    static const char *const cases[][2] = {
        {"[Task]\n\nMemroyMax=1G", "p.conf:3: unknown key \"MemroyMax\" in [Task]; the nearest valid one is MemoryMax"},
        {"[Task]\nmemorymax=1G", "the nearest valid one is MemoryMax"},
        {"[task]", "p.conf:1: unknown section [task]; the nearest valid one is [Task]"},
        {"[Ceiling]\nLogOutput=yes", "p.conf:2: LogOutput= belongs in [Task]"},
        {"[Task]\r\nMemoryMax=lots\r\n", "p.conf:2: MemoryMax: \"lots\" is not a size"},
        {"[Task]\nMemoryMax=1G # plenty", "\"1G # plenty\" is not a size"},
        {"[Task]\nScratchSize=1K", "ScratchSize: \"1K\" is below the minimum, 8M"},
        {"[Task]\nIsolation=magic", "Isolation: \"magic\""},
        {"[Task]\nEnvironment=A", "Environment: \"A\" is not of the form NAME=VALUE"},
        {"[Task]\nSystemCallAllow=perf_event_opn", "the nearest valid one is perf_event_open"},
        {"[Task]\nSystemCallAllow=@io_uring", "the nearest valid one is @io-uring"},
        {"[Task]\nAddressFamilyAllow=af_vsock", "the nearest valid one is AF_VSOCK"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(profile_freep) Profile *profile = parse("");
        Error error;

        assert_int_equal(profile_parse(profile, "p.conf", cases[i][0], strlen(cases[i][0]), &error), -EINVAL);
        assert_contains(error.message, cases[i][1]);
        assert_int_equal(error.kind, ERROR_BAD_PROFILE);
    }
}

static void options_narrow_freely_and_rise_to_the_ceiling(void **state) {
    AUTO(profile_freep) Profile *profile = parse("[Task]\nTasksMax=50\n[Ceiling]\nMemoryMax=8G\n");
    Limits maximum = profile_maximum(profile);
    Error error;

    assert_int_equal(profile_apply_option(profile, &maximum, "TasksMax", "5", &error), 0);
    assert_int_equal(profile_apply_option(profile, &maximum, "TasksMax", "50", &error), 0);
    assert_int_equal(profile_apply_option(profile, &maximum, "TasksMax", "51", &error), -EINVAL);
    assert_int_equal(profile_apply_option(profile, &maximum, "RuntimeMaxSec", "infinity", &error), -EINVAL);
    assert_int_equal(profile_apply_option(profile, &maximum, "MemoryMax", "8G", &error), 0);
    assert_int_equal(profile_apply_option(profile, &maximum, "MemoryMax", "8193M", &error), -EINVAL);
    assert_int_equal(error.kind, ERROR_ABOVE_CEILING);
    assert_string_equal(error.message, "8193M is above the ceiling of profile p, which is 8G");
    assert_int_equal(profile->limits.of[LIMIT_MEMORY], 8 * GIB);
    assert_int_equal(profile->limits.of[LIMIT_PROCESSES], 50);
}

static void options_cannot_weaken_confinement_or_the_record(void **state) {
    static const char *const cases[][2] = {
        {"SystemCallAllow", "@bpf"}, {"AddressFamilyAllow", "AF_VSOCK"}, {"LogOutput", "no"}};
    AUTO(profile_freep) Profile *profile = parse("");
    Limits maximum = profile_maximum(profile);
    Error error;

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        assert_int_equal(profile_apply_option(profile, &maximum, cases[i][0], cases[i][1], &error), -EINVAL);
        assert_int_equal(error.kind, ERROR_ABOVE_CEILING);
    }
    assert_int_equal(profile_apply_option(profile, &maximum, "Nonsense", "1", &error), -ENOENT);
    assert_int_equal(profile_apply_option(profile, &maximum, "Environment", "A='b c' \\n", &error), 0);
    assert_true(strv_contains(profile->environment, "A='b c' \\n"));
}

static void what_is_shown_reads_back_the_same(void **state) {
    uint64_t seed = 11;

    for (int round = 0; round < 300; round++) {
        AUTO(profile_freep) Profile *profile = parse("[Task]\nDescription=a = b\nAddressFamilyAllow=AF_ALG AF_CAN");
        AUTO(buffer_done) Buffer variable = {0};

        for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
            const LimitInfo *info = &limit_info[limit];
            uint64_t value = info->minimum + random_below(&seed, UINT32_MAX);

            profile->limits.of[limit] = MIN(value, info->maximum);
            profile->ceiling.of[limit] = random_below(&seed, 2) ? info->maximum : 0;
        }
        buffer_append_string(&variable, "V=");
        random_awkward_text(&seed, &variable);
        buffer_truncate(&variable, text_valid_span(buffer_data(&variable), variable.size));
        assert_int_equal(strv_append(&profile->environment, buffer_data(&variable)), 0);

        AUTO_FREE char *shown = show(profile);
        AUTO(profile_freep) Profile *back = parse(shown);
        assert_memory_equal(&back->limits, &profile->limits, sizeof(Limits));
        assert_memory_equal(&back->ceiling, &profile->ceiling, sizeof(Limits));
        assert_true(strv_contains(back->environment, buffer_data(&variable)));
        assert_string_equal(back->description, "a = b");
        assert_int_equal(strv_length(back->address_families), 2);
    }
}

static void limits_cross_the_wire_and_an_older_peers_take_defaults(void **state) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Limits limits = limits_default();
    Message message;

    limits.of[LIMIT_MEMORY] = 5;
    limits_to_draft(&limits, &draft);
    for (int older = 0; older < 2; older++) {
        assert_int_equal(draft_seal(&draft, 0), 0);
        assert_true(message_parse(buffer_data(&draft.buffer), draft.buffer.size, MIB, &message) > 0);
        Limits back = limits_from_message(&message);
        assert_memory_equal(&back, &limits, sizeof(limits));
        draft_bytes(&draft, FIELD_LIMITS, BYTES("\5\0\0\0\0\0\0\0"));
    }
}

static void the_administrators_file_replaces_the_shipped_one(void **state) {
    put(state, "usr/p.conf", "[Task]\nMemoryMax=2G\nTasksMax=7");
    assert_loads_as(state, "p", "[Task]\nMemoryMax=2G\nTasksMax=7");
    put(state, "etc/p.conf", "[Task]\nMemoryMax=3G");
    assert_loads_as(state, "p", "[Task]\nMemoryMax=3G");
}

static void drop_ins_apply_in_the_order_of_their_names(void **state) {
    put(state, "usr/p.conf", "[Task]\nEnvironment=MAIN=");
    put(state, "usr/p.conf.d/30.conf", "[Task]\nEnvironment=THIRD=\nTasksMax=3");
    put(state, "etc/p.conf.d/20.conf", "[Task]\nEnvironment=SECOND=\nTasksMax=2");
    put(state, "usr/p.conf.d/20.conf", "[Task]\nEnvironment=REPLACED=");
    put(state, "usr/p.conf.d/10.conf", "[Task]\nEnvironment=FIRST=");
    put(state, "usr/p.conf.d/40.conf", "[Task]\nEnvironment=MASKED=");
    put_link(state, "etc/p.conf.d/40.conf", "/dev/null");
    put(state, "etc/p.conf.d/50.conf~", "an editor's copy");
    put(state, "etc/p.conf.d/.#50.conf", "an editor's lock");
    assert_loads_as(state, "p", "[Task]\nEnvironment=MAIN= FIRST= SECOND= THIRD=\nTasksMax=3");
}

static void drop_ins_sort_by_their_whole_file_names_as_in_systemd(void **state) {
    put(state, "usr/p.conf", "");
    put(state, "etc/p.conf.d/10-a-b.conf", "[Task]\nEnvironment=FIRST=");
    put(state, "etc/p.conf.d/10-a.conf", "[Task]\nEnvironment=SECOND=");
    assert_loads_as(state, "p", "[Task]\nEnvironment=FIRST= SECOND=");
}

static void a_missing_or_masked_profile_is_named(void **state) {
    put(state, "usr/build.conf", "");
    put(state, "usr/web.conf", "");
    put_link(state, "etc/web.conf", "/dev/null");
    put(state, "etc/orphan.conf.d/a.conf", "");
    assert_not_loaded(state, "biuld", ERROR_NO_SUCH_PROFILE, "no profile \"biuld\"; the nearest is build");
    assert_not_loaded(state, "web", ERROR_NO_SUCH_PROFILE, "\"web\" is masked");
    assert_not_loaded(state, "orphan", ERROR_NO_SUCH_PROFILE, "no profile \"orphan\"");
    assert_not_loaded(state, "../usr/build", ERROR_NO_SUCH_PROFILE, "not a valid profile name");
}

static void a_profile_starts_from_its_base_and_keeps_its_tier(void **state) {
    put(state, "usr/base.conf", "[Task]\nTasksMax=10\nMemoryMax=2G\n[Network]\nAllow=a.test");
    put(state, "etc/base.conf.d/a.conf", "[Task]\nTasksMax=20\nIsolation=gvisor");
    put(state, "usr/child.conf", "[Task]\nMemoryMax=3G\nBasedOn=base\n[Network]\nAllow=b.test");
    put(state, "etc/child.conf.d/a.conf", "[Task]\nIsolation=native");
    put(state, "usr/strong.conf", "[Task]\nBasedOn=child\nIsolation=microvm\n[Network]\nAllow=");
    AUTO(profile_freep)
    Profile *child = parse("[Task]\nTasksMax=20\nMemoryMax=3G\nIsolation=gvisor\n"
                           "[Network]\nAllow=a.test b.test");
    AUTO(profile_freep) Profile *strong = parse("[Task]\nTasksMax=20\nMemoryMax=3G\nIsolation=microvm");
    AUTO_FREE char *shown_child = show(child), *shown_strong = show(strong);

    assert_loads_as(state, "child", shown_child);
    assert_loads_as(state, "strong", shown_strong);
}

static void a_bad_base_is_named_and_a_masked_one_masks(void **state) {
    put(state, "usr/base.conf", "");
    put(state, "usr/child.conf", "[Task]\nBasedOn=base");
    put(state, "usr/typo.conf", "[Task]\nBasedOn=bsae");
    put(state, "usr/path.conf", "[Task]\nBasedOn=../usr/base");
    put(state, "usr/loop.conf", "[Task]\nBasedOn=loop");
    put(state, "usr/twice.conf", "[Task]\nBasedOn=base\nBasedOn=base");
    put(state, "usr/late.conf", "");
    put(state, "usr/late.conf.d/a.conf", "[Task]\nBasedOn=base");
    assert_not_loaded(state, "typo", ERROR_BAD_PROFILE,
                      "typo.conf:2: there is no profile \"bsae\"; the nearest is base");
    assert_not_loaded(state, "path", ERROR_BAD_PROFILE, "not a valid profile name");
    assert_not_loaded(state, "loop", ERROR_BAD_PROFILE, "form a loop");
    assert_not_loaded(state, "twice", ERROR_BAD_PROFILE, "twice.conf:3: BasedOn= can stand only once");
    assert_not_loaded(state, "late", ERROR_BAD_PROFILE, "not in a drop-in");
    put_link(state, "etc/base.conf", "/dev/null");
    assert_not_loaded(state, "child", ERROR_NO_SUCH_PROFILE, "\"base\" is masked");
}

static void a_broken_file_refuses_its_profile_and_no_other(void **state) {
    put(state, "usr/a.conf", "");
    put(state, "usr/b.conf", "");
    put(state, "usr/c.conf", "");
    put(state, "etc/a.conf.d/x.conf", "[Task]\nTasksMax=many");
    put_link(state, "etc/b.conf", "nowhere");
    assert_not_loaded(state, "a", ERROR_BAD_PROFILE, "etc/a.conf.d/x.conf:2: TasksMax");
    assert_not_loaded(state, "b", ERROR_BAD_PROFILE, "etc/b.conf: No such file");
    assert_loads_as(state, "c", "");
}

static void the_shipped_profiles_load(void **state) {
    const char *const directories[] = {"policy/profiles", NULL};
    AUTO(strv_freep) char **names = NULL;
    Error error;

    assert_int_equal(profile_list(directories, &names, &error), 0);
    assert_true(strv_contains(names, "default"));
    STRV_FOREACH (name, names) {
        AUTO(profile_freep) Profile *profile = NULL;

        if (profile_load(directories, *name, &profile, &error) < 0)
            fail_msg("%s", error.message);
        AUTO_FREE char *shown = show(profile);
        AUTO(profile_freep) Profile *back = parse(shown);
        AUTO_FREE char *again = show(back);
        assert_string_equal(again, shown);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_key_takes_a_finite_default),
        cmocka_unit_test(keys_set_what_they_name),
        cmocka_unit_test(crlf_a_byte_order_mark_and_spaces_change_nothing),
        cmocka_unit_test(an_empty_value_resets_a_key),
        cmocka_unit_test(an_error_gives_file_line_and_the_nearest_spelling),
        cmocka_unit_test(options_narrow_freely_and_rise_to_the_ceiling),
        cmocka_unit_test(options_cannot_weaken_confinement_or_the_record),
        cmocka_unit_test(what_is_shown_reads_back_the_same),
        cmocka_unit_test(limits_cross_the_wire_and_an_older_peers_take_defaults),
        test_in_directory(the_administrators_file_replaces_the_shipped_one),
        test_in_directory(drop_ins_apply_in_the_order_of_their_names),
        test_in_directory(drop_ins_sort_by_their_whole_file_names_as_in_systemd),
        test_in_directory(a_missing_or_masked_profile_is_named),
        test_in_directory(a_profile_starts_from_its_base_and_keeps_its_tier),
        test_in_directory(a_bad_base_is_named_and_a_masked_one_masks),
        test_in_directory(a_broken_file_refuses_its_profile_and_no_other),
        cmocka_unit_test(the_shipped_profiles_load),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
