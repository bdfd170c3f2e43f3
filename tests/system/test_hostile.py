"""Commands that go for their callers, or for what the whole host shares."""

import os
from pathlib import Path

import pytest

from bus import M, refused
from harness import cordonctl, host, records, wait_until

TRACE = "import ctypes, os, signal, sys, time; ptrace = ctypes.CDLL(None).ptrace; "


def test_the_hosts_shared_pools_are_out_of_reach_unless_a_profile_says(probe, create, profile):
    pool = Path("/proc/sys/vm/nr_hugepages")
    pool.write_text("2")
    try:
        probes = ("aio", "huge-map", "huge-file", "i386-old-map")
        assert create().exec("probe", *probes).stdout.split()[1::2] == ["ENOSYS", "ENOMEM", "EINVAL", "ENOMEM"]
        widened = create(profile("[Task]\nSystemCallAllow=@aio @huge-pages\n"))
        # The last is given no arguments to read.
        assert widened.exec("probe", *probes).stdout.split()[1::2] == ["ok", "ok", "ok", "EFAULT"]
    finally:
        pool.write_text("0")


@pytest.mark.slow
def test_a_timeout_is_answered_though_a_tracer_holds_the_command(shared):
    tracer = shared.spawn("python3", "-uc", TRACE + "print('up'); print(ptrace(0x4206, int(input()), 0, 0)); input()")
    shared.read_until(tracer, "up\n")
    victim = shared.spawn("sh", "-c", "echo $$; exec sleep 777", TimeoutSec=4)
    shared.call("WriteInput", tracer, shared.read_until(victim, "\n"))
    assert shared.read_until(tracer, "\n") == "0\n"
    assert shared.call("Wait", victim, WaitSec=60)[0] == 124
    shared.call("WriteInput", tracer, "\n")
    assert shared.call("Wait", tracer)[0] == 0 and shared.sh("echo usable") == "usable\n"


def test_a_command_that_asks_to_be_traced_is_not_taken_for_ended(shared):
    outcome = shared.exec("python3", "-c", TRACE + "ptrace(0, 0, 0, 0); os.kill(os.getpid(), signal.SIGCHLD); exit(5)")
    assert outcome.status == 5


def test_a_file_call_that_a_command_stops_fails_and_does_not_hang(create):
    task = create()
    handle = task.call("Import", "somewhere")
    task.sh("kill -STOP -1")
    with refused("Failed", "cut short"):
        task.call("Wait", handle, WaitSec=60)


def test_what_a_command_leaves_running_cannot_spoil_its_copy_out(tmp_path):
    cordonctl("run", "--copy-out", f"f:{tmp_path}/f", "--", "sh", "-c",
              "head -c 9000000 /dev/zero >f; (sleep 0.2; while :; do kill -STOP -1; done) 2>/dev/null &")
    assert (tmp_path / "f").stat().st_size == 9000000


@pytest.mark.slow
def test_an_export_far_larger_than_the_tasks_disk_is_cut_off(create):
    task = create(ScratchSize="8M")
    handle = task.call("Export", "/usr")
    stdin, stdout, stderr = (fd.take() for fd in task.call("Attach", handle))
    with open(os.devnull, "w") as null:
        while os.splice(stdout, null.fileno(), M):
            pass
    for fd in stdin, stdout, stderr:
        os.close(fd)
    with refused("LimitExceeded", "ScratchSize=8M"):
        task.call("Wait", handle)


@pytest.mark.slow
def test_many_large_answers_at_once_all_arrive(create):
    task = create()
    handles = [task.spawn("sh", "-c", "head -c 4M /dev/zero; head -c 4M /dev/zero >&2") for _ in range(6)]
    assert [task.call("Wait", handle)[0] for handle in handles] == [0] * 6
    sizes = []
    calls = [task.connection.call_async("io.cordon1", task.path, task.interface, "ReadOutput", "ta{sv}", (handle, {}),
                                        lambda out, err, _: sizes.append(len(out) + len(err)), sizes.append, 240,
                                        require_main_loop=False) for handle in handles]
    for call in calls:
        call.block()
    assert sizes == [8 * M] * 6 and task.sh("echo usable") == "usable\n"


@pytest.mark.slow
def test_a_long_commands_status_outlasts_those_that_ended_before_it(create):
    task = create()
    long = task.spawn("sh", "-c", "read line; exit 3")
    for _ in range(260):
        task.exec("/nonexistent")
    task.call("WriteInput", long, "\n")
    assert task.call("Wait", long)[0] == 3
    task.sh("echo")
    assert task.call("Wait", long)[0] == 3


@pytest.mark.slow
def test_a_server_is_not_blamed_for_a_disk_that_another_command_filled(create):
    task = create(ScratchSize="32M")
    server = task.spawn("sh", "-c", "head -c 2M /dev/zero >log; sleep 1; echo up; read line")
    task.read_until(server, "up")
    assert task.exec("sh", "-c", "fallocate -l 1G hog; sleep 2; exit 1").details["limit"] == "ScratchSize"
    task.call("WriteInput", server, "\n")
    status, details = task.call("Wait", server)
    assert status == 0 and "limit" not in details


@pytest.mark.parametrize("verb, alive", [("daemon-reload", True), ("restart", False)])
@pytest.mark.slow
def test_a_task_has_one_life_whatever_systemctl_does(create, verb, alive):
    task = create()
    host("systemctl", verb, *([] if alive else [task.unit]))
    if alive:
        assert task.sh("echo usable") == "usable\n"
        task.stop()
    else:
        wait_until(lambda: "cannot be restarted" in host("journalctl", "-b", "-t", "cordon-setup", "-n5").stdout)
    wait_until(lambda: not host("systemctl", "list-units", "--all", "--no-legend", task.unit).stdout)
    assert [len(records(task.id, event)) for event in ("start", "stop", "gate-exit")] == [1, 1, 0]
