/* Finding the process behind a port. */

#include "unit.h"

#include <netinet/in.h>

#include "gate/origin.h"

static void note(Origins *origins, unsigned protocol, unsigned port, unsigned process) {
    origins->entries[origins->count++ % ORIGINS_MAX] = (struct OriginEntry){protocol, port, process, 9};
}

static void the_latest_sender_from_a_port_is_found_until_its_note_is_overwritten(void **state) {
    static Origins origins;

    assert_int_equal(origins_find(NULL, IPPROTO_TCP, 1).handle, 0);
    note(&origins, IPPROTO_TCP, 1, 10);
    note(&origins, IPPROTO_TCP, 1, 11);
    for (unsigned i = 1; i < ORIGINS_MAX; i++)
        note(&origins, IPPROTO_UDP, 1, 12);
    assert_int_equal(origins_find(&origins, IPPROTO_TCP, 1).process, 11);
    assert_int_equal(origins_find(&origins, IPPROTO_TCP, 1).handle, 9);
    assert_int_equal(origins_find(&origins, IPPROTO_UDP, 1).process, 12);
    assert_int_equal(origins_find(&origins, IPPROTO_UDP, 2).handle, 0);

    note(&origins, IPPROTO_UDP, 1, 12);
    assert_int_equal(origins_find(&origins, IPPROTO_TCP, 1).handle, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_latest_sender_from_a_port_is_found_until_its_note_is_overwritten),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
