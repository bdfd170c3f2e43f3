#include "wire/message.h"

#include <endian.h>

#include "base/fd.h"

typedef struct Header {
    uint8_t version, fd_count;
    uint16_t type;
    uint32_t size;
    uint64_t id;
} Header;

typedef struct FieldHeader {
    uint32_t field, size;
} FieldHeader;

_Static_assert(sizeof(Header) == MESSAGE_HEADER_SIZE, "the header has no padding");

static const struct {
    FieldType type;
    const char *key;
} fields[FIELD_COUNT] = {
#define X(field, type, key) {FIELD_TYPE_##type, key},
    FIELDS(X)
#undef X
};

FieldType field_type(Field field) {
    return fields[field].type;
}

const char *field_key(Field field) {
    return fields[field].key;
}

static Value value_at(const char *position) {
    FieldHeader header;

    memcpy(&header, position, sizeof(header));
    return (Value){
        .field = (Field) MIN(le32toh(header.field), FIELD_COUNT),
        .data = position + sizeof(header),
        .size = le32toh(header.size),
    };
}

static bool value_fits_type(const Value *value) {
    if (value->field == FIELD_COUNT || field_type(value->field) == FIELD_TYPE_BYTES)
        return true;
    if (field_type(value->field) == FIELD_TYPE_TEXT || field_type(value->field) == FIELD_TYPE_TEXTS)
        return !memchr(value->data, 0, value->size);
    return value->size == sizeof(uint64_t);
}

ssize_t message_parse(const char *data, size_t size, size_t limit, Message *ret) {
    Header header;

    if (size < sizeof(header))
        return 0;
    memcpy(&header, data, sizeof(header));
    if (header.version != WIRE_VERSION)
        return -EPROTONOSUPPORT;
    if (header.fd_count > MESSAGE_FDS_MAX)
        return -EBADMSG;

    Message message = {le16toh(header.type), le64toh(header.id), header.fd_count, data + sizeof(header),
                       le32toh(header.size)};
    if (message.size > limit)
        return -EMSGSIZE;
    if (size - sizeof(header) < message.size)
        return 0;

    for (size_t at = 0; at < message.size;) {
        if (message.size - at <= sizeof(FieldHeader))
            return -EBADMSG;

        Value value = value_at(message.body + at);
        at += sizeof(FieldHeader);
        if (value.size >= message.size - at || value.data[value.size] != 0 || !value_fits_type(&value))
            return -EBADMSG;
        at += value.size + 1;
    }

    *ret = message;
    return (ssize_t) (sizeof(header) + message.size);
}

size_t message_length(const char *data, size_t size) {
    Header header = {0};

    if (size >= sizeof(header))
        memcpy(&header, data, sizeof(header));
    return sizeof(header) + le32toh(header.size);
}

bool message_next(const Message *message, Value *value) {
    do {
        const char *position = value->data ? value->data + value->size + 1 : message->body;
        if (message->size == 0 || position >= message->body + message->size)
            return false;
        *value = value_at(position);
    } while (value->field == FIELD_COUNT);
    return true;
}

uint64_t value_number(const Value *value) {
    uint64_t number = 0;

    memcpy(&number, value->data, MIN(value->size, sizeof(number)));
    return le64toh(number);
}

Value message_value(const Message *message, Field field) {
    Value last = {.field = field};

    FIELD_FOREACH (value, message)
        if (value.field == field)
            last = value;
    return last;
}

uint64_t message_number(const Message *message, Field field, uint64_t fallback) {
    Value value = message_value(message, field);

    return value.data ? value_number(&value) : fallback;
}

bool message_flag(const Message *message, Field field) {
    return message_number(message, field, 0) != 0;
}

const char *message_text(const Message *message, Field field) {
    return message_value(message, field).data;
}

const char **message_texts(const Message *message, Field field) {
    size_t count = 0;

    FIELD_FOREACH (value, message)
        count += value.field == field;

    const char **texts = calloc(count + 1, sizeof(char *));
    if (!texts)
        return NULL;

    count = 0;
    FIELD_FOREACH (value, message)
        if (value.field == field)
            texts[count++] = value.data;
    return texts;
}

void message_error(const Message *message, Error *ret) {
    uint64_t kind = message_number(message, FIELD_ERROR_KIND, ERROR_FAILED);

    error_format(ret, kind < ERROR_KIND_COUNT ? (ErrorKind) kind : ERROR_FAILED, "%s",
                 message_text(message, FIELD_MESSAGE) ?: "no cause was given");
}

Draft draft_new(MessageType type, uint64_t id) {
    Header header = {.version = WIRE_VERSION, .type = htole16((uint16_t) type), .id = htole64(id)};
    Draft draft = {0};

    buffer_append(&draft.buffer, &header, sizeof(header));
    return draft;
}

Draft draft_new_error(uint64_t id, const Error *error) {
    Draft draft = draft_new(MESSAGE_ERROR, id);

    draft_number(&draft, FIELD_ERROR_KIND, error->kind);
    draft_text(&draft, FIELD_MESSAGE, error->message);
    return draft;
}

void draft_done(Draft *draft) {
    buffer_done(&draft->buffer);
}

void draft_bytes(Draft *draft, Field field, const void *data, size_t size) {
    FieldHeader header = {htole32(field), htole32((uint32_t) size)};

    (void) buffer_reserve(&draft->buffer, sizeof(header) + size + 1);
    buffer_append(&draft->buffer, &header, sizeof(header));
    buffer_append(&draft->buffer, data, size);
    buffer_append(&draft->buffer, "", 1);
}

void draft_number(Draft *draft, Field field, uint64_t number) {
    number = htole64(number);
    draft_bytes(draft, field, &number, sizeof(number));
}

void draft_text(Draft *draft, Field field, const char *text) {
    if (text)
        draft_bytes(draft, field, text, strlen(text));
}

void draft_texts(Draft *draft, Field field, char *const *texts) {
    for (; texts && *texts; texts++)
        draft_text(draft, field, *texts);
}

void draft_copy(Draft *draft, const Message *from, Field field) {
    FIELD_FOREACH (value, from)
        if (value.field == field)
            draft_bytes(draft, field, value.data, value.size);
}

void draft_set_id(Draft *draft, uint64_t id) {
    id = htole64(id);
    if (draft->buffer.memory)
        memcpy(draft->buffer.memory + offsetof(Header, id), &id, sizeof(id));
}

int draft_seal(Draft *draft, unsigned fd_count) {
    if (draft->buffer.failed || !draft->buffer.memory)
        return -ENOMEM;
    if (draft->buffer.size - sizeof(Header) > MESSAGE_SIZE_MAX || fd_count > MESSAGE_FDS_MAX)
        return -EMSGSIZE;

    uint32_t size = htole32((uint32_t) (draft->buffer.size - sizeof(Header)));
    memcpy(draft->buffer.memory + offsetof(Header, size), &size, sizeof(size));
    draft->buffer.memory[offsetof(Header, fd_count)] = (char) fd_count;
    return 0;
}

int draft_write(Draft *draft, int fd) {
    int r = draft_seal(draft, 0);

    return r < 0 ? r : fd_write_all(fd, buffer_data(&draft->buffer), draft->buffer.size);
}
