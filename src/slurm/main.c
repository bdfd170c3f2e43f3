/* cordon-slurm lives for as long as a Slurm job has a process on this host, and the job's tasks are bound to its unit.
 * So they end with the job, also with cordond dead. Its stdin is the cgroup.events of the job's cgroup. */

#include <poll.h>
#include <string.h>
#include <unistd.h>

/* The kernel may delay its notice, and gives none once the cgroup is removed. */
#define LOOK_MSEC 1000

int main(void) {
    for (;;) {
        char events[256] = "";

        if (pread(STDIN_FILENO, events, sizeof(events) - 1, 0) <= 0 || !strstr(events, "populated 1"))
            return 0;
        (void) poll(&(struct pollfd){STDIN_FILENO, POLLPRI}, 1, LOOK_MSEC);
    }
}
