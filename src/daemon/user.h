#pragma once

/* Looking up a user. NSS may ask a server that does not answer, so each look-up has a thread of its own, which shares
 * nothing with cordond but a socket. */

#include "wire/link.h"

#define USER_NAME_SIZE 64

typedef struct User {
    uid_t uid;
    char name[USER_NAME_SIZE]; /* the UID, for one without a name that fits */
    char **groups;             /* their names and their numbers */
} User;

void user_done(User *user);

/* Gets a User, which it may take over, or else an Error. It may free the look-up. */
typedef void UserHandler(User *user, const Error *error, void *userdata);

typedef struct UserLookup UserLookup;

/* By name if there is one, which may also be a UID. A UID need not be in the user database. */
int user_lookup_new(sd_event *event, const char *name, uid_t uid, UserHandler *handler, void *userdata,
                    UserLookup **ret, Error *error);
UserLookup *user_lookup_free(UserLookup *lookup);
