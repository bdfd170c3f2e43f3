#include "fuzz.h"

#include "policy/filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *policy = strndup((const char *) data, size);
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Error error = {0};

    if (filter_compile(policy, NULL, NULL, &draft, FIELD_TASK_FILTER, &error) < 0)
        require(!isempty(error.message));
    else
        require(draft.buffer.size > MESSAGE_HEADER_SIZE);
    return 0;
}
