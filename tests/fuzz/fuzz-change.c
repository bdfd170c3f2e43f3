#include "fuzz.h"

#include "snapshot/change.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer text = {0}, path = {0}, line = {0};
    Change change;

    buffer_append(&text, data, size);
    (void) change_parse(buffer_data(&text), &path, &change);
    if (isempty(buffer_data(&text)))
        return 0;

    /* As a path, whatever it is comes back from one printable line. */
    change = (Change){CHANGE_ADDED, 0, 0120777, size, .path = buffer_data(&text)};
    change.omission = change_omission(&change, 0);
    change_format(&line, &change);
    buffer_truncate(&line, line.size - 1);
    for (size_t i = 0; i < line.size; i++)
        require(buffer_data(&line)[i] >= ' ' && buffer_data(&line)[i] < 0x7f);
    require(change_parse(buffer_data(&line), &path, &change) == 0 && streq(change.path, buffer_data(&text)));
    return 0;
}
