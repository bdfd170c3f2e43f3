#pragma once

/* dm-crypt mappings, made without udev and marked for deferred removal. Those of LUKS need a private mount namespace.
 */

#include "setup/loop.h"

/* Under a random key of which the kernel has the only copy. */
int cipher_open_throwaway(const Device *below, const char *name, Device *ret, Error *error);

/* Writes a LUKS2 header over whatever the device holds. The key file is random, so it is not stretched. */
int cipher_format_luks(const Device *below, const char *key_file, Error *error);
int cipher_open_luks(const Device *below, const char *name, const char *key_file, bool read_only, Device *ret,
                     Error *error);
