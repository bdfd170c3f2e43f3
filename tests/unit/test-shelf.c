#include "unit.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "erofs/erofs.h"
#include "machine/plan.h"
#include "machine/shelf.h"

#define DATA_START ((uint64_t) CATALOG_FIRST_BLOCK * EROFS_BLOCK)

typedef struct Rig {
    int directory, catalog;
    Slot slot;
} Rig;

static void rig_done(Rig *rig) {
    slot_done(&rig->slot);
    fd_close(rig->directory);
    fd_close(rig->catalog);
}

static Rig rig_new(void **state) {
    umask(0);
    return (Rig){open(*state, O_RDONLY | O_CLOEXEC), memfd_create("catalog", MFD_CLOEXEC)};
}

static void put(const Rig *rig, const char *path, mode_t mode, const void *data, size_t size) {
    assert_int_equal(file_make_parents(rig->directory, path, 0755), 0);
    assert_int_equal(file_create(rig->directory, path, mode, data, size), 0);
}

static void list(Rig *rig) {
    static const char *const names[] = {"a", "b", "absent", NULL}, *const empty[] = {"mount-point", NULL};
    Error error;

    assert_int_equal(catalog_write(rig->catalog, rig->directory, (char *const *) names, (char *const *) empty, &error),
                     0);
    assert_int_equal(slot_open_catalog(&rig->slot, rig->catalog, rig->directory), 0);
}

static int ask(Rig *rig, uint16_t type, uint64_t offset, uint32_t length, Buffer *out) {
    struct __attribute__((packed)) {
        uint32_t magic;
        uint16_t flags, type;
        uint64_t cookie, offset;
        uint32_t length;
    } request = {htobe32(0x25609513), 0, htobe16(type), htobe64(7), htobe64(offset), htobe32(length)};

    buffer_truncate(out, 0);
    return shelf_answer(&rig->slot, 1, (const char *) &request, out);
}

static void test_any_range_reads_as_the_files_in_whole_blocks(void **state) {
    AUTO(buffer_done) Buffer a = {0}, b = {0};
    AUTO(rig_done) Rig rig = rig_new(state);
    static char expected[5 * EROFS_BLOCK], got[sizeof(expected)];
    uint64_t seed = 1;

    random_bytes(&seed, &a, 5000);
    random_bytes(&seed, &b, EROFS_BLOCK);
    put(&rig, "a", 0644, buffer_data(&a), a.size);
    put(&rig, "b/c/d", 0755, buffer_data(&b), b.size);
    list(&rig);
    memcpy(expected, buffer_data(&a), a.size);
    memcpy(expected + 2 * EROFS_BLOCK, buffer_data(&b), b.size);

    for (int i = 0; i < 500; i++) {
        size_t from = random_below(&seed, sizeof(got)), size = random_below(&seed, sizeof(got) - from);

        assert_int_equal(slot_read(&rig.slot, DATA_START + from, got, size), 0);
        assert_memory_equal(got, expected + from, size);
    }
    assert_int_equal(slot_read(&rig.slot, 1024, got, 4), 0);
    assert_memory_equal(got, "\xe2\xe1\xf5\xe0", 4);
}

static void test_only_what_anyone_may_read_is_listed(void **state) {
    AUTO(buffer_done) Buffer bytes = {0};
    AUTO(rig_done) Rig rig = rig_new(state);

    put(&rig, "a/public-file", 0644, BYTES("x"));
    put(&rig, "a/private-file", 0640, BYTES("x"));
    put(&rig, "b/inner-file", 0644, BYTES("x"));
    put(&rig, "unnamed-file", 0644, BYTES("x"));
    assert_int_equal(fchmodat(rig.directory, "b", 0750, 0), 0);
    assert_int_equal(mkfifoat(rig.directory, "a/some-fifo", 0666), 0);
    list(&rig);

    assert_int_equal(lseek(rig.catalog, 0, SEEK_SET), 0);
    assert_int_equal(fd_read_all(rig.catalog, &bytes, MIB), 0);
    assert_int_equal(rig.slot.count, 1);
    assert_non_null(memmem(buffer_data(&bytes), bytes.size, BYTES("public-file")));
    assert_non_null(memmem(buffer_data(&bytes), bytes.size, BYTES("mount-point")));
    assert_null(memmem(buffer_data(&bytes), bytes.size, BYTES("private-file")));
    assert_null(memmem(buffer_data(&bytes), bytes.size, BYTES("inner-file")));
    assert_null(memmem(buffer_data(&bytes), bytes.size, BYTES("unnamed-file")));
    assert_null(memmem(buffer_data(&bytes), bytes.size, BYTES("some-fifo")));
}

static void test_a_replaced_file_is_kept_if_it_was_used_and_else_is_stale(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state);
    char got[3];

    put(&rig, "a", 0644, BYTES("one"));
    put(&rig, "b", 0644, BYTES("two"));
    list(&rig);
    assert_int_equal(slot_read(&rig.slot, DATA_START, got, sizeof(got)), 0);
    assert_int_equal(unlinkat(rig.directory, "a", 0) + unlinkat(rig.directory, "b", 0), 0);
    put(&rig, "a", 0644, BYTES("other"));
    put(&rig, "b", 0644, BYTES("other"));

    assert_int_equal(slot_read(&rig.slot, DATA_START, got, sizeof(got)), 0);
    assert_memory_equal(got, "one", sizeof(got));
    assert_null(rig.slot.stale);
    assert_int_equal(slot_read(&rig.slot, DATA_START + EROFS_BLOCK, got, sizeof(got)), -ESTALE);
    assert_string_equal(rig.slot.stale, "b");
}

static void test_a_tree_that_is_too_deep_is_refused(void **state) {
    AUTO(buffer_done) Buffer path = {0};
    AUTO(rig_done) Rig rig = rig_new(state);
    Error error;

    for (int i = 0; i <= CATALOG_DEPTH_MAX + 1; i++)
        buffer_append_string(&path, "a/");
    assert_int_equal(file_make_parents(rig.directory, buffer_data(&path), 0755), 0);
    assert_true(catalog_write(rig.catalog, rig.directory, (char *[]){(char *) "a", NULL}, NULL, &error) < 0);
    assert_contains(error.message, "128 directories deep");
}

static void test_a_catalog_that_is_cut_is_refused(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state);

    put(&rig, "a", 0644, BYTES("one"));
    list(&rig);
    slot_done(&rig.slot);
    assert_int_equal(ftruncate(rig.catalog, lseek(rig.catalog, 0, SEEK_END) - 1), 0);
    assert_int_equal(slot_open_catalog(&rig.slot, rig.catalog, rig.directory), -EBADMSG);
}

static void test_a_catalog_whose_last_path_does_not_end_is_refused(void **state) {
    AUTO(rig_done) Rig rig = rig_new(state);

    put(&rig, "a", 0644, BYTES("one"));
    list(&rig);
    slot_done(&rig.slot);
    assert_int_equal(pwrite(rig.catalog, "x", 1, lseek(rig.catalog, 0, SEEK_END) - (off_t) sizeof(CatalogEnd) - 1), 1);
    assert_int_equal(slot_open_catalog(&rig.slot, rig.catalog, rig.directory), -EBADMSG);
}

static void test_the_shelf_answers_reads_and_nothing_else(void **state) {
    AUTO(buffer_done) Buffer out = {0};
    AUTO(rig_done) Rig rig = rig_new(state);

    put(&rig, "a", 0644, BYTES("one"));
    list(&rig);
    shelf_greet(1, &out);
    assert_int_equal(out.size, 152);

    assert_int_equal(ask(&rig, 0, DATA_START, 4, &out), 0);
    assert_buffer(&out, BYTES("\x67\x44\x66\x98\0\0\0\0\0\0\0\0\0\0\0\7one\0"));
    assert_int_equal(ask(&rig, 0, SLOT_SIZE, 4, &out), 0);
    assert_buffer(&out, BYTES("\x67\x44\x66\x98\0\0\0\5\0\0\0\0\0\0\0\7"));
    assert_int_equal(ask(&rig, 0, 0, SHELF_READ_MAX + 1, &out), -EBADMSG);
    assert_int_equal(ask(&rig, 1, 0, 4, &out), -EBADMSG);
    assert_int_equal(ask(&rig, 2, 0, 0, &out), -ESHUTDOWN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_directory(test_any_range_reads_as_the_files_in_whole_blocks),
        test_in_directory(test_only_what_anyone_may_read_is_listed),
        test_in_directory(test_a_replaced_file_is_kept_if_it_was_used_and_else_is_stale),
        test_in_directory(test_a_tree_that_is_too_deep_is_refused),
        test_in_directory(test_a_catalog_that_is_cut_is_refused),
        test_in_directory(test_a_catalog_whose_last_path_does_not_end_is_refused),
        test_in_directory(test_the_shelf_answers_reads_and_nothing_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
