cordon-state(5)

# NAME

cordon-state - what cordon stores on a host

# SYNOPSIS

/var/lib/cordon

# DESCRIPTION

Only root can read these files, and only cordon should write them. "v1" is the
version of a format. Secrets and the keys of volumes are encrypted under
/var/lib/systemd/credential.secret, so a backup needs that file too.

volumes/v1/_UID_._NAME_/
	A volume. _disk_ is LUKS2, with ext4 in it. _key.cred_ is its passphrase, as a
	credential of *systemd-creds*(1) with the name volume._UID_._NAME_. _blank_ is there
	until a task has first attached it. A volume of the microVM tier has _guest_ in place
	of _disk_, which must not be mounted on the host.

secrets/v1/_UID_._NAME_.cred
	A secret, as a credential.

images/v1/layers/_HASH_
	A layer: an EROFS file system, named by its SHA-256.

images/v1/names/_NAME_
	An image's manifest, in cordon's own binary format: its layers, environment,
	working directory and source.

blocks/v1/agent._NAME_, blocks/v1/owner._UID_
	A block. That the file is there is what counts. Its section [Block] has *Name=*,
	*By=*, *Reason=* and *SinceUSec=*.

microvm/v1/
	What microVMs start from: a kernel, an initramfs and a catalog of /usr. It is a
	cache, and is made again when it is missing or the host's packages have changed.

scratch/
	The file system on which tasks' disks and snapshots lie, as files without names.

Purging the Debian package removes all of these but the volumes, which it lists.

# SEE ALSO

*cordond*(8), *cordonctl*(1)
