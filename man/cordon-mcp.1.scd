cordon-mcp(1)

# NAME

cordon-mcp - give a model one confined, audited task, over the Model Context Protocol

# SYNOPSIS

*cordon-mcp* [_OPTION_...]

```
{"mcpServers": {"sandbox": {"command": "cordon-mcp",
                            "args": ["--profile", "agent", "--copy-in", "/home/me/app"]}}}
```

# DESCRIPTION

*cordon-mcp* is an MCP server on stdin and stdout. Its tools run commands and work
on files in one task. The command line alone shapes that task: no tool can change
its profile, limits or network rules, or reach a file of the host. The user has to be
in the group *cordon*, or root. Prefer the former: the server reads what the task
prints and writes, with its user's rights.

The task is made at the first call of a tool, so its clocks do not run while a client
merely lists them, and its ID is then written to stderr. If it cannot start, that call
says why, and the next tries again.

The task ends with the server, also after *kill -9*. The server exits on SIGTERM,
SIGINT and SIGHUP, when its stdout is closed, and at the end of its input; in the last
case, calls that are under way have 10 seconds more.

A task that has ended is not replaced, or its limits would mean nothing. Each call
then says why it ended, and that the user has to restart the server. After a time or
idle limit, the files can still be read for the profile's *CollectSec=*. A
conversation with long pauses needs a longer *IdleTimeoutSec=*. A restart of cordond
loses nothing.

# OPTIONS

All the task options of *cordonctl*(1), such as *--profile*, *--memory*, *--allow*,
*--copy-in* and *--volume*, and:

*--output-max* _SIZE_
	The most text of the task's in one result: from 1K to 512K, and 32K by default.

*--command-timeout* _TIME_
	The time limit of an *exec* that names none; 2min by default. A client may give up
	sooner, which kills the command.

*-H*, *--remote* [_USER_@]_HOST_
	Make the task on another host, through ssh, as *cordonctl*(1) does. *--copy-in*
	reads from this one.

*--help*, *--version*
	Print that, and exit.

# TOOLS

A relative path is under /workspace. Calls begin in the order of their arrival, each
when the file and snapshot calls before it have ended. Commands run side by side.

## Commands

*exec*(command, [cwd, env, stdin, timeout_seconds])
	Runs a command line in /bin/bash, or in /bin/sh if there is none, and waits for
	it. A status other than 0 is a tool error.

*start_process*(command, [cwd, env, terminal, wait_seconds, until])
	Starts one in the background, gives its number, and goes on as *read_process*.

*read_process*(process, [wait_seconds, until])
	Gives the output since the last call. It first waits until the process exits, or
	prints the text _until_, or _wait_seconds_ are over: by default 1, or 30 with _until_.

*write_process*(process, [input, close, wait_seconds, until])
	Writes to its stdin, and goes on as *read_process*.

*stop_process*(process, [signal])
	Sends TERM, or INT, HUP or KILL, to its process group, and KILL after 3 seconds.

*list_processes*()
	Those that *start_process* started.

A result begins with the server's own words: the status, any limit that the command
ran into, any host that was blocked, and what the model can do about each. The streams
follow. Control characters, those that hide or reorder text, and bytes that are not
UTF-8 are shown as \\x_NN_. Of output over the bound, the start and the end are kept,
with "[... _N_ bytes cut ...]" between them. The structured result has *running*,
*process*, *status*, *stdout*, *stderr*, *cut_bytes*, *limit* and *message*.

## Files

*read_file*(path, [offset, limit, encoding, byte_offset])
	Gives _limit_ lines from line _offset_ on, as they are; if it is cut, a second block
	says how to go on. Bytes that are not UTF-8 become U+FFFD, with a note. A file with
	a NUL needs the _encoding_ base64, except that a PNG, JPEG, GIF or WebP file is given
	as an image.

*write_file*(path, content, [encoding, append])
	Creates or replaces a file, and any missing parents.

*edit_file*(path, old_string, new_string, [replace_all])
	Replaces text that occurs exactly once, and shows the lines around it. Otherwise it
	changes nothing, and names the lines that match, or that match but for white space.
	All other bytes stay, whatever the encoding. In a file whose lines all end in CR LF,
	a line feed stands for both.

*list_directory*([path, offset])
	The entries by name, with sizes and the targets of links.

## The task

*snapshot*(name)++
*rollback*(name)++
*list_snapshots*()++
*remove_snapshot*(name)
	As the verbs of *cordonctl*(1). A rollback kills every process.

*diff*([path, snapshot, list])
	What has changed since the start or a snapshot, as a patch or a list.

*status*()
	The task's ID, state, limits and usage.

# PROTOCOL

*initialize* settles on 2024-11-05, 2025-03-26, 2025-06-18 or 2025-11-25: the
client's version, or else the last. A request that names 2026-07-28 needs no
handshake, and works in the same task as every other, so give each conversation that
should be kept apart a server of its own. Batches are taken up to 2025-03-26.

A call with a *progressToken* is told each second of the last line of its output. A
call that is cancelled gets no answer. If it started a command, that command's
process group is killed; a file or snapshot call that has reached the task is carried
out.

Malformed JSON, a malformed request and an unknown method or tool get JSON-RPC
errors, and the server goes on. All that a model can mend or should report, wrong
arguments too, is a result with *isError*.

# LIMITS

[[ one message
:[ 16M, and 128 requests in a batch
|  calls under way
:  128
|  a command line
:  128K
|  background processes
:  64; the oldest that has exited is forgotten
|  input that a process has yet to read
:  16M
|  a file to edit
:  8M
|  an image
:  3M
|  how far into a file _offset_ reaches
:  64M

# EXIT STATUS

0, or 125 if the command line is wrong or the server failed.

# SEE ALSO

*cordonctl*(1), *cordon-profile*(5), *io.cordon1*(5)
