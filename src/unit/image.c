#include "unit/image.h"

#include "base/text.h"
#include "policy/name.h"

bool hash_is_valid(const char *text) {
    return strlen(text) == HASH_LENGTH && strspn(text, DIGITS "abcdef") == HASH_LENGTH;
}

const char *digest_hash(const char *digest) {
    const char *hash = digest ? startswith(digest, DIGEST_PREFIX) : NULL;

    return hash && hash_is_valid(hash) ? hash : NULL;
}

Name image_layer_path(const char *hash) {
    return name_format(IMAGE_LAYERS "/%s", hash);
}

static bool is_line(const Value *value) {
    return value->size <= IMAGE_TEXT_MAX && text_is_valid(value->data, value->size);
}

static bool is_directory(const Value *value) {
    for (const char *dots = value->data; (dots = strstr(dots, "/..")); dots++)
        if (dots[3] == '/' || !dots[3])
            return false;
    return is_line(value) && value->data[0] == '/';
}

static bool is_hash(const Value *value) {
    return hash_is_valid(value->data);
}

static bool is_digest(const Value *value) {
    return digest_hash(value->data);
}

static bool is_variable(const Value *value) {
    return value->data[0] != '=' && strchr(value->data, '=') && value->size <= ARGUMENT_SIZE_MAX;
}

static const struct {
    Field field;
    bool (*is_valid)(const Value *value);
    size_t count_max;
    const char *what;
} parts[] = {
    {FIELD_LAYER, is_hash, IMAGE_LAYERS_MAX, "layers"},
    {FIELD_IMAGE_DIGEST, is_digest, 1, "digest"},
    {FIELD_SOURCE_DIGEST, is_digest, 1, "source's digest"},
    {FIELD_IMAGE_ENVIRONMENT, is_variable, ENVIRONMENT_COUNT_MAX, "Env"},
    {FIELD_IMAGE_DIRECTORY, is_directory, 1, "WorkingDir"},
};

int image_check(const Message *manifest, Error *error) {
    if (manifest->type != MESSAGE_IMAGE || manifest->size > IMAGE_MANIFEST_MAX)
        return error_set(error, ERROR_BAD_IMAGE, "the image's manifest is not one, or is larger than 256K");

    for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
        size_t count = 0;

        FIELD_FOREACH (value, manifest) {
            if (value.field != parts[i].field)
                continue;
            if (!parts[i].is_valid(&value))
                return error_set(error, ERROR_BAD_IMAGE, "\"%.*s\" is not valid as the image's %s",
                                 (int) MIN(strcspn(value.data, "="), 200), value.data, parts[i].what);
            if (++count > parts[i].count_max)
                return error_set(error, ERROR_LIMIT_EXCEEDED, "the image has more than %zu of %s", parts[i].count_max,
                                 parts[i].what);
        }
    }
    if (!message_text(manifest, FIELD_LAYER) || !message_text(manifest, FIELD_IMAGE_DIGEST))
        return error_set(error, ERROR_BAD_IMAGE, "the image has no layers, or no digest");
    return 0;
}

void image_copy(Draft *draft, const Message *manifest) {
    for (size_t i = 0; i < ELEMENTSOF(parts); i++)
        draft_copy(draft, manifest, parts[i].field);
    draft_copy(draft, manifest, FIELD_ON_HOST);
}

bool image_is_on_host(const Message *spec) {
    return !message_text(spec, FIELD_LAYER) || message_flag(spec, FIELD_ON_HOST);
}

bool image_is_overlaid(const Message *spec) {
    return message_text(spec, FIELD_LAYER) || message_flag(spec, FIELD_WRITABLE_ROOT) ||
           message_flag(spec, FIELD_AS_ROOT);
}
