io.cordon1(5)

# NAME

io.cordon1 - the D-Bus API of cordon

# SYNOPSIS

```
busctl -- call io.cordon1 /io/cordon1 io.cordon1.Manager Run 'sasa{sv}' \\
	default 3 python3 -c 'print(6*7)' 0
```

# DESCRIPTION

*cordond* owns the name *io.cordon1* on the system bus, and starts when it is
first called.

Everything can be done with *busctl*(1). Put *--* before the verb, or busctl
reads a command's *-c* as its own option. It gives up after 25 seconds unless it
has *--timeout*; *Spawn* and *Wait* serve commands of any length.

Strings on the bus are UTF-8 without NUL. Arguments, paths and variables reach
the task unchanged: nothing expands *%* or *$*. Other bytes travel as base64.

## Roles

Root may make every call. For anyone else cordond asks polkit, and remembers the
answer for 5 seconds.

[[ *action*
:[ *group*
:[ *allows*
|  io.cordon1.run
:  cordon
:  creating tasks, and every call on one's own tasks, records, secrets and volumes
|  io.cordon1.audit
:  cordon-audit
:  everybody's lists, properties, signals and records
|  io.cordon1.approve
:  cordon-approve
:  *ListApprovals*, *Approve*, *Deny* and their signals, for every task
|  io.cordon1.admin
:  cordon-admin
:  everything

A task that a caller may not see is *NoSuchTask*, as if it were not there. A
connection's calls are handled in the order in which they were sent.

## Signals

Root receives every signal, from *io.cordon1*. Anyone else calls *Subscribe*() on
the manager, or on one task, and then receives those that they may see, sent to
them alone by *io.cordon1.Signals*. These keep their order, but not their order
with answers. A subscription lasts until *Unsubscribe*() on the same object, or
until cordond restarts.

## Options

An _options_ argument is an *a{sv}*. An unknown option is an error that gives
the nearest valid spelling. A value is a string in the syntax of
*cordon-profile*(5), such as "512M", "90s" or "yes", or any integer type (bytes,
seconds, percent), or a double or a boolean. An option that is a list takes *as*,
or one *s*.

# THE MANAGER

The object */io/cordon1* has the interface *io.cordon1.Manager*.

*Run*(s _profile_, as _argv_, a{sv} _options_) → (i _status_, s _stdout_, s _stderr_, a{sv} _details_)
	Creates a task, runs one command as *Exec* does, answers, and destroys the
	task. It takes task options and command options, except *BindToCaller*: the
	task always ends when the caller leaves the bus.

*CreateTask*(s _profile_, a{sv} _options_) → (s _id_, o _task_)
	Returns when commands can run. An empty _profile_ means "default".

*GetTask*(s _id_) → o _task_
	Takes an ID or a name: that of one's own task, or else, for those who see others'
	tasks, one that only one owner uses.

*ListTasks*() → a(ssssso) _tasks_
	The ID, name, state, owner, profile and path of each, oldest first.

*ListQuotas*() → a(sua{st}a{st}) _quotas_
	The name, UID, limits and usage of the caller; for an auditor or an administrator
	also of each owner who has tasks, and last, with an empty name, of the host. The
	keys are running, waiting, memory, memory_commit, tasks (processes), scratch and
	dynamic_users; among the limits also cpu (percent), and in the host's usage
	disk_spare. 2^64-1 means no limit. See *cordon.conf*(5).

*ListPools*() → a(susssttas) _pools_
	The caller's pools, or for an auditor or an administrator everybody's: the owner's
	name and UID, the profile, the tier, the image, *WarmPool=*, how many tasks are being
	built, and the IDs of those that are ready. Such an ID names no task until it is
	claimed.

*DropPools*()
	Drops the caller's pools, or for an administrator everybody's, and returns when their
	tasks are gone. A pool comes back with its next use.

*TaskNew*(s _id_, o _task_), *TaskRemoved*(s _id_, o _task_, s _result_)
	Signals. The second comes when nothing of the task is left.

*EgressDenied*(s _id_, s _host_, q _port_, s _rule_)
	A signal for each connection or packet that a task's gate refused. A flood is
	thinned to 10 a second; the journal counts them all.

*Version* (s)
	A property.

## Secrets

*SetSecret*(s _name_, s _value_), *RemoveSecret*(s _name_)
	Return when the change is stored, and every running task that has the secret has
	the change; a gate that does not confirm it within 10 seconds is stopped. A name is
	formed as a task's. A value is up to 16K, without control characters. busctl would
	show it in its arguments, so use *cordonctl secret set*. Up to 1024 can be stored.

*ListSecrets*() → a(st) _secrets_
	Each name, and when it was set, in microseconds since the epoch. No call returns a
	value.

*SetProfileSecret*(s _name_, s _value_), *RemoveProfileSecret*(s _name_), *ListProfileSecrets*() → a(st) _secrets_
	The calls above are about the caller's own secrets, and these about root's, which
	profiles grant. They are for administrators, and the last for auditors too.

## Records

*OpenAudit*(s _task_, a{sv} _options_) → h _records_
	A pipe with the genuine audit records of a task, live or gone, or with an empty
	_task_ of all that the caller may see. Each is a line of JSON, as *cordonctl*
	*audit --json* prints it. The last line is {"end":"complete"}, or has "end":"failed" and a
	"message"; without one, the trail broke off. A record of the event "gap" comes
	whatever kinds were asked for. The pipe outlasts a restart of cordond, and the
	caller's roles.

	The options are *SinceUSec* and *UntilUSec*, in microseconds since the epoch; *Denied*;
	*Labels*, which must all match; the lists *Events*, *Agent*, *Owner*, *Host*,
	*Handle* and *Process*, of up to 64 alternatives; *Offset*, a number of records to
	skip; and *Follow*, which waits for more until the task ends.

*ReadAudit*(s _task_, a{sv} _options_) → s _records_, a{sv} _details_
	The same lines as text, without the last and without *Follow*: up to 4M of them, and
	at least one. If there are more, *truncated* is set, and *Offset* leads on.

*ReadMetrics*() → s _text_
	What *cordonctl metrics* prints.

A user may have 16 of these calls and pipes at once, and all users 256. More give *Busy*.

## Blocks

*Block*(s _kind_, s _name_, a{sv} _options_)
	Refuses new tasks, and those that have yet to start, for an "agent" or an "owner",
	who is given by name or UID. It takes a *Reason* of up to 512 bytes, and returns
	when the block is on the disk.

*Unblock*(s _kind_, s _name_) → b _was_blocked_
	Undoes it.

*ListBlocks*() → a(sssts) _blocks_
	The kind and name of each, who made it, when, and why.

## Volumes

*CreateVolume*(s _name_, a{sv} _options_)
	Makes a volume for the caller, who can have 256. *Size* is from 16M to 8T, and 1G
	by default. A task attaches it with the option *Volume*. With *Isolation* set to
	microvm it is for that tier alone, and otherwise for the others.

*RemoveVolume*(s _name_, a{sv} _options_)
	Destroys one that no task uses. With *OwnerUID*, an administrator removes another
	user's.

*ListVolumes*() → a(suttas) _volumes_
	The name, owner's UID, size, time of creation and tasks of each that the caller
	may see.

## Images

*ImportImage*(s _name_, s _source_, a{sv} _options_) → s _digest_, a{sv} _details_++
*ImportImageFd*(s _name_, s _source_, h _fd_, a{sv} _options_) → s _digest_, a{sv} _details_++
*CommitImage*(s _name_, s _task_, a{sv} _options_) → s _digest_, a{sv} _details_
	Make an image. _source_ is an absolute path, which is read as the caller, or
	docker://_REFERENCE_; with a descriptor it only describes it. *Tag* chooses among a
	source's images, and *Replace* takes a name that is in use. _details_ has
	*added_size*, the bytes that the store did not have yet. The work is given up if the
	caller leaves the bus, so give *busctl* a *--timeout*. Four can run at once.

*ListImports*() → a(sttt) _imports_
	The progress of each: its name, the layer that it is at (0 while it fetches or
	reads the source), the number of layers, and the bytes so far of that step.

*ListImages*() → a(sa{sv}) _images_, a{sv} _store_
	Each name, with *digest* (empty if the image is damaged), *source*,
	*source_digest*, *working_directory*, *size*, *layers*, *on_host*, *created_usec*, and
	the *tasks* that use it and that the caller may see. _store_ has *size* and
	*size_max*. Of these calls, it alone is not only for administrators.

*RemoveImage*(s _name_), *PruneImages*(a{sv} _options_) → t _removed_, t _freed_
	As *image remove* and *image prune* of *cordonctl*(1). The option is *All*.

## Approvals

*ListApprovals*() → a(sa{sv}) _requests_
	The ID and details of each that waits, oldest first. Up to 256 wait for one task.

*Approve*(s _id_, a{sv} _options_), *Deny*(s _id_, a{sv} _options_)
	*Approve* takes *ForTask*, which also approves what the same rule holds later, for
	that host and port. *Deny* takes a *Reason* of up to 1K, which the task is told.

*ApprovalRequested*(s _id_, a{sv} _details_), *ApprovalEnded*(s _id_)
	Signals. The second comes however it ended. If cordond exits, all that waited is
	denied.

The details, in which control characters are escaped:

[[ *key*
:[ *type*
:[ *meaning*
|  kind
:  s
:  request, connection or action
|  task, name, owner, agent, profile
:  s
:  whose it is
|  since_usec, expires_usec
:  t
:  when it came, and when it will be denied
|  host, port, rule
:  s, t, s
:  of a request or connection
|  method, url, headers
:  s
:  of a request; headers hold placeholders, never values
|  preview, bytes, sha256
:  s, t, s
:  the start, size and digest of its body
|  text
:  s
:  of an action

## Task options

The limits of *cordon-profile*(5), under their keys (*MemoryMax*, *CPUQuota*,
*TasksMax*, *ScratchSize*, *RuntimeMaxSec* and so on), up to the profile's
ceiling; *Isolation*, *Image*, *WritableRoot* and *AsRoot*; and:

*Name*, *Agent*
	Up to 63 letters, digits, "\_", "." and "-", starting with a letter or a
	digit. No two live tasks of an owner have one name. The agent is a name for whoever
	drives the task, and is in every record.

*Labels*
	A list of up to 32 _KEY_=_VALUE_. Keys are formed as names; values are up to
	255 bytes. cordond sets the key *slurm.job* for a caller in a Slurm
	job, whose tasks then share the job's processors and memory, and end with it.

*Environment*
	A list of _NAME_=_VALUE_, added to the profile's.

*Allow*, *Ask*, *Deny*
	Lists of network rules, added to the profile's. The profile's rules or its
	ceiling must cover each *Allow*.

*Secret*
	A list of _NAME_:_VARIABLE_:_HOST_: one of the caller's stored secrets, the variable
	for its placeholder, and a host that the task may reach.

*OverrideCeiling*
	Lets the other options pass the profile's ceiling. For administrators.

*WarmPool*
	Only 0: the task starts cold, and no pool is filled for it.

*WaitForCapacity*, *CapacityWaitSec*
	If a quota or the host's disk has no room, wait in place of being refused: for as
	long as *cordon.conf*(5) allows, or for this long. A task that could never fit is
	refused at once. Give busctl a *--timeout*.

*RequestId*
	Formed as a name. While the owner has a task from an earlier call with the same
	one, the call makes no other and answers for that one, whatever its other arguments
	are. So a call that a restart of cordond has lost can be repeated. A *Run* goes on
	meanwhile if its caller stays on the bus, and keeps its answer for *CollectSec=*.

*BindToCaller*
	Destroy the task when the caller leaves the bus. When its time is up, such a
	task takes no more commands, but its output and files stay readable for the
	profile's *CollectSec=*.

# A TASK

The object */io/cordon1/task/*_ID_ has the interface *io.cordon1.Task*.

## Commands

*Exec*(as _argv_, a{sv} _options_) → (i _status_, s _stdout_, s _stderr_, a{sv} _details_)
	Runs a command and returns when it exits, with the first *OutputMax* bytes of
	each stream. No shell is involved. Its background children live on, and what
	they print afterwards is discarded.

*Spawn*(as _argv_, a{sv} _options_) → t _handle_
	Starts a command and returns. Its stdin stays open, unless the option *Stdin*
	is given. The newest *OutputMax* unread bytes of each stream are kept; with
	*Lossless* the command waits for its reader instead.

*ReadOutput*(t _handle_, a{sv} _options_) → (s _stdout_, s _stderr_, a{sv} _details_)
	Takes the output so far. With *WaitSec*, waits that long for some, or for the
	end. When _details_ has *running* false, nothing more will come. Also takes
	*Encoding*.

*WriteInput*(t _handle_, s _data_, a{sv} _options_)
	Returns when the data is on its way to stdin. Takes *Encoding*, and *Close* to
	end the input after it.

*Attach*(t _handle_) → (h _stdin_, h _stdout_, h _stderr_)
	Pipes in place of the two calls above, once for each handle. Spawn with
	*Lossless* to miss nothing. The output pipes end when the command has exited
	and all is read. Closing one has the effect that it has on a local command.
	They keep working while cordond restarts.

*Signal*(t _handle_, i _signal_)
	Signals the command's process group.

*Resize*(t _handle_, q _rows_, q _columns_)
	Resizes the command's terminal.

*Wait*(t _handle_, a{sv} _options_) → (i _status_, a{sv} _details_)
	Returns when the command has exited, or after *WaitSec* with the status -1 and
	*running* true. It can be repeated. If the job could not start, or was a
	transfer that failed, it gives that error.

*ListCommands*() → aa{sv} _commands_
	The *handle*, *command* (its first 1K, quoted as for bash), *request_id*, *running*
	and *status* of each command that still has a handle. With it, *Wait* and
	*ReadOutput* also serve an *Exec* or a *Run* whose answer was lost.

The _status_ is the command's own; 128+_N_ after signal _N_; 124 after a time
limit; 126 if the program is not executable; 127 if it is not found.

## Command options

*Environment*
	A list of _NAME_=_VALUE_, added to the task's.

*WorkingDirectory*
	By default, and for a relative path, /workspace.

*TimeoutSec*
	Kills the command and all that it started.

*Stdin*, *StdinEncoding*
	The whole input, as "text" (the default) or "base64".

*Encoding*
	Of the output of *Exec* and *Run*: "text" (the default), in which U+FFFD
	replaces what the bus cannot carry, or "base64".

*OutputMax*
	For each stream: 4M, or less.

*RequestId*
	Up to 63 bytes. While the task has the handle of an earlier *Exec* or *Spawn* with
	the same one, that call starts nothing and answers for the earlier command. A task
	that refuses *ListCommands* is too old to know this option, and ignores it.

*Lossless*
	See *Spawn*.

*Last*
	For *Spawn*, in a task with *BindToCaller*. If this command's details have *last*,
	which they do not in a task with a volume, the creator need not call *Stop* and
	wait: when it leaves the bus, the task's result is "finished" and not "abandoned".

*Terminal*, *Rows*, *Columns*
	Run on a pseudo-terminal of the task's own, by default 24 by 80. All output is
	then stdout.

## Details

[[ *key*
:[ *type*
:[ *meaning*
|  task, handle
:  s, t
:  which command this is
|  running
:  b
:  whether it has yet to exit
|  status
:  i
:  as above
|  result
:  s
:  exit, signal, timeout, memory, processes, disk, or stopped (with its task)
|  signal
:  i
:  that ended it
|  limit, limit_value
:  s, t
:  the key of the limit that it ran into, and the value in bytes, microseconds or as a count; or Quota and 0, for one that it shares with other tasks
|  message
:  s
:  a sentence about that limit, or about the task's end
|  task_result
:  s
:  if the task has ended, why
|  last
:  b
:  see the option *Last*
|  blocked
:  as
:  a sentence for each of the first 32 different refusals in the task while it ran
|  blocked_omitted
:  t
:  how many more there were
|  truncated, dropped_bytes
:  b, t
:  output went over its bound, and by how much
|  replaced
:  b
:  the text is not the exact bytes
|  wall_usec, cpu_usec, memory_peak
:  t
:  what it used

## Files

Paths are resolved inside the task, as its user; a relative one is under
/workspace. These calls also work in a frozen task.

*WriteFile*(s _path_, s _data_, a{sv} _options_)
	Creates or replaces a regular file, and any missing parents. Takes *Encoding*;
	*Append*, or *Offset* to write in place; and *Mode*, as a string of octal
	digits or a number. One argument of busctl holds 128K, so send a large file in
	pieces with *Append*.

*ReadFile*(s _path_, a{sv} _options_) → (s _data_, a{sv} _details_)
	Takes *Encoding*, *Offset* and *Length* (8M, or less). In _details_, *bytes* is
	how many were read, *truncated* says that more follow, and *replaced* is as
	above.

*ListDirectory*(s _path_, a{sv} _options_) → (aa{sv} _entries_, a{sv} _details_)
	Up to 10000 entries, sorted by name, from number *Offset* on; *truncated* says
	that more follow. Each has *name*, *type* (file, directory, symlink or other),
	*size*, *mode*, *modified_usec*, and for a link its *target*.

*Stat*(s _path_, a{sv} _options_) → a{sv} _entry_
	With *Follow*, of what a link points to.

*Remove*(s _path_, a{sv} _options_)
	A file or an empty directory; with *Recursive*, any.

*Import*(s _path_, a{sv} _options_) → t _handle_
	Unpacks the tar archive that arrives on the handle's stdin into the directory
	_path_, which is made if need be. *Wait* tells whether it worked. The archive
	becomes a part of what *Diff* compares with, unless *Baseline* is false.

*Export*(s _path_, a{sv} _options_) → t _handle_
	Writes a tar archive to the handle's stdout, with _path_ under its last
	component ("." if it ends in "/."). *Exclude* is a list of globs. The task
	chose these bytes: unpack them as hostile. It fails once they are more than twice
	*ScratchSize=* and 256M.

## Snapshots

While one of these works on the files, commands are frozen, and further commands,
file calls and snapshot calls wait. It waits 20s for the file calls before it, and
then gives *Busy*. For much data, give busctl a *--timeout*.

*Snapshot*(s _name_, a{sv} _options_) → a{sv} _snapshot_++
*ListSnapshots*() → aa{sv} _snapshots_++
*RemoveSnapshot*(s _name_)
	A snapshot holds all of the task's files but its volumes, until the task ends. It
	is described by *name*, *size* and *created_usec*. A task can have 256, within
	*SnapshotSizeMax=* and the quota.

*Rollback*(s _name_, a{sv} _options_)
	Kills every process, and puts the files back. After a failure it can be repeated.

*Fork*(a{sv} _options_) → (s _id_, o _task_)
	As *CreateTask*, for the caller, with this task's profile, options, limits, agent
	and labels, and then the task options that are given. It returns when the new task
	has this one's files, or with *Snapshot* those of a snapshot. Writable volumes are
	left out.

*Diff*(a{sv} _options_) → t _handle_++
*ReadDiff*(a{sv} _options_) → (s _data_, a{sv} _details_)
	Give a patch for *git apply* of what has changed under *Path*, by default
	/workspace, since it was imported or the task started, or since *Snapshot*. *Diff*
	writes it to the handle's stdout, and *Wait* tells whether that is all of it.
	*ReadDiff* returns up to 4M, with *Encoding*, *truncated* and *replaced* as for
	*ReadFile*. The task is frozen until it has been read, or for *TimeoutSec*, by
	default 5min. Lines that start with "#" name what the patch lacks.

	With *List* there is a line for each change in place of the patch, with six fields
	between spaces: added, deleted, modified, mode, type or unknown; the old and the new
	st_mode in octal, or 0; the size; "-" or why a patch lacks it; and the path. A path
	with a space, a quote, a backslash or a byte that is not printable ASCII is in
	quotes, with octal escapes.

## The task itself

*Annotate*(s _text_, a{ss} _fields_)
	Puts a *note* record in the task's trail, under the caller's name. The text is
	up to 64K. Each of up to 32 fields, with a key of letters, digits and "\_" and
	a value of up to 64K, appears as *CORDON_NOTE\_*_KEY_.

*RequestApproval*(s _text_, a{sv} _options_) → (b _approved_, s _reason_, a{sv} _details_)
	Puts a framework's own action, in up to 16K of text, before the approvers, and
	returns when it is decided. Silence for the profile's *ApprovalTimeoutSec=*, or for
	a shorter *TimeoutSec*, is a no; treat an error as one too. _details_ has *request*
	and *decided_by*. Give busctl a *--timeout*.

*Expose*(q _port_, a{sv} _options_) → s _address_
	Makes a port on the task's loopback reachable at an address on the host's, such
	as "127.0.0.1:41234", until the task ends. *HostPort* chooses that port, from
	1024 up. The task's owner and root can connect to it, and with *AllUsers* every
	user of the host. That is the default for root's tasks.

*Freeze*(), *Thaw*()
	Suspend and resume every command. A frozen task takes no new commands and is
	never idle, but its other clocks run on.

*Stop*()
	Kills everything, and returns when nothing of the task is left. A task that
	*OnDenied=freeze* holds refuses this to the caller that it is bound to.

## Properties

*Id*, *Name*, *Owner*, *Agent*, *Profile*, *Unit*, *Isolation*, *Image* (s), *OwnerUID* (u), *Labels* (a{ss})
	What the task is.

*StartTimestamp* (t)
	In microseconds since the epoch.

*State* (s)
	running, frozen or ended. Changes are signalled.

*Warm* (b)
	It was claimed from a pool.

*Held* (b)
	It was frozen by *OnDenied=freeze*, and is kept for *HoldSec=* unless it is thawed
	or stopped.

*Result* (s)
	Empty until the task has ended; then finished (its creator was done with it),
	stopped, abandoned (its creator went away), timeout, idle, killed (its keeper
	was), denied (by *OnDenied=*), audit (by *Audit=strict*),
	disk-failed (a write to its scratch did) or failed.
	In the journal also setup-failed, interrupted (the host went down) and unknown.

*Limits* (a{st})
	memory_max, cpu_quota (percent), tasks_max, limit_nofile, scratch_size,
	io_read_bandwidth_max, io_write_bandwidth_max, io_read_iops_max,
	io_write_iops_max, runtime_max_usec, idle_timeout_usec, commands_max,
	collect_usec, connections_max, open_connections_max, bytes_sent_max,
	bytes_received_max, snapshot_size_max, audit_records_max, audit_size_max,
	hold_usec and approval_timeout_usec. 2^64-1 means none.

*Startup* (a{st})
	Where the time went until the task was ready for commands: queue_usec,
	systemd_usec, cgroups_usec, network_usec, scratch_usec, root_usec, gate_usec,
	watcher_usec and init_usec. For a task from a pool, that was before the call.

*Usage* (a{st})
	runtime_usec, cpu_usec, memory_current, memory_peak, tasks_current,
	scratch_used, snapshot_used, io_read_bytes, io_write_bytes and commands.

# ERRORS

Each is *io.cordon1.Error.*_NAME_, with a message that names the cause.

[[ *AccessDenied*
:[ the caller may not do this, or their roles cannot be checked
|  *Blocked*
:  the agent or the owner is
|  *InvalidArgument*
:  a bad option, name, size or path
|  *NoSuchProfile*, *BadProfile*
:  the profile is missing, or has an error
|  *AboveCeiling*
:  an option asks for more than the profile grants
|  *NameInUse*
:  a live task, or a snapshot of this task, has that name
|  *StartFailed*
:  a protection could not be applied, so nothing ran
|  *QuotaExceeded*, *HostDiskFull*
:  the owner or the host has no room for this, or the host's disk has none
|  *BadConfiguration*
:  *cordon.conf*(5) has an error
|  *Restarting*
:  cordond is exiting and has done nothing; call again
|  *NoSuchTask*, *TaskEnded*
:  the task is gone, or is going
|  *TaskFrozen*
:  thaw it first
|  *NoSuchHandle*
:  never given out, or forgotten
|  *NoSuchSecret*, *NoSuchApproval*
:  it is not stored; it is not waiting
|  *NoSuchImage*, *ImageInUse*, *BadImage*
:  it is not stored; a task runs from it; its source is damaged or not an image
|  *NoSuchVolume*, *VolumeInUse*
:  the caller has none of that name; a task writes to it, or reads what is to be written
|  *NoSuchSnapshot*
:  the task has none of that name
|  *LimitExceeded*
:  a limit of the task, or a size or count below that one call went past
|  *Busy*
:  the last five limits below: too much is in flight; try again
|  *NoSuchFile*, *IsDirectory*, *NotDirectory*, *NotEmpty*, *PermissionDenied*, *DiskFull*
:  from a file inside the task
|  *Failed*
:  anything else

# LIMITS

[[ one argument or variable
:[ 128K, the kernel's limit
|  a command's arguments and variables together
:  1M, and 16384 of them
|  a task's environment
:  512K, and 1024 variables
|  the data of one call
:  28M as sent
|  options in one call
:  64, with 1024 values each and 8192 together
|  a task's options together, except an administrator's
:  1M
|  one answer
:  31M
|  commands and transfers running in one task
:  256
|  finished handles remembered by one task
:  at least the 256 that ended last
|  unread output and unwritten input kept by one task
:  64M
|  calls waiting on one task
:  1024
|  one owner's tasks waiting to start
:  1024; 16 of all owners' start at once

*cordon.conf*(5) has the limits on the rate of a user's calls, on how many wait and on
what they hold, which also give *Busy*.

# SEE ALSO

*cordonctl*(1), *cordon-profile*(5), *cordon.conf*(5), *busctl*(1)
