#pragma once

/* A message is a fixed header and a run of fields, each a fixed header, its payload and a NUL. Numbers are
 * little-endian. message_parse() checks every header once; after it, no accessor can fail or leave the message. */

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "wire/protocol.h"

#define MESSAGE_HEADER_SIZE 16
#define MESSAGE_SIZE_MAX (32 * MIB)
#define MESSAGE_FDS_MAX 8

/* A view of bytes that someone else owns. */
typedef struct Message {
    MessageType type;
    uint64_t id;
    unsigned fd_count;
    const char *body;
    size_t size;
} Message;

typedef struct Value {
    Field field;
    const char *data; /* followed by a NUL */
    size_t size;
} Value;

/* Returns the length of the message at the start, 0 if it is not all there yet, or -EBADMSG, -EMSGSIZE (its body is
 * longer than the limit) or -EPROTONOSUPPORT. */
ssize_t message_parse(const char *data, size_t size, size_t limit, Message *ret);

/* The length of the message at the start, as far as the bytes so far tell. */
size_t message_length(const char *data, size_t size);

/* Steps through the known fields, from a zeroed Value. */
bool message_next(const Message *message, Value *value);
#define FIELD_FOREACH(value, message) for (Value value = {0}; message_next(message, &(value));)
uint64_t value_number(const Value *value);

/* These give the last value of a field; for a missing one NULL data, the fallback, false or NULL. */
Value message_value(const Message *message, Field field);
uint64_t message_number(const Message *message, Field field, uint64_t fallback);
bool message_flag(const Message *message, Field field);
const char *message_text(const Message *message, Field field);
/* All values, as a NULL-terminated array of pointers into the message. The caller frees the array alone. */
const char **message_texts(const Message *message, Field field);
/* The Error that a MESSAGE_ERROR carries. */
void message_error(const Message *message, Error *ret);

/* A message being written. A failure is remembered in the Buffer, and reported by whoever sends it. */
typedef struct Draft {
    Buffer buffer;
} Draft;

Draft draft_new(MessageType type, uint64_t id);
Draft draft_new_error(uint64_t id, const Error *error);
void draft_done(Draft *draft);

void draft_bytes(Draft *draft, Field field, const void *data, size_t size);
void draft_number(Draft *draft, Field field, uint64_t number);
/* Adds nothing for NULL. */
void draft_text(Draft *draft, Field field, const char *text);
void draft_texts(Draft *draft, Field field, char *const *texts);
/* Adds every value that a field has in another message. */
void draft_copy(Draft *draft, const Message *from, Field field);
void draft_set_id(Draft *draft, uint64_t id);

/* Completes the header, so that the Buffer holds the message as it is sent. */
int draft_seal(Draft *draft, unsigned fd_count);
/* Seals it and writes it to a blocking descriptor. */
int draft_write(Draft *draft, int fd);
