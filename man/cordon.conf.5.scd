cordon.conf(5)

# NAME

cordon.conf - quotas and other settings of a cordon host

# SYNOPSIS

/etc/cordon/cordon.conf++
/usr/lib/cordon/cordon.conf++
/etc/cordon/cordon.conf.d/\*.conf++
/usr/lib/cordon/cordon.conf.d/\*.conf

# DESCRIPTION

A profile limits one task. These files limit all the tasks of an owner, and of
the host. None has to exist. Their syntax, sizes, times, order and errors are
those of *cordon-profile*(5). An empty value takes back what earlier lines of the
same section set. This is format 1.

Nothing needs reloading. A change holds from the next creation or *cordonctl
quota*, and ends no task that runs, unless it lowers *MemoryMax=* below what is in
use. While the files have an error, running tasks go on, new ones are refused with
*BadConfiguration*, and *cordonctl quota* gives the file and the line.

A task counts from when it is admitted until the last of it is gone. A size of
memory can also be a percentage of the host's.

# [HOST]

What the kernel enforces for all tasks together is set on their slice, as in
*systemctl set-property cordon.slice MemoryMax=48G CPUQuota=1400%*. It ships with
*MemoryMax=90%* and *TasksMax=75%*.

*RunningMax=*_count_, *MemoryCommitMax=*_size_, *ScratchMax=*_size_
	As for an owner, over all owners. No limit by default.

*DynamicUsersMax=*_count_
	3800 by default. A task takes two of systemd's 4336 dynamic users, and one more
	for each minted secret. Lower it if other services take hundreds.

*DiskReserve=*_size_
	256M by default. Whatever cordon puts on a disk must leave this much free.

*ImageStoreMax=*_size_
	100G by default. The room that the layers of all images may take, each counted
	once.

*ScratchOvercommit=*_boolean_
	No by default: all of a task's *ScratchSize=* is reserved when it starts. With
	yes, scratch takes room as it is written, and tasks start as long as
	*DiskReserve=* is free. Tasks can then fill the host's disk, so give
	/var/lib/cordon/scratch a file system of its own. A task whose writes no longer
	fit is ended, with the result *disk-failed*.

*CapacityWaitMaxSec=*_time_
	1h by default. The longest that a creation may wait for capacity.

*WarmPoolMax=*_count_
	64 by default, and 1024 at most. The tasks that may wait in all pools together: see
	*WarmPool=* in *cordon-profile*(5). The pools that were used last come first. 0
	turns pools off.

*WarmPoolIdleSec=*_time_
	15min by default, and a day at most. A pool that is not used for so long is dropped,
	and no task waits in one for longer.

# [OWNER], [GROUP NAME], [USER NAME]

These take the same keys, and each owner has the quota to themselves: a group's is
not shared. For each key, the owner's *[User]* section counts, which may also give
a UID; or else the largest value in the sections of their groups; or else
*[Owner]*. The defaults do not limit root, but what the files say does.

*RunningMax=*_count_
	Tasks at once; 1000 by default.

*WaitingMax=*_count_
	Creations that wait for capacity; 128 by default, and 512 at most.

*MemoryMax=*_size_
	What their tasks really use together, with keepers and gates; 75% by default,
	and 32M at least. At the limit, the command with the largest process is killed.

*MemoryCommitMax=*_size_
	The sum of their tasks' own *MemoryMax=*; no limit by default. Keep it below the
	owner's *MemoryMax=*, and no task is killed for what another uses.

*CPUQuota=*_percent_
	No limit by default. Owners who compete get equal shares in any case.

*TasksMax=*_count_
	Processes and threads in all their tasks; 8192 by default, and 16 at least.

*ScratchMax=*_size_
	The sum of their tasks' *ScratchSize=*, and of what else their tasks hold on the
	host's disk. No limit by default.

*VolumeSpaceMax=*_size_
	The sum of the sizes of their volumes; 50G by default.

The next three limit a user's calls, and never root's. A change holds within 5
seconds, and a call past one gets *Busy*.

*CallRateMax=*_count_
	Calls a second, with a burst of four times as many; 1000 by default. A large call
	counts once more for each 128K.

*PendingCallsMax=*_count_
	Calls that wait for a task, for capacity or for an approver; 4096 by default.

*CallBytesMax=*_size_
	What those calls hold, and answers that have not been read; 256M by default, and
	1M at least.

# EXAMPLE

```
[Host]
ScratchMax=800G

[Owner]
RunningMax=20
MemoryMax=16G
CPUQuota=400%
ScratchMax=100G

[Group ci]
RunningMax=200

[User alice]
MemoryMax=50%
```

# SEE ALSO

*cordonctl*(1), *cordon-profile*(5), *io.cordon1*(5), *systemd.resource-control*(5)
