#include "keeper/environment.h"

#include "base/strv.h"
#include "policy/egress.h"
#include "wire/job.h"

#define SYSTEM_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:"
#define USER_VARIABLES(user, home) \
    SYSTEM_PATH home "/.local/bin HOME=" home " USER=" user " LOGNAME=" user " LANG=C.UTF-8"

/* apt checks that it has become its own user, which it cannot. dpkg reopens read-only files to sync them, which takes a
 * capability; the other two are its defaults. */
#define ROOT_VARIABLES " APT_CONFIG=" TASK_APT_CONFIG " DPKG_FORCE=unsafe-io,security-mac,downgrade"
/* The system that pip would protect goes with the task. */
#define WRITABLE_VARIABLES "PIP_BREAK_SYSTEM_PACKAGES=1"
/* For the runtimes that carry a list of CAs of their own. */
#define TRUST_VARIABLES \
    "SSL_CERT_FILE=" TASK_BUNDLE " REQUESTS_CA_BUNDLE=" TASK_BUNDLE " PIP_CERT=" TASK_BUNDLE \
    " GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=" TASK_BUNDLE " NODE_EXTRA_CA_CERTS=" TASK_AUTHORITY

static int assign_words(char ***environment, const char *text) {
    AUTO(strv_freep) char **words = NULL;

    int r = strv_append_words(&words, text);
    STRV_FOREACH (word, words)
        if (r >= 0)
            r = strv_assign(environment, *word);
    return r;
}

static int assign_field(char ***environment, const Message *spec, Field field) {
    int r = 0;

    FIELD_FOREACH (value, spec)
        if (r >= 0 && value.field == field)
            r = strv_assign(environment, value.data);
    return r;
}

int environment_build(const Message *spec, char ***ret) {
    int r = assign_words(ret, message_flag(spec, FIELD_AS_ROOT) ? USER_VARIABLES("root", TASK_ROOT_HOME) ROOT_VARIABLES
                                                                : USER_VARIABLES(TASK_USER, TASK_HOME));

    if (r >= 0 && message_flag(spec, FIELD_WRITABLE_ROOT))
        r = assign_words(ret, WRITABLE_VARIABLES);
    if (r >= 0)
        r = assign_field(ret, spec, FIELD_IMAGE_ENVIRONMENT);
    if (r >= 0 && egress_needs_inspection(spec))
        r = assign_words(ret, TRUST_VARIABLES);
    return r < 0 ? r : assign_field(ret, spec, FIELD_ENVIRONMENT);
}
