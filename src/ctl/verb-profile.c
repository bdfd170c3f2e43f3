/* The profile verbs. They read the files with cordond's own code, and need neither it nor root. */

#include <stdio.h>

#include "base/strv.h"
#include "client/output.h"
#include "ctl/verbs.h"
#include "policy/name.h"
#include "policy/profile.h"

/* "id", "valid", and "description" or "error". */
static json_t *summarize(const char *name, bool is_file, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;

    int r =
        is_file ? profile_load_file(name, &profile, error) : profile_load(profile_directories, name, &profile, error);
    if (r >= 0)
        return json_pack("{s:o,s:b,s:o}", "id", json_text(name), "valid", true, "description",
                         json_text(profile->description ?: ""));
    return json_pack("{s:o,s:b,s:o}", "id", json_text(name), "valid", false, "error", json_text(error->message));
}

static int summarize_all(json_t **ret, Error *error) {
    AUTO(strv_freep) char **names = NULL;
    json_auto_t *summaries = json_array();

    int r = profile_list(profile_directories, &names, error);
    if (r < 0)
        return r;
    STRV_FOREACH (name, names) {
        json_auto_t *summary = summarize(*name, false, error);

        /* A profile that is masked is not there. A file whose name no profile can have is a mistake. */
        if (json_object_get(summary, "error") && error->kind == ERROR_NO_SUCH_PROFILE &&
            name_check("profile name", *name, &(Error){0}) >= 0)
            continue;
        if (json_array_append(summaries, summary) < 0)
            return error_oom(error);
    }
    *ret = json_incref(summaries);
    return 0;
}

int verb_profile_list(const Arguments *arguments, Error *error) {
    json_auto_t *summaries = NULL, *rows = json_pack("[[ss]]", "NAME", "DESCRIPTION");

    int r = summarize_all(&summaries, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < json_array_size(summaries); i++) {
        const json_t *summary = json_array_get(summaries, i);
        const char *fault = member_text(summary, "error");

        if (arguments->json)
            print_json(summary);
        else if (json_array_append_new(rows, json_pack("[ss++]", member_text(summary, "id"),
                                                       member_text(summary, "description"),
                                                       isempty(fault) ? "" : "Refused: ", fault)) < 0)
            return error_oom(error);
    }
    if (!arguments->json)
        print_table(rows);
    return 0;
}

int verb_profile_check(const Arguments *arguments, Error *error) {
    json_auto_t *summaries = NULL;
    int status = 0;

    if (arguments->operands[0])
        summaries = json_pack("[o]", summarize(arguments->operands[0], true, error));
    else if (summarize_all(&summaries, error) < 0)
        return -EINVAL;
    if (!summaries)
        return error_oom(error);

    for (size_t i = 0; i < json_array_size(summaries); i++) {
        const json_t *summary = json_array_get(summaries, i);
        bool valid = json_is_true(json_object_get(summary, "valid"));

        if (arguments->json)
            print_json(summary);
        else if (valid)
            print_line("%s: ok", member_text(summary, "id"));
        else
            say("%s", member_text(summary, "error"));
        status = valid ? status : EXIT_CORDON;
    }
    return status;
}

static void print_setting(const char *section, const char *key, const char *value, bool is_list, void *userdata) {
    const char **current = userdata;

    if (!streq(*current, section))
        printf("\n[%s]\n", section);
    *current = section;
    print_line("%s=%s", key, value ?: "");
}

typedef struct Collector {
    json_t *profile;
    bool failed;
} Collector;

static void collect_setting(const char *section, const char *key, const char *value, bool is_list, void *userdata) {
    Collector *collector = userdata;

    if (!json_object_get(collector->profile, section))
        json_object_set_new(collector->profile, section, json_object());

    json_t *settings = json_object_get(collector->profile, section);
    if (is_list && !json_object_get(settings, key))
        json_object_set_new(settings, key, json_array());
    collector->failed |= (is_list ? json_array_append_new(json_object_get(settings, key), json_text(value))
                                  : json_object_set_new(settings, key, json_text(value ?: ""))) < 0;
}

static int print_profile_json(const Profile *profile, Error *error) {
    json_auto_t *object = json_pack("{s:s,s:[]}", "id", profile->name, "files");
    Collector collector = {object};

    STRV_FOREACH (file, profile->files)
        collector.failed |= json_array_append_new(json_object_get(object, "files"), json_text(*file)) < 0;
    profile_visit(profile, collect_setting, &collector);
    if (collector.failed)
        return error_oom(error);
    print_json(object);
    return 0;
}

int verb_profile_show(const Arguments *arguments, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;
    const char *section = "";

    int r = profile_load(profile_directories, arguments->operands[0], &profile, error);
    if (r < 0)
        return r;
    if (arguments->json)
        return print_profile_json(profile, error);

    STRV_FOREACH (file, profile->files)
        print_line("# %s", *file);
    profile_visit(profile, print_setting, &section);
    return 0;
}
