#pragma once

/* Talking to the rig's server. JSON is written with ' for ", to spare the backslashes. */

#include "mcp-rig.h"
#include "unit.h"

static Rig rig;
static json_t *received;
static Buffer said;

#define test_with_server(test) cmocka_unit_test_setup_teardown(test, server_make, server_remove)

static inline int server_make(void **state) {
    rig_init(&rig);
    return 0;
}

static inline int server_remove(void **state) {
    rig_done(&rig);
    json_decref(TAKE_PTR(received));
    buffer_done(&said);
    return 0;
}

static inline char *with_double_quotes(const char *text) {
    char *copy = strdup(text);

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static inline void tell(const char *format, ...) PRINTF(1, 2);
static inline void tell(const char *format, ...) {
    AUTO(buffer_done) Buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    buffer_append_string(&line, "\n");

    AUTO_FREE char *text = with_double_quotes(buffer_data(&line));
    server_feed(&rig.server, text, line.size);
}

/* The next message, on one line and with ' for ". It is also in `received`. */
static inline const char *hear(void) {
    json_decref(received);
    received = rig_receive(&rig);
    assert_non_null(received);

    AUTO_FREE char *text = json_dumps(received, JSON_COMPACT);
    for (char *at = text; (at = strchr(at, '"'));)
        *at = '\'';
    buffer_done(&said);
    buffer_append_string(&said, text);
    return buffer_data(&said);
}

static inline void assert_hears(const char *part) {
    const char *message = hear();

    assert_contains(message, part);
}

static inline void assert_silence(void) {
    rig_settle(&rig);
    assert_string_equal(buffer_data(&rig.server.out), "");
}

static inline void initialize(const char *version) {
    tell("{'jsonrpc':'2.0','id':0,'method':'initialize','params':{'protocolVersion':'%s'}}", version);
    hear();
}

static inline void use(int id, const char *tool, const char *arguments) {
    tell("{'jsonrpc':'2.0','id':%d,'method':'tools/call','params':{'name':'%s','arguments':%s}}", id, tool, arguments);
    if (member_is(rig_call(&rig), "member", RIG_START))
        rig_answer(&rig, NULL, NULL);
}

/* The call that waits must be this one. */
static inline void answer(const char *member, const char *results) {
    AUTO_FREE char *text = with_double_quotes(results);

    assert_string_equal(member_text(rig_call(&rig), "member"), member);
    rig_answer(&rig, json_loads(text, 0, NULL), NULL);
}

static inline void launch(int handle) {
    assert_string_equal(member_text(rig_call(&rig), "member"), "Spawn");
    rig_answer(&rig, json_pack("[i]", handle), NULL);
    assert_string_equal(member_text(rig_call(&rig), "member"), "Attach");
    rig_attach(&rig);
}

/* Runs the loop, with its timers, until the server says something or makes a call. */
static inline void await(void) {
    while (rig.server.out.size == 0 && json_array_size(rig.sandbox.calls) == 0)
        assert_true(sd_event_run(rig.server.event, 60 * USEC_PER_SEC) > 0);
}
