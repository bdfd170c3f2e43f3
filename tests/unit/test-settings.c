#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/share.h"

static const SettingsOwner alice = {1000, "alice", (char *const[]){(char *) "staff", (char *) "domain users", NULL}};
static const SettingsOwner bob = {1001, "bob", NULL}, root = {0, "root", NULL};

static uint64_t setting_of(const char *text, const SettingsOwner *owner, Setting setting) {
    Settings settings;
    Error error;

    if (settings_parse("f", text, strlen(text), owner, &settings, &error) < 0)
        fail_msg("%s", error.message);
    return settings.of[setting];
}

static void a_user_beats_the_largest_group_which_beats_all_owners(void **state) {
    static const struct {
        const char *text;
        uint64_t alices, bobs;
    } cases[] = {
        {"", 1000, 1000},
        {"[Host]\nRunningMax=1", 1000, 1000},
        {"[Owner]\nRunningMax=5", 5, 5},
        {"\xef\xbb\xbf [ Group  staff ]\r\n RunningMax = 2 \r\n[Owner]\r\nRunningMax=5\r\n", 2, 5},
        {"[Group staff]\nRunningMax=9\n[Group domain users]\nRunningMax=7\n[Group other]\nRunningMax=50", 9, 1000},
        {"[Group staff]\nRunningMax=9\n[Group staff]\nRunningMax=3", 3, 1000},
        {"[User alice]\nRunningMax=0\n[Group staff]\nRunningMax=9", 0, 1000},
        {"[User 1001]\nRunningMax=infinity", 1000, UNLIMITED},
        {"[Owner]\nRunningMax=5\n[User alice]\nRunningMax=1\nRunningMax=", 5, 5},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        assert_int_equal(setting_of(cases[i].text, &alice, SETTING_RUNNING), cases[i].alices);
        assert_int_equal(setting_of(cases[i].text, &bob, SETTING_RUNNING), cases[i].bobs);
    }
}

static void only_the_files_limit_root(void **state) {
    uint64_t memory = (uint64_t) sysconf(_SC_PHYS_PAGES) * (uint64_t) sysconf(_SC_PAGESIZE);

    assert_int_equal(setting_of("", &root, SETTING_MEMORY), UNLIMITED);
    assert_int_equal(setting_of("", &root, SETTING_RUNNING), UNLIMITED);
    assert_int_equal(setting_of("", &root, SETTING_PROCESSES), UNLIMITED);
    assert_in_range(setting_of("", &bob, SETTING_MEMORY), memory / 4 * 3 - MIB, memory / 4 * 3);
    assert_in_range(setting_of("[Owner]\nMemoryMax=50%", &root, SETTING_MEMORY), memory / 2 - MIB, memory / 2);
}

static void an_error_names_its_line_also_in_another_users_section(void **state) {
    static const char *const cases[][2] = {
        {"\n[Hosts]", "the nearest valid one is [Host]"},
        {"\n[User]", "[User NAME]"},
        {"[User carol]\nRuningMax=1", "the nearest valid one is RunningMax"},
        {"[Group x]\nScratchMax=lots", "ScratchMax: \"lots\" is not"},
        {"[Owner]\nMemoryMax=1M", "below the minimum, 32M"},
        {"[Owner]\nScratchMax=50%", "\"50%\" is not"},
        {"[Owner]\nDiskReserve=1G", "belongs in [Host]"},
        {"[Host]\nMemoryMax=1G", "set it on cordon.slice"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Settings settings;
        Error error;

        assert_true(settings_parse("f", cases[i][0], strlen(cases[i][0]), &alice, &settings, &error) < 0);
        assert_int_equal(error.kind, ERROR_BAD_CONFIGURATION);
        assert_non_null(startswith(error.message, "f:2: "));
        assert_contains(error.message, cases[i][1]);
    }
}

static void put(void **state, const char *name, const char *text) {
    assert_int_equal(file_make_parents(AT_FDCWD, path_in(state, name).text, 0755), 0);
    assert_int_equal(file_create(AT_FDCWD, path_in(state, name).text, 0644, text, strlen(text)), 0);
}

static void drop_ins_follow_the_strongest_file_and_need_none(void **state) {
    Path etc = path_in(state, "etc"), usr = path_in(state, "usr");
    const char *const directories[] = {etc.text, usr.text, NULL};
    Settings settings;
    Error error;

    put(state, "usr/cordon.conf.d/20-late.conf", "[Host]\nRunningMax=3");
    assert_int_equal(settings_load_from(directories, NULL, &settings, &error), 0);
    assert_int_equal(settings.of[SETTING_HOST_RUNNING], 3);

    put(state, "usr/cordon.conf", "[Host]\nDiskReserve=1");
    put(state, "etc/cordon.conf", "[Host]\nRunningMax=1\nScratchMax=1G");
    put(state, "etc/cordon.conf.d/10-early.conf", "[Host]\nRunningMax=2");
    assert_int_equal(settings_load_from(directories, NULL, &settings, &error), 0);
    assert_int_equal(settings.of[SETTING_HOST_RUNNING], 3);
    assert_int_equal(settings.of[SETTING_HOST_SCRATCH], GIB);
    assert_int_equal(settings.of[SETTING_DISK_RESERVE], 256 * MIB);
}

static void the_manual_has_every_key(void **state) {
    AUTO(buffer_done) Buffer manual = {0};

    assert_int_equal(file_read(AT_FDCWD, "man/cordon.conf.5.scd", &manual, MIB), 0);
    for (Setting setting = 0; setting < SETTING_COUNT; setting++)
        assert_contains(buffer_data(&manual), setting_info[setting].key);
}

static void a_task_fits_now_soon_later_or_never(void **state) {
    static const struct {
        uint64_t used, leaving, wanted;
        Fit fit;
    } cases[] = {{6, 0, 4, FIT_NOW},    {6, 0, 5, FIT_LATER},   {6, 1, 5, FIT_SOON},         {6, 1, 6, FIT_LATER},
                 {0, 0, 11, FIT_NEVER}, {20, 20, 10, FIT_SOON}, {1, 0, UNLIMITED, FIT_NEVER}};
    const char text[] = "[Owner]\nScratchMax=10\n[Host]\nScratchMax=10";
    Settings settings;
    Error error;

    assert_int_equal(settings_parse("f", BYTES(text), &root, &settings, &error), 0);
    for (SettingScope scope = SCOPE_HOST; scope <= SCOPE_OWNER; scope++)
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
            Share share = {share_ceiling(&settings, scope),
                           {{[RESOURCE_SCRATCH] = cases[i].used}},
                           {{[RESOURCE_SCRATCH] = cases[i].leaving}}};

            assert_int_equal(share_fit(&share, scope, &(Amounts){{[RESOURCE_SCRATCH] = cases[i].wanted}}, &error),
                             cases[i].fit);
            if (cases[i].fit == FIT_NOW)
                continue;
            assert_contains(error.message, "ScratchMax=10");
            /* What others use is not the caller's to know. */
            assert_int_equal(strstr(error.message, "in use") != NULL, scope == SCOPE_OWNER);
        }
}

static void the_worst_resource_is_the_one_that_is_named(void **state) {
    Share share = {{{1, UNLIMITED, UNLIMITED, UNLIMITED, GIB, UNLIMITED}}, {{1}}};
    Error error;

    assert_int_equal(share_fit(&share, SCOPE_OWNER, &(Amounts){{1, [RESOURCE_SCRATCH] = 2 * GIB}}, &error), FIT_NEVER);
    assert_contains(error.message, "ScratchMax=1G");
}

static void room_that_is_promised_or_being_freed_is_waited_for(void **state) {
    Room room = {.spare = 10, .promised = 4, .leaving = 2, .held = 9};

    assert_int_equal(room_fit(&room, 6), FIT_NOW);
    assert_int_equal(room_fit(&room, 12), FIT_SOON);
    assert_int_equal(room_fit(&room, 19), FIT_LATER);
    assert_int_equal(room_fit(&room, 20), FIT_NEVER);
    assert_int_equal(room_fit(&(Room){.spare = 1, .promised = TIB, .overcommit = true}, TIB), FIT_NOW);
    assert_int_equal(room_fit(&(Room){.held = TIB, .overcommit = true}, 1), FIT_LATER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_beats_the_largest_group_which_beats_all_owners),
        cmocka_unit_test(only_the_files_limit_root),
        cmocka_unit_test(an_error_names_its_line_also_in_another_users_section),
        test_in_directory(drop_ins_follow_the_strongest_file_and_need_none),
        cmocka_unit_test(the_manual_has_every_key),
        cmocka_unit_test(a_task_fits_now_soon_later_or_never),
        cmocka_unit_test(the_worst_resource_is_the_one_that_is_named),
        cmocka_unit_test(room_that_is_promised_or_being_freed_is_waited_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
