#include "fuzz.h"

#include "base/conf.h"
#include "base/strv.h"
#include "base/text.h"

static int on_line(const ConfLine *line, void *userdata, Error *error) {
    AUTO(strv_freep) char **words = NULL;

    require(line->section && line->number > 0 && !line->key == !line->value);
    if (!line->key || conf_split_quoted(line->value, &words, error) < 0)
        return 0;
    require(text_is_valid(line->value, strlen(line->value)) && !strpbrk(line->value, "\r\n"));

    STRV_FOREACH (word, words) {
        AUTO(buffer_done) Buffer quoted = {0};
        AUTO(strv_freep) char **back = NULL;

        conf_append_quoted(&quoted, *word);
        require(conf_split_quoted(buffer_data(&quoted), &back, error) == 0);
        require(strv_length(back) == 1 && strv_contains(back, *word));
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Error error;

    if (conf_parse("f", (const char *) data, size, on_line, NULL, &error) < 0)
        require(startswith(error.message, "f:") && text_is_valid(error.message, strlen(error.message)));
    return 0;
}
