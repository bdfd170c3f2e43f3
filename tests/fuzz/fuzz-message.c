#include "fuzz.h"

#include "policy/limit.h"
#include "wire/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Message message, again;
    Error error;

    ssize_t length = message_parse((const char *) data, size, MESSAGE_SIZE_MAX, &message);
    if (length <= 0)
        return 0;
    require((size_t) length <= size && (size_t) length == message_length((const char *) data, size));

    AUTO(draft_done) Draft copy = draft_new(message.type, message.id);
    FIELD_FOREACH (value, &message) {
        FieldType type = field_type(value.field);

        require(value.data + value.size < message.body + message.size && value.data[value.size] == 0);
        if (type == FIELD_TYPE_TEXT || type == FIELD_TYPE_TEXTS)
            require(strlen(value.data) == value.size);
        else if (type != FIELD_TYPE_BYTES)
            require(value.size == sizeof(uint64_t));
        draft_bytes(&copy, value.field, value.data, value.size);
    }
    require(draft_seal(&copy, message.fd_count) == 0);
    require(message_parse(buffer_data(&copy.buffer), copy.buffer.size, message.size, &again) > 0);

    free(message_texts(&message, FIELD_ARGUMENT));
    (void) limits_from_message(&message);
    message_error(&message, &error);
    require(error.kind < ERROR_KIND_COUNT);
    return 0;
}
