"""cordonctl's verbs, and commands that behave like local ones."""

import json
import os
import signal
import subprocess

import pytest

from harness import PATIENCE, cordonctl, host, wait_until

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
VERBS = ("run", "start", "exec", "cp", "stop", "freeze", "thaw", "list", "status", "audit", "profile list",
         "profile show", "profile check", "doctor")


def objects(*arguments):
    return [json.loads(line) for line in cordonctl(*arguments, "--json").stdout.splitlines()]


def listed(*arguments):
    return [entry["id"] for entry in objects("list", *arguments)]


@pytest.fixture
def spawn():
    """spawn(*arguments) gives a running cordonctl, with pipes for all three streams unless told otherwise."""
    processes = []

    def factory(*arguments, prefix=(), **more):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen([*prefix, "cordonctl", *map(str, arguments)], **{**pipes, **more}))
        return processes[-1]

    yield factory
    for process in processes:
        process.kill()
        process.wait()


def test_help_covers_every_verb_and_the_version_is_printed():
    overview = cordonctl("--help").stdout
    for verb in VERBS:
        assert f"\n  {verb} " in overview
        assert cordonctl(*verb.split(), "--help").stdout.startswith(f"usage: cordonctl {verb} ")
    assert cordonctl("--version").stdout.startswith("cordonctl 0.")


@pytest.mark.parametrize("arguments, named", [
    (["rnu"], '"run"'),
    (["run"], "COMMAND"),
    (["run", "--memroy", "1G", "--", "true"], "--memory"),
    (["run", "--memory", "lots", "--", "true"], '"lots"'),
    (["run", "--memory", "1T", "--", "true"], "ceiling"),
    (["run", "--cpus", "0", "--", "true"], "--cpus"),
    (["run", "--name", "a b", "--", "true"], '"a b"'),
    (["run", "--profile", "defualt", "--", "true"], "default"),
    (["run", "--option", "MemoryMix=1G", "--", "true"], "MemoryMax"),
    (["run", "--env", b"A=\xff", "--", "true"], "value of A is not valid UTF-8"),
    (["run", "--", "echo", b"\xff\x1b[2J"], r'argument 1 "\xff\x1b[2J" is not valid UTF-8'),
    (["run", "--", "echo", *["x" * 110_000] * 10], "1M"),
    (["run", "--copy-in", "/no/such", "--", "true"], "/no/such"),
    (["run", "--copy-out", "a:/no/such/b", "--", "true"], "/no/such/b"),
    (["run", "--result-file", "/no/such/c", "--", "true"], "/no/such/c"),
    (["exec", "nosuch", "--", "true"], "nosuch"),
    (["status", "nosuch"], "nosuch"),
    (["stop", "nosuch"], "nosuch"),
    (["stop"], "--all"),
    (["cp", "a", "b"], "TASK:PATH"),
    (["audit", "--since", "soon"], '"soon"'),
    (["audit", "--event", "conect"], '"connect"'),
    (["report", "nosuch"], "nosuch"),
], ids=lambda value: value if isinstance(value, str) else value[0])
def test_a_mistake_is_named_and_exits_125(arguments, named):
    result = cordonctl(*arguments, check=False)
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.startswith("cordonctl: ") and result.stderr.count("\n") == 1 and named in result.stderr


def test_a_caller_without_a_role_is_told_so():
    for verb in (["run", "--", "true"], ["list"], ["audit"]):
        result = host(*NOBODY, "cordonctl", *verb, check=False)
        assert result.returncode == 125 and "neither root nor in the group cordon" in result.stderr


def test_run_gives_the_commands_streams_and_status_and_leaves_no_task(tmp_path):
    result = cordonctl("run", "--env", "A=%h $B\n", "--result-file", tmp_path / "r", "--", "sh", "-c",
                       'cat; printf %s "$A" >&2; exit 124', stdin=b"\xff\0\r\n", text=False, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (124, b"\xff\0\r\n", b"%h $B\n")

    outcome = json.loads((tmp_path / "r").read_text())
    assert (outcome["status"], outcome["result"], outcome["usage"]["commands"]) == (124, "exit", 1)
    assert outcome["id"] not in listed()
    assert objects("status", outcome["id"])[0]["result"] == "finished"


@pytest.mark.slow
def test_after_a_time_limit_files_are_copied_out_and_the_result_names_the_limit(tmp_path):
    result = cordonctl("run", "--timeout", "8s", "--copy-out", f"out:{tmp_path}/out", "--result-file", tmp_path / "r",
                       "--", "sh", "-c", "echo so far | tee out; sleep 777", check=False)
    assert (result.returncode, result.stdout) == (124, "so far\n")
    assert result.stderr.startswith("cordonctl: ") and "8s" in result.stderr
    assert (tmp_path / "out").read_text() == "so far\n"

    outcome = json.loads((tmp_path / "r").read_text())
    assert (outcome["result"], outcome["limit"], outcome["limit_value"]) == ("timeout", "RuntimeMaxSec", 8_000_000)


@pytest.mark.parametrize("mistake, name", [(["--bogus", "1"], "InvalidArgument"), (["--memory=1T"], "AboveCeiling")])
def test_a_refusal_replaces_a_stale_result_file(tmp_path, mistake, name):
    (tmp_path / "r").write_text('{"status": 0}' + " " * 4000 + "stale")
    assert cordonctl("run", *mistake, "--result-file", tmp_path / "r", "--", "true", check=False).returncode == 125
    outcome = json.loads((tmp_path / "r").read_text())
    assert (outcome["id"], outcome["status"], outcome["result"]) == (None, 125, "failed")
    assert outcome["error_name"] == f"io.cordon1.Error.{name}"


def test_a_task_is_destroyed_when_its_run_caller_dies(spawn):
    process = spawn("run", "--name", "orphan", "--", "sh", "-c", "echo ready; sleep 777")
    assert process.stdout.readline() == b"ready\n"
    task_id = objects("status", "orphan")[0]["id"]
    process.kill()
    wait_until(lambda: task_id not in listed())
    assert objects("status", "orphan")[0]["result"] == "abandoned"


def test_exit_statuses_are_a_shells(task):
    for argv, status in ((["sh", "-c", "kill -TERM $$"], 143), (["/etc/passwd"], 126), (["no-such-program"], 127)):
        result = task.exec(*argv, check=False)
        assert result.returncode == status
        assert status == 143 or (result.stderr.count("\n") == 1 and argv[0] in result.stderr)


def test_options_after_the_command_are_the_commands(task):
    result = cordonctl("exec", task.id, "--cwd", "/tmp", "--env=A=1", "sh", "-c", 'echo $PWD $A "$@"', "-", "--help")
    assert result.stdout == "/tmp 1 --help\n"


@pytest.mark.parametrize("mebibytes", [128, 1024])
@pytest.mark.slow
def test_a_large_stream_passes_each_way_unchanged_in_bounded_memory(task, tmp_path, mebibytes):
    (tmp_path / "block").write_bytes(os.urandom(4 << 20))
    source = f"cat {f'{tmp_path}/block ' * (mebibytes // 4)}"
    measure = ("import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]);"
               "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)")
    result = host("bash", "-c", f'{source} | python3 -c "$0" cordonctl exec {task.id} -- cat | cmp - <({source})',
                  measure)
    status, kibibytes = map(int, result.stderr.split())
    assert status == 0 and kibibytes < 64 * 1024


def test_a_command_returns_though_stdin_stays_open(task, spawn):
    process = spawn("exec", task.id, "--", "echo", "hi")
    assert process.wait(PATIENCE) == 0 and process.stdout.read() == b"hi\n"


def test_a_reader_that_leaves_gives_the_command_sigpipe(task):
    result = host("bash", "-c", f"cordonctl exec {task.id} -- yes | head -1; echo ${{PIPESTATUS[0]}}")
    assert (result.stdout, result.stderr) == ("y\n141\n", "")


def test_output_that_cannot_be_written_is_a_failure(task):
    result = host("sh", "-c", f"cordonctl exec {task.id} -- echo hi >/dev/full", check=False)
    assert result.returncode == 125 and "No space left" in result.stderr


def test_closed_streams_are_empty_ones(task):
    assert host("sh", "-c", f"cordonctl exec {task.id} -- sh -c 'cat; echo a; echo b >&2' <&- >&-").stderr == "b\n"


def test_a_stalled_stdout_holds_up_neither_stdin_nor_stderr_nor_signals(task, spawn):
    reader, writer = os.pipe()
    process = spawn("exec", task.id, "--", "sh", "-c", 'yes & while read line; do echo "$line" >&2; done',
                    stdout=writer)
    wait_until(lambda: "pipe_write" in host("sh", "-c", f"cat /proc/{process.pid}/task/*/wchan").stdout)
    process.stdin.write(b"still there\n")
    process.stdin.flush()
    assert process.stderr.readline() == b"still there\n"
    assert os.get_blocking(writer)

    process.terminate()
    assert process.wait(PATIENCE) == 143
    os.close(reader)
    os.close(writer)


def test_signals_reach_the_command(task, spawn):
    names = ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2")
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)
    process = spawn("exec", task.id, "--", "bash", "-c", traps + "echo ready; until read -t 0.2; do :; done; exit 7",
                    prefix=("env", "--default-signal"))
    assert process.stdout.readline() == b"ready\n"
    for name in names:
        process.send_signal(signal.Signals["SIG" + name])
        assert process.stdout.readline().decode() == name + "\n"
    process.communicate(b"\n", PATIENCE)
    assert process.returncode == 7


def test_a_signal_that_the_caller_ignores_is_not_passed_on(task, spawn):
    process = spawn("exec", task.id, "--", "sh", "-c", "echo ready; exec sleep 777", prefix=("nohup",))
    assert process.stdout.readline() == b"ready\n"
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE) == 143


def test_a_run_outlasts_a_restart_of_cordond(spawn, tmp_path):
    process = spawn("run", "--copy-out", f"f:{tmp_path}/f", "--", "sh", "-c", "echo ready; tee f; exit 3")
    assert process.stdout.readline() == b"ready\n"
    host("systemctl", "restart", "cordond")
    assert process.communicate(b"after", PATIENCE) == (b"after", b"")
    assert process.returncode == 3 and (tmp_path / "f").read_text() == "after"


def test_a_task_that_vanishes_under_a_command_is_reported(start, spawn):
    doomed = start()
    process = spawn("exec", doomed.id, "--", "sh", "-c", "echo ready; sleep 777")
    assert process.stdout.readline() == b"ready\n"
    host("systemctl", "kill", "--kill-whom=main", "--signal=KILL", doomed.unit)
    assert process.wait(PATIENCE) == 125 and b"vanished" in process.stderr.read()


@pytest.mark.slow
def test_filters_choose_the_tasks_to_list_freeze_thaw_and_stop(task, start):
    red = start("--agent", "alice", "--label", "team=red", "--label", "note=\x1b[2J", "--name", "red")
    blue = start("--agent", "alice", "--label", "team=blue")
    assert listed() == listed("--all") == listed("--owner", "root") == [task.id, red.id, blue.id]
    assert listed("--agent", "alice", "--label", "team=blue") == [blue.id]
    assert listed("--owner", "nobody") == []
    assert cordonctl("list").stdout.splitlines()[2].split()[:6] == [red.id, "red", "running", "root", "alice",
                                                                    "default"]
    assert r"note=\x1b[2J" in cordonctl("status", "red").stdout

    cordonctl("freeze", "--label", "team=red")
    assert [entry["state"] for entry in objects("list")] == ["running", "frozen", "running"]
    cordonctl("thaw", "red")
    assert red.exec("echo", "thawed").stdout == "thawed\n"
    cordonctl("stop", "--agent", "alice")
    assert listed() == [task.id]


def test_status_is_the_same_for_a_live_task_and_for_one_that_has_ended(start):
    mortal = start("--name", "mortal", "--memory", "256M", "--cpus", "0.5", "--pids", "50", "--disk", "64M",
                   "--label", "a=b", "--option", "IdleTimeoutSec=10min", "--option", "CommandsMax=9")
    mortal.exec("true")
    [live] = objects("status", "mortal")
    expected = {"id": mortal.id, "memory_max": 256 << 20, "cpu_quota": 50, "tasks_max": 50, "scratch_size": 64 << 20,
                "idle_timeout_usec": 600_000_000, "commands_max": 9, "labels": {"a": "b"}, "state": "running"}
    assert expected.items() <= live.items()

    cordonctl("stop", "mortal")
    [ended] = objects("status", "mortal")
    assert {key for key in live if live[key] != ended[key]} <= {"state", "result", "usage", "start_usec"}
    assert (ended["state"], ended["result"], ended["usage"]["commands"]) == ("ended", "stopped", 1)
    assert ended["usage"].keys() == live["usage"].keys()
    assert "MemoryMax=256M" in cordonctl("status", mortal.id).stdout


def test_audit_follows_a_task_until_it_ends(start, spawn):
    followed = start()
    process = spawn("audit", followed.id, "--follow", "--json")
    assert json.loads(process.stdout.readline())["event"] == "start"
    followed.exec("true")
    assert json.loads(process.stdout.readline())["event"] == "command"
    cordonctl("stop", followed.id)
    assert process.wait(PATIENCE) == 0
    assert [json.loads(line)["event"] for line in process.stdout] == ["exec", "exec-exit", "command-exit", "stop"]


def test_what_profile_show_prints_is_the_same_profile(profile):
    name = profile('[Task]\nDescription=Mine\nMemoryMax=1.5G\nEnvironment="A=b c" B=\\\\\n[Ceiling]\nTasksMax=999\n')
    copy = profile(cordonctl("profile", "show", name).stdout)
    [first], [second] = objects("profile", "show", name), objects("profile", "show", copy)
    assert (first["Task"]["MemoryMax"], first["Ceiling"]["TasksMax"]) == ("1536M", "999")
    assert {key for key in first if first[key] != second[key]} == {"id", "files"}
    assert {"id": name, "valid": True, "description": "Mine"} in objects("profile", "list")


def test_doctor_passes_a_sound_host():
    findings = objects("doctor")
    assert all(finding["ok"] for finding in findings) and [f["id"] for f in findings[-2:]] == ["task", "watcher"]


def test_a_bad_profile_is_found_by_check_and_by_doctor(profile):
    cordonctl("profile", "check")
    name = profile("[Task]\nMemoryMix=1G\n")
    for operands in ([], [f"/etc/cordon/profiles/{name}.conf"]):
        result = cordonctl("profile", "check", *operands, check=False)
        assert result.returncode == 125 and f"{name}.conf:2" in result.stderr and "MemoryMax" in result.stderr

    result = cordonctl("doctor", "--json", check=False)
    [failed] = [finding for finding in map(json.loads, result.stdout.splitlines()) if not finding["ok"]]
    assert (result.returncode, failed["id"]) == (125, "profiles") and "profile check" in failed["remedy"]
