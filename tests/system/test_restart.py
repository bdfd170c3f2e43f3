"""Tasks and their commands go on while cordond restarts or dies, and a power cut leaves nothing but a stop record."""

import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import dbus
import pytest

from accounts import assert_all_ended, cordond_pid, crash_cordond, free_disk, repeated
from bus import G, Manager, refused
from harness import PATIENCE, cordonctl, host, records, sync_journal, wait_until

# It ends when the test lets it.
GATED = ["sh", "-c", "echo once >>ran; echo before; until [ -e go ]; do sleep 0.1; done; cat ran; exit 7"]


def restart_cordond():
    host("systemctl", "restart", "cordond.service")


def is_running(task):
    return any(command["running"] for command in task.call("ListCommands"))


@pytest.mark.each_bus
def test_cordonctl_keeps_streams_and_status_across_a_restart_and_a_crash(manager):
    with subprocess.Popen(["cordonctl", "run", "--", "sh", "-c", "cat; echo bye >&2; exit 7"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        try:
            for upset in restart_cordond, crash_cordond, None:
                print("still here", file=run.stdin, flush=True)
                assert run.stdout.readline() == "still here\n"
                if upset:
                    upset()
            assert run.communicate(timeout=PATIENCE) == ("", "bye\n") and run.returncode == 7
        finally:
            run.kill()


def test_an_exec_that_was_lost_can_be_found_or_repeated_and_runs_once(create):
    task = create()
    with ThreadPoolExecutor() as pool, contextlib.closing(Manager()) as other:
        lost = pool.submit(other.task(task.id).exec, *GATED, RequestId="gated")
        wait_until(lambda: is_running(task))
        crash_cordond()
        assert lost.exception().get_dbus_name().endswith(".NoReply")

    [command] = repeated(lambda: task.call("ListCommands"))
    assert (command["request_id"], command["running"], command["command"][:6]) == ("gated", True, "sh -c ")
    task.call("WriteFile", "go", "")
    assert task.call("Wait", command["handle"])[0] == 7
    for _ in range(2):
        assert task.exec(*GATED, RequestId="gated")[:2] == (7, "before\nonce\n")
    assert task.exec(*GATED).stdout == "before\nonce\nonce\n"
    assert task.spawn("true", RequestId="again") == task.spawn("true", RequestId="again") != task.spawn("true")


@pytest.mark.slow
def test_a_run_that_was_lost_goes_on_and_its_answer_can_be_had(manager):
    with ThreadPoolExecutor() as pool, contextlib.closing(Manager()) as caller:
        def run():
            return caller.run(*GATED, RequestId="gated", Labels="lost=run")

        lost = pool.submit(run)
        task = manager.task(wait_until(manager.ids)[0])
        wait_until(lambda: is_running(task))
        crash_cordond()
        assert isinstance(lost.exception(), dbus.DBusException)

        repeated(lambda: task.call("WriteFile", "go", ""))
        wait_until(lambda: task.get("State") == "ended")
        assert run()[:2] == (7, "before\nonce\n")
        [(_, stop)] = assert_all_ended("lost=run").values()
    assert stop["CORDON_RESULT"] == "finished"


@pytest.mark.slow
def test_a_restart_answers_the_calls_in_flight_and_keeps_deadlines(manager, create):
    task = create(RequestId="mine", RuntimeMaxSec=8, Labels="kept=deadline")
    pid = cordond_pid()
    with ThreadPoolExecutor() as pool, contextlib.closing(Manager()) as other:
        brief = pool.submit(other.task(task.id).exec, "sh", "-c", "sleep 1; echo answered")
        wait_until(lambda: task.call("ListCommands"))
        restart_cordond()
        assert brief.result().stdout == "answered\n"
    assert cordond_pid() != pid
    assert manager.create(RequestId="mine").id == task.id
    [(_, stop)] = assert_all_ended("kept=deadline").values()
    assert stop["CORDON_RESULT"] == "timeout"
    with refused("NoSuchTask"):
        task.call("ListCommands")


def test_a_power_cut_leaves_a_stop_record_and_nothing_else(across_power_cut):
    def prepare():
        free = free_disk()
        task = cordonctl("start", "--name", "cut-off", "--label", "power=cut", "--disk", "8G").stdout.strip()
        assert free_disk() < free - 7 * G
        sync_journal()
        host("sync", "--file-system", "/var/lib/cordon/scratch")
        return task, free

    task, free = across_power_cut(prepare)
    assert free_disk() > free - 4 * G
    wait_until(lambda: records(task, "stop"))
    # Once more, as at the next boot.
    host("/usr/libexec/cordon/cordon-recover")
    start, stop = records(task, "start") + records(task, "stop")
    assert (stop["CORDON_RESULT"], stop["CORDON_NAME"], stop["CORDON_LABEL"]) == ("interrupted", "cut-off", "power=cut")
    assert start["_BOOT_ID"] != stop["_BOOT_ID"]
    assert json.loads(cordonctl("status", "--json", task).stdout)["result"] == "interrupted"
    cordonctl("run", "--name", "cut-off", "true")
