"""What one owner does to their quota is felt by no other."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from accounts import SLICE, configure, crash_cordond, repeated, unconfigure
from bus import M, refused
from harness import host, records, wait_until

# It has the memory when it says so, and keeps it.
HOLD = "import sys, time; held = b'x' * (int(sys.argv[1]) << 20); print('held', flush=True); time.sleep(1000)"


@pytest.fixture
def connect(users):
    """connect(name) gives that user's Manager. Their tasks are stopped after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda name: stack.enter_context(contextlib.closing(getattr(users, name).connect()))
    unconfigure()
    host("cordonctl", "stop", "--all")


def hold(task, megabytes):
    handle = task.spawn("python3", "-c", HOLD, str(megabytes))
    task.read_until(handle, "held")
    return handle


def is_running(task, handle):
    return task.call("Wait", handle, WaitSec=0)[1]["running"]


@pytest.mark.slow
def test_one_owners_memory_hogs_and_fork_loops_leave_another_owners_task_answering(probe, users, connect):
    configure("[Group team]\nMemoryMax=96M\nTasksMax=60\n")
    alice, bob = connect("alice"), connect("bob")
    hog, bystander, bobs = alice.create(), alice.create(), bob.create()
    small, large = bystander.spawn("sleep", "1000"), hold(bobs, 120)

    # It cannot hide behind its own init, or anyone else's.
    assert hog.exec("sh", "-c", "echo 0 >/proc/self/oom_score_adj").status != 0
    status, _, _, details = hog.exec("sh", "-c", "echo 990 >/proc/self/oom_score_adj; tail /dev/zero & tail /dev/zero")
    assert (status, details["result"], details["limit"]) == (137, "memory", "Quota"), details
    assert is_running(bystander, small) and is_running(bobs, large) and hog.sh("echo alive") == "alive\n"

    hog.spawn("probe", "fork-loop")
    full = SLICE / f"cordon-{users.alice.uid}.slice/pids.current"
    wait_until(lambda: int(full.read_text()) >= 60, full.read_text)
    with refused("QuotaExceeded", "TasksMax=60"):
        alice.create()
    assert bobs.sh("for i in $(seq 80); do sleep 1000 & done; echo answered") == "answered\n"
    assert is_running(bystander, small) and not records(hog.id, "gate-exit")

    # Her groups are known to a cordond that has never heard from her.
    crash_cordond()
    everyone = {row[0]: row[2] for row in repeated(lambda: connect("auditor").call("ListQuotas"))}
    assert everyone["alice"]["memory"] == 96 * M < everyone["bob"]["memory"] < everyone[""]["memory"]
    assert [row[0] for row in bob.call("ListQuotas")] == ["bob"]


@pytest.mark.slow
def test_at_the_hosts_ceiling_the_largest_command_goes_and_nothing_of_cordons(connect):
    hog, bobs = connect("alice").create(), connect("bob").create()
    modest = hold(bobs, 20)
    supervisors = [pid for procs in SLICE.glob("**/cgroup.procs") if "payload" not in procs.parts
                   for pid in procs.read_text().split()]
    host("systemctl", "set-property", "--runtime", "cordon.slice", "MemoryMax=200M")
    try:
        assert hog.exec("tail", "/dev/zero").details["limit"] == "Quota"
        assert is_running(bobs, modest) and len(supervisors) == 6
        assert all(Path(f"/proc/{pid}").exists() for pid in supervisors)
    finally:
        host("systemctl", "set-property", "--runtime", "cordon.slice", "MemoryMax=90%")
    hold(hog, 250)


@pytest.mark.slow
def test_owners_who_wait_take_turns(connect, manager):
    configure("[Host]\nRunningMax=1\n")
    blocker, served = manager.create(), []

    def wait_in_line(name, connection):
        task = connection.create(WaitForCapacity=True)
        served.append(name)
        task.stop()

    with ThreadPoolExecutor(4) as pool:
        for place, name in enumerate(["alice 1", "alice 2", "alice 3", "bob 1"], 1):
            pool.submit(wait_in_line, name, connect(name.split()[0]))
            wait_until(lambda: manager.call("ListQuotas")[-1][3]["waiting"] == place)
        blocker.stop()
    assert served == ["alice 1", "bob 1", "alice 2", "alice 3"]


@pytest.mark.slow
def test_50000_requests_are_recorded_or_counted_exactly_and_another_task_loses_none(create):
    def look_ups(task, count, pause):
        return task.spawn("python3", "-c", f"""if True:
            import socket, time
            s = socket.socket(type=socket.SOCK_DGRAM)
            s.connect((open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53))
            for _ in range({count}):
                s.send(bytes([0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 97, 0, 0, 1, 0, 1]))
                s.recv(512)
                time.sleep({pause})""")

    def tally(task):
        return len(records(task.id, "dns")), sum(int(record["CORDON_COUNT"]) for record in records(task.id, "lost"))

    loud, quiet = create(), create()
    for task, handle in (loud, look_ups(loud, 50000, 0)), (quiet, look_ups(quiet, 100, 0.1)):
        wait_until(lambda: not is_running(task, handle), seconds=900)
        assert task.call("Wait", handle)[0] == 0
        task.stop()
    assert sum(tally(loud)) == 50000 and tally(quiet) == (100, 0)
