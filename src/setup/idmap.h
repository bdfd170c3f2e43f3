#pragma once

#include "setup/privilege.h"

/* A descriptor of a new user namespace with one user and one group: `inner` in it is `user` on the host. As a mount's
 * ID map, it shows the files that `inner` owns on disk as the user's. */
int idmap_open(uid_t inner, User user, Error *error);
/* For a mount: root's files become the user's, and the others keep their owners, since the kernel lets nobody change a
 * file whose group has no mapping. */
int idmap_open_host(User user, Error *error);
