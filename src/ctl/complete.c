#include "ctl/complete.h"

#include <stdio.h>

#include "base/strv.h"
#include "client/client.h"
#include "client/output.h"
#include "policy/profile.h"

/* Nobody waits longer for a key. */
#define PATIENCE_USEC (2 * USEC_PER_SEC)

typedef struct Completion {
    const char *word;   /* as typed so far */
    const char *prefix; /* "--option=", if the word is that and a value */
    bool is_remote;     /* ssh might ask for a password, and this host's names are of no use */
} Completion;

static void offer(const Completion *completion, const char *dashes, const char *name, const char *description) {
    char candidate[256];

    snprintf(candidate, sizeof(candidate), "%s%s%s", completion->prefix, dashes, name);
    if (!isempty(name) && startswith(candidate, completion->word))
        printf("%s%s%s\n", candidate, description ? "\t" : "", description ?: "");
}

/* The first columns of what a method lists, which are names that cordond has checked. */
static void offer_listed(const Completion *completion, const char *member, size_t columns) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL;
    Error error;

    if (completion->is_remote || client_connect(&bus, &error) < 0 ||
        call_once(bus, NULL, &(Call){.member = member, .timeout = PATIENCE_USEC}, &reply, &error) < 0)
        return;
    const json_t *rows = json_array_get(reply, 0);
    for (size_t i = 0; i < json_array_size(rows) * columns; i++)
        offer(completion, "", json_string_value(json_array_get(json_array_get(rows, i / columns), i % columns)) ?: "",
              NULL);
}

static void offer_profiles(const Completion *completion) {
    AUTO(strv_freep) char **names = NULL;

    if (!completion->is_remote && profile_list(profile_directories, &names, &(Error){0}) >= 0)
        STRV_FOREACH (name, names)
            offer(completion, "", *name, NULL);
}

/* `owner` is the option or the verb, and `placeholder` what its help calls the value. */
static void offer_values(const Completion *completion, const char *owner, const char *placeholder) {
    static const char *const shells[][2] = {{"FILE", ":files"}, {"DIR", ":files"},  {"SOURCE", ":files"},
                                            {"DEST", ":files"}, {"USER", ":users"}, {"USER@", ":hosts"}};
    const char *shell = NULL;

    placeholder += strspn(placeholder, "[");
    for (size_t i = 0; i < ELEMENTSOF(shells); i++)
        shell = startswith(placeholder, shells[i][0]) ? shells[i][1] : shell;

    if (shell)
        puts(shell);
    else if (startswith(placeholder, "TASK"))
        offer_listed(completion, "ListTasks", 2);
    else if (startswith(placeholder, "NAME") && startswith(owner, "profile"))
        offer_profiles(completion);
    else if (startswith(placeholder, "NAME") && (streq(owner, "image") || streq(owner, "image remove")))
        offer_listed(completion, "ListImages", 1);
}

static void offer_verbs(const Completion *completion, const Verb *verbs, const char *group) {
    char last[64] = "";

    for (const Verb *verb = verbs; verb->name; verb++) {
        const char *rest = group ? startswith(verb->name, group) : NULL;
        char first[sizeof(last)];

        snprintf(first, sizeof(first), "%.*s", (int) strcspn(verb->name, " "), verb->name);
        if (rest && *rest == ' ')
            offer(completion, "", rest + 1, verb->summary);
        else if (!group && !streq(first, last))
            offer(completion, "", first, strchr(verb->name, ' ') ? NULL : verb->summary);
        memcpy(last, first, sizeof(last));
    }
}

/* The option that a word names, with or without its value. */
static bool find_option(const char *word, OptionGroup groups, OptionInfo *ret) {
    size_t length = strcspn(word, "=");

    for (size_t index = 0; arguments_next_option(groups, &index, ret);)
        if (startswith(word, "--") ? length == 2 + strlen(ret->name) && startswith(word + 2, ret->name)
                                   : ret->alias && streq(word, ret->alias))
            return true;
    return false;
}

static void offer_options(Completion *completion, OptionGroup groups) {
    OptionInfo option;
    char prefix[128];

    if (strchr(completion->word, '=') && find_option(completion->word, groups, &option) && option.value_name) {
        snprintf(prefix, sizeof(prefix), "--%s=", option.name);
        offer_values(&(Completion){completion->word, prefix, completion->is_remote}, option.name, option.value_name);
        return;
    }
    for (size_t index = 0; arguments_next_option(groups, &index, &option);)
        offer(completion, "--", option.name, option.help);
}

static const Verb *verb_named(const Verb *verbs, const char *group, const char *word) {
    char name[128];

    snprintf(name, sizeof(name), "%s%s%s", group ?: "", group ? " " : "", word);
    for (; verbs->name; verbs++)
        if (streq(verbs->name, name))
            return verbs;
    return NULL;
}

static const char *placeholder_at(const Verb *verb, size_t index) {
    const char *placeholder = verb->operands;

    for (size_t i = 0; i < index && strchr(placeholder, ' '); i++)
        placeholder = strchr(placeholder, ' ') + 1;
    return index < verb->most ? placeholder : "";
}

void complete(const Verb *verbs, char *const *words) {
    Completion completion = {words[0] ? words[strv_length(words) - 1] : "", ""};
    const char *group = NULL;
    const Verb *verb = NULL;
    size_t operands = 0;
    OptionInfo option;

    for (; words[0] && words[1]; words++) {
        if (streq(*words, "--") || (verb && verb->most == COMMAND && operands >= verb->least))
            return;
        if ((*words)[0] != '-') {
            operands += verb != NULL;
            verb = verb ?: verb_named(verbs, group, *words);
            group = group ?: *words;
        } else if (find_option(*words, verb_options(verb), &option)) {
            completion.is_remote |= streq(option.name, "remote");
            if (option.value_name && !strchr(*words, '=') && !(++words)[1]) {
                offer_values(&completion, option.name, option.value_name);
                return;
            }
        }
    }

    if (verb && verb->most == COMMAND && operands >= verb->least)
        return;
    if (completion.word[0] == '-')
        offer_options(&completion, verb_options(verb));
    else if (verb)
        offer_values(&completion, verb->name, placeholder_at(verb, operands));
    else
        offer_verbs(&completion, verbs, group);
}
