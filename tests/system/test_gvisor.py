"""Choosing a tier, and what is particular to Isolation=gvisor. test_conformance.py has what all tiers do alike."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from bus import M, refused
from harness import cordonctl, host, leftovers, wait_until
from watching import changes, lost, seen, trail

RUNSC = Path("/usr/bin/runsc")
SHIPPED = Path("/usr/lib/cordon/profiles")


@pytest.fixture(scope="module")
def task(manager):
    task = manager.create("default", Isolation="gvisor", MemoryMax="128M")
    yield task
    task.stop()


def runtime(task):
    """The host's PIDs of runsc's processes, by the names that they go by. The commands' own have none."""
    names = {}
    for pid in (task.cgroup / "payload/commands/0/cgroup.procs").read_text().split():
        with contextlib.suppress(FileNotFoundError):
            names.setdefault(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0], int(pid))
    return names


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def namespace(pid, kind):
    return os.readlink(f"/proc/{pid}/ns/{kind}")


def finding(name):
    lines = cordonctl("doctor", "--json").stdout.splitlines()
    return next(found for found in map(json.loads, lines) if found["id"] == name)


def test_the_task_sees_another_kernel(task):
    assert task.get("Isolation") == "gvisor"
    assert task.exec("uname", "-r").stdout.strip() not in ("", os.uname().release)
    assert "runsc-sandbox" in runtime(task)


def test_runsc_has_the_tasks_user_cgroup_and_network_and_no_capability_on_the_host(task):
    processes, keeper = runtime(task), task.supervisors()["cordon-keeper"]
    uid = task.record("start")["CORDON_KEEPER_UID"]
    assert 61184 <= int(uid) <= 65519 and {"runsc", "runsc-sandbox", "runsc-gofer"} <= set(processes)

    for pid in processes.values():
        status = status_of(pid)
        assert set(status["Uid"] + status["Gid"]) == {uid}
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
        assert namespace(pid, "pid") != namespace(1, "pid") and namespace(pid, "net") != namespace(1, "net")
        if namespace(pid, "user") == namespace(1, "user"):
            assert {int(status[name][0], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")} == {0}
        else:
            assert Path(f"/proc/{pid}/uid_map").read_text().split() == ["0", uid, "1"]
    assert namespace(processes["runsc"], "user") == namespace(1, "user")
    assert namespace(processes["runsc-sandbox"], "net") == namespace(keeper, "net")
    assert sorted(os.listdir(f"/proc/{processes['runsc']}/root/usr/bin")) == ["runsc"]
    assert task.sh("id -u; grep CapEff /proc/self/status").split() == [uid, "CapEff:", "0" * 16]


def test_a_caller_cannot_lower_the_tier(manager, profile):
    with refused("AboveCeiling", "Isolation=gvisor", "only raise"):
        manager.create("untrusted", Isolation="native")
    with refused("AboveCeiling", "Isolation=microvm"):
        manager.create(profile("[Task]\nIsolation=microvm"), Isolation="gvisor")


@pytest.mark.slow
def test_a_fork_cannot_have_a_weaker_tier_than_its_parent(task):
    with refused("AboveCeiling", "Isolation=gvisor"):
        task.call("Fork", Isolation="native")


def test_untrusted_is_default_on_gvisor():
    default, untrusted = (set(cordonctl("profile", "show", name).stdout.splitlines())
                          for name in ("default", "untrusted"))
    assert {line.split("=")[0] for line in default ^ untrusted if line[:1].isalpha()} == {
        "Description", "Isolation"}


def test_a_missing_runtime_names_its_package_and_doctor_only_warns(manager):
    away = RUNSC.rename(RUNSC.with_name("runsc.away"))
    try:
        with refused("StartFailed", "Isolation=gvisor", "install the package runsc"):
            manager.create("untrusted")
        missing = finding("gvisor")
    finally:
        away.rename(RUNSC)
    assert missing["ok"] and "package runsc" in missing["message"] and missing["remedy"]


@pytest.mark.slow
def test_doctor_finds_the_runtime():
    assert "remedy" not in finding("gvisor")


@pytest.mark.slow
def test_a_runtime_that_cannot_start_gives_its_reason(manager):
    away = RUNSC.rename(RUNSC.with_name("runsc.away"))
    try:
        host("gcc", "-static", "-x", "c", "-o", RUNSC, "-",
             stdin='#include <stdio.h>\nint main(void) { return fputs("out of order\\n", stderr); }')
        with refused("StartFailed", "runsc failed: out of order"):
            manager.create("untrusted")
    finally:
        away.replace(RUNSC)


@pytest.mark.parametrize("name", ["runsc-sandbox", *(pytest.param(name, marks=pytest.mark.slow)
                                                     for name in ("runsc", "runsc-gofer"))])
def test_killing_the_runtime_fails_the_task_and_leaves_nothing(create, name):
    task = create("untrusted")
    handle = task.spawn("sh", "-c", "echo going; sleep 1000")
    task.read_until(handle, "going")
    processes = runtime(task)
    os.kill(processes[name], signal.SIGKILL)

    stop = task.record("stop")
    assert stop["CORDON_RESULT"] == "failed" and "runsc" in stop["MESSAGE"], stop
    assert task.record("command-exit", HANDLE=handle)["CORDON_RESULT"] == "stopped"
    wait_until(lambda: task.id not in str(leftovers()), leftovers)
    assert not any(Path(f"/proc/{pid}").exists() for pid in processes.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.conf")))
def test_every_shipped_profile_runs_on_it(name):
    result = cordonctl("run", "--profile", name, "--isolation", "gvisor", "--", "sh", "-c", "echo a>a; cat a; uname -r")
    assert result.stdout.startswith("a\n") and os.uname().release not in result.stdout


def test_a_command_cannot_pass_for_one_that_did_not_start(task):
    # As many bytes as init's report of a failed start has, into each of init's pipes.
    outcome = task.exec("sh", "-c", 'for f in /proc/1/fd/*; do test -p $f && printf %1028s x >$f; done; exit 3')
    assert (outcome.status, outcome.details["result"]) == (3, "exit") and outcome.stdout.endswith("x")
    with refused("NoSuchFile", "/absent"):
        task.exec("true", WorkingDirectory="/absent")


@pytest.mark.slow
def test_hard_links_work_and_are_recorded(task):
    task.call("WriteFile", "one", "x")
    assert changes(seen(task, "ln", "one", "two")) == [("link", "/workspace/two", "/workspace/one")]
    assert task.sh("echo y >>two; stat -c '%h %s' one") == "2 3\n"


@pytest.mark.slow
def test_the_largest_command_is_killed_for_memory_and_the_others_live(task):
    small = task.spawn("sh", "-c", "read word; echo $word")
    outcome = task.exec("tail", "/dev/zero")
    assert (outcome.status, outcome.details["limit"], outcome.details["limit_value"]) == (137, "MemoryMax", 128 * M)
    task.call("WriteInput", small, "alive\n")
    assert task.read_until(small, "alive") == "alive\n"


@pytest.mark.slow
def test_a_command_that_times_out_while_frozen_is_answered_and_dies_at_the_thaw(task):
    handle = task.spawn("sh", "-c", "echo going; exec sleep 1003", TimeoutSec="3s")
    task.read_until(handle, "going")
    task.call("Freeze")
    try:
        assert task.call("Wait", handle)[0] == 124
        assert "frozen 1" in (task.cgroup / "payload/commands/cgroup.events").read_text()
    finally:
        task.call("Thaw")
    wait_until(lambda: task.exec("pgrep", "-xf", "sleep 1003").status == 1)


@pytest.mark.slow
def test_a_change_has_no_handle_while_two_commands_run(task):
    other = task.spawn("sh", "-c", "read _")
    task.sh("mkdir shared")
    task.call("WriteInput", other, "\n")
    task.call("Wait", other)
    assert ["HANDLE" in record for record in trail(task, "file", PATH="/workspace/shared")] == [False]
    assert seen(task, "rmdir", "shared")["file"][0]["PATH"] == "/workspace/shared"


def test_a_program_that_gvisor_does_not_describe_is_counted_as_lost(task):
    assert len(seen(task, "sh", "-c", "/bin/true \"$(printf '\\101')\"; :")["exec"]) == 2 and lost(task) == {}
    assert len(seen(task, "sh", "-c", "/bin/true \"$(printf '\\377')\"; :")["exec"]) == 1
    assert wait_until(lambda: lost(task)) == {"sandbox": 1}


@pytest.mark.slow
def test_that_stops_a_strict_task(create):
    task = create("untrusted", Audit="strict")
    task.sh("touch seen")
    task.spawn("sh", "-c", "/bin/true \"$(printf '\\377')\"; sleep 1000")
    assert task.record("stop", RESULT="audit")


@pytest.mark.slow
def test_commands_are_told_apart_without_the_watcher_too(create, profile):
    task = create(profile("[Task]\nIsolation=gvisor\nAudit=commands"))
    assert task.exec("sh", "-c", "setsid sleep 1004 & sleep 1004", TimeoutSec="2s").status == 124
    assert task.exec("pgrep", "sleep").status == 1 and not trail(task, "exec")


@pytest.mark.slow
def test_one_system_call_far_past_the_memory_limit_ends_the_task_and_names_it(create):
    task = create("untrusted", MemoryMax="128M")
    outcome = task.exec("dd", "if=/dev/zero", "of=/dev/null", "bs=900M", "count=1")
    assert (outcome.status, outcome.details["limit"]) == (137, "MemoryMax")
    assert "ran out of memory" in task.record("stop", RESULT="failed")["MESSAGE"]
