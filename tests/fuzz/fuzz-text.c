/* Whatever the bytes, what is made of them is fit for the bus, and one line of a record. */

#include "fuzz.h"

#include "audit/record.h"
#include "base/text.h"

static bool is_printable_line(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        if ((unsigned char) text[i] < ' ' || text[i] == 0x7f)
            return false;
    return text_is_valid(text, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer valid = {0}, halves = {0}, quoted = {0};
    AUTO(record_done) Record record = {0};
    const char *text = (const char *) data;

    require(text_append_valid(&valid, text, size) == !text_is_valid(text, size));
    require(text_is_valid(buffer_data(&valid), valid.size));

    /* Output that arrives in two reads becomes the same text. */
    size_t cut = size / 2 - text_incomplete_tail(text, size / 2);
    text_append_valid(&halves, text, cut);
    text_append_valid(&halves, text + cut, size - cut);
    require(buffer_equals(&halves, buffer_data(&valid), valid.size));

    record_bytes(&record, "F", text, size);
    require(is_printable_line(buffer_data(&record.fields), record.fields.size - 1));

    AUTO_FREE char *word = strndup(text, size);
    text_append_quoted(&quoted, word);
    require(is_printable_line(buffer_data(&quoted), quoted.size));

    Spelling spelling = {.wrong = word};
    spelling_offer(&spelling, "MemoryMax");
    require(spelling.nearest);
    return 0;
}
