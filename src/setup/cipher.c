#include "setup/cipher.h"

#include <fcntl.h>
#include <libcryptsetup.h>
#include <libdevmapper.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/library.h"
#include "unit/layout.h"
#include "unit/mapping.h"

/* Two AES-256 keys, as XTS needs. */
#define KEY_SIZE 64
#define CIPHER_SECTOR_SIZE 4096
/* Two headers and room for three key slots, in 1M where the default takes 16M. */
#define LUKS_METADATA_SIZE (16 * KIB)
#define LUKS_KEYSLOTS_SIZE (MIB - 2 * LUKS_METADATA_SIZE)

/* The last is of libdevmapper, which libcryptsetup brings along. */
/* clang-format off */
#define FUNCTIONS(X) \
    X(crypt_activate_by_passphrase) X(crypt_format) X(crypt_free) X(crypt_init) X(crypt_keyfile_device_read) \
    X(crypt_keyslot_add_by_volume_key) X(crypt_load) X(crypt_safe_free) X(crypt_set_log_callback) \
    X(crypt_set_metadata_size) X(dm_udev_set_sync_support)
/* clang-format on */
LIBRARY(lib, "libcryptsetup.so.12", FUNCTIONS)

/* A conversation with libcryptsetup about one device. */
typedef struct Cipher {
    bool began;
    struct crypt_device *device;
    char *key; /* locked in memory, and wiped when it is freed */
    size_t key_size;
    Error complaint;
} Cipher;

static void cipher_done(Cipher *cipher) {
    if (!cipher->began)
        return;
    lib.crypt_safe_free(cipher->key);
    lib.crypt_free(cipher->device);
    lib.crypt_set_log_callback(NULL, NULL, NULL);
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
    lib.dm_udev_set_sync_support(0);
    done = true;
    return 0;
}

static int cipher_begin(Cipher *cipher, const Device *below, const char *key_file, Error *error) {
    int r = lib_load(error) ?: bypass_udev(error);
    if (r < 0)
        return r;

    cipher->began = true;
    lib.crypt_set_log_callback(NULL, remember_first_complaint, &cipher->complaint);
    r = lib.crypt_init(&cipher->device, below->path);
    if (r >= 0)
        r = lib.crypt_keyfile_device_read(cipher->device, key_file, &cipher->key, &cipher->key_size, 0, 0, 0);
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

/* What libcryptsetup would ask of the kernel for a plain mapping. Loading that library takes longer than all the rest.
 */
int cipher_open_throwaway(const Device *below, const char *name, Device *ret, Error *error) {
    char table[MAPPING_PARAMETERS_MAX] = "aes-xts-plain64 ", *end = table + strlen(table);
    uint8_t key[KEY_SIZE];
    uint64_t size;

    if (ioctl(below->fd, BLKGETSIZE64, &size) < 0 || getrandom(key, sizeof(key), 0) != sizeof(key))
        return error_errno(error, errno, "cannot set up dm-crypt");
    for (size_t i = 0; i < 2 * sizeof(key); i++)
        *end++ = "0123456789abcdef"[key[i / 2] >> (i % 2 * 4) & 15];
    snprintf(end, (size_t) (table + sizeof(table) - end), " 0 %u:%u 0 1 sector_size:%d", major(below->number),
             minor(below->number), CIPHER_SECTOR_SIZE);

    int r = mapping_create(name, name_format("CRYPT-PLAIN-%s", name).text, "crypt", size, table);
    explicit_bzero(key, sizeof(key));
    explicit_bzero(table, sizeof(table));
    return r < 0 ? error_errno(error, r, "cannot set up dm-crypt with aes-xts-plain64 at /dev/mapper/control")
                 : hold(name, ret, error);
}

int cipher_format_luks(const Device *below, const char *key_file, Error *error) {
    struct crypt_pbkdf_type derivation = {
        .type = CRYPT_KDF_PBKDF2, .hash = "sha256", .iterations = 1000, .flags = CRYPT_PBKDF_NO_BENCHMARK};
    struct crypt_params_luks2 parameters = {.pbkdf = &derivation, .sector_size = CIPHER_SECTOR_SIZE};
    AUTO(cipher_done) Cipher cipher = {0};

    int r = cipher_begin(&cipher, below, key_file, error);
    if (r < 0)
        return r;
    if ((r = lib.crypt_set_metadata_size(cipher.device, LUKS_METADATA_SIZE, LUKS_KEYSLOTS_SIZE)) < 0 ||
        (r = lib.crypt_format(cipher.device, CRYPT_LUKS2, "aes", "xts-plain64", NULL, NULL, KEY_SIZE, &parameters)) <
            0 ||
        (r = lib.crypt_keyslot_add_by_volume_key(cipher.device, 0, NULL, 0, cipher.key, cipher.key_size)) < 0)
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
    r = lib.crypt_load(cipher.device, CRYPT_LUKS2, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "it has no valid LUKS2 header%s", cipher.complaint.message);
    r = lib.crypt_activate_by_passphrase(cipher.device, name, CRYPT_ANY_SLOT, cipher.key, cipher.key_size, flags);
    if (r == -EPERM)
        return error_set(error, ERROR_FAILED, "its key does not open it");
    if (r < 0)
        return error_errno(error, r, "cannot set up dm-crypt%s", cipher.complaint.message);
    return hold(name, ret, error);
}
