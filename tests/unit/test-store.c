#include "unit.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "keeper/store.h"

static Error error;

static void count_report(void *userdata) {
    ++*(int *) userdata;
}

static Store store_new(int *reports) {
    return (Store){memfd_create("store", 0), .limit = UNLIMITED, .room = UNLIMITED, .on_change = count_report, reports};
}

static void store_done(Store *store) {
    struct stat status;

    assert_int_equal(store->used, 0);
    assert_int_equal(store->reported, 0);
    assert_int_equal(fstat(store->fd, &status), 0);
    assert_int_equal(status.st_blocks, 0);
    buffer_done(&store->spare);
    fd_close(store->fd);
}

static void archives_that_grow_together_read_back_from_anywhere(void **state) {
    AUTO(store_done) Store store = store_new(&(int){0});
    AUTO(archive_unrefp) Archive *newer = archive_new(&store, "b");
    AUTO(buffer_done) Buffer first = {0}, second = {0};
    uint64_t seed = 1;

    newer->previous = archive_new(&store, "a");
    while (first.size < 3 * MIB) {
        bool which = random_below(&seed, 2);
        Buffer *plain = which ? &second : &first;
        size_t size = random_below(&seed, 200000);

        random_bytes(&seed, plain, size);
        assert_int_equal(
            archive_append(which ? newer : newer->previous, buffer_data(plain) + plain->size - size, size, &error), 0);
    }
    for (int round = 0; round < 100; round++) {
        AUTO(buffer_done) Buffer part = {0};
        const Buffer *plain = round % 2 ? &second : &first;
        size_t offset = random_below(&seed, plain->size), size = random_below(&seed, plain->size - offset);

        assert_int_equal(chain_read(newer, offset + (round % 2 ? first.size : 0), size, &part), 0);
        assert_buffer(&part, buffer_data(plain) + offset, size);
    }
    assert_int_equal(chain_read(newer, first.size - 1, 2, &first), -ERANGE);
    assert_int_equal(chain_read(newer, first.size + second.size, 1, &first), -ERANGE);
    assert_int_equal(chain_read(newer, 1, SIZE_MAX, &first), -ERANGE);
    assert_int_equal(chain_read(NULL, 0, 1, &first), -ERANGE);
}

static void the_same_bytes_never_look_the_same_on_disk(void **state) {
    AUTO(store_done) Store store = store_new(&(int){0});
    AUTO(archive_unrefp) Archive *one = archive_new(&store, "/"), *two = archive_new(&store, "/");
    char seen[4][16];

    for (int i = 0; i < 2; i++) {
        assert_int_equal(archive_append(one, BYTES("0123456789abcdef"), &error), 0);
        assert_int_equal(archive_append(two, BYTES("0123456789abcdef"), &error), 0);
    }
    assert_int_equal(pread(store.fd, seen, 32, 0), 32);
    assert_int_equal(pread(store.fd, seen + 2, 32, MIB), 32);
    for (int i = 0; i < 4; i++)
        for (int j = 0; j <= i; j++)
            assert_memory_not_equal(seen[i], j < i ? seen[j] : "0123456789abcdef", 16);
}

static void an_archive_that_does_not_fit_gives_its_room_back_and_harms_no_other(void **state) {
    AUTO(store_done) Store store = store_new(&(int){0});
    AUTO(archive_unrefp) Archive *kept = archive_new(&store, "/"), *large = archive_new(&store, "/");
    AUTO(buffer_done) Buffer back = {0};
    static char zeros[2 * MIB];

    assert_int_equal(archive_append(kept, BYTES("kept"), &error), 0);
    store.limit = 2 * MIB;
    assert_true(archive_append(large, zeros, sizeof(zeros), &error) < 0);
    assert_int_equal(error.kind, ERROR_LIMIT_EXCEEDED);
    assert_contains(error.message, "SnapshotSizeMax=2M");
    store.room = MIB;
    assert_true(archive_append(large, zeros, MIB, &error) < 0);
    assert_int_equal(error.kind, ERROR_QUOTA_EXCEEDED);
    assert_int_equal(store.used, 4 * KIB);

    assert_int_equal(archive_append(large, zeros, MIB - 4 * KIB, &error), 0);
    assert_int_equal(chain_read(kept, 0, 4, &back), 0);
    assert_buffer(&back, BYTES("kept"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(archives_that_grow_together_read_back_from_anywhere),
        cmocka_unit_test(the_same_bytes_never_look_the_same_on_disk),
        cmocka_unit_test(an_archive_that_does_not_fit_gives_its_room_back_and_harms_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
