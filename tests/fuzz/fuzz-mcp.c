#include "fuzz.h"

#include "../unit/mcp-rig.h"

/* Each call gets an answer of the right form, or a refusal, with the input as all that the task chose. */
static void answer_one(Rig *rig, const char *data, size_t size) {
    const json_t *call = rig_call(rig);
    AUTO_FREE char *text = strndup(data, size);
    json_auto_t *word = json_text(text);

    if ((size + rig->sandbox.answered) % 11 == 0)
        rig_answer(rig, NULL, &(Error){(ErrorKind) (size % ERROR_KIND_COUNT), "refused"});
    else if (member_is(call, "member", "Spawn"))
        rig_answer(rig, json_pack("[i]", 1), NULL);
    else if (member_is(call, "member", "Attach")) {
        rig_attach(rig);
        require(fd_write_all(rig->pipes[1 + size % 2], data, MIN(size, 4096)) >= 0);
    } else if (member_is(call, "member", "Wait"))
        rig_answer(rig, json_pack("[i{si,sO,s[O]}]", 1, "status", 1, "message", word, "blocked", word), NULL);
    else if (member_is(call, "member", "ReadFile"))
        rig_read(rig, data, size);
    else if (member_is(call, "member", "ListDirectory"))
        rig_answer(rig, json_pack("[[{sO,ss,sO}]{}]", "name", word, "type", "symlink", "target", word), NULL);
    else
        rig_answer(rig, json_pack("[O{}]", word), NULL);
}

/* The input is all that a client sends. After each line, the task gets a little further. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *data = (const char *) bytes, *end = data + size;
    AUTO(rig_done) Rig rig;

    rig_init(&rig);
    for (const char *line = data, *stop; line < end; line = stop) {
        stop = memchr(line, '\n', (size_t) (end - line));
        stop = stop ? stop + 1 : end;
        server_feed(&rig.server, line, (size_t) (stop - line));
        for (int i = 0; i < 2 && rig_call(&rig); i++)
            answer_one(&rig, data, size);
    }
    for (; rig_call(&rig) || rig.pipes[0] >= 0; rig_close_pipes(&rig))
        if (rig_call(&rig))
            answer_one(&rig, data, size);

    /* Text that JSON cannot hold would show as a failure to allocate. */
    require(!rig.server.out.failed);
    while (rig.server.out.size > 0) {
        json_auto_t *message = rig_receive(&rig);

        require(json_is_array(message) || member_is(message, "jsonrpc", "2.0"));
        require(json_integer_value(json_object_get(json_object_get(message, "error"), "code")) != RPC_INTERNAL_ERROR);
    }
    return 0;
}
