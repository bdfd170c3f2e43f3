#include "trail/json.h"

#include "base/text.h"

json_t *json_text(const char *text) {
    AUTO(buffer_done) Buffer valid = {0};

    text_append_valid(&valid, text, strlen(text));
    return valid.failed ? NULL : json_string(buffer_data(&valid));
}

json_t *json_quantity(uint64_t value) {
    return value > INT64_MAX ? json_null() : json_integer((json_int_t) value);
}

const char *member_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t member_number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);

    return json_is_integer(value) ? (uint64_t) json_integer_value(value) : UNLIMITED;
}

bool member_is(const json_t *object, const char *key, const char *text) {
    return streq(member_text(object, key), text);
}

uint64_t member_count(const json_t *object, const char *key, uint64_t fallback) {
    const char *text = member_text(object, key);
    uint64_t value = text[0] && !text[strspn(text, DIGITS)] ? strtoull(text, NULL, 10) : member_number(object, key);

    return value > INT64_MAX ? fallback : value;
}

int member_add(json_t *object, const char *key, uint64_t amount) {
    uint64_t sum = saturating_add(member_count(object, key, 0), amount);

    return json_object_set_new(object, key, json_quantity(MIN(sum, INT64_MAX)));
}

json_t *member_object(json_t *object, const char *key) {
    if (!json_is_object(json_object_get(object, key)))
        (void) json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}
