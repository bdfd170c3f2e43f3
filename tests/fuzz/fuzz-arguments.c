#include "fuzz.h"

#include "base/strv.h"
#include "client/arguments.h"
#include "tree/tree.h"

/* The input is a command line, one word a line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const OptionGroup groups[] = {OPTIONS_TASK | OPTIONS_COMMAND | OPTIONS_RUN, OPTIONS_COMMAND | OPTIONS_EXEC,
                                         OPTIONS_FILTER | OPTIONS_AUDIT | OPTIONS_COPY | OPTIONS_JSON};
    AUTO_FREE char *text = strndup((const char *) data, size);
    AUTO(strv_freep) char **words = NULL;
    Error error;

    for (char *rest = text; rest;)
        require(strv_append(&words, strsep(&rest, "\n")) >= 0);

    for (size_t i = 0; i < ELEMENTSOF(groups); i++) {
        AUTO(arguments_done) Arguments arguments = {0};

        /* Text that JSON cannot hold would show as a failure to allocate, and not under its own name. */
        if (arguments_parse(&arguments, words, groups[i], i < 2 ? (int) i : -1, &error) < 0)
            require(error.kind == ERROR_INVALID_ARGUMENT);
        require(strv_length(arguments.operands) <= strv_length(words));
        if (arguments.since)
            (void) timestamp_parse(arguments.since, 20000 * USEC_PER_DAY, &(uint64_t){0}, &error);
        STRV_FOREACH (glob, arguments.excludes)
            (void) tree_glob_matches(*glob, "a/b/a/b.c", false);
    }
    return 0;
}
