/* Whatever a task asks of a registry or a scoped host, what would be sent lies within the rules. */

#include "fuzz.h"

#include "policy/egress.h"

static const char rules[] = "[Network]\nAllow=GET https://h/r/**\nDeny=GET https://h/r/x/**\n"
                            "AllowPyPI=lib==1.0\nPyPIIndex=https://h/p/simple\n"
                            "AllowNpm=@s/lib@1.0.0\nNpmRegistry=https://h/n\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Egress egress;
    AUTO(buffer_done) Buffer uri = {0};
    Target target = {.host = "h", .port = 443};
    HttpRequest request = {
        .target = &target, .is_tls = true, .method = "GET", .uri = (const char *) data, .uri_size = size};
    Error error;

    if (!egress.profile[0]) {
        AUTO(profile_freep) Profile *profile = NULL;

        require(profile_new("p", &profile) == 0 && profile_parse(profile, "f", rules, strlen(rules), &error) == 0 &&
                egress_from_profile(profile, &egress, &error) == 0);
    }

    Verdict verdict = egress_decide_request(&egress, &request, &uri);
    if (!verdict_allows(&verdict))
        return 0;

    AUTO_FREE char *path = path_decode(buffer_data(&uri));
    require(path && !strstr(path, "/../") && strncasecmp(path, "/r/x/", strlen("/r/x/")) != 0);
    require(streq(path, "/r") || startswith(path, "/r/") || startswith(path, "/n/@s/lib") ||
            (startswith(path, "/p/") && strcasestr(path, "/lib")));
    return 0;
}
