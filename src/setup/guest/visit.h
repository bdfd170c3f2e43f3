#pragma once

/* The guest's end of an exposed port. QEMU can forward only to the guest's own address and to ports that it knew of at
 * its start, so all visitors come to one port, and are passed on from there. */

int visits_listen(void);
/* Takes a visitor, and relays it in a process of its own. */
void visit_accept(int listener);
