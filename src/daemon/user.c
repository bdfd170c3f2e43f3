#include "daemon/user.h"

#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/timer.h"

/* Those that were given up on count until NSS returns. */
#define THREADS_MAX 64
#define LOOKUP_PATIENCE_USEC (10 * USEC_PER_SEC)
/* An entry of the group database lists its members. */
#define ENTRY_SIZE_MAX (4 * MIB)
#define USER_GROUPS_MAX 65536

struct UserLookup {
    Link *link;
    sd_event_source *timer;
    UserHandler *handler;
    void *userdata;
};

/* The thread's own. */
typedef struct Question {
    int fd;
    uid_t uid;
    char name[256];
} Question;

static atomic_uint threads;

void user_done(User *user) {
    user->groups = strv_free(user->groups);
}

static int add_groups(const struct passwd *entry, Draft *answer) {
    AUTO_FREE gid_t *gids = reallocarray(NULL, USER_GROUPS_MAX, sizeof(gid_t));
    AUTO_FREE char *room = malloc(ENTRY_SIZE_MAX);
    int count = USER_GROUPS_MAX;

    if (!gids || !room || getgrouplist(entry->pw_name, entry->pw_gid, gids, &count) < 0)
        return -ENOMEM;
    for (int i = 0; i < count; i++) {
        struct group group, *found = NULL;

        draft_text(answer, FIELD_OWNER_GROUP, quantity_format(QUANTITY_COUNT, gids[i]).text);
        if (getgrgid_r(gids[i], &group, room, ENTRY_SIZE_MAX, &found) == 0 && found)
            draft_text(answer, FIELD_OWNER_GROUP, found->gr_name);
    }
    return 0;
}

static int look_up(const Question *question, Draft *answer, Error *error) {
    bool is_number = !question->name[strspn(question->name, DIGITS)];
    uint64_t uid = question->uid;
    struct passwd entry, *found = NULL;
    char room[16 * KIB];

    if (question->name[0] && is_number &&
        quantity_parse_within(QUANTITY_COUNT, question->name, 0, UINT32_MAX - 1, &uid, error) < 0)
        return -EINVAL;

    int code = is_number ? getpwuid_r((uid_t) uid, &entry, room, sizeof(room), &found)
                         : getpwnam_r(question->name, &entry, room, sizeof(room), &found);
    /* Some modules give these for a user whom they do not know. */
    if (code != 0 && code != ENOENT && code != ESRCH)
        return error_errno(error, code, "cannot read the user database");
    if (!found && !is_number)
        return error_set(error, ERROR_INVALID_ARGUMENT, "there is no user \"%s\"", question->name);

    draft_number(answer, FIELD_OWNER_UID, found ? found->pw_uid : uid);
    draft_text(answer, FIELD_OWNER, found ? found->pw_name : NULL);
    return found && add_groups(found, answer) < 0 ? error_oom(error) : 0;
}

static void *run_thread(void *argument) {
    AUTO_FREE Question *question = argument;
    AUTO(draft_done) Draft answer = draft_new(MESSAGE_REPLY, 0);
    Error error;

    if (look_up(question, &answer, &error) < 0) {
        draft_done(&answer);
        answer = draft_new_error(0, &error);
    }
    (void) draft_write(&answer, question->fd);
    fd_close(question->fd);
    threads--;
    return NULL;
}

static int read_answer(const Message *answer, User *user, Error *error) {
    const char *name = message_text(answer, FIELD_OWNER);

    if (answer->type == MESSAGE_ERROR) {
        message_error(answer, error);
        return -EIO;
    }

    user->uid = (uid_t) message_number(answer, FIELD_OWNER_UID, UINT32_MAX);
    if (!isempty(name) && strlen(name) < sizeof(user->name) && text_is_valid(name, strlen(name)))
        snprintf(user->name, sizeof(user->name), "%s", name);
    else
        snprintf(user->name, sizeof(user->name), "%u", user->uid);
    FIELD_FOREACH (value, answer)
        if (value.field == FIELD_OWNER_GROUP && strv_append(&user->groups, value.data) < 0)
            return error_oom(error);
    return 0;
}

static void conclude(UserLookup *lookup, User *user, const Error *error) {
    lookup->link = link_free(lookup->link);
    lookup->timer = sd_event_source_disable_unref(lookup->timer);
    lookup->handler(user, error, lookup->userdata);
}

static int on_answer(Link *link, const Message *answer, void *userdata) {
    AUTO(user_done) User user = {0};
    Error error;

    conclude(userdata, read_answer(answer, &user, &error) < 0 ? NULL : &user, &error);
    return 0;
}

static void on_close(Link *link, int code, void *userdata) {
    conclude(userdata, NULL, &(Error){ERROR_FAILED, "cannot read the user database"});
}

static int on_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    conclude(userdata, NULL, &(Error){ERROR_FAILED, "the user database (NSS) does not answer"});
    return 0;
}

UserLookup *user_lookup_free(UserLookup *lookup) {
    if (!lookup)
        return NULL;
    link_free(lookup->link);
    sd_event_source_disable_unref(lookup->timer);
    free(lookup);
    return NULL;
}
DEFINE_CLEANUP(UserLookup *, user_lookup_free)

int user_lookup_new(sd_event *event, const char *name, uid_t uid, UserHandler *handler, void *userdata,
                    UserLookup **ret, Error *error) {
    AUTO(user_lookup_freep) UserLookup *lookup = calloc(1, sizeof(UserLookup));
    AUTO_FREE Question *question = calloc(1, sizeof(Question));
    pthread_t thread;
    int pair[2], r;

    if (!lookup || !question)
        return error_oom(error);
    if (name && (!name[0] || strlen(name) >= sizeof(question->name)))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not a user's name", name);
    if (threads >= THREADS_MAX)
        return error_set(error, ERROR_BUSY, "%d look-ups are waiting for the user database (NSS)", THREADS_MAX);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot look up a user");

    AUTO_CLOSE int theirs = pair[1];
    *lookup = (UserLookup){.handler = handler, .userdata = userdata};
    *question = (Question){theirs, uid};
    snprintf(question->name, sizeof(question->name), "%s", name ?: "");
    if ((r = link_new(event, stream_new(pair[0], MESSAGE_SIZE_MAX, false), on_answer, on_close, lookup,
                      &lookup->link)) < 0 ||
        (r = timer_set(event, &lookup->timer, LOOKUP_PATIENCE_USEC, on_overdue, lookup)) < 0 ||
        (r = -pthread_create(&thread, NULL, run_thread, question)) < 0)
        return error_errno(error, r, "cannot look up a user");

    threads++;
    (void) pthread_detach(thread);
    question = NULL;
    (void) TAKE_FD(theirs);
    *ret = TAKE_PTR(lookup);
    return 0;
}
