"""Whatever a task does, and whatever happens to the watcher or to journald, a record is written or counted as lost."""

import os
import signal
from pathlib import Path

import pytest

from bus import refused
from harness import cordonctl, host, wait_until
from watching import PINS, WATCHER, count, install_deeds, lost, main_pid, suspended, trail

JOURNALD = "systemd-journald.service"


@pytest.fixture(scope="module", autouse=True)
def deeds():
    install_deeds()


def finish(task):
    task.stop()
    return task.record("stop")


def when_told(task, script):
    """Starts a command that waits. The function that it gives lets it go on, without the keeper's help."""
    handle = task.spawn("sh", "-c", f"mkfifo /tmp/go; echo waiting; read go </tmp/go; {script}")
    task.read_until(handle, "waiting")
    pid = (task.cgroup / f"payload/commands/{int(handle)}/cgroup.procs").read_text().split()[0]

    def run_to_its_end():
        with open(os.open(f"/proc/{pid}/root/tmp/go", os.O_WRONLY), "w") as fifo:
            fifo.write("\n")
        wait_until(lambda: "populated 0" in (task.cgroup / "payload/commands/cgroup.events").read_text())

    return run_to_its_end


@pytest.mark.parametrize("number", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_short_processes_and_2000_files_give_exactly_their_records(create, number):
    task = create()
    task.sh(f"deeds spawn {number}; deeds files 2000")
    finish(task)
    assert [r["ARGV"] for r in trail(task, "exec", PARENT=2)] == [f"short exit 0 {n}" for n in range(number)]
    assert count(task, "exec-exit", STATUS=0) == count(task, "exec") == number + 3
    assert [record["PATH"] for record in trail(task, "file")] == [f"/workspace/f{n}" for n in range(2000)]
    assert lost(task) == {}


def test_over_its_budget_a_task_is_counted_and_cannot_keep_its_keeper_busy(create, profile):
    task = create(profile("[Task]\nAuditRecordsMax=200"))
    task.sh("deeds renames 999")
    run = when_told(task, "exec deeds renames 8000")
    with suspended(task.supervisors()["cordon-keeper"]):
        run()
    task.sh("true")
    # None is for "buffer": the kernel put none of the 8,000 in the ring, which nobody was reading.
    files = 1000 + 1 + 8001 - 70
    wait_until(lambda: lost(task) == {"budget": files}, lambda: lost(task), seconds=20)

    # One address each: a shell would try the other family whenever the refusal overtakes its connect().
    task.exec("python3", "-Sc", """if True:
        import socket
        addresses = [socket.gethostbyname("no.test") for _ in range(50)]
        for port in range(1, 26):
            with socket.socket() as client:
                client.connect_ex((addresses[0], port))""")
    finish(task)
    assert (count(task, "file"), count(task, "dns"), count(task, "connect")) == (70, 30, 10)
    assert lost(task) == {"budget": files + 50 - 30 + 25 - 10}
    assert count(task, "exec", ARGV="deeds renames 8000") == 1


def test_the_budget_bounds_bytes_too(create, profile):
    task = create(profile("[Task]\nAuditSizeMax=1M"))
    task.sh("x=$(printf %0100000d 0); for i in 1 2 3 4 5 6; do deeds exit 0 $x; sleep 0.3; done")
    finish(task)
    written = trail(task, "exec") + trail(task, "exec-exit")
    assert sum(len(record.get("ARGV", "")) > 100000 for record in written) == 4
    assert lost(task) == {"budget": 2 * 13 - len(written)}


def test_an_overrun_buffer_is_counted_exactly(create):
    task = create()
    run = when_told(task, f"cd /dev/shm; mkdir {'d' * 250}; cd d*; exec deeds renames 2000")
    with suspended(task.supervisors()["cordon-keeper"]):
        run()
    finish(task)
    missing = lost(task)
    assert list(missing) == ["buffer"] and missing["buffer"] > 500
    # sh, mkfifo, mkdir and deeds, three ends, and the FIFO, the directory and the file.
    assert sum(count(task, event) for event in ("exec", "exec-exit", "file")) + missing["buffer"] == 4 + 3 + 3 + 2000


def test_a_strict_task_is_stopped_at_its_budget_and_loses_nothing(create, profile):
    task = create(profile("[Task]\nAuditRecordsMax=200"), Audit="strict")
    outcome = task.exec("sh", "-c", "deeds files 100; sleep 1000")
    assert (outcome.details["result"], outcome.details["task_result"]) == ("stopped", "audit")
    assert "budget for files" in task.record("stop", RESULT="audit")["MESSAGE"]
    assert (count(task, "file") > 70, lost(task)) == (True, {})


def test_a_strict_task_is_stopped_by_its_gate_too(create, profile):
    task = create(profile("[Task]\nAuditRecordsMax=200\nAudit=strict"))
    task.exec("bash", "-c", "for i in {1..12}; do echo >/dev/tcp/no.test/$i; done; sleep 1000")
    assert "budget for blocked connections" in task.record("stop", RESULT="audit")["MESSAGE"]
    assert (count(task, "connect") > 10, lost(task)) == (True, {})


def test_the_kernel_kills_a_strict_task_before_its_buffer_overruns(create):
    task = create(Audit="strict")
    name = "d" * 250
    run = when_told(task, f"cd /dev/shm; for i in $(seq 15); do mkdir {name}; cd {name}; done; "
                          "while :; do deeds renames 1000000; done")
    with suspended(task.supervisors()["cordon-keeper"]):
        run()
    assert "could not keep up" in task.record("stop", RESULT="audit")["MESSAGE"]
    assert (count(task, "file", OPERATION="rename") > 100, lost(task)) == (True, {})


@pytest.mark.slow
def test_a_strict_task_waits_for_a_stalled_journald_and_another_does_not(create):
    strict, full = create(Audit="strict"), create()
    script = "x=$(printf %0100000d 0); for i in $(seq 30); do deeds exit 0 $x; sleep 0.1; done"
    with suspended(main_pid(JOURNALD)):
        handle = strict.spawn("sh", "-c", script)
        full.sh(script)
        wait_until(lambda: "frozen 1" in (strict.cgroup / "payload/cgroup.events").read_text())
    assert strict.call("Wait", handle)[0] == 0
    for task, waits in (strict, True), (full, False):
        finish(task)
        assert (count(task, "exec", PATH="/usr/local/bin/deeds"), lost(task)) == (30, {})
        assert (count(task, "freeze", RULE="Audit=strict") > 0, count(task, "thaw") > 0) == (waits, waits)


def test_records_that_journald_dies_with_are_reported_or_sent_again(create):
    tasks = full, strict = create(), create(Audit="strict")
    with suspended(pid := main_pid(JOURNALD)):
        for task in tasks:
            task.sh("deeds files 20")
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: main_pid(JOURNALD) not in (0, pid))
    for task in tasks:
        finish(task)
    # systemd has kept the socket, and what was in it. A writer cannot know that.
    assert (count(full, "file"), lost(full)) == (20, {"journal-restart": 0})
    assert (count(strict, "file"), lost(strict)) == (40, {})
    assert cordonctl("audit", strict.id, "--event", "file", "--json").stdout.count("\n") == 20


def test_killing_the_watcher_and_journald_leaves_no_unreported_gap(create):
    task = create()
    # It waits for the end of its input, since a read that times out may have taken a line all the same.
    handle = task.spawn("bash", "-c", "for ((n = 0; ; n++)); do : >$n; read -t 0.02; (($? > 128)) || break; done\n"
                        "echo $n")
    host("systemctl", "kill", "-s", "KILL", WATCHER)
    host("systemctl", "restart", WATCHER)
    host("systemctl", "stop", WATCHER)
    assert lost(task) == {}
    host("systemctl", "kill", "-s", "KILL", JOURNALD)
    host("systemctl", "restart", JOURNALD)
    task.call("WriteInput", handle, "", Close=True)
    made = int(task.read_until(handle, "\n")) + 1
    assert list(PINS.glob(f"*/task-{task.id}-*"))
    finish(task)
    assert made - count(task, "file") in ((0, 1) if lost(task) == {"journal-restart": 0} else (0,))
    # Also with the watcher stopped.
    assert not list(PINS.glob("*/task-*"))


def rings():
    """The ring buffers that the kernel has, whoever holds them."""
    return Path("/proc/vmallocinfo").read_text().count("ringbuf")


def test_a_killed_keeper_is_a_reported_gap_and_leaves_nothing_in_the_kernel(create):
    task = create()
    task.sh("true")
    wait_until(lambda: rings() == 1, rings)
    os.kill(task.supervisors()["cordon-keeper"], signal.SIGKILL)
    task.record("stop")
    assert lost(task) == {"keeper": 0}
    wait_until(lambda: rings() == 0 and not list(PINS.glob("*/task-*")))


def test_a_gate_that_dies_as_its_task_ends_is_reported(create):
    task = create()
    gate, pids = int(task.record("start")["CORDON_GATE_PID"]), task.supervisors()
    os.kill(gate, signal.SIGSTOP)
    os.kill(pids["cordon-keeper"], signal.SIGTERM)
    wait_until(lambda: not Path(f"/proc/{pids['cordon-init']}").exists())
    os.kill(gate, signal.SIGKILL)
    task.record("stop")
    assert len(trail(task, "gate-exit")) == 1


def assert_unwatched(manager):
    with refused("StartFailed", "Audit=strict", WATCHER):
        manager.create(Audit="strict")
    task = manager.task(manager.run("true").details["task"])
    task.record("stop")
    assert WATCHER in task.record("lost", REASON="watcher")["MESSAGE"] and count(task, "exec") == 0


def test_without_the_watcher_a_strict_task_is_refused_and_a_full_one_says_so(manager):
    assert manager.run("true", Audit="strict").status == 0
    socket = Path("/run/cordon-watch/socket")
    hidden = socket.rename(socket.with_name("hidden"))
    try:
        assert_unwatched(manager)
    finally:
        hidden.rename(socket)


@pytest.mark.slow
def test_a_masked_watcher_leaves_no_program_attached_and_doctor_finds_it(manager):
    host("systemctl", "mask", "--runtime", "--now", WATCHER)
    try:
        assert not list(PINS.iterdir())
        assert_unwatched(manager)
        assert "FAIL  watcher" in cordonctl("doctor", check=False).stdout
    finally:
        host("systemctl", "unmask", "--runtime", WATCHER)
    assert manager.run("true", Audit="strict").status == 0
