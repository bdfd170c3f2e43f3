#pragma once

/* Encrypts a value as a systemd credential under the host's key. cordond cannot decrypt one: systemd does that, for a
 * unit that names it in LoadCredentialEncrypted=. */

#include <systemd/sd-bus.h>

#include "base/buffer.h"
#include "base/error.h"

/* Gets the text of the credential's file, or NULL and the Error. It may end the Encryption. */
typedef void EncryptionHandler(const Buffer *encrypted, Error *error, void *userdata);

typedef struct Encryption {
    EncryptionHandler *handler;
    void *userdata;
    size_t value_size;
    Buffer encrypted;
    sd_bus_slot *systemd_call;
    sd_event_source *output, *timer;
} Encryption;

/* The Encryption needs its handler set, and the rest zero. The value is at most SECRET_SIZE_MAX. */
int encryption_start(Encryption *encryption, sd_bus *bus, const char *credential, const void *value, size_t size);
void encryption_done(Encryption *encryption);
