"""Users with each role, and their connections and command lines."""

import contextlib
import json
import os
import pwd
import time
from pathlib import Path

import dbus

from bus import Manager
from harness import host, sync_journal, wait_until

GROUPS = {"alice": ["cordon", "team"], "bob": ["cordon"], "stranger": [], "auditor": ["cordon-audit"],
          "approver": ["cordon-approve"], "chief": ["cordon-admin"], "lead": ["cordon", "cordon-approve"]}

# How long cordond believes what polkit said, and a little more.
STANDING = 5.5


class Person:
    def __init__(self, name):
        entry = pwd.getpwnam(name)
        self.name, self.uid, self.gid = name, entry.pw_uid, entry.pw_gid
        self.prefix = ["setpriv", f"--reuid={self.uid}", f"--regid={entry.pw_gid}", "--init-groups"]

    @contextlib.contextmanager
    def acting(self):
        """The kernel notes the effective user and the groups of whoever makes or connects a socket."""
        groups = os.getgroups()
        os.initgroups(self.name, self.gid)
        os.setegid(self.gid)
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(0)
            os.setgroups(groups)

    def connect(self):
        with self.acting():
            return Manager()

    def cordonctl(self, *arguments, **more):
        return host(*self.prefix, "cordonctl", *arguments, **more)


class People:
    """Has a Person for each name in GROUPS, and root."""

    def __init__(self):
        lines = [f"u {name} {2001 + i} - / /bin/sh" for i, name in enumerate(GROUPS)]
        lines += [f"m {name} {group}" for name, groups in GROUPS.items() for group in groups]
        host("systemd-sysusers", "-", stdin="\n".join(["g team 2100", *lines, ""]))
        for name in "root", *GROUPS:
            setattr(self, name, Person(name))


@contextlib.contextmanager
def members(group, *names):
    """They are in the group for the length of the block."""
    path = Path("/etc/group")
    before = path.read_text()
    path.write_text("".join(line + ",".join(["", *names] if line[-1] != ":" else names) + "\n"
                            if line.startswith(f"{group}:") else line + "\n" for line in before.splitlines()))
    try:
        yield
    finally:
        path.write_text(before)


@contextlib.contextmanager
def settings(text):
    """A drop-in of cordon.conf."""
    path = Path("/etc/cordon/cordon.conf.d/people.conf")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    try:
        yield
    finally:
        path.unlink()


def outcome(function, *arguments, **options):
    """"ok", or the last word of the error's name."""
    try:
        function(*arguments, **options)
    except dbus.DBusException as error:
        return error.get_dbus_name().rpartition(".")[2]
    return "ok"


def later(target, method, signature, *arguments):
    """Makes a call without waiting. Gives a function that waits for the results, or the DBusException."""
    results = []
    call = target.connection.call_async("io.cordon1", target.path, target.interface, method, signature, arguments,
                                        lambda *values: results.append(values), results.append, 240,
                                        require_main_loop=False)
    target.connection.flush()
    return lambda: (results or call.block() or results)[0]


def events(event, since=0, **fields):
    """cordond's records that belong to no task, from a time.time() on."""
    sync_journal()
    matches = ["_UID=0", f"CORDON_EVENT={event}", *(f"CORDON_{name}={value}" for name, value in fields.items())]
    return [json.loads(line) for line in
            host("journalctl", "--all", "-o", "json", f"--since=@{since:.6f}", *matches).stdout.splitlines()]


def recorded(event, since=0, **fields):
    return wait_until(lambda: events(event, since, **fields), lambda: events(event, since)[-20:], seconds=20)[-1]


def outlast_standing():
    time.sleep(STANDING)
