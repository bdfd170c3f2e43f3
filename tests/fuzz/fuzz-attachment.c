#include "fuzz.h"

#include "base/strv.h"
#include "policy/attachment.h"

static void try(int (*add)(char ***, const char *, Error *), int (*parse)(const char *, Attachment *, Error *),
                const char *text) {
    AUTO(strv_freep) char **list = NULL;
    Attachment attachment;
    Error error;

    if (add(&list, text, &error) < 0)
        return;
    require(add(&list, list[0], &error) == 0 && strv_length(list) == 1 && parse(list[0], &attachment, &error) == 0);
    require(attachment.path[0] == '/' && !strstr(attachment.path, "/../") && !strstr(attachment.path, "//"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = strndup((const char *) data, size);

    require(text);
    try(attachment_add_volume, attachment_parse_volume, text);
    try(attachment_add_host_path, attachment_parse_host_path, text);
    return 0;
}
