/* Whatever a microVM's guest answers to the keeper's first call. */

#include "fuzz.h"

#include <sys/socket.h>

#include "audit/scribe.h"
#include "base/fd.h"
#include "keeper/guest.h"

static void discard(Record *record, void *userdata) {
    record_done(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(scribe_done) Scribe scribe = {discard};
    GuestTally tally;
    Message answer;
    GuestDisk disk;
    bool settles;
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    GuestLine line = guest_line_new(ends[0]);
    AUTO_CLOSE int guest = ends[1];
    require(fd_write_all(guest, data, MIN(size, 64 * KIB)) == 0 && shutdown(guest, SHUT_WR) == 0);

    int r = guest_line_call(&line, GUEST_LOOK, NULL, NULL, 0, UNLIMITED, &answer);
    require(r <= 0 && r >= -4095 && (line.fault == 0 || line.fault == r));
    if (r == 0 && guest_parse_disk(&answer, &disk) == 0)
        require(disk.available <= disk.blocks);
    if (r == 0 && guest_parse_tally(&answer, &tally, &settles) == 0) {
        FIELD_FOREACH (value, &answer)
            if (value.field == FIELD_ENTRY)
                scribe_take(value.data, value.size, &scribe);
        scribe_settle(&scribe, tally.folds, tally.now_usec);
    }
    stream_done(&line.stream);
    return 0;
}
