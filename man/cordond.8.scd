cordond(8)

# NAME

cordond - cordon's daemon, and the programs that make up a task

# SYNOPSIS

cordond.service, cordon-watch.service, cordon.slice

/usr/libexec/cordon/*cordon-activate* [*--undo*]

# DESCRIPTION

*cordond* serves *io.cordon1*(5), and starts each task as the transient unit
cordon-task-_ID_.service. The bus starts it at the first call. It runs as root
without capabilities, and holds no state of its own, so tasks outlive its restart.
It reads *cordon.conf*(5) and *cordon-profile*(5) anew for each task.

It and the programs below are in /usr/libexec/cordon. Only *cordon-activate* is
run by hand.

# INSTALLATION

*cordon-activate*
	Makes the host use the installed files: creates the groups and the
	directories, has systemd, the bus and udev read their files again, and restarts
	a cordond that runs. Outside the prefix /usr, it also links those files into /etc,
	/usr/local and /usr/share/polkit-1/actions that would not be found otherwise.
	The packages and *meson install* run it.

*cordon-activate --undo*
	Stops every task and unit, masks cordond.service until the next boot, and
	removes the BPF programs and the links. It removes nothing of *cordon-state*(5).

# A TASK'S PROGRAMS

*cordon-setup*
	As root, builds the task's cgroups, network, disk and root, and becomes the keeper.

*cordon-keeper*
	Holds the task's clocks, commands and output, and writes its records, from outside it.

*cordon-init*
	Is PID 1 in the task. It starts commands and moves files.

*cordon-runsc*
	Starts runsc for *Isolation=gvisor*, and makes hard links for one that cannot.

*cordon-gate*, *cordon-gate-inspect*
	Decide and relay the task's connections, in cordon-gate-_ID_.service. The second
	also opens TLS and HTTP, for secrets, URL rules and approvals.

*cordon-mint*
	Runs a secret's *Mint=* and *Revoke=*.

*cordon-sweep*
	Sees the task's devices off, and writes its *stop* record.

# A MICROVM'S PROGRAMS

*cordon-stock*
	Writes the initramfs and the catalog of /usr that all microVMs start from.

*cordon-lend*
	Serves the host's files to one microVM, as the task's user.

*cordon-boot*, *cordon-guest*
	Run inside it: the first in its initramfs, and the second to build the task there.

# THE HOST'S PROGRAMS

*cordon-watch*
	Loads the BPF programs that see what happens inside tasks.

*cordon-recover*
	Writes a *stop* record that a crash or a power cut left out.

*cordon-reader*
	Reads the audit trail for a caller who may not read the journal.

*cordon-fetch*, *cordon-convert*
	Read the source of an image, and turn it into layers.

*cordon-slurm*
	Lives as long as a Slurm job does on this host. The job's tasks end with it.

# SEE ALSO

*cordonctl*(1), *cordon-state*(5), *cordon-journal*(7)
