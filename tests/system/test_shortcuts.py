"""What makes cordon quick changes nothing that a caller or the trail can see."""

import hashlib
import json
import os
import signal
import subprocess
from pathlib import Path

from bus import K, M
from harness import PATIENCE, cordonctl, descriptors, records, wait_until

STEPS = {f"{step}_usec" for step in "queue systemd cgroups network scratch root gate watcher init".split()}
NUMBERS = 400000
COUNTED = "".join(f"{n}\n" for n in range(1, NUMBERS + 1)).encode()


def attach(task, script):
    """Gives the handle and its stdout."""
    handle = task.spawn("sh", "-c", script, Lossless=True)
    stdin, stdout, stderr = (fd.take() for fd in task.call("Attach", handle))
    os.close(stdin)
    os.close(stderr)
    return handle, open(stdout, "rb")


def is_fed_by_init(task, pipe):
    return os.readlink(f"/proc/self/fd/{pipe.fileno()}") in descriptors(task.supervisors()["cordon-init"]).values()


def test_status_shows_where_the_start_time_went(start):
    task = start("--no-pool", "--disk", "16M")
    steps = json.loads(cordonctl("status", "--json", task.id).stdout)["startup"]
    assert steps.keys() == STEPS and all(steps.values())
    # The start record is written just before init starts.
    recorded = int(task.records("start")[0]["CORDON_STARTUP_USEC"])
    assert sum(steps.values()) - steps["init_usec"] <= recorded <= sum(steps.values())

    cordonctl("stop", task.id)
    assert json.loads(cordonctl("status", "--json", task.id).stdout)["startup"] == steps
    shown = cordonctl("status", task.id).stdout
    assert all(f" {step.removesuffix('_usec')} " in shown.split("Start-up:")[1] for step in STEPS), shown


def test_a_run_that_can_be_looked_up_returns_when_its_task_is_gone():
    for mark in ("--name", "awaited"), ("--name", "awaited"), ("--agent", "awaited"), ("--label", "awaited=yes"):
        task = cordonctl("run", *mark, "--", "hostname").stdout.strip()
        assert not Path("/run/cordon", task).exists()
        status = json.loads(cordonctl("status", "--json", task).stdout)
        assert status["result"] == "finished" and status["stop_usec"]


def test_a_run_that_has_returned_has_finished_and_its_background_ends():
    task = cordonctl("run", "--", "sh", "-c", "sleep 7654 & hostname").stdout.strip()
    assert wait_until(lambda: records(task, "stop"))[0]["CORDON_RESULT"] == "finished"
    assert b"sleep\x007654" not in subprocess.run("cat /proc/*/cmdline", shell=True, capture_output=True).stdout


def test_a_run_with_a_volume_returns_when_its_task_is_gone(manager):
    manager.call("CreateVolume", "awaited", Size="20M")
    task = cordonctl("run", "--volume", "awaited:/data", "--", "hostname").stdout.strip()
    assert not Path("/run/cordon", task).exists() and records(task, "stop")[0]["CORDON_RESULT"] == "finished"
    manager.call("RemoveVolume", "awaited")


def test_a_program_is_found_on_the_path_as_a_shell_finds_it(shared):
    shared.sh("mkdir a b c; touch a/tool; echo 'echo b' >b/tool; printf '#!/bin/sh\\necho c' >c/tool")
    shared.sh("chmod +x b/tool c/tool")
    for path, found in ("/none:@a:@b:@c", "b\n"), ("/none:@c:@b", "c\n"), ("/none:b:@c", "b\n"), ("@a", ""):
        assert shared.exec("tool", Environment=[f"PATH={path.replace('@', '/workspace/')}"])[:2] == \
            (0 if found else 126, found)


def test_bulk_output_bypasses_the_keeper_and_is_whole_for_a_reader_who_comes_late(shared):
    handle, stdout = attach(shared, f"seq {NUMBERS}; (until test -e go; do sleep 0.2; done; echo late && :>alive) &")
    with stdout:
        head = stdout.read(len(COUNTED) - 300 * K)
        assert shared.call("Wait", handle, WaitSec=60)[0] == 0
        assert is_fed_by_init(shared, stdout)
        shared.sh(":>go")
        wait_until(lambda: shared.exec("rm", "alive").status == 0)
        assert head + stdout.read() == COUNTED
        assert not is_fed_by_init(shared, stdout)


def test_more_bulk_streams_than_init_takes_are_whole_too_and_a_reader_may_leave(shared):
    jobs = [attach(shared, f"seq {NUMBERS}; exec yes") for _ in range(5)]
    assert [stdout.read(len(COUNTED)) == COUNTED for _, stdout in jobs] == [True] * 5
    assert [is_fed_by_init(shared, stdout) for _, stdout in jobs] == [True] * 4 + [False]
    for handle, stdout in jobs:
        stdout.close()
        assert shared.call("Wait", handle, WaitSec=60)[0] == 128 + signal.SIGPIPE


def test_output_that_is_recorded_does_not_bypass_the_keeper(create, profile):
    task = create(profile("[Task]\nRecord=yes\nScratchSize=16M\n"))
    handle, stdout = attach(task, "head -c 2M /dev/zero; sleep 1000")
    with stdout:
        assert stdout.read(2 * M) == bytes(2 * M) and not is_fed_by_init(task, stdout)


def test_cordonctl_passes_bulk_output_to_a_pipe_and_to_a_file(shared, tmp_path):
    command = ["cordonctl", "exec", shared.id, "--", "sh", "-c", f"seq {NUMBERS} >&2; seq {NUMBERS}"]
    with open(tmp_path / "errors", "ab") as errors:
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, timeout=PATIENCE, check=True).stdout
    assert {hashlib.sha256(data).digest() for data in (output, Path(errors.name).read_bytes())} == \
        {hashlib.sha256(COUNTED).digest()}

    with subprocess.Popen(["cordonctl", "exec", shared.id, "yes"], stdout=subprocess.PIPE) as process:
        assert process.stdout.read(4 * M) == b"y\n" * 2 * M
        process.stdout.close()
        assert process.wait(PATIENCE) == 128 + signal.SIGPIPE
