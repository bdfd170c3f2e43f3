#include "daemon/caller.h"

#include "base/text.h"

int caller_authorize(sd_bus_message *call, Role roles, Caller *ret, Error *error) {
    AUTO(sd_bus_creds_unrefp) sd_bus_creds *credentials = NULL;
    uid_t uid = 0;

    /* The bus policy says the same, but it is a file that anyone may have loosened. */
    int r = sd_bus_query_sender_creds(call, SD_BUS_CREDS_EUID, &credentials);
    if (r >= 0)
        r = sd_bus_creds_get_euid(credentials, &uid);
    if (r < 0)
        return error_errno(error, r, "cannot tell who is calling");
    if (uid != 0)
        return error_set(error, ERROR_ACCESS_DENIED, "only root may use cordon");

    *ret = (Caller){uid, "root", ROLE_ANY};
    return 0;
}

bool caller_has(const Caller *caller, Role roles) {
    return caller->roles & (roles | ROLE_ADMIN);
}

bool caller_may(const Caller *caller, Role roles, uid_t owner) {
    return caller_has(caller, caller->uid == owner ? roles : roles & ~(Role) ROLE_RUN);
}

int caller_refuse(sd_bus_message *call, const Error *error) {
    AUTO_FREE char *message = text_escaped(error->message);

    return sd_bus_reply_method_error(call, &SD_BUS_ERROR_MAKE_CONST(error_bus_name(error->kind), message));
}
