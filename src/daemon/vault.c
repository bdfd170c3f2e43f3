#include "daemon/vault.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/secret.h"
#include "base/strv.h"
#include "base/timer.h"
#include "daemon/credential.h"
#include "daemon/gate.h"
#include "daemon/task.h"
#include "policy/name.h"

/* The format's version is in the path. */
#define VAULT_DIR CORDON_STATE_DIR "/secrets/v1"
#define SUFFIX ".cred"
#define SECRETS_MAX 1024
/* Of root, of any other user, and of all of those. */
#define CHANGES_MAX 32
#define USER_CHANGES_MAX 8
#define USERS_CHANGES_MAX 24
#define GATE_PATIENCE_USEC (10 * USEC_PER_SEC)

/* A SetSecret() or RemoveSecret() under way. */
struct Change {
    Manager *manager;
    sd_bus_message *call;
    uid_t owner;
    Name credential;
    const char *value; /* in the call */
    Encryption encryption;
    bool stored;
    sd_event_source *timer;
    TAILQ_ENTRY(Change) link;
};

Name vault_path(const char *credential) {
    return name_format(VAULT_DIR "/%s" SUFFIX, credential);
}

bool vault_has(const char *credential) {
    return access(vault_path(credential).text, F_OK) == 0;
}

int vault_check(const Grants *grants, Error *error) {
    for (const Grant *grant = grants->items; grant < grants->items + grants->count; grant++)
        if (!grant->mint && !vault_has(grant->credential))
            return error_set(error, ERROR_NO_SUCH_SECRET,
                             "there is no secret \"%s\"; store it with \"cordonctl secret set %s\"", grant->name,
                             grant->name);
    return 0;
}

static void change_free(Change *change) {
    if (!change)
        return;
    TAILQ_REMOVE(&change->manager->changes, change, link);
    encryption_done(&change->encryption);
    sd_event_source_disable_unref(change->timer);
    sd_bus_message_unref(change->call);
    free(change);
}
DEFINE_CLEANUP(Change *, change_free)

void vault_done(Manager *manager) {
    while (!TAILQ_EMPTY(&manager->changes))
        change_free(TAILQ_FIRST(&manager->changes));
}

/* A profile's secrets are root's. */
static uid_t owner_for(sd_bus_message *call, const Caller *caller) {
    return strstr(sd_bus_message_get_member(call), "Profile") ? 0 : caller->uid;
}

static int change_new(Manager *manager, sd_bus_message *call, const Caller *caller, Change **ret, Error *error) {
    uid_t owner = owner_for(call, caller);
    size_t own = 0, users = 0;
    const char *name;
    Change *change;

    int r = sd_bus_message_read(call, "s", &name);
    if (r < 0)
        return error_errno(error, r, "cannot read the secret's name");
    r = name_check("secret name", name, error);
    if (r < 0)
        return r;

    Name credential = name_format("%u.%s", owner, name);
    TAILQ_FOREACH (change, &manager->changes, link)
        if ((own += change->owner == owner) >= (owner == 0 ? CHANGES_MAX : USER_CHANGES_MAX) ||
            (users += owner != 0 && change->owner != 0) >= USERS_CHANGES_MAX ||
            streq(change->credential.text, credential.text))
            return error_set(error, ERROR_BUSY, "the secret \"%s\" is being changed, or too many others are", name);

    change = malloc(sizeof(Change));
    if (!change)
        return error_oom(error);
    *change = (Change){manager, sd_bus_message_ref(call), owner, credential};
    TAILQ_INSERT_TAIL(&manager->changes, change, link);
    *ret = change;
    return 0;
}

static bool holds_up(const Task *task, const Change *change) {
    return gate_owes_answer(&task->gate) && gate_has_secret(task, change->credential.text);
}

void vault_progress(Manager *manager) {
    const Task *task;

    TAILQ_FOREACH_SAFE (change, &manager->changes, link) {
        TAILQ_FOREACH (task, &manager->tasks, link)
            if (holds_up(task, change))
                break;
        if (change->stored && !task) {
            (void) sd_bus_reply_method_return(change->call, NULL);
            change_free(change);
        }
    }
}

/* A gate that does not take a change would go on using the old value. */
static int on_gates_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    const Change *change = userdata;
    Manager *manager = change->manager;
    Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (holds_up(task, change))
            gate_cut_off(task);
    vault_progress(manager);
    return 0;
}

/* Before the file changes: if we die in between, the caller hears of no success, and no gate is left behind. */
static void tell_gates(Change *change) {
    Task *task;

    TAILQ_FOREACH (task, &change->manager->tasks, link)
        gate_change_secret(task, change->credential.text, change->value);
}

static void await_gates(Change *change) {
    change->stored = true;
    (void) timer_set(change->manager->event, &change->timer, GATE_PATIENCE_USEC, on_gates_overdue, change);
    vault_progress(change->manager);
}

static int store(Change *change, const Buffer *encrypted, Error *error) {
    AUTO_CLOSE int fd = open(VAULT_DIR "/.new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : fd_write_all(fd, buffer_data(encrypted), encrypted->size);
    if (r >= 0 && fsync(fd) < 0)
        r = -errno;
    if (r >= 0) {
        tell_gates(change);
        r = rename(VAULT_DIR "/.new", vault_path(change->credential.text).text) < 0 ? -errno : file_sync(VAULT_DIR);
    }
    return r < 0 ? error_errno(error, r, "cannot write to " VAULT_DIR) : 0;
}

static void on_encrypted(const Buffer *encrypted, Error *error, void *userdata) {
    Change *change = userdata;

    if (encrypted && store(change, encrypted, error) >= 0) {
        await_gates(change);
        return;
    }
    error_prefix(error, "cannot store the secret");
    (void) caller_refuse(change->call, error);
    change_free(change);
}

/* Counts an owner's secrets, and adds each to the reply if there is one. */
static int visit_secrets(uid_t owner, sd_bus_message *reply) {
    Name prefix = name_format("%u.", owner);
    AUTO(strv_freep) char **names = NULL;
    int count = 0;

    int r = directory_list(VAULT_DIR, &names);
    STRV_FOREACH (name, names) {
        char *suffix = strrchr(*name, '.');
        struct stat status;

        if (r < 0 || !startswith(*name, prefix.text) || !streq(suffix, SUFFIX))
            continue;
        *suffix = 0;
        count++;
        if (reply && stat(vault_path(*name).text, &status) == 0)
            r = sd_bus_message_append(reply, "(st)", *name + strlen(prefix.text),
                                      (uint64_t) status.st_mtime * USEC_PER_SEC);
    }
    return r < 0 ? r : count;
}

int vault_set(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(change_freep) Change *change = NULL;

    (void) sd_bus_message_sensitive(call);
    int r = change_new(manager, call, caller, &change, error);
    if (r < 0)
        return r;
    r = sd_bus_message_read(call, "s", &change->value);
    if (r < 0)
        return error_errno(error, r, "cannot read the value");
    r = secret_check(change->value, strlen(change->value), error);
    if (r < 0)
        return r;
    if (!vault_has(change->credential.text) && visit_secrets(change->owner, NULL) >= SECRETS_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "you have %d secrets, which is the limit", SECRETS_MAX);

    change->encryption = (Encryption){on_encrypted, change};
    r = encryption_start(&change->encryption, manager->bus, change->credential.text, change->value,
                         strlen(change->value));
    if (r < 0)
        return error_errno(error, r, "cannot encrypt the secret");
    change = NULL;
    return 0;
}

int vault_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(change_freep) Change *change = NULL;

    int r = change_new(manager, call, caller, &change, error);
    if (r < 0)
        return r;

    bool granted = false;
    const Task *task;
    TAILQ_FOREACH (task, &manager->tasks, link)
        granted |= gate_has_secret(task, change->credential.text);

    tell_gates(change);
    if (unlink(vault_path(change->credential.text).text) == 0)
        r = file_sync(VAULT_DIR);
    else if (errno != ENOENT)
        r = -errno;
    else if (!granted)
        return error_set(error, ERROR_NO_SUCH_SECRET, "there is no secret \"%s\"",
                         strchr(change->credential.text, '.') + 1);
    if (r < 0)
        return error_errno(error, r, "cannot remove the secret from " VAULT_DIR);
    await_gates(TAKE_PTR(change));
    return 0;
}

int vault_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    int r;

    if ((r = sd_bus_message_new_method_return(call, &reply)) < 0 ||
        (r = sd_bus_message_open_container(reply, 'a', "(st)")) < 0 ||
        (r = visit_secrets(owner_for(call, caller), reply)) < 0 || (r = sd_bus_message_close_container(reply)) < 0 ||
        (r = caller_send(call, reply, SECRETS_MAX * sizeof(Name))) < 0)
        return error_errno(error, r, "cannot list the secrets in " VAULT_DIR);
    return 0;
}
