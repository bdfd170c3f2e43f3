"""An owner's tasks, and all tasks, are held to their quotas, and a full disk is refused or reported."""

import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from accounts import SLICE, configure, crash_cordond, repeated, unconfigure
from bus import G, M, Manager, refused
from harness import PATIENCE, cordonctl, host, leftovers, wait_until

SCRATCH = "/var/lib/cordon/scratch"


@pytest.fixture(autouse=True)
def defaults():
    yield
    unconfigure()


def usage(manager, owner="root"):
    return {row[0]: row[3] for row in repeated(lambda: manager.call("ListQuotas"))}[owner]


@contextlib.contextmanager
def small_disk(tmp_path, kind):
    """64M in place of the disk under scratch."""
    if kind == "ext4":
        host("mkfs.ext4", "-q", "-m0", "-b4096", "-O", "^has_journal", tmp_path / "disk", "64M")
    host("mount", "-t", kind, "-o", "loop" if kind == "ext4" else "size=64M", tmp_path / "disk", SCRATCH)
    try:
        yield
    finally:
        cordonctl("stop", "--all")
        host("umount", "--lazy", SCRATCH)


def test_a_creation_over_any_quota_is_refused_by_name_also_after_a_crash(manager, create):
    create(MemoryMax="100M", ScratchSize="100M")
    crash_cordond()
    assert {key: usage(manager)[key] for key in ("running", "memory_commit", "scratch", "dynamic_users")} == {
        "running": 1, "memory_commit": 100 * M, "scratch": 100 * M, "dynamic_users": 2}

    for section, line, whose in [("Owner", "RunningMax=1", "owner"), ("User root", "MemoryCommitMax=150M", "owner"),
                                 ("User 0", "ScratchMax=150M", "owner"), ("Host", "RunningMax=1", "host"),
                                 ("Host", "MemoryCommitMax=150M", "host"), ("Host", "ScratchMax=150M", "host"),
                                 ("Host", "DynamicUsersMax=3", "host")]:
        configure(f"[{section}]\n{line}\n")
        with refused("QuotaExceeded", line, whose):
            create(MemoryMax="100M", ScratchSize="100M")

    configure("[Owner]\nRunningMax=1\n")
    refusal = cordonctl("run", "true", check=False)
    assert refusal.returncode == 125 and "RunningMax=1" in refusal.stderr
    assert "1/1" in cordonctl("quota").stdout.splitlines()[1].split()
    mine, hosts = map(json.loads, cordonctl("quota", "--json").stdout.splitlines())
    assert (mine["id"], mine["limits"]["running"], hosts["limits"]["running"]) == ("root", 1, None)
    assert 2 * G < hosts["limits"]["memory"] < 3 * G

    configure("[Owner]\nRuningMax=1\n")
    with refused("BadConfiguration", "/etc/cordon/cordon.conf:2", "RunningMax"):
        create()
    configure("[Owner]\nRunningMax=1\n[User root]\nRunningMax=2\nScratchMax=200M\n")
    create(MemoryMax="100M", ScratchSize="100M")


@pytest.mark.slow
def test_a_creation_can_wait_for_capacity(manager, create):
    configure("[Owner]\nRunningMax=1\nWaitingMax=1\nScratchMax=4G\n")
    blocker = create()
    with refused("QuotaExceeded", "ScratchMax=4G"):
        create(WaitForCapacity=True, ScratchSize="5G")
    configure("[Owner]\nRunningMax=1\nWaitingMax=1\n")
    with refused("HostDiskFull"):
        create(WaitForCapacity=True, ScratchSize="60G")
    with refused("QuotaExceeded", "no capacity after 100ms", "RunningMax=1"):
        create(CapacityWaitSec="100ms")

    waiting = ["cordonctl", "run", "--wait-for-capacity", "--", "echo", "my turn"]
    with subprocess.Popen(waiting, stdin=subprocess.DEVNULL) as leaver:
        try:
            wait_until(lambda: usage(manager)["waiting"] == 1)
            with refused("QuotaExceeded", "WaitingMax=1"):
                create(WaitForCapacity=True)
        finally:
            leaver.kill()
    wait_until(lambda: usage(manager)["waiting"] == 0)

    with subprocess.Popen(waiting, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as patient:
        try:
            wait_until(lambda: usage(manager)["waiting"] == 1)
            host("systemctl", "restart", "cordond.service")
            wait_until(lambda: usage(manager)["waiting"] == 1)
            assert manager.ids() == [blocker.id]
            blocker.stop()
            assert patient.communicate(timeout=PATIENCE)[0] == "my turn\n"
        finally:
            patient.kill()


def test_a_dying_task_is_counted_but_not_in_the_way_of_the_next(manager):
    configure("[Owner]\nRunningMax=1\n")
    first = manager.run("true").details["task"]
    second = manager.create()
    assert not Path(f"/run/cordon/{first}").exists()
    second.stop()


@pytest.mark.slow
def test_a_disk_that_cannot_hold_another_scratch_refuses_it(tmp_path, manager):
    configure("[Host]\nDiskReserve=8M\n")
    with small_disk(tmp_path, "ext4"), ThreadPoolExecutor() as pool:
        def attempt():
            with contextlib.closing(Manager()) as own:
                return own.create(ScratchSize="32M").id

        won, lost = sorted((pool.submit(attempt) for _ in range(2)), key=lambda each: bool(each.exception()))
        with refused("HostDiskFull", "ScratchSize=32M", "does not fit"):
            lost.result()

        # What was reserved is the task's, whatever becomes of the rest of the disk.
        assert host("cp", "/dev/zero", f"{SCRATCH}/filler", check=False).returncode == 1
        manager.task(won.result()).sh("head -c 24M /dev/zero >f; sync f")


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
@pytest.mark.slow
def test_a_task_whose_overcommitted_scratch_finds_no_room_is_ended_and_told(tmp_path, manager, kind):
    configure("[Host]\nDiskReserve=8M\nScratchOvercommit=yes\n")
    with small_disk(tmp_path, kind):
        task = manager.create(ScratchSize="1G")
        assert task.exec("sh", "-c", "head -c 4M /dev/zero >fits; sync").status == 0
        host("cp", "/dev/zero", f"{SCRATCH}/filler", check=False)
        with refused("HostDiskFull"):
            manager.create()

        # Neither program hears of an error.
        status, _, _, details = task.exec("sh", "-c", "head -c 8M /dev/zero >lost; sync")
        assert (status, details["task_result"]) == (137, "disk-failed") and "host's disk" in details["message"]
        task.record("stop", RESULT="disk-failed")


@pytest.mark.slow
def test_an_empty_slice_goes_and_comes_back_with_its_limits(manager, create):
    configure("[Owner]\nMemoryMax=300M\nTasksMax=500\nCPUQuota=150%\n")
    create()
    host("systemctl", "stop", "cordon-0.slice")
    for upset in lambda: None, crash_cordond:
        task = create()
        host("systemctl", "daemon-reload")
        assert [(SLICE / "cordon-0.slice" / name).read_text() for name in ("memory.max", "pids.max", "cpu.max")] == [
            f"{300 * M}\n", "500\n", "150000 100000\n"]
        task.stop()
        upset()
        wait_until(lambda: not (SLICE / "cordon-0.slice").exists() and not [*Path("/run/systemd").glob("*/cordon-0.*")])
    assert leftovers() == []
