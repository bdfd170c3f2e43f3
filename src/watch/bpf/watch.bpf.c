/* The programs that run in the kernel. They observe and count; all that they can do to a process is to kill one of a
 * strict task whose keeper has fallen behind. */

#include "watch/bpf/files.h"
#include "watch/bpf/network.h"
#include "watch/bpf/processes.h"

/* The kernel lets a program read its memory only under a licence that is compatible with its own. */
char licence[] SEC("license") = "Dual BSD/GPL";
