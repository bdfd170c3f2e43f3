"""The Python package, as it is installed."""

import asyncio
import hashlib
import importlib.metadata
import io
import os
import signal
import socket
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import cordon
import pytest

from accounts import crash_cordond
from harness import PATIENCE, cordonctl, host, records, wait_until


@pytest.fixture(scope="module")
def box():
    with cordon.Task(profile="default", name="box", memory="256M", cpus=1.5, labels={"a": "b"}, env={"GIVEN": "yes"},
                     IdleTimeoutSec=600) as task:
        yield task


def test_the_keywords_reach_the_task(box, manager):
    info = box.info()
    assert (info.id, info.name, info.labels, info.state) == (box.id, "box", {"a": "b"}, "running")
    assert [info.limits[key] for key in ("memory_max", "cpu_quota", "idle_timeout_usec")] == [256 << 20, 150, 600e6]
    assert importlib.metadata.version("cordon") == manager.get("Version")


def test_exec_gives_exact_bytes_and_says_how_a_command_ended(box):
    result = box.exec(["sh", "-c", "cat; echo $GIVEN $MORE $PWD >&2; exit 3"], input=b"\0\xff", env={"MORE": "too"},
                      cwd="/tmp")
    assert (result.status, result.stdout_bytes, result.stdout, result.stderr) == (3, b"\0\xff", "\0\ufffd",
                                                                                  "yes too /tmp\n")
    with pytest.raises(cordon.CommandFailed, match="status 124.*TimeoutSec") as failure:
        box.exec(["sleep", "1000"], timeout=0.2, check=True)
    assert (failure.value.result.result, failure.value.result.limit) == ("timeout", "TimeoutSec")
    assert "nowhere.test:22" in box.exec(["bash", "-c", "echo >/dev/tcp/nowhere.test/22"]).blocked[0]


def test_each_error_has_its_exception_and_bad_input_leaves_the_connection_up(box):
    for kind, call in [
        (cordon.NoSuchProfile, lambda: cordon.Task("nowhere")), (cordon.AboveCeiling, lambda: cordon.Task(memory="1T")),
        (cordon.NameInUse, lambda: cordon.Task(name="box")), (cordon.InvalidArgument, lambda: cordon.Task(Memroy=1)),
        (cordon.NoSuchTask, lambda: cordon.Task.attach("nobody")), (cordon.NoSuchFile, lambda: box.read_file("absent")),
        (cordon.IsDirectory, lambda: box.read_file("/tmp")), (cordon.NoSuchSnapshot, lambda: box.rollback("absent")),
        (cordon.NoSuchFile, lambda: box.export("absent")), (cordon.InvalidArgument, lambda: box.exec(["a\0b"])),
        (cordon.LimitExceeded, lambda: box.read_file("/bin/sh", max_size=10)), (TypeError, lambda: box.exec("ls -l")),
    ]:
        with pytest.raises(kind):
            call()
    assert box.stat("/workspace").type == "directory"


def test_a_background_command_is_talked_to_while_it_runs(box):
    # Half of a character comes first.
    with box.spawn(["sh", "-c", r"printf 'a\303'; read -r x; printf '\251%s' $x; read -r x; echo bye >&2"]) as command:
        assert command.read(PATIENCE) == cordon.Chunk("stdout", b"a\xc3", "a")
        with pytest.raises(TimeoutError):
            command.read(0.1)
        command.write("b\n")
        assert command.read(PATIENCE).text == "éb" and command.poll() is None
        command.write(close=True)
        assert [(chunk.stream, chunk.text) for chunk in command] == [("stderr", "bye\n")]
        assert command.wait().status == 0
    with box.spawn(["sleep", "1000"]) as command:
        pass
    assert command.wait(PATIENCE).signal == signal.SIGKILL


def test_files_go_in_and_out_and_a_rollback_undoes_what_the_diff_shows(box, tmp_path):
    for name in "kept", "left.o":
        (tmp_path / name).write_text("old\n")
    box.copy_in(tmp_path, "tree", exclude=["*.o"])
    assert [(entry.name, entry.size) for entry in box.list_directory("tree")] == [("kept", 4)]
    assert box.snapshot("before") in box.snapshots()

    box.write_file("tree/kept", "new\n", append=True, mode=0o755)
    assert box.diff("tree").endswith(b" old\n+new\n") and box.stat("tree/kept").mode == 0o755
    with tarfile.open(fileobj=io.BytesIO(box.export("tree"))) as archive:
        assert archive.extractfile("tree/kept").read() == b"old\nnew\n"
    box.rollback("before")
    box.remove_snapshot("before")
    assert box.read_text("tree/kept") == "old\n"
    box.remove("tree", recursive=True)
    assert box.list_directory() == []


def test_async_calls_run_together_and_a_cancelled_command_is_killed():
    async def scenario():
        async with cordon.AsyncTask() as task:
            await task.exec(["mkfifo", "pipe"], check=True)
            reader, _ = await asyncio.gather(task.exec(["cat", "pipe"]), task.exec(["sh", "-c", "echo met >pipe"]))
            assert reader.stdout == "met\n"
            streamed = await task.stream(["sh", "-c", "cat; echo its input is empty"])
            assert "".join([chunk.text async for chunk in streamed]) == "its input is empty\n"

            with pytest.raises(TimeoutError):
                await asyncio.wait_for(task.exec(["sleep", "1000"]), 0.5)
            assert (await (await task.commands())[-1].wait(PATIENCE)).signal == signal.SIGKILL
        return task.id

    with pytest.raises(cordon.NoSuchTask):
        cordon.Task.attach(asyncio.run(scenario()))


def test_a_task_is_reattached_after_its_creator_has_crashed_unless_it_was_bound(users, manager):
    crashed = host(*users.alice.prefix, sys.executable, "-c", """if True:
        import cordon, os
        with cordon.Task() as task, cordon.Task(bind=True) as bound:
            task.spawn(["sh", "-c", "echo before; read -r word; echo $word; exit 7"])
            print(task.id, bound.id, flush=True)
            os.kill(os.getpid(), 9)""", check=False, cwd="/")
    assert crashed.returncode == -9, crashed.stderr
    kept, bound = crashed.stdout.split()
    wait_until(lambda: bound not in manager.ids())

    with cordon.Task.attach(kept) as task:
        command, = task.commands()
        command.write("after\n")
        result = command.wait(PATIENCE)
        assert (result.status, result.stdout, task.info().owner) == (7, "before\nafter\n", "alice")
    assert kept not in manager.ids()


@pytest.mark.slow
def test_what_is_larger_than_one_call_arrives_whole(box, tmp_path):
    data = os.urandom(9 << 20)
    (tmp_path / "copied").write_bytes(data)
    box.write_file("large/written", data)
    box.copy_in(tmp_path, "large")
    assert box.exec(["cmp", "large/written", "large/copied"]).status == 0 and box.read_file("large/copied") == data
    assert b"".join(chunk.data for chunk in box.stream(["cat", "large/written"])) == data
    assert len(box.diff("large")) > len(data)

    digest = box.spawn(["sha256sum"])
    digest.write(data, close=True)
    assert digest.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert box.exec(["cat", "large/written"]).truncated
    box.remove("large", recursive=True)


@pytest.mark.slow
def test_an_exec_outlasts_a_crash_of_cordond_and_runs_once(box):
    script = "echo once >>/tmp/ran; until [ -e /tmp/go ]; do sleep 0.1; done; cat /tmp/ran"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.exec, ["sh", "-c", script])
        wait_until(lambda: "ran" in [entry.name for entry in box.list_directory("/tmp")])
        crash_cordond()
        box.write_file("/tmp/go", "")
        assert running.result(PATIENCE).stdout == "once\n"


@pytest.mark.slow
def test_the_other_calls_reach_the_task(box):
    box.write_file("inherited", "yes")
    with box.fork(Name="twin") as twin:
        assert twin.read_text("inherited") == "yes" and twin.id != box.id
        twin.freeze()
        with pytest.raises(cordon.TaskFrozen):
            twin.exec(["true"])
        twin.thaw()
        twin.annotate("a tool call", tool="search")
        assert wait_until(lambda: records(twin.id, "note"))[0]["CORDON_NOTE_TOOL"] == "search"
        assert not twin.request_approval("deploy", timeout=0.2)

        server = twin.spawn(["socat", "-d", "-d", "TCP-LISTEN:8000", "SYSTEM:stty -F /dev/tty size"], terminal=True)
        server.resize(30, 100)
        assert any("listening" in chunk.text for chunk in server)
        address, port = twin.expose(8000).split(":")
        with socket.create_connection((address, int(port)), PATIENCE) as connection:
            assert connection.recv(100) == b"30 100\n"
        cordonctl("stop", twin.id)
