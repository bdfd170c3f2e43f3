#include "daemon/volume.h"

#include <stdio.h>
#include <sys/random.h>

#include "base/quantity.h"
#include "daemon/credential.h"
#include "daemon/task.h"
#include "daemon/volume-store.h"
#include "policy/attachment.h"
#include "policy/settings.h"
#include "policy/tier.h"
#include "unit/disk.h"

#define SIZE_DEFAULT GIB
#define SIZE_LEAST (16 * MIB)
#define SIZE_MOST (8192 * GIB)
#define VOLUMES_PER_OWNER_MAX 256
#define CREATIONS_PER_OWNER_MAX 8
#define KEY_SIZE 64

/* A CreateVolume() that waits for its key to be encrypted. */
struct VolumeCreation {
    Manager *manager;
    sd_bus_message *call;
    Caller caller;
    StoredVolume volume;
    uint64_t quota;
    Encryption encryption;
    TAILQ_ENTRY(VolumeCreation) link;
};

typedef enum Use {
    USE_NONE,
    USE_READ,
    USE_WRITE
} Use;

static Use use_by(const Task *task, uid_t owner, const char *name) {
    Attachment volume;

    if (manager_owner_of(task) == owner)
        FIELD_FOREACH (value, &task->spec.message)
            if (value.field == FIELD_VOLUME && attachment_parse_volume(value.data, &volume, &(Error){0}) >= 0 &&
                streq(volume.source, name))
                return volume.read_only ? USE_READ : USE_WRITE;
    return USE_NONE;
}

/* One that has ended keeps its files while its creator collects them; one that is leaving is only waited for. */
static bool keeps_volumes(const Task *task) {
    bool is_closing = task->ledger.state == TASK_ENDED && !message_text(&task->spec.message, FIELD_BOUND_TO);

    return task->phase != PHASE_LEAVING && !task->abandoned && !is_closing;
}

static int check_free(const Manager *manager, const Task *except, uid_t owner, const char *name, Use wanted,
                      Error *error) {
    const Task *task;

    if (!volume_store_has(owner, name))
        return error_set(error, ERROR_NO_SUCH_VOLUME, "there is no volume \"%s\"", name);
    TAILQ_FOREACH (task, &manager->tasks, link) {
        Use use = task != except && keeps_volumes(task) ? use_by(task, owner, name) : USE_NONE;

        if (use == USE_WRITE || (use == USE_READ && wanted == USE_WRITE))
            return error_set(error, ERROR_VOLUME_IN_USE, "task %s is %s the volume \"%s\"", task->spec.id,
                             use == USE_WRITE ? "writing to" : "reading", name);
    }
    return 0;
}

static int check_tier(const Task *task, const char *name, Error *error) {
    bool is_guests = volume_store_is_guests(manager_owner_of(task), name);

    if (is_guests == tier_info[tier_of(&task->spec.message)].has_own_volumes)
        return 0;
    return error_set(error, ERROR_INVALID_ARGUMENT,
                     is_guests
                         ? "the volume \"%s\" was created for Isolation=microvm, and no other tier can use it"
                         : "the volume \"%s\" was not created for Isolation=microvm; make one with --isolation microvm",
                     name);
}

int volumes_check(const Task *task, Error *error) {
    Attachment volume;
    int r = 0;

    FIELD_FOREACH (value, &task->spec.message)
        if (r >= 0 && value.field == FIELD_VOLUME && (r = attachment_parse_volume(value.data, &volume, error)) >= 0)
            r = check_free(task->manager, task, manager_owner_of(task), volume.source,
                           volume.read_only ? USE_READ : USE_WRITE, error)
                    ?: check_tier(task, volume.source, error);
    return r;
}

void volumes_add_credentials(Properties *properties, const Message *spec) {
    uid_t owner = (uid_t) message_number(spec, FIELD_OWNER_UID, 0);
    Attachment volume;

    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_VOLUME && attachment_parse_volume(value.data, &volume, &(Error){0}) >= 0)
            properties_add(properties, "LoadCredentialEncrypted", "a(ss)", 1,
                           volume_credential(owner, volume.source).text,
                           volume_path(owner, volume.source, VOLUME_KEY).text);
}

static void record_change(Manager *manager, const Caller *caller, const char *operation, const StoredVolume *volume) {
    Record record = record_new(AUDIT_VOLUME, "%s %sd the volume %s of user %u.", caller->name, operation, volume->name,
                               volume->owner);

    record_text(&record, "CORDON_OPERATION", operation);
    record_text(&record, "CORDON_VOLUME", volume->name);
    record_text(&record, "CORDON_CALLER", caller->name);
    record_number(&record, "CORDON_OWNER_UID", volume->owner);
    manager_record(&record, manager);
}

static int check_room(const StoredVolume *wanted, uint64_t quota, Error *error) {
    AUTO_FREE StoredVolume *volumes = NULL;
    uint64_t count = 0, size = wanted->size;

    if (volume_store_has(wanted->owner, wanted->name))
        return error_set(error, ERROR_NAME_IN_USE, "there is a volume \"%s\" already", wanted->name);

    int total = volume_store_list(&volumes, error);
    if (total < 0)
        return total;
    for (int i = 0; i < total; i++)
        if (volumes[i].owner == wanted->owner) {
            count++;
            size += volumes[i].size;
        }
    if (count >= VOLUMES_PER_OWNER_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "you have %d volumes, which is the limit", VOLUMES_PER_OWNER_MAX);
    if (size > quota)
        return error_set(error, ERROR_QUOTA_EXCEEDED, "your volumes would take %s, and VolumeSpaceMax= is %s",
                         quantity_format(QUANTITY_SIZE, size).text, quantity_format(QUANTITY_SIZE, quota).text);
    return disk_check_room(VOLUMES_DIR, "a volume of ", wanted->size, error);
}

static void creation_free(VolumeCreation *creation) {
    if (!creation)
        return;
    TAILQ_REMOVE(&creation->manager->volume_creations, creation, link);
    encryption_done(&creation->encryption);
    sd_bus_message_unref(creation->call);
    free(creation);
}
DEFINE_CLEANUP(VolumeCreation *, creation_free)

void volumes_done(Manager *manager) {
    while (!TAILQ_EMPTY(&manager->volume_creations))
        creation_free(TAILQ_FIRST(&manager->volume_creations));
}

/* Other creations may have finished meanwhile, so the room is checked again. */
static void on_key_encrypted(const Buffer *key, Error *error, void *userdata) {
    AUTO(creation_freep) VolumeCreation *creation = userdata;

    if (!key || check_room(&creation->volume, creation->quota, error) < 0 ||
        volume_store_add(&creation->volume, key, error) < 0) {
        (void) caller_refuse(creation->call, error);
        return;
    }
    record_change(creation->manager, &creation->caller, "create", &creation->volume);
    (void) sd_bus_reply_method_return(creation->call, NULL);
}

static int read_name(sd_bus_message *call, StoredVolume *volume, Error *error) {
    const char *name;

    int r = sd_bus_message_read(call, "s", &name);
    if (r < 0)
        return error_errno(error, r, "cannot read the volume's name");
    snprintf(volume->name, sizeof(volume->name), "%s", name);
    return name_check("volume name", name, error);
}

static int read_number(const Option *option, const char *key, Quantity quantity, uint64_t least, uint64_t most,
                       uint64_t *ret, Error *error) {
    const char *value;

    if (!streq(option->name, key))
        return option_refuse(&(Spelling){.wrong = option->name, .nearest = key}, error);
    return option_single(option, &value, error) ?: quantity_parse_within(quantity, value, least, most, ret, error);
}

static int on_create_option(const Option *option, void *userdata, Error *error) {
    StoredVolume *volume = userdata;
    const char *tier;

    if (!streq(option->name, "Isolation"))
        return read_number(option, "Size", QUANTITY_SIZE, SIZE_LEAST, SIZE_MOST, &volume->size, error);

    int r = option_single(option, &tier, error) ?: tier_check_name(tier, error);
    if (r >= 0)
        volume->is_guests = tier_info[tier_by_name(tier)].has_own_volumes;
    return r;
}

static int on_remove_option(const Option *option, void *owner, Error *error) {
    return read_number(option, "OwnerUID", QUANTITY_COUNT, 0, UINT32_MAX - 1, owner, error);
}

static int encrypt_new_key(VolumeCreation *creation) {
    Name credential = volume_credential(creation->volume.owner, creation->volume.name);
    char key[KEY_SIZE];

    creation->encryption = (Encryption){on_key_encrypted, creation};
    int r = getrandom(key, sizeof(key), 0) == sizeof(key)
                ? encryption_start(&creation->encryption, creation->manager->bus, credential.text, key, sizeof(key))
                : -EIO;
    explicit_bzero(key, sizeof(key));
    return r;
}

int volume_create(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    StoredVolume volume = {.owner = caller->uid, .size = SIZE_DEFAULT};
    const VolumeCreation *other;
    size_t waiting = 0;
    Settings settings;
    int r;

    if ((r = read_name(call, &volume, error)) < 0 || (r = options_read(call, on_create_option, &volume, error)) < 0)
        return r;
    volume.size -= volume.size % (4 * KIB);
    if ((r = settings_load(&(SettingsOwner){caller->uid, caller->name, caller->groups}, &settings, error)) < 0 ||
        (r = check_room(&volume, settings.of[SETTING_VOLUME_SPACE], error)) < 0)
        return r;
    TAILQ_FOREACH (other, &manager->volume_creations, link)
        if (other->volume.owner == volume.owner && ++waiting >= CREATIONS_PER_OWNER_MAX)
            return error_set(error, ERROR_BUSY, "%zu of your volumes are being created, which is the limit", waiting);

    AUTO(creation_freep) VolumeCreation *creation = malloc(sizeof(VolumeCreation));
    if (!creation)
        return error_oom(error);
    *creation = (VolumeCreation){manager, sd_bus_message_ref(call), *caller, volume, settings.of[SETTING_VOLUME_SPACE]};
    creation->caller.groups = NULL;
    TAILQ_INSERT_TAIL(&manager->volume_creations, creation, link);

    r = encrypt_new_key(creation);
    if (r < 0)
        return error_errno(error, r, "cannot encrypt the volume's key");
    creation = NULL;
    return 0;
}

int volume_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    StoredVolume volume = {0};
    uint64_t owner = caller->uid;
    int r;

    if ((r = read_name(call, &volume, error)) < 0 || (r = options_read(call, on_remove_option, &owner, error)) < 0)
        return r;
    volume.owner = (uid_t) owner;
    if (!caller_may(caller, ROLE_RUN, volume.owner))
        return error_set(error, ERROR_ACCESS_DENIED, "only an administrator may remove another user's volume");
    if ((r = check_free(manager, NULL, volume.owner, volume.name, USE_WRITE, error)) < 0 ||
        (r = volume_store_remove(volume.owner, volume.name, error)) < 0)
        return r;
    record_change(manager, caller, "remove", &volume);
    (void) sd_bus_reply_method_return(call, NULL);
    return 0;
}

static int append_volume(sd_bus_message *reply, const Manager *manager, const StoredVolume *volume) {
    const Task *task;
    int r;

    if ((r = sd_bus_message_open_container(reply, 'r', "suttas")) < 0 ||
        (r = sd_bus_message_append(reply, "sutt", volume->name, volume->owner, volume->size, volume->created_usec)) <
            0 ||
        (r = sd_bus_message_open_container(reply, 'a', "s")) < 0)
        return r;
    TAILQ_FOREACH (task, &manager->tasks, link)
        if (r >= 0 && keeps_volumes(task) && use_by(task, volume->owner, volume->name) != USE_NONE)
            r = sd_bus_message_append(reply, "s", task->spec.id);
    return r < 0 || (r = sd_bus_message_close_container(reply)) < 0 ? r : sd_bus_message_close_container(reply);
}

int volume_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    AUTO_FREE StoredVolume *volumes = NULL;

    int count = volume_store_list(&volumes, error);
    if (count < 0)
        return count;

    int r = sd_bus_message_new_method_return(call, &reply);
    if (r >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(suttas)");
    for (int i = 0; i < count && r >= 0; i++)
        if (caller_may(caller, ROLE_READ, volumes[i].owner))
            r = append_volume(reply, manager, &volumes[i]);
    if (r >= 0 && (r = sd_bus_message_close_container(reply)) >= 0)
        r = caller_send(call, reply, MIB);
    return r < 0 ? error_errno(error, r, "cannot list the volumes") : 0;
}
