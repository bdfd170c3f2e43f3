#include "fuzz.h"

#include "base/base64.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(buffer_done) Buffer decoded = {0}, text = {0}, back = {0};

    require(base64_decode(&decoded, (const char *) data, size) == 0 || decoded.size == 0);
    require(buffer_data(&decoded)[decoded.size] == 0);

    base64_encode(&text, data, size);
    require(base64_decode(&back, buffer_data(&text), text.size) == 0 && buffer_equals(&back, data, size));
    return 0;
}
