/* The host's configuration is refused with its line, whoever it is read for, or gives values within their bounds. */

#include "fuzz.h"

#include "policy/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const SettingsOwner owner = {1000, "alice", (char *const[]){(char *) "staff", (char *) "ci", NULL}};
    Settings settings, nobodys;
    Error error;

    int r = settings_parse("f", (const char *) data, size, &owner, &settings, &error);
    require(r == settings_parse("f", (const char *) data, size, NULL, &nobodys, &error));
    if (r < 0) {
        require(error.kind == ERROR_BAD_CONFIGURATION && startswith(error.message, "f:"));
        return 0;
    }
    for (Setting setting = 0; setting < SETTING_COUNT; setting++) {
        const SettingInfo *info = &setting_info[setting];

        require(settings.of[setting] >= info->minimum && settings.of[setting] <= info->maximum);
        require(info->scope == SCOPE_OWNER || settings.of[setting] == nobodys.of[setting]);
    }
    return 0;
}
