cordonctl(1)

# NAME

cordonctl - run untrusted commands in confined, audited tasks

# SYNOPSIS

*cordonctl* [*-H* [_USER_@]_HOST_] _VERB_ [_OPTION_...] [_ARGUMENT_...]

```
cordonctl run --copy-in . --copy-out dist:dist --timeout 10min -- make
cordonctl start --name dev --memory 4G
cordonctl exec -t dev -- bash
cordonctl cp dev:report.html .
cordonctl stop dev
cordonctl audit dev
```

# DESCRIPTION

*cordonctl* is the command-line client of *io.cordon1*(5). Its user has to be
root, or in one of the groups *cordon* (their own tasks), *cordon-audit* (see
everybody's), *cordon-approve* (decide approvals) and *cordon-admin* (everything).

_TASK_ is an ID or a name. Sizes and times are written as in
*cordon-profile*(5): 512M, 90s, 1h 30min. An option's value follows it, or an
"=". Options cannot be abbreviated. Every verb takes *--help*, and
*cordonctl --version* prints the version.

Arguments, variables, labels and paths in a task must be valid UTF-8, as on the
bus; anything else is refused by name. The names inside a copied tree may be any
bytes. Whatever cordonctl itself prints has its control characters escaped.

# VERBS

*run* [_TASK OPTIONS_] [_COMMAND OPTIONS_] [*--copy-out* _PATH_:_DEST_] [*--diff* _FILE_ [*--path* _PATH_]] -- _COMMAND_...
	Creates a task, runs the command, and destroys the task. The task is also
	destroyed if cordonctl dies. *--copy-out* can be repeated, works as *cp* does,
	with the task frozen, and also after the command has failed or run into a limit. Options and
	destinations are checked before anything is created. *--diff* writes the patch of
	*diff* to _FILE_, on the same terms. With one of these, *--result-file* or a
	volume, it returns when the task is gone and its trail is whole; otherwise as
	soon as the command has ended, and the task is destroyed after that.

	It also waits for a task that has *--name*, *--agent* or *--label*, so that
	*status*, *report*, *audit* and *list* find it ended.

*start* [_TASK OPTIONS_] [*--json*]
	Creates a task and prints its ID, or with *--json* its status. The task lives
	until it is stopped, or reaches its time or idle limit.

*exec* [_COMMAND OPTIONS_] [*--env* _NAME_=_VALUE_] [*--timeout* _TIME_] _TASK_ -- _COMMAND_...
	Runs a command in a task. The time limit kills the command and all that it
	started, and leaves the task usable.

*cp* [*--exclude* _GLOB_] [*--no-baseline*] _SOURCE_ _TASK_:_PATH_++
*cp* [*--exclude* _GLOB_] _TASK_:_PATH_ _DEST_
	Copies a file or a tree. See *COPYING*. With *--no-baseline*, *diff* shows what
	was copied in as a change, and no room is taken to keep it.

*diff* _TASK_ [*--path* _PATH_] [*--snapshot* _NAME_] [*--timeout* _TIME_] [*--patch*|*--list*|*--json*]
	Shows what has changed in /workspace, or under _PATH_, since it was copied in or
	the task started, or since a snapshot: as a patch for *git apply*, or as a list.
	Nothing in the task can hide a change from it. What a patch cannot carry, such as
	a change under .git, is named on stderr and in a line that starts with "#". On a
	terminal, control characters are escaped. It exits with 0 whether or not there
	are changes.

*snapshot* [*--remove*] _TASK_ _NAME_ [*--json*]++
*snapshots* _TASK_ [*--json*]
	Save all of a task's files but its volumes, with its commands frozen; remove a
	snapshot; or list them. They are encrypted, count against the quota, and are gone
	with the task.

*rollback* _TASK_ _NAME_
	Kills the task's processes and puts its files back as the snapshot has them. If it
	fails, it can be repeated.

*fork* _TASK_ [*--snapshot* _NAME_] [*--name* _NAME_] [*--label* _KEY_=_VALUE_] [*--wait-for-capacity*] [*--json*]
	Starts a new task with the same profile, options, limits and files, and prints its
	ID. It has its own user, keys and placeholders, and no writable volumes.

*stop*, *freeze*, *thaw* _TASK_...|_FILTER_
	Destroy tasks, suspend all their commands, or resume them. *stop* returns
	when nothing of them is left. An error with one task does not keep the others
	from being handled. *stop --all* also does what *pool drop* does.

*block* *--agent* _NAME_|*--owner* _USER_ [*--reason* _TEXT_]++
*unblock* *--agent* _NAME_|*--owner* _USER_++
*blocks* [*--json*]
	Refuse new tasks for an agent or an owner, also those that wait and after a
	reboot; undo that; or list the blocks. Running tasks go on until *stop*.

*list* [_FILTER_] [*--json*]
	Lists the live tasks, oldest first.

*status* _TASK_ [*--json*]
	Shows a task's state, limits and usage, and where its start time went. For a
	task that is gone, the answer comes from the journal, and a name means the
	latest task that had it.

*quota* [*--json*]
	Shows your quotas and how much of them is in use; to an auditor or an administrator,
	also those of each owner who has tasks, and the host's. See *cordon.conf*(5).

*pool list* [*--json*]++
*pool drop*
	Show the pools of tasks that are built ahead, or destroy their tasks: your own, or
	for an administrator everybody's. See *WarmPool=* in *cordon-profile*(5).

*audit* [_TASK_] [_FILTER_] [_OPTION_...] [*--json*]
	Shows the records of one task, live or gone, or of all that you may see and of
	the calls that were refused. A name means your latest task that had it, or else
	anyone's. On a terminal it is in colour, unless NO_COLOR is set.

	*-f*, *--follow* waits for more, and for one task ends with it. *--denied* shows
	only denials. *--event* _NAME_,..., *--host* _NAME_, and for one task *--command*
	_HANDLE_ and *--process* _NUMBER_ can be repeated, and then any of the values will do.

	*--since* and *--until* take a span (10min, -10min, "10min ago"), today,
	yesterday, 14:00, 2025-01-31, "2025-01-31 14:00:30", any of these dates with UTC
	or an offset, or @_SECONDS_ since the epoch.

	Any local user can write a journal record that looks like cordon's, and
	*journalctl*(1) shows it. *audit* shows only what root wrote, and what the
	task's keeper and gate wrote between root's *start* and *stop* records. Where
	records are missing from the journal it shows a *gap*.

	Whoever may read the system journal reads it directly, and needs no cordond.
	With *--directory* _DIR_, *audit*, *report* and *replay* read the journal files
	there instead. In the directory of *systemd-journal-remote*(8), a task's trail is
	read only from the files of the machine that started it. *--machine* _NAME_ reads
	only remote-_NAME_.journal and its rotated files, and excludes *--follow*.

*report* _TASK_ [*--html* _FILE_] [*--json*]
	Sums a task up on one screen: its outcome, what was denied, its resources against
	their limits, its programs, files, hosts, secrets and approvals. *--html* writes
	more of the same, with a timeline, as one page that needs nothing else; "-" is stdout.

*replay* _TASK_ [*--command* _HANDLE_] [*--speed* _FACTOR_] [*--raw*|*--json*]
	Shows what each command printed, if the profile had *Record=yes*, and marks what
	was cut or lost. Control characters are escaped. *--raw* writes the bytes as they
	were, to stdout and stderr, and is not safe for a terminal. *--speed* keeps the
	timing, with pauses of at most 5 seconds; 1 is the original pace.

*top* [_FILTER_] [*--interval* _TIME_] [*--json*]
	Shows what the live tasks use against their limits, and the latest denials, every
	2 seconds. *q* quits, and *c*, *m* and *a* sort by CPU, memory and age. With
	*--json* or without a terminal, prints the tasks once, with their rates over half
	a second.

*metrics*
	Prints counters of tasks, start times, denials, limits and lost records in
	Prometheus's text format.

*expose* _TASK_ _PORT_ [*--host-port* _PORT_] [*--all-users*] [*--json*]
	Makes a port on the task's loopback reachable on the host's until the task
	ends, and prints the address. The task's owner and root can connect to it; with
	*--all-users*, or if the task is root's, every user of the host.

*profile list* [*--json*]++
*profile show* _NAME_ [*--json*]++
*profile check* [_FILE_] [*--json*]
	List the profiles; print every setting of one, drop-ins and defaults included,
	as a profile; and check one file, or all profiles, for errors.

*profile explain* _NAME_ [_METHOD_] _HOST_:_PORT_|_URL_ [*--json*]
	Says whether the profile allows a connection or a request, and by which rule. It
	sends nothing, and exits with 0 for allow, 1 for deny and 2 for ask.

*profile suggest* _TASK_ [*--json*]
	Prints the rules that would have let a task's blocked connections through.

*secret set* _NAME_++
*secret list* [*--json*]++
*secret remove* _NAME_
	Store a secret, list the names, or remove one. The value comes on stdin, or is
	asked for on a terminal: one line of up to 16K, less a byte order mark and a final
	line break. Nothing shows it again. Setting rotates it for running tasks, and
	removing revokes it; both return when that has happened. Each user has their own
	secrets. With *--for-profiles*, an administrator works on those that profiles
	grant, which are root's.

*volume create* [*--size* _SIZE_] [*--isolation* _TIER_] _NAME_++
*volume list* [*--json*]++
*volume remove* [*--owner* _USER_] _NAME_
	Make an encrypted disk that outlives tasks, of 1G by default; list the volumes
	that you may see, and the tasks that use them; or destroy one that is not in use.
	A volume is either for *--isolation microvm* or for the other tiers.
	*--owner* is for administrators.

*image import* [*--replace*] [*--json*] _NAME_ _SOURCE_++
*image commit* [*--replace*] [*--json*] _TASK_ _NAME_
	Make an image, and print its digest; progress goes to stderr. _SOURCE_ is a file,
	a directory or *-* that holds an OCI image, a *docker save* archive or a root, with
	:_TAG_ to choose among several; or *docker://*_REFERENCE_, which needs *skopeo*(1).
	A commit freezes the commands while it packs, and needs a task that has an image,
	*--writable-root* or *--as-root*. Both are for administrators.

*image list* [*--json*]++
*image remove* _NAME_...++
*image prune* [*--all*] [*--json*]
	List the images; remove some that no task is using; or free the layers that nothing
	needs, with *--all* after removing every image that no task is using.

*approvals* [*--watch*] [*--json*]
	Shows what waits for a person. *--watch* shows each request as it comes, and reads
	an answer: *yes*, *always* (for the rest of that task), *no* with an optional
	reason after it, or *skip*. With *--json* it only prints them.

*approve* [*--for-task*] _REQUEST_++
*deny* [*--reason* _TEXT_] _REQUEST_
	Decide a request. *--for-task* also approves what the same rule holds later, for
	that host and port in that task. The task is told the reason.

*doctor* [*--json*]
	Checks each thing that cordon needs of the host, says how to meet those that
	fail, runs *true* in a real task, and ends with the state of the watcher.
	A kernel without EROFS, which only images need, gives a warning.

# TASK OPTIONS

Limits can be lowered freely, and raised up to the profile's ceiling. The
options marked \* can be repeated.

[[ *--profile* _NAME_
:[ by default "default"
|  *--name* _NAME_
:  to use in place of the ID
|  *--agent* _NAME_
:  who drives the task; it is in every record
|  *--label* _KEY_=_VALUE_ \*
:  to filter by
|  *--memory* _SIZE_
:  MemoryMax
|  *--cpus* _N_
:  CPUQuota; 0.5 is 50%
|  *--pids* _N_
:  TasksMax
|  *--disk* _SIZE_
:  ScratchSize
|  *--timeout* _TIME_
:  RuntimeMaxSec
|  *--env* _NAME_=_VALUE_ \*
:  for every command; nothing is inherited, and what looks like a secret draws a warning
|  *--allow* _RULE_ \*, *--deny* _RULE_ \*
:  a host that the task may reach, or may not, as in Allow= and Deny=
|  *--ask* _RULE_ \*
:  a host or a request that needs approval, as in Ask=
|  *--secret* _NAME_:_VARIABLE_:_HOST_ \*
:  puts a placeholder in _VARIABLE_, which becomes the secret on its way to _HOST_
|  *--audit* _LEVEL_
:  Audit
|  *--isolation* _TIER_, *--image* _NAME_
:  Isolation and Image
|  *--writable-root*, *--as-root*
:  WritableRoot and AsRoot
|  *--volume* _NAME_:_PATH_[*:ro*] \*
:  attaches one of your volumes, as its one writer or as a reader
|  *--override-ceiling*
:  lets an administrator pass the ceiling; it is recorded
|  *--no-pool*
:  starts cold, and fills no pool
|  *--wait-for-capacity*
:  waits if a quota or the host's disk is full; *--option CapacityWaitSec=*_TIME_ says how long
|  *--option* _KEY_=_VALUE_ \*
:  any task option of *io.cordon1*(5), such as IdleTimeoutSec=1h
|  *--copy-in* _DIR_ \*
:  copies what _DIR_ holds to /workspace; if that fails, nothing runs
|  *--exclude* _GLOB_ \*
:  leaves matches out of *--copy-in*

# COMMAND OPTIONS

*-t*, *--tty*
	Runs the command on a pseudo-terminal of the task's own, with the caller's
	*TERM* and window size. The caller's terminal is in raw mode meanwhile, so
	Ctrl-C and Ctrl-Z act inside the task. All output is stdout.

*--cwd* _DIR_
	The working directory. By default, and for a relative path, /workspace.

*--result-file* _FILE_
	Writes the outcome as JSON, also when cordon refuses or fails. See *JSON*.

# FILTERS

*--agent* _NAME_, *--owner* _USER_ (a name or a UID) and *--label* _KEY_=_VALUE_
choose the tasks that match all of them. *--all* chooses every task that you may see.

# ANOTHER HOST

*-H*, *--remote* [_USER_@]_HOST_[:_PORT_]
	Acts on that host's cordon, as the user whom *ssh*(1) logs in. Every verb takes
	it. Before the verb it can also be written *--host*, as for *systemctl*(1). An
	IPv6 address with a port goes in brackets.

Streams, the terminal, signals and every file that is named are this host's. An
image cannot be imported from a directory: pipe a tar archive of it to *-*.
*expose* listens on the other host's loopback. The other host needs
*cordon-bridge*(1).

# COMMANDS

No shell is involved. stdin, stdout and stderr are carried apart and byte for
byte, and one that stalls holds up nothing else. The command gets pipes, never
the caller's descriptors. Its output is not filtered: on a terminal it can hold
escape sequences, as that of any program can.

cordonctl returns when the command has exited and its output is delivered, even
if stdin is still open or a child lives on. Like *ssh*(1), it reads stdin ahead
of the command, so give it </dev/null in a loop that reads. As a background job
it leaves the terminal's input alone. If the reader of its output leaves, the
command gets SIGPIPE.

SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 go to the command's process
group, unless the caller ignores them. Without *-t*, Ctrl-Z suspends cordonctl
alone. A restart of *cordond* does not disturb a running command.

# COPYING

A relative _PATH_ is under /workspace. Write a host path that holds a colon as
./a:b. Where the copy goes:

[[ *destination*
:[ *result*
|  a directory
:  the source goes into it, under its own name; for _DIR_/., what it holds does
|  a file
:  a file replaces it; a directory is an error
|  missing
:  the source gets that name; with a final "/", a file goes into a new directory

Missing parents are made in the task, but not on the host. Directories merge. A
file is replaced only once its successor is whole, and a new destination on the
host appears whole or not at all.

Modes, modification times, symbolic and hard links and holes are kept. Links are
never followed. Owners, extended attributes, setuid and setgid bits, devices,
FIFOs and sockets are left out. The destination directory keeps its own mode.

A _GLOB_ without a slash matches a name at any depth, and one with a slash the
path from the source's top. \*\* stands for any number of directories, and a final
slash matches only directories.

What comes out of a task is unpacked by a process that is confined to the
destination, by *chroot*(2), Landlock and seccomp. It can write nothing outside
or beside it. A _DEST_ that is a symbolic link is refused, since an earlier copy
may have put it there; add a "/" to follow it to a directory. The files are still
the task's work: their links may point anywhere, and a Makefile or .git/config
among them can run commands on the host.

A tree can be 512 directories deep and hold 10 million entries. A file with holes
can be 1T long.

# JSON

*--json* prints one object a line, in ASCII, with its identifier under *id*.
Sizes are bytes, and keys that end in \_usec are microseconds. A limit of null
means none.

*status*, *list*, *start*, *fork*
	*id*, *name*, *state*, *result*, *owner*, *owner_uid*, *agent*, *profile*,
	*unit*, *isolation*, *image*, *labels*, *warm*, *start_usec*; each key of the Limits
	property, such as *memory_max*; the Usage property as *usage*; and the Startup
	property as *startup*. A task that
	is gone also has *stop_usec*, or the result "unknown" if its end was never
	recorded.

*diff*
	*id* (the path, with U+FFFD for bytes that are not UTF-8), *quoted* (the exact
	path, with octal escapes), *change*, *type*, *old_type*, *mode*, *old_mode*, *size*,
	and *omitted*: null, or why a patch lacks it.

*snapshot*, *snapshots*
	*id* (the name), *size* and *created_usec*.

*pool list*
	*id* (the profile), *owner*, *owner_uid*, *isolation*, *image*, *size*, *building*, and
	under *ready* the IDs of the tasks that wait.

*quota*
	*id* (the owner, or "(host)"), *owner_uid*, and *limits* and *usage* as ListQuotas
	gives them, with null for no limit.

*audit*
	*id* (the task's, or empty), *time_usec*, *labels*, and as strings *event*, *message*,
	*priority* and every other CORDON\_ field, under the rest of its name in lower case.

*report*
	As *status*, and the lists *denials*, *losses*, *limit_hits*, *commands*, *files*,
	*transfers*, *hosts*, *secrets*, *approvals* and *others*.

*replay*
	*id*, *handle* and *kind*: "command" with *argv* and *time_usec*, "output" with
	*stream*, *elapsed_usec* and *base64*, "notice" with *message*, or "exit" with
	*status* and *result*.

*top*
	As *status*, and *cpu_percent*, *io_read_bytes_per_sec* and *io_write_bytes_per_sec*.

*profile list*, *profile check*
	*id*, *valid*, and *description* or *error*.

*profile show*
	*id*, *files*, and an object for each section.

*profile explain*
	*id*, *host*, *port*, *verdict*, *rule* and *reason*.

*profile suggest*
	*id* and *lines*.

*expose*
	*id*, *port* and *address*.

*blocks*
	*id* (the name), *kind*, *by*, *since_usec* and *reason*.

*secret list*
	*id* and *set_usec*.

*image list*
	*id*, and an image's details from *io.cordon1*(5).

*image import*, *image commit*, *image prune*
	*id*, *digest* and *added_size*; for the last, *removed* and *freed*.

*approvals*
	*id*, and a request's details from *io.cordon1*(5).

*doctor*
	*id*, *ok*, *message*, and for a failure or a warning *remedy*. A warning is *ok*.

*--result-file*
	*id* (null if there was no task), *status* (cordonctl's exit status), *result*,
	the command's other details from *io.cordon1*(5), such as *limit* and
	*wall_usec*, and the task's *usage*. The result "exit" tells a command's own 124
	or 125 from cordon's, and "failed" means that the command did not run or its end
	is not known. Whenever cordon refused or failed, there are also *error* and
	*error_name*.

# EXIT STATUS

[[ the command's own
:[ from *run* and *exec*
|  128+_N_
:  signal _N_ ended the command
|  124
:  a time limit ended it
|  125
:  cordon refused or failed, or *doctor* or *profile check* found a fault
|  126
:  the program is not executable
|  127
:  the program was not found

When a limit ends a command, stderr names the limit and its value. It also lists
the connections that were blocked while the command ran. A failed
*--copy-out* or *--diff* gives 125, unless the command failed too: its status then stands.

# SEE ALSO

*io.cordon1*(5), *cordon-profile*(5), *cordon.conf*(5), *cordond*(8), *cordon-journal*(7), *journalctl*(1), *systemctl*(1)
