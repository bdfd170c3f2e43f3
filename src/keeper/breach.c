#include "keeper/breach.h"

#include <inttypes.h>
#include <stdio.h>

#include "keeper/witness.h"

Breach breach_of_limit(const Keeper *keeper, Limit limit, const char *result) {
    const LimitInfo *info = &limit_info[limit];

    return (Breach){info->key, info->noun, result, info->quantity, keeper->limits.of[limit]};
}

Breach breach_of_quota(Limit limit, const char *result) {
    return (Breach){"Quota", limit_info[limit].noun, result, limit_info[limit].quantity, .is_shared = true};
}

Sentence breach_sentence(const Breach *breach, const char *subject) {
    Sentence sentence;

    if (breach->is_shared)
        snprintf(sentence.text, sizeof(sentence.text), "%s ran into a %s quota that its task shares with others.",
                 subject, breach->noun);
    else
        snprintf(sentence.text, sizeof(sentence.text), "%s ran into the %s limit (%s=%s).", subject, breach->noun,
                 breach->key, quantity_format(breach->quantity, breach->value).text);
    return sentence;
}

void breach_record(Keeper *keeper, const Breach *breach, uint64_t handle) {
    char subject[32] = "The task";

    /* What led to it comes first. */
    witness_look(keeper);
    if (handle > 0)
        snprintf(subject, sizeof(subject), "Command %" PRIu64, handle);

    Record record = record_new(AUDIT_LIMIT, "%s", breach_sentence(breach, subject).text);
    record_text(&record, "CORDON_LIMIT", breach->key);
    record_number(&record, "CORDON_LIMIT_VALUE", breach->value);
    if (handle > 0)
        record_number(&record, "CORDON_HANDLE", handle);
    journal_write(keeper->journal, &record);
}
