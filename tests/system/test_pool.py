"""WarmPool=: tasks that are built ahead. The rest of the suite runs without them: see conftest.py."""

import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from accounts import SELF_PORTRAIT, SLICE, confinement, crash_cordond, free_disk, remains
from bus import G, M, Manager, refused
from harness import cordonctl, host, leftovers, records, wait_until
from images import archive, busybox, load
from people import later, settings
from services import stored
from trails import objects

SMALL = """[Task]
WarmPool={size}
MemoryMax=256M
ScratchSize=16M
{more}
[Ceiling]
MemoryMax=2G
CPUQuota=200%
ScratchSize=1T
RuntimeMaxSec=1d
Images=*
Allow=*:*
"""
POOLS_ON = "[Host]\nWarmPoolMax=\n"


class Pool(NamedTuple):
    owner: str
    uid: int
    profile: str
    isolation: str
    image: str
    size: int
    building: int
    ready: list


def pools(manager):
    return [Pool(*row) for row in manager.call("ListPools")]


def ready(manager, count):
    """Waits until so many tasks wait in pools, and no more are being built. Gives their IDs."""
    def ids():
        found = pools(manager)
        waiting = [str(task) for pool in found for task in pool.ready]
        return len(waiting) == count and not any(pool.building for pool in found) and waiting
    return wait_until(ids, lambda: pools(manager), seconds=120)


def fill(manager, name, count=1, **options):
    assert manager.run("sh", "-c", ":", profile=name, **options).status == 0
    return ready(manager, count)


def await_end(*ids):
    wait_until(lambda: not any(Path("/run/cordon", task).exists() for task in ids))


def show(unit, name):
    return host("systemctl", "show", "--value", "-p", name, unit).stdout.strip()


def process_of(task_id, name):
    cgroup = Path(f"/sys/fs/cgroup/cordon.slice/cordon-0.slice/cordon-task-{task_id}.service/supervisor")
    return next((int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()
                 if Path(f"/proc/{pid}/comm").read_text().strip() == name), None)


@pytest.fixture(autouse=True)
def pools_on(manager):
    with settings(POOLS_ON):
        yield
        manager.call("DropPools")


@pytest.fixture
def reconfigure():
    return lambda text: Path("/etc/cordon/cordon.conf.d/people.conf").write_text(POOLS_ON + text)


@pytest.fixture
def pooled(profile):
    return lambda size=1, more="", path=None: profile(SMALL.format(size=size, more=more), path)


def test_a_claimed_task_is_unused_has_its_own_key_and_user_and_is_claimed_once(manager, pooled):
    name = pooled(2)
    first = manager.run("sh", "-c", "touch /workspace/used /tmp/used /dev/shm/used", profile=name)
    waiting = ready(manager, 2)
    assert first.status == 0 and first.details["task"] not in waiting

    answers = [later(manager, "CreateTask", "sa{sv}", name, {}) for _ in range(3)]
    tasks = [manager.task(answer()[0]) for answer in answers]
    try:
        assert len({task.id for task in tasks}) == 3
        assert {task.id for task in tasks if task.get("Warm")} == set(waiting)

        users, keys = set(), set()
        for task in tasks:
            assert task.call("ListCommands") == []
            outcome = task.exec("sh", "-c", "echo $$; id -u; find /workspace /tmp /dev/shm -mindepth 1")
            pid, user = outcome.stdout.split()
            assert (pid, outcome.details["handle"]) == ("2", 1)
            users.add(user)
            keys.add(host("dmsetup", "table", "--showkeys", f"cordon-scratch-{task.id}").stdout.split()[4].strip("0"))
        assert len(users) == len(keys) == 3 and all(keys)
    finally:
        for task in tasks:
            task.stop()
    assert not set(ready(manager, 2)) & {task.id for task in tasks}


def test_a_waiting_task_is_in_no_list_and_no_trail_and_stop_all_ends_it(manager):
    def counts():
        return [line for line in cordonctl("metrics").stdout.splitlines() if line.startswith("cordon_tasks")]

    waiting = fill(manager, "default", 2)
    unit = f"cordon-task-{waiting[0]}.service"
    assert manager.ids() == []
    with refused("NoSuchTask"):
        manager.task(waiting[0]).exec("true")
    assert "in a pool" in show(unit, "Description")
    assert [(pool["id"], pool["ready"]) for pool in objects("pool", "list")] == [("default", waiting)]
    before = counts()
    assert 'cordon_tasks{state="starting"} 0' in before

    cordonctl("stop", "--all")
    assert not any(Path("/run/cordon", task).exists() for task in waiting) and pools(manager) == []
    assert [records(task) for task in waiting] == [[], []]
    assert counts() == before


def test_a_claim_applies_the_callers_identity_and_limits(manager, create, pooled):
    name = pooled(more="Environment=A=profile B=profile")
    waiting, = fill(manager, name)
    before = time.time()
    task = create(name, Name="claimed", Agent="coder", Labels=["job=7"], Environment=["B=caller"], MemoryMax="64M",
                  TasksMax=20, CPUQuota="50%", IOWriteIOPSMax=5000, CommandsMax=2)
    assert (task.id, task.get("Name"), task.get("Limits")["memory_max"]) == (waiting, "claimed", 64 * M)
    assert task.get("StartTimestamp") >= before * 1e6

    seen = task.sh("echo $A $B; stat -f -c %b /dev/shm; cat /proc/sys/kernel/shmall; getent hosts no.test >/dev/null")
    assert seen.split() == ["profile", "caller", str(32 * M // 4096), str(16 * M // 4096)]
    assert [(task.cgroup / file).read_text().strip() for file in
            ("payload/commands/pids.max", "payload/cpu.max", "memory.max", "cpu.weight")] == [
        "20", "50000 100000", str((64 + 384) * M), "100"]
    assert "wiops=5000" in (task.cgroup / "payload/io.max").read_text()
    assert task.exec("dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1").details["limit"] == "MemoryMax"
    with refused("LimitExceeded", "CommandsMax"):
        task.exec("true")
    wait_until(lambda: host("pgrep", "-c", "-P", task.supervisors()["cordon-keeper"]).stdout == "1\n")
    wait_until(lambda: "claimed" in show(task.unit, "Description"))
    task.stop()

    trail = records(task.id)
    assert {(record["CORDON_NAME"], record["CORDON_AGENT"], record["CORDON_LABEL"]) for record in trail} == {
        ("claimed", "coder", "job=7")}
    start = trail[0]
    assert [start[field] for field in ("CORDON_EVENT", "_UID", "CORDON_WARM", "CORDON_MEMORY_MAX")] == [
        "start", "0", "1", str(64 * M)]
    # The reader believes the keeper and the gate by that record.
    believed = [record["event"] for record in objects("audit", "claimed")]
    assert sorted(believed) == sorted(record["CORDON_EVENT"] for record in trail)
    assert {"command", "exec", "dns", "limit"} < set(believed) and believed[-1] == "stop"
    assert believed.count("start") == 1


def test_a_claimed_task_is_confined_as_a_cold_one(manager, pooled):
    name = pooled()
    cold = manager.run(*SELF_PORTRAIT, profile=name, MemoryMax="100M")
    waiting, = ready(manager, 1)
    warm = manager.run(*SELF_PORTRAIT, profile=name, MemoryMax="100M")
    assert (warm.details["task"], warm.status) == (waiting, 0)
    assert confinement(warm.stdout) == confinement(cold.stdout)


def test_a_changed_profile_gets_no_old_task(manager, pooled):
    name = pooled()
    old, = fill(manager, name)
    pooled(more="Environment=NEW=yes", path=f"{name}.conf")
    outcome = manager.run("printenv", "NEW", profile=name)
    assert outcome.stdout == "yes\n" and outcome.details["task"] != old
    await_end(old)


def test_a_pool_ends_with_cordond(manager, create, pooled):
    name = pooled()
    claimed, = fill(manager, name)
    task = create(name, Name="survivor")
    waiting, = ready(manager, 1)
    crash_cordond()
    await_end(waiting)
    assert (task.id, task.get("Name"), task.get("Warm"), task.sh("echo on")) == (claimed, "survivor", True, "on\n")
    assert records(waiting) == []


@pytest.mark.slow
@pytest.mark.parametrize("tier", ["gvisor", "microvm"])
def test_each_tier_has_pools(manager, pooled, tier):
    if tier == "microvm" and not Path("/dev/kvm").exists():
        host("modprobe", "kvm_amd")
    name = pooled()
    waiting, = fill(manager, name, Isolation=tier)
    assert records(waiting) == []
    outcome = manager.run("printenv", "A", profile=name, Isolation=tier, Name="tiered", Environment=["A=b"])
    assert (outcome.details["task"], outcome.stdout) == (waiting, "b\n")
    manager.call("DropPools")
    await_end(waiting)
    trail = objects("audit", "tiered")
    assert (trail[0]["event"], trail[0]["isolation"], trail[-1]["event"]) == ("start", tier, "stop")
    assert {"command", "exec", "command-exit"} < {record["event"] for record in trail}


@pytest.mark.slow
def test_a_refill_has_low_priority_and_nobody_waits_for_it(manager, pooled):
    name = pooled(2)
    waiting = fill(manager, name, 2)
    # No task can be built without the watcher's answer.
    watcher = int(show("cordon-watch.service", "MainPID"))
    os.kill(watcher, signal.SIGSTOP)
    try:
        assert manager.run("true", profile=name).details["task"] == waiting[0]
        wait_until(lambda: pools(manager)[0].building == 1)
        assert manager.run("true", profile=name).details["task"] == waiting[1]
        wait_until(lambda: [path.read_text() for path in SLICE.glob("*/cordon-*/cpu.weight")] == ["10\n", "10\n"])
        manager.call("DropPools")
    finally:
        os.kill(watcher, signal.SIGCONT)
    assert list(Path("/run/cordon").iterdir()) == []


@pytest.mark.slow
def test_the_clocks_start_at_the_claim(manager, pooled):
    name = pooled(more="RuntimeMaxSec=6s\nIdleTimeoutSec=3s")
    waiting, = fill(manager, name)
    time.sleep(7)
    outcome = manager.run("sh", "-c", "echo began; sleep 600", profile=name, RuntimeMaxSec="4s")
    assert (outcome.details["task"], outcome.stdout, outcome.status) == (waiting, "began\n", 124)
    assert outcome.details["limit_value"] == 4_000_000 and outcome.details["wall_usec"] > 2_000_000


@pytest.mark.slow
def test_a_claim_can_raise_the_memory_limit(manager, pooled):
    name = pooled()
    waiting, = fill(manager, name)
    outcome = manager.run("dd", "if=/dev/zero", "of=/dev/null", "bs=700M", "count=1", profile=name, MemoryMax=G)
    assert (outcome.details["task"], outcome.status) == (waiting, 0)


@pytest.mark.slow
def test_what_is_built_in_gets_a_cold_start(manager, pooled):
    name = pooled()
    waiting, = fill(manager, name)
    for options in {"WarmPool": 0}, {"ScratchSize": "32M"}:
        assert manager.run("true", profile=name, **options).details["task"] != waiting
    cordonctl("run", "--no-pool", "--profile", name, "--", "true")
    assert ready(manager, 1) == [waiting]
    with refused("AboveCeiling", "WarmPool"):
        manager.run("true", profile=name, WarmPool=5)

    # These have a pool of their own from then on.
    own, = set(fill(manager, name, 2, RuntimeMaxSec="2h")) - {waiting}
    assert manager.run("true", profile=name, RuntimeMaxSec="2h").details["task"] == own


@pytest.mark.slow
def test_an_owner_has_pools_of_their_own(manager, pooled, users):
    name = pooled()
    alice, bob = users.alice.connect(), users.bob.connect()
    hers, = fill(alice, name)
    assert pools(bob) == []
    bob.call("DropPools")
    assert bob.run("true", profile=name).details["task"] != hers
    assert alice.run("true", profile=name).details["task"] == hers

    waiting = ready(manager, 2)
    manager.call("Block", "owner", "alice")
    try:
        await_end(*waiting)
    finally:
        manager.call("Unblock", "owner", "alice")


@pytest.mark.slow
def test_a_claim_brings_its_rules_and_keeps_the_gates_placeholder(manager, pooled, world):
    name = pooled()
    fetch = ["curl", "-fsS", "http://ok.test/hello"]
    waiting, = fill(manager, name, Allow=["ok.test"])
    denied = manager.run(*fetch, profile=name)
    assert denied.details["task"] == waiting and denied.status != 0 and denied.details["blocked"]
    waiting, = ready(manager, 1)
    allowed = manager.run(*fetch, profile=name, Allow=["ok.test"])
    assert (allowed.details["task"], allowed.status) == (waiting, 0)
    manager.call("DropPools")

    name = pooled(2, "[Network]\nAllow=api.test\n[Secret api]\nVariable=TOKEN\nHosts=api.test")
    script = 'echo $TOKEN; curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/auth'
    with stored(world, "api"):
        waiting = fill(manager, name, 2)
        outcomes = [manager.run("sh", "-c", script, profile=name) for _ in waiting]
        assert [outcome.details["task"] for outcome in outcomes] == waiting
        (first, answer), (second, other) = (outcome.stdout.split() for outcome in outcomes)
        assert first != second and answer == other == "welcome"
        waiting = ready(manager, 2)
    await_end(*waiting)


@pytest.mark.slow
def test_a_pool_goes_with_what_it_was_built_from_and_with_time(manager, pooled, profile, reconfigure):
    name = pooled()
    waiting = fill(manager, profile(f"[Task]\nBasedOn={name}\n"))
    pooled(more="Environment=NEW=yes", path=f"{name}.conf")
    await_end(*waiting)

    load("pooled", archive(*busybox()))
    waiting = fill(manager, name, Image="pooled")
    cordonctl("image", "remove", "pooled")
    await_end(*waiting)

    for change in Path("/var/lib/dpkg/status").touch, lambda: reconfigure("DiskReserve=300M\n"):
        waiting = fill(manager, name)
        change()
        await_end(*waiting)

    reconfigure("WarmPoolIdleSec=15s\n")
    await_end(*fill(manager, name))
    wait_until(lambda: not remains() and not pools(manager), remains)


@pytest.mark.slow
def test_pools_count_against_quotas_and_make_way(manager, create, pooled, profile, reconfigure):
    name, other = pooled(3), profile("[Task]\nScratchSize=16M\n")
    reconfigure("[Owner]\nRunningMax=2\n")
    waiting = fill(manager, name, 2)
    assert manager.call("ListQuotas")[0][3]["running"] == 2
    tasks = [create(other), create(other)]
    await_end(*waiting)
    with refused("QuotaExceeded", "RunningMax"):
        create(name)
    for task in tasks:
        task.stop()

    reconfigure("WarmPoolMax=1\n")
    fill(manager, name)
    time.sleep(3)
    ready(manager, 1)


@pytest.mark.slow
def test_a_pool_gives_up_its_room_on_the_disk(manager, pooled, reconfigure):
    name = pooled(more="ScratchSize=256M")
    reconfigure(f"DiskReserve={free_disk() - 900 * M}\n")
    waiting = fill(manager, name)
    assert manager.run("true", profile=name, ScratchSize="800M").status == 0
    await_end(*waiting)

    waiting = fill(manager, name)
    with refused("HostDiskFull", "try again"):
        manager.call("CreateVolume", "large", Size="800M")
    await_end(*waiting)


@pytest.mark.slow
def test_a_broken_standby_costs_only_a_cold_start(manager, pooled):
    name = pooled()
    for victim in "cordon-usher", "cordon-keeper", "gate":
        waiting, = fill(manager, name)
        os.kill(process_of(waiting, victim) or int(show(f"cordon-gate-{waiting}.service", "MainPID")), signal.SIGKILL)
        await_end(waiting)
        assert records(waiting) == []

    waiting, = fill(manager, name)
    usher = process_of(waiting, "cordon-usher")
    os.kill(usher, signal.SIGSTOP)
    caller = Manager()
    answer = later(caller, "Run", "sasa{sv}", name, ["true"], {})
    wait_until(lambda: not any(waiting in pool.ready for pool in pools(manager)))
    os.kill(usher, signal.SIGKILL)
    status, _, _, details = answer()
    assert status == 0 and details["task"] != waiting and records(waiting) == []
    caller.close()


@pytest.mark.slow
def test_no_claimed_task_runs_without_its_start_record(manager, pooled):
    name = pooled()
    fill(manager, name)
    socket = Path("/run/systemd/journal/socket")
    away = socket.rename(socket.with_name("away"))
    try:
        with refused("StartFailed", "journal"):
            manager.run("true", profile=name)
    finally:
        away.rename(socket)
    manager.call("DropPools")
    wait_until(lambda: not leftovers(), leftovers)
