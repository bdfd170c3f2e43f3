cordon-bridge(1)

# NAME

cordon-bridge - the other end of cordonctl -H

# SYNOPSIS

*cordon-bridge*

# DESCRIPTION

*cordonctl -H* runs it through *ssh*(1). It joins its stdin and stdout to the
system bus, as *systemd-stdio-bridge*(1) does, and also carries the pipes that
calls pass. It has the rights of its user, for every service on that bus, and no
more. When its stdin ends it leaves the bus, which ends the tasks of *cordonctl
run*.

The protocol is private, and begins with its version. A session has at most 640
connections and pipes at once, each with up to 1M in flight.

A key with *restrict,command="cordon-bridge"* in authorized_keys gives no shell.
It serves every verb but *doctor* and *profile list*, *show*, *check* and
*explain*, which run *cordonctl* on that host.

# EXIT STATUS

0, or 125 after a failure.

# SEE ALSO

*cordonctl*(1), *io.cordon1*(5)
