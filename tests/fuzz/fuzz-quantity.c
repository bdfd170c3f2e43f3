#include "fuzz.h"

#include "base/quantity.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = strndup((const char *) data, size);
    uint64_t value, back;
    Error error;

    for (Quantity quantity = 0; quantity <= QUANTITY_BOOLEAN; quantity++) {
        if (quantity_parse(quantity, text, &value, &error) < 0)
            continue;
        require(quantity_parse(quantity, quantity_format(quantity, value).text, &back, &error) == 0 && back == value);
        require(!isempty(quantity_format_rounded(quantity, value).text));
    }
    return 0;
}
