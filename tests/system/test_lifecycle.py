"""However a task ends, nothing of it is left, and the journal says how."""

import contextlib
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dbus
import pytest

from bus import Manager, refused
from harness import cordonctl, host, leftovers, records, sync_journal, wait_until

pytestmark = pytest.mark.usefixtures("probe")


def assert_ends_as(task_id, result):
    wait_until(lambda: not leftovers(), leftovers)
    trail = records(task_id)
    ends = [(record["CORDON_EVENT"], record.get("CORDON_RESULT")) for record in trail
            if record["CORDON_EVENT"] in ("start", "stop")]
    assert ends == [("start", None), ("stop", result)], trail


def id_of(name):
    sync_journal()
    return json.loads(host("journalctl", "-n", "1", "-o", "json", f"CORDON_NAME={name}").stdout)["CORDON_TASK"]


def cordond_pid():
    pid = int(host("systemctl", "show", "--value", "-p", "MainPID", "cordond.service").stdout)
    assert pid > 0
    return pid


def kill_cordond(pid):
    """And keeps it dead until the next call."""
    os.kill(pid, signal.SIGKILL)
    host("systemctl", "stop", "cordond.service")
    host("systemctl", "reset-failed", "cordond.service", check=False)


def on_own_connection(action):
    with contextlib.closing(Manager()) as manager:
        return action(manager)


def as_soon_as(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_stop_returns_when_nothing_is_left(create):
    task = create()
    task.sh("trap '' TERM; setsid sleep 1000 &")
    traces = "\n".join(leftovers())
    for trace in task.unit, "/dm-", "/loop", f"/run/cordon/{task.id}", "cordon-keeper", "cordon-init", "sleep 1000":
        assert trace in traces

    task.call("Stop")
    assert leftovers() == []
    assert_ends_as(task.id, "stopped")


def test_nothing_is_left_after_a_normal_exit(manager):
    outcome = manager.run("sh", "-c", "sleep 1000 & exit 3")
    assert outcome.status == 3
    assert_ends_as(outcome.details["task"], "finished")


@pytest.mark.parametrize("option, command, status, limit, result", [
    ("--memory=64M", ["tail", "/dev/zero"], 137, "MemoryMax=64M", "finished"),
    ("--pids=10", ["probe", "fork-loop"], 137, "TasksMax=10", "finished"),
    ("--disk=16M", ["cp", "/dev/zero", "filler"], 1, "ScratchSize=16M", "finished"),
    ("--timeout=2s", ["sleep", "infinity"], 124, "=2s", "timeout"),
], ids=["memory", "processes", "disk", "time"])
def test_nothing_is_left_after_a_limit(option, command, status, limit, result):
    name = os.urandom(4).hex()
    run = cordonctl("run", "--name", name, option, "--", *command, check=False)
    assert run.returncode == status and limit in run.stderr, run
    assert_ends_as(id_of(name), result)


def test_nothing_is_left_after_a_failed_start(manager, create):
    keeper = Path("/usr/libexec/cordon/cordon-keeper")
    hidden = keeper.rename(keeper.with_name("hidden"))
    try:
        with refused("StartFailed", str(keeper), "No such file"):
            create(Name="unlucky")
    finally:
        hidden.rename(keeper)
    assert manager.ids() == []
    assert_ends_as(id_of("unlucky"), "setup-failed")
    assert create(Name="unlucky").sh("echo again") == "again\n"


@pytest.mark.parametrize("verb, frozen, result", [(["stop"], False, "stopped"), (["stop"], True, "stopped"),
                                                  (["kill"], False, "stopped"),
                                                  (["kill", "--signal=KILL"], False, "killed")],
                         ids=["stop", "stop while frozen", "kill", "kill -9"])
def test_nothing_is_left_after_systemctl(manager, create, verb, frozen, result):
    task = create()
    task.sh("trap '' TERM; sleep 1000 &")
    if frozen:
        task.call("Freeze")
    host("systemctl", *verb, task.unit)
    assert_ends_as(task.id, result)
    wait_until(lambda: manager.ids() == [])


@pytest.mark.parametrize("program, result", [("cordon-keeper", "killed"), ("cordon-init", "failed")])
def test_nothing_is_left_after_the_death_of(create, program, result):
    task = create()
    task.sh("sleep 1000 &")
    os.kill(task.supervisors()[program], signal.SIGKILL)
    assert_ends_as(task.id, result)


def test_a_caller_learns_that_its_command_went_with_the_task(create):
    task = create()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(on_own_connection, lambda other: other.task(task.id).exec(
            "sh", "-c", "echo so far; exec sleep 1000"))
        wait_until(lambda: task.exec("pgrep", "sleep").status == 0)
        task.call("Stop")
    status, stdout, _, details = running.result()
    assert (status, stdout, details["result"], details["task_result"]) == (137, "so far\n", "stopped", "stopped")


def test_a_time_limit_holds_with_cordond_dead(manager, create):
    manager.ids()
    pid = cordond_pid()
    task = create(RuntimeMaxSec="6s")
    task.spawn("sleep", "infinity")
    kill_cordond(pid)
    assert task.cgroup.exists()
    assert_ends_as(task.id, "timeout")
    assert host("systemctl", "is-active", "cordond.service", check=False).stdout == "inactive\n"


def test_a_new_cordond_finds_tasks_and_their_commands_again(manager, create):
    task = create(Name="survivor", Labels="a=b")
    polled, attached = task.spawn("cat"), task.spawn("cat", Lossless=True)
    task.call("WriteInput", polled, "before ")
    stdin, stdout, stderr = (fd.take() for fd in task.call("Attach", attached))

    kill_cordond(cordond_pid())
    os.write(stdin, b"meanwhile")
    assert os.read(stdout, 100) == b"meanwhile"
    for fd in stdin, stdout, stderr:
        os.close(fd)

    assert manager.call("GetTask", "survivor") == task.path
    assert task.get("Labels") == {"a": "b"}
    task.call("WriteInput", polled, "after")
    assert task.read_until(polled, "after") == "before after"
    with refused("NameInUse"):
        create(Name="survivor")


def test_nothing_is_left_when_cordond_dies_in_a_creation_or_a_removal(manager, create):
    with ThreadPoolExecutor() as pool:
        manager.ids()
        pid = cordond_pid()
        creating = pool.submit(on_own_connection, lambda other: other.create(Name="twice"))
        as_soon_as(lambda: any(Path("/run/cordon").glob("*")))
        kill_cordond(pid)
        assert isinstance(creating.exception(), dbus.DBusException)
        manager.ids()
        wait_until(lambda: not leftovers(), leftovers)

        task = create(Name="twice")
        pid, init = cordond_pid(), task.supervisors()["cordon-init"]
        pool.submit(on_own_connection, lambda other: other.task(task.id).call("Stop"))
        as_soon_as(lambda: not Path(f"/proc/{init}").exists())
        kill_cordond(pid)
    assert_ends_as(task.id, "stopped")
    assert create(Name="twice").sh("echo again") == "again\n"


def test_a_task_outlives_its_creator_unless_it_is_bound(manager):
    with contextlib.closing(Manager()) as creator:
        free, bound = creator.create().id, creator.create(BindToCaller=True).id
    wait_until(lambda: manager.ids() == [free], manager.ids)
    manager.task(free).call("Stop")
    assert_ends_as(bound, "abandoned")


def test_a_run_ends_when_its_caller_dies(manager):
    with subprocess.Popen(["busctl", "call", "io.cordon1", "/io/cordon1", "io.cordon1.Manager", "Run", "sasa{sv}",
                           "default", "2", "sleep", "1000", "0"]) as caller:
        try:
            task = manager.task(wait_until(manager.ids)[0])
            task.record("command")
        finally:
            caller.kill()
    assert_ends_as(task.id, "abandoned")


@pytest.mark.parametrize("count", [4, 50])
@pytest.mark.slow
def test_tasks_that_time_out_together_leave_no_failed_unit(count):
    def run(_):
        return on_own_connection(lambda other: other.run("sleep", "infinity", RuntimeMaxSec=2, ScratchSize="16M"))

    with ThreadPoolExecutor(count) as pool:
        outcomes = list(pool.map(run, range(count)))
    for outcome in outcomes:
        assert outcome.status == 124
        assert_ends_as(outcome.details["task"], "timeout")
    assert "cordon" not in host("systemctl", "--failed").stdout


@pytest.mark.slow
def test_each_of_200_short_tasks_has_its_start_and_stop():
    def run(_):
        return on_own_connection(lambda other: other.run("true", ScratchSize="16M")).details["task"]

    with ThreadPoolExecutor(8) as pool:
        ids = sorted(pool.map(run, range(200)))
    wait_until(lambda: not leftovers(), leftovers)
    sync_journal()
    for event in "start", "stop":
        seen = host("journalctl", "-o", "cat", "--output-fields=CORDON_TASK", f"CORDON_EVENT={event}").stdout.split()
        assert sorted(task for task in seen if task in ids) == ids
