#include "convert/oci.h"

#include <jansson.h>
#include <stdio.h>

#define INDEX_DEPTH_MAX 4

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define NARROW_ARCHITECTURE "386"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define NARROW_ARCHITECTURE "arm"
#elif defined(__powerpc64__)
#define ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#else
#error "This architecture has no OCI name here."
#endif
#ifndef NARROW_ARCHITECTURE
#define NARROW_ARCHITECTURE ARCHITECTURE
#endif

void oci_image_done(OciImage *image) {
    draft_done(&image->settings);
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

static int read_digest(const char *digest, Hash *ret, Error *error) {
    if (!digest_hash(digest))
        return error_set(error, ERROR_BAD_IMAGE, "\"%.150s\" is not a SHA-256 digest", digest ?: "");
    memcpy(ret->text, digest_hash(digest), sizeof(ret->text));
    return 0;
}

static int find_member(const Bundle *bundle, const char *name, Blob *ret, Error *error) {
    return bundle_find(bundle, name, ret) ? 0 : error_set(error, ERROR_BAD_IMAGE, "the image lacks \"%.200s\"", name);
}

static int find_described(const Bundle *bundle, const json_t *descriptor, Blob *ret, Hash *ret_hash, Error *error) {
    int r = read_digest(text_of(descriptor, "digest"), ret_hash, error);

    if (r >= 0 && !bundle_find(bundle, ret_hash->text, ret))
        r = find_member(bundle, name_format("blobs/sha256/%s", ret_hash->text).text, ret, error);
    return r;
}

/* docker names a member by its hash, as "blobs/sha256/HASH" or "HASH.json", or else by something that is none. */
static Hash hash_in_name(const char *name) {
    const char *text = startswith(name, "blobs/sha256/") ?: strlen(name) == HASH_LENGTH + strlen(".json") ? name : "";
    Hash hash;

    snprintf(hash.text, sizeof(hash.text), "%s", text);
    return hash_is_valid(hash.text) ? hash : (Hash){0};
}

/* `hash` is checked if it is set, and set otherwise. */
static int load(Blob blob, const char *what, Hash *hash, json_t **ret, Error *error) {
    size_t size = blob.size;
    json_error_t fault;

    if (size > OCI_JSON_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the image's %s is larger than 4M", what);
    AUTO_FREE char *text = malloc(size + 1);
    if (!text)
        return error_oom(error);
    if (blob_read(&blob, text, size) != (ssize_t) size)
        return error_set(error, ERROR_BAD_IMAGE, "the image's %s is cut short", what);

    Hash actual = hash_of(text, size);
    if (hash->text[0] && !streq(hash->text, actual.text))
        return error_set(error, ERROR_BAD_IMAGE, "the image's %s has the digest sha256:%s, and should have sha256:%s",
                         what, actual.text, hash->text);
    *hash = actual;

    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    *ret = json_loadb(text + mark, size - mark, JSON_DECODE_INT_AS_REAL, &fault);
    return *ret ? 0 : error_set(error, ERROR_BAD_IMAGE, "the image's %s is not JSON: %s", what, fault.text);
}

static int count_layers(const json_t *layers, OciImage *image, Error *error) {
    if (json_array_size(layers) > IMAGE_LAYERS_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the image has more than %d layers", IMAGE_LAYERS_MAX);
    image->layer_count = json_array_size(layers);
    return image->layer_count > 0 ? 0 : error_set(error, ERROR_BAD_IMAGE, "the image has no layers");
}

static bool is_either(const char *text, const char *one, const char *other) {
    return isempty(text) || streq(text, one) || streq(text, other);
}

/* `identity` is what the source calls the image; without one, that is its configuration's hash. */
static int read_configuration(Blob blob, Hash hash, const Hash *identity, OciImage *image, Error *error) {
    json_auto_t *json = NULL;

    int r = load(blob, "configuration", &hash, &json, error);
    if (r < 0)
        return r;
    if (!is_either(text_of(json, "os"), "linux", "linux") ||
        !is_either(text_of(json, "architecture"), ARCHITECTURE, NARROW_ARCHITECTURE))
        return error_set(error, ERROR_BAD_IMAGE, "the image is for %.20s/%.20s, and this host is linux/" ARCHITECTURE,
                         text_of(json, "os"), text_of(json, "architecture"));

    const json_t *hashes = json_object_get(json_object_get(json, "rootfs"), "diff_ids");
    if (json_array_size(hashes) != image->layer_count)
        return error_set(error, ERROR_BAD_IMAGE, "the image has %zu layers, and its configuration has digests of %zu",
                         image->layer_count, json_array_size(hashes));
    for (size_t i = 0; i < image->layer_count && r >= 0; i++)
        r = read_digest(json_string_value(json_array_get(hashes, i)), &image->layers[i].unpacked, error);

    const json_t *settings = json_object_get(json, "config"), *variables = json_object_get(settings, "Env");
    image->settings = draft_new(MESSAGE_IMAGE, 0);
    for (size_t i = 0; i < json_array_size(variables); i++)
        draft_text(&image->settings, FIELD_IMAGE_ENVIRONMENT, json_string_value(json_array_get(variables, i)) ?: "");
    if (!isempty(text_of(settings, "WorkingDir")))
        draft_text(&image->settings, FIELD_IMAGE_DIRECTORY, text_of(settings, "WorkingDir"));
    draft_text(&image->settings, FIELD_SOURCE_DIGEST, name_format(DIGEST_PREFIX "%s", (identity ?: &hash)->text).text);
    if (r >= 0 && image->settings.buffer.size > IMAGE_MANIFEST_MAX / 2)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the image's Env is larger than 128K");
    return r;
}

static int read_manifest(const Bundle *bundle, const json_t *manifest, Hash identity, OciImage *image, Error *error) {
    const json_t *layers = json_object_get(manifest, "layers");
    Hash hash;
    Blob blob;

    int r = count_layers(layers, image, error);
    for (size_t i = 0; i < image->layer_count && r >= 0; i++)
        r = find_described(bundle, json_array_get(layers, i), &image->layers[i].blob, &image->layers[i].packed, error);
    if (r >= 0)
        r = find_described(bundle, json_object_get(manifest, "config"), &blob, &hash, error);
    return r < 0 ? r : read_configuration(blob, hash, &identity, image, error);
}

/* Narrows a list of images down to one. */
typedef struct Choice {
    const char *tag;
    const json_t *chosen;
    size_t count;
    char names[600];
} Choice;

/* "v1", "app:v1" and "registry/app:v1" all name the last. */
static bool choice_sees(Choice *choice, const char *name) {
    size_t used = strlen(choice->names), length = strlen(name), wanted = strlen(choice->tag ?: "");

    if (length > 0)
        snprintf(choice->names + used, sizeof(choice->names) - used, " %s", name);
    return !choice->tag || (length >= wanted && streq(name + length - wanted, choice->tag) &&
                            (length == wanted || strchr(":/", name[length - wanted - 1])));
}

static void choice_offer(Choice *choice, const json_t *candidate) {
    /* One image can be listed under several tags. */
    if (isempty(text_of(candidate, "digest")) ||
        !streq(text_of(candidate, "digest"), text_of(choice->chosen, "digest")))
        choice->count++;
    choice->chosen = candidate;
}

static int choice_settle(const Choice *choice, Error *error) {
    const char *names = choice->names[0] ? choice->names : " none";

    if (choice->count > 1)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "it holds several images; choose one as SOURCE:TAG. Its tags:%s", names);
    if (choice->count == 0)
        return error_set(error, ERROR_BAD_IMAGE, "it holds no image%s%.100s for linux/" ARCHITECTURE ". Its tags:%s",
                         choice->tag ? " tagged " : "", choice->tag ?: "", names);
    return 0;
}

static int read_index(const Bundle *bundle, const json_t *index, const char *tag, unsigned depth, OciImage *image,
                      Error *error) {
    const json_t *manifests = json_object_get(index, "manifests");
    json_auto_t *json = NULL;
    Choice choice = {tag};
    Hash hash;
    Blob blob;
    int r;

    if (depth > INDEX_DEPTH_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the image's indexes are more than %d deep", INDEX_DEPTH_MAX);
    /* Below the top, several that fit are variants of one image, and the first is the plainest. */
    for (size_t i = 0; i < json_array_size(manifests) && !(depth > 0 && choice.chosen); i++) {
        const json_t *item = json_array_get(manifests, i), *notes = json_object_get(item, "annotations");
        const json_t *platform = json_object_get(item, "platform");
        bool named = choice_sees(&choice, text_of(notes, "org.opencontainers.image.ref.name"));

        if ((choice_sees(&choice, text_of(notes, "io.containerd.image.name")) || named) &&
            is_either(text_of(platform, "os"), "linux", "linux") &&
            is_either(text_of(platform, "architecture"), ARCHITECTURE, ARCHITECTURE))
            choice_offer(&choice, item);
    }

    if ((r = choice_settle(&choice, error)) < 0 ||
        (r = find_described(bundle, choice.chosen, &blob, &hash, error)) < 0 ||
        (r = load(blob, "manifest", &hash, &json, error)) < 0)
        return r;
    return json_object_get(json, "manifests") ? read_index(bundle, json, NULL, depth + 1, image, error)
                                              : read_manifest(bundle, json, hash, image, error);
}

static int read_docker(const Bundle *bundle, const json_t *list, const char *tag, OciImage *image, Error *error) {
    Choice choice = {tag};
    Blob blob;

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *tags = json_object_get(json_array_get(list, i), "RepoTags");
        bool named = !tag;

        for (size_t j = 0; j < json_array_size(tags); j++)
            named |= choice_sees(&choice, json_string_value(json_array_get(tags, j)) ?: "");
        if (named)
            choice_offer(&choice, json_array_get(list, i));
    }

    const json_t *layers = json_object_get(choice.chosen, "Layers");
    int r = choice_settle(&choice, error);
    if (r >= 0)
        r = count_layers(layers, image, error);
    for (size_t i = 0; i < image->layer_count && r >= 0; i++) {
        const char *name = json_string_value(json_array_get(layers, i)) ?: "";

        image->layers[i].packed = hash_in_name(name);
        r = find_member(bundle, name, &image->layers[i].blob, error);
    }
    if (r >= 0)
        r = find_member(bundle, text_of(choice.chosen, "Config"), &blob, error);
    return r < 0 ? r : read_configuration(blob, hash_in_name(text_of(choice.chosen, "Config")), NULL, image, error);
}

int oci_find(const Bundle *bundle, const char *tag, OciImage *image, Error *error) {
    json_auto_t *json = NULL;
    Hash hash = {0};
    Blob blob;

    /* docker writes both. Its index can name platforms whose layers it left out. */
    const char *name = bundle_find(bundle, "manifest.json", &blob) ? "manifest.json" : "index.json";
    if (!bundle_find(bundle, name, &blob))
        return error_set(error, ERROR_BAD_IMAGE, "it starts as an image does, but has no index.json or manifest.json");

    int r = load(blob, name, &hash, &json, error);
    if (r < 0)
        return r;
    if (json_is_array(json))
        return read_docker(bundle, json, tag, image, error);
    return json_object_get(json, "layers") ? read_manifest(bundle, json, hash, image, error)
                                           : read_index(bundle, json, tag, 0, image, error);
}
