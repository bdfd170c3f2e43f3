/* A request is read as a package's name and perhaps a version, which are then compared whole. Patterns would not do:
 * requests-*.tar.gz also matches the files of requests-toolbelt. */

#include "policy/package.h"

#include <ctype.h>
#include <stdio.h>

#include "base/strv.h"
#include "base/text.h"

#define PACKAGE_LENGTH_MAX 255
#define VERSION_CHARACTERS LETTERS DIGITS ".+!_-"

typedef struct Package {
    char name[PACKAGE_LENGTH_MAX + 1];
    char version[PACKAGE_LENGTH_MAX + 1]; /* empty for any, and for the page that lists them */
} Package;

const char *ecosystem_key(Ecosystem ecosystem) {
    return ecosystem == ECOSYSTEM_PYPI ? "AllowPyPI" : "AllowNpm";
}

static bool consists_of(const char *text, size_t size, const char *characters) {
    return size > 0 && size <= PACKAGE_LENGTH_MAX && strspn(text, characters) >= size;
}

/* PEP 503: letter case does not count, and any run of "-", "_" and "." is one "-". */
static bool set_pypi_name(Package *package, const char *text, size_t size) {
    char *out = package->name;

    if (!consists_of(text, size, LETTERS DIGITS "-_.") || !isalnum(text[0]) || !isalnum(text[size - 1]))
        return false;
    for (size_t i = 0; i < size; i++)
        if (isalnum(text[i]))
            *out++ = (char) tolower(text[i]);
        else if (out[-1] != '-')
            *out++ = '-';
    *out = 0;
    return true;
}

static bool is_npm_word(const char *text, size_t size) {
    return consists_of(text, size, LETTERS DIGITS "-_.~") && text[0] != '.' && !(size == 1 && text[0] == '-');
}

/* NAME or @SCOPE/NAME. Letter case counts: JSONStream and jsonstream are two packages. */
static bool set_npm_name(Package *package, const char *text, size_t size, bool may_be_scope) {
    const char *slash = text[0] == '@' ? memchr(text, '/', size) : NULL, *name = slash ? slash + 1 : text;
    size_t length = size - (size_t) (name - text);

    snprintf(package->name, sizeof(package->name), "%.*s", (int) size, text);
    return size <= PACKAGE_LENGTH_MAX && (!slash || is_npm_word(text + 1, (size_t) (slash - text - 1))) &&
           (is_npm_word(name, length) || (may_be_scope && slash && length == 1 && *name == '*'));
}

static bool set_version(Package *package, const char *text, size_t size) {
    snprintf(package->version, sizeof(package->version), "%.*s", (int) size, text);
    return consists_of(text, size, VERSION_CHARACTERS) && isdigit(text[0]);
}

static bool parse_word(Ecosystem ecosystem, const char *word, Package *ret) {
    const char *pin = ecosystem == ECOSYSTEM_PYPI ? strstr(word, "==") : strchr(word + (*word == '@'), '@');
    const char *version = pin ? pin + (ecosystem == ECOSYSTEM_PYPI ? 2 : 1) : NULL;
    size_t size = pin ? (size_t) (pin - word) : strlen(word);

    *ret = (Package){0};
    return (ecosystem == ECOSYSTEM_PYPI ? set_pypi_name(ret, word, size) : set_npm_name(ret, word, size, !pin)) &&
           (!version || set_version(ret, version, strlen(version)));
}

/* To npm, 1.2 and 1.2.x are ranges. */
static bool is_whole_semver(const char *version) {
    for (int part = 0; part < 2; part++) {
        version += strspn(version, DIGITS);
        if (version[0] != '.' || !isdigit(version[1]))
            return false;
        version++;
    }
    return true;
}

int package_normalize(Ecosystem ecosystem, const char *word, Buffer *ret, Error *error) {
    Package package;

    if (!parse_word(ecosystem, word, &package) ||
        (ecosystem == ECOSYSTEM_NPM && package.version[0] && !is_whole_semver(package.version)))
        return error_set(
            error, ERROR_INVALID_ARGUMENT, "\"%.200s\" is not a package or one exact version, such as %s", word,
            ecosystem == ECOSYSTEM_PYPI ? "requests or urllib3==2.2.1" : "left-pad, @scope/name@1.2.3 or @scope/*");
    buffer_append_string(ret, package.name);
    if (package.version[0])
        buffer_printf(ret, "%s%s", ecosystem == ECOSYSTEM_PYPI ? "==" : "@", package.version);
    return ret->failed ? error_oom(error) : 0;
}

static bool cut_suffix(const char *text, size_t *size, const char *suffix) {
    size_t length = strlen(suffix);

    if (*size < length || memcmp(text + *size - length, suffix, length) != 0)
        return false;
    *size -= length;
    return true;
}

/* NAME-VERSION-TAGS.whl, where the name has no dash, or NAME-VERSION.tar.gz, where the version has none. */
static bool parse_pypi_file(const char *file, Package *ret) {
    size_t size = strlen(file);
    const char *dash = NULL, *end = NULL;

    (void) cut_suffix(file, &size, ".metadata");
    if (!consists_of(file, size, VERSION_CHARACTERS))
        return false;
    if (cut_suffix(file, &size, ".whl")) {
        dash = strchr(file, '-');
        end = dash ? strchr(dash + 1, '-') : NULL;
    } else if (cut_suffix(file, &size, ".tar.gz") || cut_suffix(file, &size, ".zip") ||
               cut_suffix(file, &size, ".tar.bz2") || cut_suffix(file, &size, ".tgz")) {
        dash = strrchr(file, '-');
        end = file + size;
    }
    return dash && end && set_pypi_name(ret, file, (size_t) (dash - file)) &&
           set_version(ret, dash + 1, (size_t) (end - dash - 1));
}

/* NAME/ in the index, or a file at any depth. */
static bool parse_pypi_path(const char *path, bool is_index, Package *ret) {
    const char *slash = strrchr(path, '/');
    size_t size = strcspn(path, "/");

    if (is_index && path[size] == '/' && !path[size + 1])
        return set_pypi_name(ret, path, size);
    if (parse_pypi_file(slash ? slash + 1 : path, ret))
        return true;
    *ret = (Package){0};
    return is_index && !slash && set_pypi_name(ret, path, size);
}

/* NAME, NAME/VERSION, NAME/latest or NAME/-/NAME-VERSION.tgz, where the second name may lack its scope. */
static bool parse_npm_path(const char *path, Package *ret) {
    const char *bare = path[0] == '@' && strchr(path, '/') ? strchr(path, '/') + 1 : path;
    const char *rest = strchrnul(bare, '/'), *file = startswith(rest, "/-/");

    if (!set_npm_name(ret, path, (size_t) (rest - path), false))
        return false;
    if (!*rest || streq(rest, "/") || streq(rest, "/latest"))
        return true;
    if (!file)
        return set_version(ret, rest + 1, strlen(rest + 1));

    const char *dash = startswith(file, ret->name) ?: startswith(file, ret->name + (bare - path));
    size_t size = dash ? strlen(dash) : 0;
    return dash && *dash == '-' && cut_suffix(dash, &size, ".tgz") && set_version(ret, dash + 1, size - 1);
}

static bool names_match(const char *listed, const char *name) {
    const char *star = strchr(listed, '*');

    return star ? strncmp(listed, name, (size_t) (star - listed)) == 0 : streq(listed, name);
}

/* To pip, 2.0 and 2.0.0 are one version. */
static size_t significant_length(const char *version) {
    size_t size = strlen(version);

    while (!version[strspn(version, DIGITS ".")] && cut_suffix(version, &size, ".0"))
        continue;
    return size;
}

static bool versions_match(Ecosystem ecosystem, const char *a, const char *b) {
    if (ecosystem == ECOSYSTEM_NPM)
        return streq(a, b);
    return significant_length(a) == significant_length(b) && strncasecmp(a, b, significant_length(a)) == 0;
}

static const char *find_item(const Registry *registry, Ecosystem ecosystem, const Package *wanted, Buffer *why) {
    AUTO(buffer_done) Buffer versions = {0};
    Package listed;

    STRV_FOREACH (item, registry->packages) {
        if (!parse_word(ecosystem, *item, &listed) || !names_match(listed.name, wanted->name))
            continue;
        if (!listed.version[0] || !wanted->version[0] || versions_match(ecosystem, listed.version, wanted->version))
            return *item;
        buffer_printf(&versions, "%s%s", versions.size ? ", " : "", listed.version);
    }

    buffer_truncate(why, 0);
    if (versions.size)
        buffer_printf(why, "has %s only in version %s, not %s", wanted->name, buffer_data(&versions), wanted->version);
    else
        buffer_printf(why, "does not list the package %s", wanted->name);
    return NULL;
}

/* What the path names below a place that it surely lies in. */
static bool parse_below(const UrlRule *place, Ecosystem ecosystem, bool is_index, const char *uri, Package *ret) {
    AUTO_FREE char *path = path_decode(uri), *base = path_decode(place->uri);

    if (!path || !base || *uri_query(uri) || strpbrk(path + MIN(strlen(base) - 2, strlen(path)), ";?#\\"))
        return false;
    base[strlen(base) - strlen("**")] = 0;

    const char *below = startswith(path, base);
    *ret = (Package){0};
    return below && (ecosystem == ECOSYSTEM_PYPI ? parse_pypi_path(below, is_index, ret) : parse_npm_path(below, ret));
}

const char *registry_admits(const Registry *registry, Ecosystem ecosystem, const char *method, const Url *url,
                            Buffer *why) {
    buffer_append_string(why, "allows nothing but downloads of the packages that it lists");

    for (size_t i = 0; i < registry->places.count; i++) {
        const UrlRule *place = &registry->places.items[i];
        const char *item;
        Package package;

        if (url_rule_matches(place, method, url, MATCH_SURELY) &&
            parse_below(place, ecosystem, i == 0, url->uri, &package) &&
            (item = find_item(registry, ecosystem, &package, why)))
            return item;
    }
    return NULL;
}

bool registry_claims(const Registry *registry, const Url *url) {
    for (size_t i = 0; i < registry->places.count; i++)
        if (url_rule_matches(&registry->places.items[i], "GET", url, MATCH_PERHAPS))
            return true;
    return false;
}

int registry_add_place(Registry *registry, const char *url, Error *error) {
    AUTO(buffer_done) Buffer rule = {0};

    if (!strstr(url, "://") || strpbrk(url, "*?#" WHITESPACE))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "a registry needs a plain URL, such as https://mirror.example.org/simple/");
    buffer_printf(&rule, "GET %s%s**", url, url[strlen(url) - 1] == '/' ? "" : "/");
    return url_rules_add(&registry->places, buffer_data(&rule), false, error);
}

void registry_done(Registry *registry) {
    registry->packages = strv_free(registry->packages);
    url_rules_done(&registry->places);
}
