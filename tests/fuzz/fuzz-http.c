#include "inspect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_inspector(8000, data, size);
}
