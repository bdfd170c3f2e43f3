"""What the system tests share. They run as root in the guest of tools/vm, against the installed build."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

PROFILES = Path("/etc/cordon/profiles")

# Only ever the bound on a hang: no test measures speed.
PATIENCE = 240


def host(*argv, check=True, stdin=None, text=True, **more):
    """Runs a command on the host. `stdin` is its input."""
    source = {"stdin": subprocess.DEVNULL} if stdin is None else {"input": stdin}
    result = subprocess.run([a if isinstance(a, bytes) else str(a) for a in argv], capture_output=True, text=text,
                            timeout=PATIENCE, **source, **more)
    assert not check or result.returncode == 0, f"{argv} gave {result.returncode}: {result.stdout}{result.stderr}"
    return result


def cordonctl(*arguments, **more):
    return host("cordonctl", *arguments, **more)


def wait_until(condition, explain=lambda: "", seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s: {explain()}"
        time.sleep(0.2)
    return value


def descriptors(pid):
    """What each is open on, by its path in /proc. Those that close meanwhile are left out."""
    found = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[path] = os.readlink(path)
    return found


def sync_journal():
    """As journalctl --sync, without the cost of a process."""
    with socket.socket(socket.AF_UNIX) as journald:
        journald.settimeout(PATIENCE)
        journald.connect("/run/systemd/journal/io.systemd.journal")
        journald.sendall(b'{"method":"io.systemd.Journal.Synchronize"}\0')
        assert "error" not in json.loads(journald.recv(4096).rstrip(b"\0"))


def records(task_id, event=None, **fields):
    """A task's journal records, oldest first; with fields, those that have them under CORDON_."""
    sync_journal()
    matches = [f"CORDON_TASK={task_id}", *([f"CORDON_EVENT={event}"] if event else []),
               *(f"CORDON_{name}={value}" for name, value in fields.items())]
    return [json.loads(line) for line in host("journalctl", "--all", "-o", "json", *matches).stdout.splitlines()]


def leftovers():
    """Every trace of any task on the host."""
    units = host("systemctl", "list-units", "--all", "--plain", "--no-legend", "cordon-*.service")
    found = [line for line in units.stdout.splitlines() if "cordon-watch.service" not in line]
    for pattern in ("block/dm-*", "block/loop*/loop", "fs/cgroup/cordon.slice/*/cordon-*",
                    "fs/bpf/cordon/*/task-*"):
        found += [str(path) for path in Path("/sys").glob(pattern)]
    for directory, pattern in (("/run/cordon", "*"), ("/var/lib/cordon/scratch", "*"), ("/dev/mapper", "cordon-*")):
        found += [str(path) for path in Path(directory).glob(pattern)]
    found += [line for line in Path("/proc/1/mountinfo").read_text().splitlines() if "cordon" in line]
    found += host("pgrep", "-a", "-f", "^cordon-(setup|keeper|init|gate|mint|sweep)", check=False).stdout.splitlines()
    # The range of systemd's dynamic users.
    found += [line for line in host("ps", "-e", "-o", "uid=,args=").stdout.splitlines()
              if 61184 <= int(line.split()[0]) <= 65519]
    return found


class Task:
    def __init__(self, *options):
        self.id = cordonctl("start", *options).stdout.strip()
        self.unit = f"cordon-task-{self.id}.service"
        self.path = f"/io/cordon1/task/{self.id}"

    def exec(self, *argv, options=(), **more):
        return cordonctl("exec", *options, self.id, "--", *argv, **more)

    def sh(self, script, **more):
        return self.exec("sh", "-ec", script, **more)

    def records(self, event=None):
        return records(self.id, event)
