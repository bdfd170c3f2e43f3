cordon-journal(7)

# NAME

cordon-journal - cordon's audit records

# SYNOPSIS

*journalctl -x* CORDON_TASK=_ID_

# DESCRIPTION

Each record is a journal entry whose *MESSAGE* reads as a sentence, and whose
*MESSAGE_ID* has an entry in the catalog. Any local user can write an entry that
looks like one. *cordonctl audit* shows only those that are genuine.

# FIELDS

*CORDON_EVENT*
	What happened, such as start, command, exec, file, connect, limit or stop.

*CORDON_SEQUENCE*
	The number of the record among its writer's, so that a missing one shows.

*CORDON_TASK*, *CORDON_OWNER*, *CORDON_AGENT*, *CORDON_PROFILE*
	In every record of a task.

*CORDON_NAME*, *CORDON_LABEL*
	If the task has them. There is one *CORDON_LABEL* for each label.

*CORDON_SLURM_JOB*
	The Slurm job from which the task was created. No caller can set it.

*CORDON_VERDICT*, *CORDON_RULE*
	In a decision: allow, deny or ask, and the rule behind it. A denial has the
	priority warning.

*CORDON_WITNESS*
	guest, if the watcher inside a microVM saw it. The record is then only as true as
	that guest's kernel.

Control characters in a value are escaped. /usr/share/doc/cordon/audit.md lists
every event with its further fields.

# SEE ALSO

*cordonctl*(1), *cordond*(8), *systemd.journal-fields*(7)
