"""What the tests of the watcher share."""

import collections
import contextlib
import os
import signal
from pathlib import Path

from harness import host, records, sync_journal, wait_until

WATCHER = "cordon-watch.service"
PINS = Path("/sys/fs/bpf/cordon")


def install_deeds():
    """Puts deeds.c on the PATH of the tasks that start afterwards."""
    if not Path("/usr/local/bin/deeds").exists():
        host("gcc", "-D_GNU_SOURCE", "-static", "-o", "/usr/local/bin/deeds", Path(__file__).with_name("deeds.c"))


def trail(task, event=None, **fields):
    """As records(), with only cordon's fields, under short names."""
    return [{name.removeprefix("CORDON_"): value for name, value in record.items() if not name.startswith("_")}
            for record in records(task.id, event, **fields)]


def seen(task, *argv, **options):
    """Runs a command, and gives its records by event."""
    handle = int(task.exec(*argv, **options).details["handle"])

    def look():
        found = collections.defaultdict(list)
        for record in trail(task, HANDLE=handle):
            found[record["EVENT"]].append(record)
        return found["command-exit"] and found

    return wait_until(look, lambda: trail(task), seconds=30)


def changes(found):
    return [(record["OPERATION"], record["PATH"], *filter(None, [record.get("TARGET")])) for record in found["file"]]


def count(task, event, **fields):
    """For more records than are worth decoding."""
    sync_journal()
    matches = [f"CORDON_{name}={value}" for name, value in {"TASK": task.id, "EVENT": event, **fields}.items()]
    return host("journalctl", "-o", "cat", "--output-fields=CORDON_EVENT", *matches).stdout.count("\n")


def lost(task):
    """The number of lost records by reason."""
    sums = {}
    for record in trail(task, "lost"):
        sums[record["REASON"]] = sums.get(record["REASON"], 0) + int(record["COUNT"])
    return sums


def main_pid(unit):
    return int(host("systemctl", "show", "--value", "-p", "MainPID", unit).stdout)


@contextlib.contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
