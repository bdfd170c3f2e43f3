#include "daemon/room.h"

#include "daemon/quota.h"

void room_grant(const Task *task, Draft *request) {
    draft_number(request, FIELD_ROOM, saturating_add(task->ledger.store_used, quota_disk_room(task)));
}

void room_update(Task *task, uint64_t used_before) {
    if (task->ledger.store_used < used_before)
        manager_dispatch(task->manager);
    if (task->ledger.store_used <= used_before)
        return;

    Draft draft = draft_new(MESSAGE_STATE, 0);
    room_grant(task, &draft);
    (void) link_send(task->keeper, &draft);
}
