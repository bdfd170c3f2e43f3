#include "setup/announce.h"

#include "unit/lifecycle.h"

#define JOURNAL_PATIENCE_USEC (10 * USEC_PER_SEC)

int announce_start(const Setup *setup, const Message *spec, Error *error) {
    AUTO(journal_freep) Journal *journal = NULL;
    const Ledger *ledger = &setup->ledger;

    int r = journal_new(JOURNAL_SOCKET, "cordon-setup", spec, NULL, &journal);
    if (r < 0)
        return error_errno(error, r, "cannot write to the journal");
    lifecycle_record_start(journal, spec, (struct ucred){(pid_t) ledger->keeper_pid, ledger->keeper_uid},
                           (struct ucred){(pid_t) ledger->gate_pid, ledger->gate_uid});
    if (setup->tier && setup->tier->is_watched)
        watch_record_absence(&setup->watching, journal);
    if (journal_flush(journal, JOURNAL_PATIENCE_USEC) > 0)
        return error_set(error, ERROR_FAILED, "the journal takes no records at " JOURNAL_SOCKET);
    return 0;
}
