"""io.cordon1 through libdbus, which shares no code with cordon. One connection is also far quicker than a cordonctl for
each call."""

import base64
import contextlib
from pathlib import Path
from typing import NamedTuple

import dbus
import pytest

from harness import PATIENCE, records, wait_until

# Of the arguments. A method that takes options gets them as keywords.
SIGNATURES = {
    "Run": "sasa{sv}", "CreateTask": "sa{sv}", "GetTask": "s", "ListTasks": "",
    "Exec": "asa{sv}", "Spawn": "asa{sv}", "ReadOutput": "ta{sv}", "WriteInput": "tsa{sv}", "Attach": "t",
    "Signal": "ti", "Resize": "tqq", "Wait": "ta{sv}",
    "WriteFile": "ssa{sv}", "ReadFile": "sa{sv}", "ListDirectory": "sa{sv}", "Stat": "sa{sv}", "Remove": "sa{sv}",
    "Import": "sa{sv}", "Export": "sa{sv}",
    "Snapshot": "sa{sv}", "Rollback": "sa{sv}", "ListSnapshots": "", "RemoveSnapshot": "s", "Fork": "a{sv}",
    "Diff": "a{sv}", "ReadDiff": "a{sv}",
    "ListCommands": "", "ListQuotas": "", "ListPools": "", "DropPools": "",
    "Block": "ssa{sv}", "Unblock": "ss", "ListBlocks": "", "Subscribe": "", "Unsubscribe": "",
    "SetSecret": "ss", "RemoveSecret": "s", "ListSecrets": "",
    "ListApprovals": "", "Approve": "sa{sv}", "Deny": "sa{sv}", "RequestApproval": "sa{sv}", "Expose": "qa{sv}",
    "Annotate": "sa{ss}", "Freeze": "", "Thaw": "", "Stop": "",
    "ImportImage": "ssa{sv}", "CommitImage": "ssa{sv}", "RemoveImage": "s", "PruneImages": "a{sv}",
    "CreateVolume": "sa{sv}", "RemoveVolume": "sa{sv}", "ListVolumes": "",
}

K, M, G = 1 << 10, 1 << 20, 1 << 30


def encode(data):
    return base64.b64encode(data).decode()


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    details: dict


@contextlib.contextmanager
def refused(name, *words):
    """The block fails with io.cordon1.Error.NAME, and the message has all the words."""
    with pytest.raises(dbus.DBusException) as caught:
        yield
    message = caught.value.get_dbus_message()
    assert caught.value.get_dbus_name() == f"io.cordon1.Error.{name}", message
    assert all(word in message for word in words), message


class BusObject:
    def __init__(self, connection, path, interface):
        self.connection, self.path, self.interface = connection, path, interface

    def send(self, interface, method, signature, *arguments):
        return self.connection.call_blocking("io.cordon1", self.path, interface, method, signature, arguments, PATIENCE)

    def call(self, method, *arguments, **options):
        if SIGNATURES[method].endswith("a{sv}"):
            arguments += (options,)
        return self.send(self.interface, method, SIGNATURES[method], *arguments)

    def get(self, name):
        return self.send(dbus.PROPERTIES_IFACE, "Get", "ss", self.interface, name)


class Manager(BusObject):
    """Each has a connection of its own."""

    def __init__(self):
        super().__init__(dbus.SystemBus(private=True), "/io/cordon1", "io.cordon1.Manager")
        self.connection.set_exit_on_disconnect(False)

    def close(self):
        self.connection.close()

    def run(self, *argv, profile="default", **options):
        return Outcome(*self.call("Run", profile, argv, **options))

    def create(self, profile="default", **options):
        return self.task(self.call("CreateTask", profile, **options)[0])

    def task(self, task_id):
        return BusTask(self.connection, str(task_id))

    def ids(self):
        return [row[0] for row in self.call("ListTasks")]


class BusTask(BusObject):
    def __init__(self, connection, task_id):
        super().__init__(connection, f"/io/cordon1/task/{task_id}", "io.cordon1.Task")
        self.id = task_id
        self.unit = f"cordon-task-{task_id}.service"
        self.cgroup = Path("/sys/fs/cgroup/cordon.slice/cordon-0.slice") / self.unit

    def exec(self, *argv, **options):
        return Outcome(*self.call("Exec", argv, **options))

    def sh(self, script, **options):
        """The output of a script that must succeed."""
        outcome = self.exec("sh", "-ec", script, **options)
        assert outcome.status == 0, outcome
        return str(outcome.stdout)

    def spawn(self, *argv, **options):
        return self.call("Spawn", argv, **options)

    def read_until(self, handle, text):
        """Takes a command's stdout until it has the text."""
        seen = ""
        while text not in seen:
            more, errors, details = self.call("ReadOutput", handle, WaitSec=60)
            seen += more
            assert more or errors, f"no {text!r} in {seen!r}: {details}"
        return seen

    def supervisors(self):
        """The host's PIDs of the keeper and of init, by their names."""
        pids = (self.cgroup / "supervisor/cgroup.procs").read_text().split()
        return {Path(f"/proc/{pid}/comm").read_text().strip(): int(pid) for pid in pids}

    def stop(self):
        """Also if it has ended by itself."""
        try:
            self.call("Stop")
        except dbus.DBusException as error:
            if not error.get_dbus_name().endswith((".NoSuchTask", ".TaskEnded")):
                raise

    def record(self, event, **fields):
        """Waits for a record with these CORDON_ fields, and gives the newest."""
        return wait_until(lambda: records(self.id, event, **fields), lambda: records(self.id), seconds=30)[-1]
