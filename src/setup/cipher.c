#include "setup/cipher.h"

#include <fcntl.h>
#include <libcryptsetup.h>
#include <libdevmapper.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "unit/mapping.h"

/* Two AES-256 keys, as XTS needs. */
#define KEY_SIZE 64
#define CIPHER_SECTOR_SIZE 4096
/* Two headers and room for three key slots, in 1M where the default takes 16M. */
#define LUKS_METADATA_SIZE (16 * KIB)
#define LUKS_KEYSLOTS_SIZE (MIB - 2 * LUKS_METADATA_SIZE)

/* A conversation with libcryptsetup about one device. */
typedef struct Cipher {
    struct crypt_device *device;
    char *key; /* locked in memory, and wiped when it is freed */
    size_t key_size;
    Error complaint;
} Cipher;

static void cipher_done(Cipher *cipher) {
    crypt_safe_free(cipher->key);
    crypt_free(cipher->device);
    crypt_set_log_callback(NULL, NULL, NULL);
}

static void remember_first_complaint(int level, const char *message, void *userdata) {
    Error *complaint = userdata;

    if (level == CRYPT_LOG_ERROR && !complaint->message[0])
        error_format(complaint, ERROR_FAILED, " (%.*s)", (int) strcspn(message, "\n"), message);
}

/* Without udev, libdevmapper makes a node in /dev/mapper, which a deferred removal would leave behind. Give it a
 * directory that only this mount namespace has. */
static int bypass_udev(Error *error) {
    static bool done;
    struct stat control;

    if (done)
        return 0;
    if (stat("/dev/mapper/control", &control) < 0)
        return error_errno(error, errno, "cannot find device-mapper at /dev/mapper/control");
    if (mount("tmpfs", "/dev/mapper", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=700") < 0 ||
        mknod("/dev/mapper/control", S_IFCHR | 0600, control.st_rdev) < 0)
        return error_errno(error, errno, "cannot cover /dev/mapper");
    dm_udev_set_sync_support(0);
    done = true;
    return 0;
}

static int cipher_begin(Cipher *cipher, const Device *below, const char *key_file, Error *error) {
    int r = bypass_udev(error);
    if (r < 0)
        return r;

    crypt_set_log_callback(NULL, remember_first_complaint, &cipher->complaint);
    r = crypt_init(&cipher->device, below->path);
    if (r >= 0 && key_file)
        r = crypt_keyfile_device_read(cipher->device, key_file, &cipher->key, &cipher->key_size, 0, 0, 0);
    return r < 0 ? error_errno(error, r, "cannot set up dm-crypt%s", cipher->complaint.message) : 0;
}

/* Removal can be deferred only while the device is open. Until it is, cordon-sweep answers for the mapping. */
static int hold(const char *name, Device *ret, Error *error) {
    AUTO(device_done) Device mapping = DEVICE_NONE;

    int r = mapping_device(name, &mapping.number);
    if (r < 0)
        return error_errno(error, r, "cannot find the mapping %s", name);
    snprintf(mapping.path, sizeof(mapping.path), "/dev/dm-%u", minor(mapping.number));
    mapping.fd = open(mapping.path, O_RDONLY | O_CLOEXEC);
    if (mapping.fd < 0)
        return error_errno(error, errno, "cannot open %s", mapping.path);
    r = mapping_remove(name, true);
    if (r < 0)
        return error_errno(error, r, "cannot mark %s for removal", name);
    *ret = mapping;
    mapping.fd = -1;
    return 0;
}

int cipher_open_throwaway(const Device *below, const char *name, Device *ret, Error *error) {
    struct crypt_params_plain parameters = {.sector_size = CIPHER_SECTOR_SIZE};
    AUTO(cipher_done) Cipher cipher = {0};

    int r = cipher_begin(&cipher, below, NULL, error);
    if (r < 0)
        return r;
    cipher.key = crypt_safe_alloc(KEY_SIZE);
    if (!cipher.key)
        return error_oom(error);

    r = getrandom(cipher.key, KEY_SIZE, 0) == KEY_SIZE ? 0 : -EIO;
    if (r >= 0)
        r = crypt_format(cipher.device, CRYPT_PLAIN, "aes", "xts-plain64", NULL, NULL, KEY_SIZE, &parameters);
    if (r >= 0)
        r = crypt_activate_by_volume_key(cipher.device, name, cipher.key, KEY_SIZE, CRYPT_ACTIVATE_PRIVATE);
    if (r < 0)
        return error_errno(error, r, "cannot set up dm-crypt%s", cipher.complaint.message);
    return hold(name, ret, error);
}

int cipher_format_luks(const Device *below, const char *key_file, Error *error) {
    struct crypt_pbkdf_type derivation = {
        .type = CRYPT_KDF_PBKDF2, .hash = "sha256", .iterations = 1000, .flags = CRYPT_PBKDF_NO_BENCHMARK};
    struct crypt_params_luks2 parameters = {.pbkdf = &derivation, .sector_size = CIPHER_SECTOR_SIZE};
    AUTO(cipher_done) Cipher cipher = {0};

    int r = cipher_begin(&cipher, below, key_file, error);
    if (r < 0)
        return r;
    if ((r = crypt_set_metadata_size(cipher.device, LUKS_METADATA_SIZE, LUKS_KEYSLOTS_SIZE)) < 0 ||
        (r = crypt_format(cipher.device, CRYPT_LUKS2, "aes", "xts-plain64", NULL, NULL, KEY_SIZE, &parameters)) < 0 ||
        (r = crypt_keyslot_add_by_volume_key(cipher.device, 0, NULL, 0, cipher.key, cipher.key_size)) < 0)
        return error_errno(error, r, "cannot write a LUKS2 header%s", cipher.complaint.message);
    return 0;
}

int cipher_open_luks(const Device *below, const char *name, const char *key_file, bool read_only, Device *ret,
                     Error *error) {
    uint32_t flags = CRYPT_ACTIVATE_PRIVATE | (read_only ? CRYPT_ACTIVATE_READONLY : 0);
    AUTO(cipher_done) Cipher cipher = {0};

    int r = cipher_begin(&cipher, below, key_file, error);
    if (r < 0)
        return r;
    r = crypt_load(cipher.device, CRYPT_LUKS2, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "it has no valid LUKS2 header%s", cipher.complaint.message);
    r = crypt_activate_by_passphrase(cipher.device, name, CRYPT_ANY_SLOT, cipher.key, cipher.key_size, flags);
    if (r == -EPERM)
        return error_set(error, ERROR_FAILED, "its key does not open it");
    if (r < 0)
        return error_errno(error, r, "cannot set up dm-crypt%s", cipher.complaint.message);
    return hold(name, ret, error);
}
