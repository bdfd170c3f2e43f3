cordon-profile(5)

# NAME

cordon-profile - what a cordon task may have and do

# SYNOPSIS

/etc/cordon/profiles/_NAME_.conf++
/usr/lib/cordon/profiles/_NAME_.conf++
/etc/cordon/profiles/_NAME_.conf.d/\*.conf++
/usr/lib/cordon/profiles/_NAME_.conf.d/\*.conf

# DESCRIPTION

Every task runs in a profile. A file under /etc replaces the one of the same name
under /usr/lib, and a link to /dev/null masks it. Drop-ins are then applied in the
order of their file names. A new or changed profile holds from the next task on;
nothing needs reloading.

The syntax is that of *systemd.syntax*(7), in UTF-8, up to 1M a file. A byte order
mark, CRLF and spaces around any part change nothing. Sections and keys are
case-sensitive. A missing key takes the default below. An unknown key or a bad
value is an error that gives the file, the line and the nearest valid spelling,
and only that profile is refused. *cordonctl profile check* finds such errors, and
*cordonctl profile show* prints what is in force.

This is format 1. Later versions of cordon add keys, and read every profile that
this one reads with the same meaning.

A _size_ is in bytes, or has K, M, G or T, each 1024 times the last: 512M, 1.5G. A
_time_ is in seconds, or has us, ms, s, min, h, d or w: 90s, 1h 30min. Where a limit
may be lifted, write *infinity*. An empty value restores a limit's default, and
empties a list.

# [TASK]

*Description=*
	One line, for *cordonctl profile list*.

*BasedOn=*_name_
	Starts from that profile, with its drop-ins, as if its files stood before this
	one: a key replaces a value or adds to a list. *Isolation=* can only rise. If the
	base is masked, so is this profile. Not in a drop-in, and at most 8 deep.

*Users=*, *Groups=*
	Who may use the profile and its secrets, besides administrators: names or numbers,
	with spaces between them. Without either, everyone who may run tasks; or only
	administrators, if it has a secret. Not options.

*Agent=*_name_
	The agent name of all its tasks. A caller who gives another is refused.

*MemoryMax=*_size_
	1G by default, 8M at least. It covers all commands together, their page cache
	and /dev/shm, which may take half. Nothing goes to swap. At the limit, the
	command with the largest process is killed, with all that it started.

*CPUQuota=*_percent_
	100% by default, which is one processor. Commands run on that many processors,
	rounded up, so *nproc* gives the right answer.

*TasksMax=*_count_
	Processes and threads, 256 by default. At the limit a fork fails, and if the
	task is still more than half full a moment later, the command that has the most
	is killed, with all that it started. One with under a quarter of the limit is killed
	only if forks go on failing for a second.

*LimitNOFILE=*_count_
	Open descriptors in each process: 4096 by default, from 16 to 524288.

*ScratchSize=*_size_
	The encrypted disk under /workspace, the home directory, /tmp and /var/tmp: 2G
	by default, 8M at least, with one inode for each 8K. It is reserved in
	/var/lib/cordon/scratch when the task starts, and must leave 256M free there.
	When it is full, writes fail, and every command that fails is told of the limit.
	The command whose writes filled it has a second to exit or make room, and is then
	killed.

*IOReadBandwidthMax=*_size_, *IOWriteBandwidthMax=*_size_
	Bytes a second from and to that disk: 1G and 512M by default. May be infinity.

*IOReadIOPSMax=*_count_, *IOWriteIOPSMax=*_count_
	Operations a second on it: 100000 by default. May be infinity.

*SnapshotSizeMax=*_size_
	What the task's snapshots, and the copies that are kept for *cordonctl diff*, may
	take on the host's disk, beside its own: 16G by default. Only what is used counts
	against the quota. With 0 there are no snapshots and no forks.

*RuntimeMaxSec=*_time_
	The task's life by the wall clock: 1h by default. May be infinity.

*IdleTimeoutSec=*_time_
	Ends a task that has had no command running and no call for this long: 15min by
	default. Background processes do not count as running, and reading a property is
	not a call. May be infinity.

*CommandsMax=*_count_
	Commands started through the API: 10000 by default. May be infinity.

*CollectSec=*_time_
	After a time limit has ended the task of *cordonctl run*, or another that is
	bound to its caller, how long that caller may still copy files out: 5min by
	default.

*Environment=*
	_NAME_=_VALUE_ words. Quotes keep spaces, and \\n, \\t and \\\\ are escapes; nothing
	else is expanded. Without it, commands get only PATH, HOME, USER, LOGNAME, LANG
	and, on a terminal, TERM. The task can read all of it: put no secret here.

*Volume=*
	_NAME_:_PATH_ words, each with *:ro* after it to read only: up to 8 of the owner's
	volumes, and where they appear. A relative _PATH_ is under /workspace.

*AllowVolumes=*_yes|no_
	Whether a caller may add volumes of their own. Yes by default. Not an option.

*ReadOnlyPaths=*
	Up to 32 directories or files of the host that tasks can read, as far as any user
	may: _SOURCE_, or _SOURCE_:_PATH_ to show it elsewhere. After a *-* it may be
	missing. _SOURCE_ must hold no symbolic link. Sockets in it cannot be connected
	to. Not an option.

*Audit=*_commands|full|strict_
	What is recorded. *commands*: what comes through the API, look-ups and
	connections. *full*, the default: also each program that is executed, each file
	that is changed and each system call that is refused, and the process behind a
	connection; what cannot be recorded is reported in a *lost* record. *strict*: the
	same, but the task is frozen or stopped before a record is lost, and does not
	start without *cordon-watch.service*. An option can only raise it.

*AuditRecordsMax=*, *AuditSizeMax=*
	The records that the task may cause in its life, and their bytes: 1000000 and
	512M by default. Of each, 40% is for programs, 35% for files, 5% for system
	calls, 15% for the network and 5% for what is blocked there. Not options.

*LogOutput=*_yes|no_
	Also write what commands print to the journal, a record a line, up to 32M for
	the task. No by default.

*Record=*_yes|no_
	Keep what commands print in the journal, byte for byte and with its timing, for
	*cordonctl replay*. No by default.

*RecordSizeMax=*_size_, *RecordCommandSizeMax=*_size_
	How much of that is kept for the task, and for one command: 32M and 8M by default,
	and at most 128M. The rest is counted. Each record also costs the task 512 bytes,
	and there is one a second while a command prints. No option changes these.

*SystemCallAllow=*
	System calls to allow beyond the shipped list, by name, or these sets:
	*@user-namespaces* (with mount and chroot, for nested sandboxes), *@io-uring*,
	*@bpf*, *@perf*, *@userfaultfd*, *@keyring*, *@terminal-injection*,
	*@socket-protocols* (netlink other than route; SCTP, MPTCP and the like), *@aio*
	and *@huge-pages*. Each opens more of the host's kernel to hostile code. The last
	two draw on pools that the whole host shares, and *@io-uring* gets round the limit
	on socket families. Not an option.

*AddressFamilyAllow=*
	Socket families beyond AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK: AF_ALG,
	AF_CAN, AF_PACKET, AF_RDS, AF_TIPC, AF_VSOCK or AF_XDP. AF_VSOCK is not confined
	by a network namespace. Not an option.

*Image=*_name_
	The task's root: an imported image, or by default *host*, which is the host's /usr.

*WritableRoot=*_yes|no_
	Whether the task can change any file of its root. The changes lie on its scratch.
	No by default.

*AsRoot=*_yes|no_
	Whether its user is UID 0 inside the task. It has no privilege either way. No by
	default.

*Isolation=*native|gvisor|microvm
	The kernel that commands run on, from the weakest wall to the strongest: the
	host's (the default); gVisor's, which needs the package runsc; or a virtual
	machine's, which needs /dev/kvm and the package qemu-system-x86. An option can
	raise it, and not lower it. The shipped *untrusted* is *default* on gvisor.
	docs/isolation.md has the differences.

*WarmPool=*_count_
	How many tasks to build ahead for each owner who uses the profile: 0 by default,
	2 in the shipped *default*, and 256 at most. A pool fills after its first use. The
	next creation claims one of its tasks, which has never run a command and has its
	own user and key, and starts cold if none is ready. A caller can only set this to
	0, for a cold start.

	A claim gives the task its name, agent, labels, environment, host rules and limits,
	and starts its clocks. Options that are built into a task get a pool of their own,
	also after first use: *Isolation=*, *Image=*, *WritableRoot=*, *AsRoot=*, *Audit=*,
	secrets and URL rules, *LimitNOFILE=*, *OpenConnectionsMax=*, *SnapshotSizeMax=*, a
	longer *RuntimeMaxSec=* or *CollectSec=*, another number of processors, and outside
	*native* any other limit on memory, CPU, processes or I/O.

	These always start cold: a fork, and a task with a volume, *ReadOnlyPaths=*, a
	minted secret, another *ScratchSize=* than the profile's, or more than 16K of
	options. *cordon.conf*(5) bounds the pools of the host.

# [CEILING]

A caller's options may lower any limit. They may raise one only as far as the same
key in this section says. *Allow=* here covers the network rules that a caller may
add. This binds root too, unless an administrator gives *--override-ceiling*.

*Images=* lists the images that a caller may choose besides the profile's own, with
\* and ? as wildcards. *WritableRoot=yes* and *AsRoot=yes* let a caller ask for those.

A host for which the profile has request rules is opened further only if the
ceiling names it as closely as those rules do: \*:\* does not let a caller write
to api.example.org where the profile only reads. Nor does a wildcard here let
anyone but an administrator open a host or a port to which a secret of the profile
would be sent.

# [NETWORK]

A _rule_ is a name (example.org), every name below one (\*.example.org, which does
not match example.org), an address or range (192.0.2.0/24, [2001:db8::/32]:22), or
\* for any of them; then optionally :_PORT_, :_FIRST_-_LAST_ or :\*. International
names are converted to punycode. A list holds up to 4096 items, separated by
spaces. Its key can be repeated, and an empty value resets it.

A _request rule_ is _METHODS_ _URL_, one a line:

	Allow=GET,POST https://api.example.org/repos/\*/issues/\*\*

_METHODS_ is a list with commas, or \* for any; GET includes HEAD. The host and port
are as above. In the path, \* stands for any part of one segment and \*\* for any
number of segments. A final slash does not count. ?_NAME_=_VALUE_&_NAME_ asks for
those parameters, and without it any query matches. The gate opens TLS to such a
host, and lets nothing but HTTP pass. It matches and sends the normalised path,
and refuses one that is ambiguous. No rule reads a body: for a server that takes
\_method=DELETE from one, a rule against PUT, PATCH or DELETE has to name POST too.

*Deny=* beats *Ask=*, which beats *Allow=*, and what no rule matches is denied.

*Allow=*
	Rules for where the task may connect by TCP. Without a port, 80 and 443. By
	default nowhere. A request rule allows those requests alone, and takes nothing
	from a rule that allows the whole host. In [Ceiling], what a caller's *Allow*
	option may add.

*Deny=*
	Rules that beat *Allow=*. Without a port, every port. A range also applies to
	what a name resolves to. A caller's *Deny* option adds to it. A request rule
	holds for both schemes and in any letter case; with port 80 or 443, on both.

*Ask=*
	Rules for connections and requests that wait until a person decides, with
	*cordonctl approve* or *deny*. They hold as widely as *Deny=* would, and open what
	*Allow=* would. A caller's *Ask* option holds, and opens nothing.

*ApprovalTimeoutSec=*_time_
	No answer within this time means no: 5min by default, from 1s to 1d.

*SelfApproval=*_yes|no_
	Whether a task's owner, if they are an approver, may approve its requests. Yes by
	default. Not an option.

*AllowPyPI=*, *AllowNpm=*
	The only packages that may be downloaded from that registry, whatever else
	allows its hosts: _NAME_ or _NAME_==_VERSION_ for PyPI; _NAME_, _NAME_@_VERSION_ or
	@_SCOPE_/\* for npm. List their dependencies too. Not options.

*PyPIIndex=*, *PyPIFiles=*, *NpmRegistry=*
	Where those registries are: by default https://pypi.org/simple/ and npm's
	public one. *PyPIFiles=* lists the URLs below which the index's
	links lead: by default ../packages/ from the index, and for pypi.org
	https://files.pythonhosted.org/. The task's pip or npm has to be set to use them.

*LogQueryStrings=*_yes|no_
	Whether the record of a request has its query. No by default.

*AllowPrivate=*
	Ranges that an allowed host may be in though they are not public, or are this
	machine's. A cloud metadata address opens only when it is listed by itself.

*RestrictAddresses=*
	If set, the only ranges that any connection may go to.

*OnDenied=*
	What a blocked attempt does besides being recorded: *log* (nothing; the
	default), *freeze* or *stop* the task.

*ExpectDenied=*
	Rules for blocked attempts that *OnDenied=* ignores. Without a port, every port.

*HoldSec=*
	How long a task that *OnDenied=freeze* froze is kept, with its files readable,
	whatever its own deadline. 1h by default, 30d at most. Not an option.

*UpstreamProxy=*
	An HTTP proxy, as http://_HOST_:_PORT_, through which every connection is made
	with CONNECT.

*ConnectionsMax=*, *OpenConnectionsMax=*
	Allowed connections in the task's life (1000000) and at once (2048, at most
	32768).

*BytesSentMax=*, *BytesReceivedMax=*
	Over all connections: 16G and 256G by default.

# [SECRET NAME]

Lets the profile's tasks use the secret that root stored with *cordonctl secret set*
_NAME_. A task gets a placeholder, and its gate swaps that for the value. The section
opens no host: the rules above still decide. A task can have 64 secrets.

*Variable=*
	The environment variable that holds the placeholder. Required.

*Hosts=*
	Rules for where the value may go. Without a port, any that is allowed. \* alone
	is refused. Required.

*Header=*
	The headers in which the placeholder is swapped, also inside HTTP Basic
	credentials. By default Authorization, X-API-Key, API-Key, X-Goog-API-Key,
	Private-Token and X-Auth-Token.

*Username=*
	The user name that git sends with it: x-access-token by default.

*Plaintext=*_yes|no_
	Whether the value may be sent without TLS. No by default.

*LifetimeSec=*_time_
	The grant ends this long after the task starts. By default it lasts.

*Mint=*
	An absolute path and arguments, quoted as in *Environment=*. The program prints a
	token for one task, which is used in place of a stored value. If it fails, the
	task does not start. It runs confined, as a dynamic user with the host's network,
	and gets CORDON_TASK, CORDON_OWNER, CORDON_AGENT, CORDON_SECRET and, if a secret
	of this name is stored, CORDON_SECRET_FILE.

*Revoke=*
	A program that is run in the same way when the grant ends, with the token on
	stdin.

# EXAMPLE

/etc/cordon/profiles/ci.conf:

```
[Task]
Description=Builds that fetch from our own mirror
MemoryMax=4G
CPUQuota=400%
ScratchSize=10G
Environment=CI=true

[Ceiling]
MemoryMax=16G

[Network]
Allow=mirror.example.org git.example.org:22
AllowPrivate=10.20.0.0/16
Allow=GET https://api.example.org/repos/acme/**
Ask=POST https://api.example.org/repos/acme/*/merges

[Secret forge]
Variable=FORGE_TOKEN
Hosts=api.example.org
```

# SEE ALSO

*cordonctl*(1), *io.cordon1*(5)
