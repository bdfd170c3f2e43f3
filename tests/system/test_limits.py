"""Each limit holds, is named to the caller and in the journal, and harms no neighbour."""

import time

import pytest

from bus import M, refused
from harness import wait_until

pytestmark = pytest.mark.usefixtures("probe")


@pytest.fixture(scope="module")
def small(manager):
    task = manager.create(MemoryMax="128M", TasksMax=20, ScratchSize="32M", LimitNOFILE=64)
    yield task
    task.call("Stop")


@pytest.fixture
def neighbour(shared):
    """A task in the default profile, whose running command outlives the test."""
    handle = shared.spawn("cat")
    yield shared
    shared.call("WriteInput", handle, "still here", Close=True)
    assert shared.call("Wait", handle)[0] == 0
    assert shared.call("ReadOutput", handle)[0] == "still here"


def assert_ran_into(task, outcome, result, key, value, text):
    details = outcome.details
    assert (details["result"], details.get("limit"), details.get("limit_value")) == (result, key, value), outcome
    assert f"{key}={text}" in details["message"]
    assert task.record("limit", LIMIT=key, LIMIT_VALUE=value)["PRIORITY"] == "4"
    assert task.record("command-exit", HANDLE=int(details["handle"]), RESULT=result)


def assert_runs_unhindered(task):
    outcome = task.exec("sh", "-c", "echo fine >file; cat file")
    assert (outcome.stdout, outcome.details["result"], outcome.details.get("limit")) == ("fine\n", "exit", None)


def test_a_memory_hog_is_killed_with_its_tree_alone(small, neighbour):
    bystander = small.spawn("cat")
    outcome = small.exec("sh", "-c", "sleep 1000 & tail /dev/zero; echo survived")
    assert (outcome.status, outcome.stdout) == (137, "")
    assert_ran_into(small, outcome, "memory", "MemoryMax", 128 * M, "128M")
    assert small.exec("pgrep", "sleep").status == 1
    small.call("WriteInput", bystander, "", Close=True)
    assert small.call("Wait", bystander)[0] == 0
    assert_runs_unhindered(small)
    neighbour.sh("dd if=/dev/zero of=/dev/null bs=160M count=1")


def test_shared_memory_cannot_be_filled_so_far_that_nothing_runs(small):
    assert small.exec("sh", "-c", "cat /dev/zero >/dev/shm/hog").status != 0
    assert 0 < int(small.sh("stat -c %s /dev/shm/hog; rm /dev/shm/hog")) < 128 * M
    assert_runs_unhindered(small)


def test_a_tasks_memory_never_goes_to_swap(small):
    assert (small.cgroup / "payload/memory.swap.max").read_text() == "0\n"


def test_a_fork_loop_is_killed(small, neighbour):
    bystander = small.spawn("cat")
    outcome = small.exec("probe", "fork-loop", TimeoutSec=60)
    assert outcome.status == 137
    assert_ran_into(small, outcome, "processes", "TasksMax", 20, "20")
    assert small.exec("pgrep", "probe").status == 1
    small.call("WriteInput", bystander, "", Close=True)
    assert small.call("Wait", bystander)[0] == 0
    assert_runs_unhindered(small)
    neighbour.sh("for i in $(seq 30); do sleep 1000 & done; pkill sleep")


def test_a_command_that_fills_the_disk_keeps_its_status_and_learns_why(small, neighbour):
    outcome = small.exec("dd", "if=/dev/zero", "of=/tmp/filler", "bs=1M", "count=40")
    assert outcome.status == 1 and "No space left" in outcome.stderr
    assert_ran_into(small, outcome, "disk", "ScratchSize", 32 * M, "32M")
    with refused("DiskFull"):
        small.call("WriteFile", "more", "x" * M)
    assert small.exec("rm", "/tmp/filler").details["result"] == "exit"
    assert_runs_unhindered(small)
    neighbour.sh("dd if=/dev/zero of=/tmp/filler bs=1M count=40")


def test_a_command_that_goes_on_filling_the_disk_is_killed(small, neighbour):
    outcome = small.exec("sh", "-c", "while :; do cat /dev/zero >>filler; done 2>/dev/null", TimeoutSec=60)
    assert outcome.status == 137
    assert_ran_into(small, outcome, "disk", "ScratchSize", 32 * M, "32M")
    small.sh("rm filler")
    assert_runs_unhindered(small)


def test_what_goes_to_the_disk_is_counted(small):
    before = small.get("Usage")["io_write_bytes"]
    small.sh("dd if=/dev/zero of=counted bs=1M count=4 conv=fsync; rm counted")
    assert small.get("Usage")["io_write_bytes"] - before >= 4 * M, (small.cgroup / "payload/io.stat").read_text()


def test_descriptors_are_limited_for_good(small, neighbour):
    for script in "exec 100</dev/null", "ulimit -n 100":
        assert small.exec("bash", "-c", script).status == 1
        assert neighbour.exec("bash", "-c", script).status == 0


@pytest.mark.slow
def test_an_endless_sleep_ends_with_its_task(create, neighbour):
    task = create(RuntimeMaxSec="4s")
    outcome = task.exec("sh", "-c", "echo so far; sleep infinity")
    assert (outcome.status, outcome.stdout, outcome.details["task_result"]) == (124, "so far\n", "timeout")
    assert_ran_into(task, outcome, "timeout", "RuntimeMaxSec", 4_000_000, "4s")
    assert task.record("stop", RESULT="timeout")


@pytest.mark.slow
def test_a_bound_tasks_files_can_be_collected_after_its_time_is_up(manager, create):
    task = create(RuntimeMaxSec="3s", BindToCaller=True, CollectSec="4s")
    assert task.exec("sh", "-c", "echo partial >result; sleep infinity").status == 124
    assert (task.get("State"), task.get("Result")) == ("ended", "timeout")
    assert task.call("ReadFile", "result")[0] == "partial\n"
    with refused("TaskEnded"):
        task.exec("true")
    wait_until(lambda: task.id not in manager.ids())


def test_a_frozen_tasks_time_runs_out_too(create):
    task = create(RuntimeMaxSec="3s")
    task.spawn("sleep", "infinity")
    task.call("Freeze")
    assert task.record("stop", RESULT="timeout")


@pytest.mark.slow
def test_a_task_is_idle_only_when_it_is_neither_busy_nor_frozen(create):
    task = create(IdleTimeoutSec="2s")
    assert task.sh("sleep 3; echo busy") == "busy\n"
    task.call("Freeze")
    time.sleep(3)
    task.call("Thaw")
    assert task.record("stop", RESULT="idle")
    assert task.record("limit", LIMIT="IdleTimeoutSec")


def test_commands_are_counted_and_file_calls_are_not(create):
    task = create(CommandsMax=2)
    task.sh("echo one >file")
    task.call("Stat", "file")
    task.sh("echo two >>file")
    with refused("LimitExceeded", "CommandsMax"):
        task.exec("true")
    assert task.call("ReadFile", "file")[0] == "one\ntwo\n"
    assert task.record("limit", LIMIT="CommandsMax", LIMIT_VALUE=2)


def test_nproc_tells_the_cpu_limit(shared, create):
    assert shared.sh("nproc") == "1\n"
    assert create(CPUQuota="150%").sh("nproc") == "2\n"


def test_a_busy_loop_gets_no_more_than_its_share_of_a_cpu(create):
    details = create(CPUQuota="20%").exec("sh", "-c", "while :; do :; done", TimeoutSec=3).details
    assert 0 < details["cpu_usec"] < 0.3 * details["wall_usec"]


@pytest.mark.slow
def test_disk_bandwidth_is_limited(create):
    task = create(IOWriteBandwidthMax="1M", IOReadBandwidthMax="1M")
    for operands in "if=/dev/zero of=file conv=fsync", "if=file of=/dev/null iflag=direct":
        outcome = task.exec("dd", "bs=256K", "count=12", *operands.split())
        assert outcome.status == 0
        assert outcome.details["wall_usec"] > 2_000_000, operands
