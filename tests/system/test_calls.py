"""Calls that are malformed, too large or too many, clients that do not read, and garbage from a task's side. After
each, the same cordond still answers."""

import contextlib
import ctypes
import os
import random
import socket
import struct
import time
from pathlib import Path

import dbus
import pytest

from bus import K, M, refused
from harness import descriptors, host, records, wait_until
from people import later, outcome, recorded, settings
from test_roles import members_of

SMALL = {"ScratchSize": "64M"}


def ask_bus(manager, interface, method, name):
    return manager.connection.call_blocking("org.freedesktop.DBus", "/org/freedesktop/DBus",
                                            f"org.freedesktop.DBus{interface}", method, "s", [name])


@pytest.fixture(scope="module")
def alice(users):
    with contextlib.closing(users.alice.connect()) as hers:
        yield hers


@pytest.fixture(scope="module")
def hers(alice):
    task = alice.create(**SMALL)
    yield task
    task.stop()


@pytest.fixture(autouse=True)
def cordond(request, manager, shared):
    """Its PID, which has to outlast the test."""
    before = ask_bus(manager, "", "GetConnectionUnixProcessID", "io.cordon1")
    yield before
    assert shared.sh("echo well") == "well\n"
    assert "without_the_guard" in request.node.name or \
        ask_bus(manager, "", "GetConnectionUnixProcessID", "io.cordon1") == before


def nested(depth):
    return dbus.Array([nested(depth - 1)], signature="v", variant_level=1) if depth else "x"


TEXTS = ["", " ", "../..", "%n%s%h", "\x1b[2J\nMESSAGE=x", "\uffff", "é" * 300, "x" * 5000, "0" * 12, "-1", "1e999"]
VALUES = [*TEXTS, True, dbus.Byte(255), dbus.Int64(-2 ** 63), dbus.UInt64(2 ** 64 - 1), float("nan"), float("inf"),
          1e308, dbus.Array([], signature="s"), dbus.Array(TEXTS, signature="s"), dbus.ByteArray(b"\0\xff"),
          dbus.ObjectPath("/"), dbus.Struct([1, "a"]), dbus.Dictionary({}, signature="sv"), nested(25)]
OPTIONS = ["MemoryMax", "CPUQuota", "Name", "Agent", "Labels", "Allow", "Secret", "Environment", "OverrideCeiling",
           "TimeoutSec", "WaitSec", "Stdin", "Encoding", "Mode", "Offset", "Length", "Exclude", "Reason", "HostPort"]


def awkward(seed, kind, null):
    if kind == "a{sv}":
        # The last keeps a call from having any effect, once the others have been read.
        return {**{seed.choice(OPTIONS + TEXTS): seed.choice(VALUES) for _ in range(2)}, "Zz": 0}
    return seed.choice({"s": TEXTS, "as": [[], [""], TEXTS], "a{ss}": [dict(zip(TEXTS, TEXTS))], "b": [False, True],
                        "h": [null], "i": [-1, 0, 2 ** 31 - 1], "q": [0, 65535]}.get(kind, [0, 2 ** 32 - 1]))


def test_malformed_calls_are_each_answered(users, hers):
    seed, answers = random.Random(6), set()
    with contextlib.closing(users.chief.connect()) as chief, open("/dev/null") as file:
        null = dbus.types.UnixFd(file)
        for target in chief, chief.task(hers.id):
            for member, types in members_of(target).items():
                if types is None:
                    answers.add(outcome(target.send, dbus.PROPERTIES_IFACE, "Set", "ssv", target.interface, member, 1))
                    continue
                assert outcome(target.send, target.interface, member, "vh", nested(25), null) == "InvalidArgs"
                for _ in range(6 if types and member not in ("SetSecret", "SetProfileSecret") else 0):
                    answers.add(outcome(target.send, target.interface, member, "".join(types),
                                        *(awkward(seed, kind, null) for kind in types)))
        for path in "/", "/io/cordon1/task", f"{hers.path}/below", "/io/cordon1/task/" + "x" * 60000:
            for interface in None, hers.interface, dbus.PROPERTIES_IFACE:
                answers.add(outcome(chief.connection.call_blocking, "io.cordon1", path, interface, "Get", "", ()))
    assert "InvalidArgument" in answers and not answers & {"NoReply", "Disconnected", "ServiceUnknown"}


@pytest.mark.slow
def test_oversized_calls_are_refused_with_the_limit(alice, hers):
    for name, words, call in (
            ("LimitExceeded", "128K", lambda: hers.exec("echo", "x" * M)),
            ("LimitExceeded", "16384", lambda: hers.exec(*[""] * 17000)),
            ("InvalidArgument", "1024 items", lambda: alice.create(Labels=["a=b"] * 1025)),
            ("LimitExceeded", "8192 values", lambda: alice.create(**{f"O{n}": ["a"] * 1000 for n in range(9)})),
            ("LimitExceeded", "1M together", lambda: alice.create(Environment=["A=" + "x" * 100 * K] * 11)),
            ("InvalidArgument", "256 items", lambda: alice.create(Secret=["s:S:" + "a.test," * 256 + "a.test"])),
            ("InvalidArgument", "64 options", lambda: alice.create(**{f"O{n}": 0 for n in range(65)})),
            ("InvalidArgument", "unknown option", lambda: alice.create(**{"O" * M: 0})),
            ("NoSuchTask", "no task", lambda: alice.call("GetTask", "x" * M)),
            ("InvalidArgument", "16K", lambda: alice.call("SetSecret", "large", "x" * M)),
            # sd-bus would quote this one in an error that is too large for the bus.
            ("InvalidArgument", "255 bytes", lambda: alice.get("x" * (32 * M - 200)))):
        with refused(name, words):
            call()


def test_a_users_calls_are_limited_and_nobody_elses(users, manager, hers):
    since = time.time()
    with contextlib.closing(users.lead.connect()) as lead, \
            settings("[User lead]\nPendingCallsMax=3\nCallBytesMax=1M\n[User approver]\nCallRateMax=2\n"):
        task = lead.create(**SMALL)
        handle = task.spawn("sleep", "777")
        waits = [later(task, "WriteInput", "tsa{sv}", handle, "x" * 700 * K, {})]
        with refused("Busy", "CallBytesMax="):
            task.call("WriteFile", "f", "x" * 700 * K)
        waits += [later(task, "Wait", "ta{sv}", handle, {}) for _ in range(2)]
        with refused("Busy", "PendingCallsMax="):
            task.exec("true")
        assert hers.call("WriteFile", "f", "x" * 700 * K) is None
        task.call("Stop")
        for wait in waits:
            wait()

        def burst(person):
            with contextlib.closing(person.connect()) as theirs:
                theirs.get("Version")
                return [outcome(theirs.get, "Version") for _ in range(100)]

        assert "Busy" in burst(users.approver) and set(burst(users.auditor)) == {"ok"}
    assert "CallRateMax=" in recorded("refusal", since, CALLER="approver", RULE="limit")["MESSAGE"]


@pytest.mark.slow
def test_more_watched_callers_than_the_bus_has_matches(users, hers, create):
    """dbus-daemon allows 512."""
    with contextlib.ExitStack() as stack:
        for task in hers, create(**SMALL), create(**SMALL):
            for _ in range(2):
                theirs = stack.enter_context(contextlib.closing(users.chief.connect()))
                for _ in range(90):
                    later(theirs.task(task.id), "RequestApproval", "sa{sv}", "?", {})
                theirs.get("Version")
        assert len(theirs.call("ListApprovals")) == 540
    with contextlib.closing(users.chief.connect()) as chief:
        wait_until(lambda: not chief.call("ListApprovals"))


def stop_reading(task):
    """Fills the socket of the task's connection, then asks for 75 descriptors. Gives all those calls."""
    path = os.urandom(4).hex()
    task.call("WriteFile", path, "x" * M)
    handles = [task.spawn("true") for _ in range(25)]
    calls = [later(task, "ReadFile", "sa{sv}", path, {})]
    wait_until(lambda: sum(path in record["MESSAGE"] for record in records(task.id, "transfer")) == 2)
    return calls + [later(task, "Attach", "t", handle) for handle in handles]


def test_a_client_that_does_not_read_delays_nobody_and_loses_nothing(users, manager, shared, hers):
    is_broker = "broker" in os.path.realpath("/etc/systemd/system/dbus.service")
    with contextlib.closing(users.alice.connect()) as deaf:
        calls = stop_reading(deaf.task(hers.id))
        wait_until(lambda: is_broker or ask_bus(manager, ".Debug.Stats", "GetConnectionStats",
                                                deaf.connection.get_unique_name())["OutgoingFDs"] > 0)
        assert hers.sh("echo hers") == "hers\n" and len(shared.call("Attach", shared.spawn("true"))) == 3
        assert [len(call()) for call in calls] == [2] + [3] * 25


@pytest.mark.slow
def test_it_would_stall_cordond_without_the_guard(users, manager, hers):
    policy = Path("/etc/dbus-1/system.d/no-statistics.conf")
    policy.write_text('<busconfig><policy context="mandatory"><deny send_destination="org.freedesktop.DBus" '
                      'send_interface="org.freedesktop.DBus.Debug.Stats"/></policy></busconfig>')
    try:
        host("systemctl", "reload", "dbus")
        with contextlib.closing(users.alice.connect()) as deaf:
            stop_reading(deaf.task(hers.id))
            wait_until(lambda: host("busctl", "--timeout=5", "call", "io.cordon1", manager.path, manager.interface,
                                    "ListTasks", check=False).returncode != 0)
    finally:
        policy.unlink()
        host("systemctl", "reload", "dbus")
        host("systemctl", "restart", "cordond")


def socket_between(pid, other):
    """A copy of the first process's end of its control socket: what a task would have that took the process over."""
    found, process = [], os.pidfd_open(pid)
    for path, target in descriptors(pid).items():
        if target.startswith("socket:"):
            copy = socket.socket(fileno=ctypes.CDLL(None).syscall(438, process, int(path.name), 0))  # pidfd_getfd
            if struct.unpack("3i", copy.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0] == other:
                found.append(copy)
    os.close(process)
    # Of a keeper's, it is the one with a name.
    return max(found, key=lambda copy: len(copy.getsockname()))


def framed(kind, number, body):
    return struct.pack("<BBHIQ", 1, 0, kind, len(body), number) + body


def well_framed(seed):
    """Messages that pass for messages, of any type and with any fields."""
    def field():
        return struct.pack("<II", seed.randrange(140), 8) + bytes(seed.randrange(1, 256) for _ in range(8)) + b"\0"

    return b"".join(framed(seed.randrange(45), seed.randrange(8), b"".join(field() for _ in range(seed.randrange(9))))
                    for _ in range(500))


GARBAGE = {"noise": lambda seed: seed.randbytes(64 * K), "well-framed": well_framed,
           "too long": lambda seed: struct.pack("<BBHIQ", 1, 0, 1, 2 ** 32 - 1, 3),
           "cut short": lambda seed: framed(1, 3, bytes(K))[:100]}


@pytest.mark.parametrize("source, garbage", [
    ("cordon-init", "noise"), ("cordon-init", "well-framed"), ("cordon-keeper", "noise"),
    ("cordon-keeper", "well-framed"),
    *(pytest.param(source, garbage, marks=pytest.mark.slow) for source in ("cordon-init", "cordon-keeper")
      for garbage in ("too long", "cut short"))])
def test_garbage_on_a_control_socket_harms_that_task_alone(cordond, create, shared, source, garbage):
    task = create(**SMALL)
    pids = task.supervisors()
    handle = task.spawn("sleep", "777")
    waiting = [later(task, "Wait", "ta{sv}", handle, {}) for _ in range(3)]
    with socket_between(pids[source], pids["cordon-keeper"] if source == "cordon-init" else cordond) as control:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            control.send(GARBAGE[garbage](random.Random(6)))
    assert shared.sh("echo well") == "well\n"
    if garbage not in ("noise", "too long"):
        task.stop()
    task.record("stop")
    for wait in waiting:
        wait()
    assert len(records(task.id, "stop")) == 1
