#include "fuzz.h"

#include "policy/advice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = strndup((const char *) data, size);
    AUTO(profile_freep) Profile *profile = NULL;
    Explanation explanation;
    RuleText spelling;
    Error error;
    Rule rule;

    require(text && profile_new("p", &profile) == 0);
    if (advice_explain(profile, NULL, text, &explanation, &error) >= 0)
        require(explanation.verdict.reason == REASON_NO_RULE);
    if (rule_normalize(text, &spelling, &error) < 0)
        return 0;

    require(!spelling.text[strspn(spelling.text, LOWERCASE DIGITS "*.-_:/[]")]);
    require(rule_parse(spelling.text, DEFAULT_PORTS_WEB, &rule, &error) == 0);
    require(streq(rule_format(&rule).text, spelling.text) && rules_cover(&(Rules){&rule, 1}, &rule));
    return 0;
}
