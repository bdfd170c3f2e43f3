"""What the tests of quotas, restarts and faults share: the host's settings, and what must add up afterwards."""

import collections
import contextlib
import json
import os
import re
import signal
import time
from pathlib import Path

import dbus

from harness import host, leftovers, sync_journal, wait_until

SLICE = Path("/sys/fs/cgroup/cordon.slice")
# What a call gives when cordond went away under it, or could not be started just then.
LOST = ("Error.NoReply", "Error.Restarting", "Error.NameHasNoOwner", "Error.ServiceUnknown")
SELF_PORTRAIT = ["cat", "/proc/self/status", "/proc/self/limits", "/proc/self/mounts", "/proc/net/dev",
                 "/proc/self/cgroup", *(f"/sys/fs/cgroup/payload/{name}" for name in (
                     "memory.max", "memory.swap.max", "cpu.max", "io.max", "commands/pids.max"))]


def configure(text):
    """In one step, since cordond may be reading."""
    draft = Path("/etc/cordon/cordon.conf.new")
    draft.write_text(text)
    draft.rename("/etc/cordon/cordon.conf")


def unconfigure():
    Path("/etc/cordon/cordon.conf").unlink(missing_ok=True)


def cordond_pid():
    return int(dbus.SystemBus().call_blocking("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus",
                                              "GetConnectionUnixProcessID", "s", ["io.cordon1"]))


def crash_cordond():
    pid = cordond_pid()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists())


def repeated(call):
    """As a client would that means to outlast cordond."""
    for _ in range(100):
        try:
            return call()
        except dbus.DBusException as error:
            if not error.get_dbus_name().endswith(LOST):
                raise
        time.sleep(0.2)
    return call()


def footprint(pid):
    """A process's private memory in KiB, and its descriptors."""
    memory = Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]
    return int(memory), len(os.listdir(f"/proc/{pid}/fd"))


def free_disk():
    status = os.statvfs("/var/lib/cordon/scratch")
    return status.f_bavail * status.f_frsize


def remains():
    """leftovers(), and what is dearer to look for."""
    found = leftovers()
    found += host("systemctl", "list-units", "--all", "--plain", "--no-legend", "cordond-recover@*").stdout.splitlines()
    for directory, pattern in (("/run/systemd/transient", "cordon-*.service"), ("/run/systemd/dynamic-uid", "*"),
                               ("/tmp", "*-cordon-*"), ("/var/tmp", "*-cordon-*")):
        found += [str(path) for path in Path(directory).glob(pattern) if "cordon-watch" not in path.name]
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if "/var/lib/cordon/scratch/" in (target := os.readlink(link)) or "cordon-spec" in target:
                found.append(f"{link} {target}")
    return found


def lives(label):
    """For each task with the label, its start and stop records in their order."""
    sync_journal()
    lines = host("journalctl", "--boot", "--all", "-o", "json", f"CORDON_LABEL={label}", "CORDON_EVENT=start",
                 "CORDON_EVENT=stop")
    found = collections.defaultdict(list)
    for record in map(json.loads, lines.stdout.splitlines()):
        found[record["CORDON_TASK"]].append(record)
    return found


def assert_all_ended(label):
    """Nothing is left, and every task with the label has one start record and then one stop record. Gives those."""
    wait_until(lambda: not remains(), remains, seconds=120)
    found = lives(label)
    assert {task: records for task, records in found.items()
            if [record["CORDON_EVENT"] for record in records] != ["start", "stop"]} == {}
    return found


def confinement(portrait):
    """What must be the same for every task, without the numbers of its user and its devices."""
    kept = []
    for line in portrait.splitlines():
        if line.startswith(("Uid:", "Gid:")):
            kept.append("0" in line.split())
        elif mount := re.fullmatch(r"\S+ (/\S*) (\S+) (r[ow]\S*) 0 0", line):
            kept.append((mount[1], mount[2], [flag for flag in mount[3].split(",") if "=" not in flag]))
        elif re.match(r"Cap|NoNewPrivs|Seccomp|Groups|Max |0::|\d|max", line):
            kept.append(re.sub(r"^\d+:\d+ ", "", line))
        elif interface := re.match(r" +(\w+): ", line):
            kept.append(interface[1])
    return kept
