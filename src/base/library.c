#include "base/library.h"

#include <dlfcn.h>

int library_load(const char *soname, const char *const *symbols, void **slots, size_t count, Error *error) {
    if (slots[count - 1])
        return 0;

    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; i < count; i++)
        if (!library || !(slots[i] = dlsym(library, symbols[i])))
            return error_set(error, ERROR_FAILED, "cannot load %s: %s", soname, dlerror());
    return 0;
}
