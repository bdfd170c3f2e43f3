"""Commands behave like local ones."""

import base64
import os
import random
import signal

import pytest

from bus import K, M, encode, refused
from harness import cordonctl, host, wait_until

AWKWARD = ["${HOME}", "$$", "%h", "", "%%", "$HOME", "a b", "'\"`", "two\nlines", "\\n\\", ";", "-c", "é日本\x1b"]


def is_running(task, command):
    return task.exec("pgrep", "-xf", command).status == 0


def attach(task, handle):
    return [open(fd.take(), mode, buffering=0) for fd, mode in zip(task.call("Attach", handle), ("wb", "rb", "rb"))]


def test_streams_stay_apart_and_the_status_is_the_commands(shared):
    outcome = shared.exec("sh", "-c", "echo out; echo err >&2; exit 124")
    assert outcome[:3] == (124, "out\n", "err\n")
    details = outcome.details
    assert (details["task"], details["status"], details["result"]) == (shared.id, 124, "exit")
    assert not any(details.get(key) for key in ("running", "limit", "truncated", "replaced"))
    assert min(details[key] for key in ("handle", "wall_usec", "cpu_usec", "memory_peak")) > 0


def test_a_signal_gives_128_and_its_number(shared):
    status, _, _, details = shared.exec("sh", "-c", "kill -KILL $$")
    assert (status, details["result"], details["signal"]) == (137, "signal", 9)


@pytest.mark.parametrize("program, status", [("no-such-program", 127), ("./absent", 127), ("/etc/passwd", 126),
                                             ("/tmp", 126)])
def test_a_program_that_cannot_run_is_named(shared, program, status):
    outcome = shared.exec(program)
    assert outcome.status == status
    assert program in outcome.stderr


def test_a_command_starts_with_nothing_blocked_ignored_or_left_open(shared):
    assert shared.exec("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout.split()[1::2] == ["0" * 16] * 2
    # The fourth is the directory that ls reads.
    assert shared.exec("ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    assert shared.sh("umask") == "0022\n"


def test_arguments_and_variables_arrive_literally(manager):
    outcome = manager.run("sh", "-c", 'printf "<%s>" "$@" "$A" "$B"', "sh", *AWKWARD,
                          Environment=["A=" + "".join(AWKWARD), "B="])
    assert outcome.stdout == "".join(f"<{word}>" for word in [*AWKWARD, "".join(AWKWARD), ""])


@pytest.mark.parametrize("options, script", [([], b"printf '\xff'"), (["--env", b"A=\xff"], 'printf "$A"')])
def test_bytes_that_are_not_utf8_arrive_unchanged_or_are_refused_by_name(shared, options, script):
    result = cordonctl("exec", *options, shared.id, "--", "sh", "-c", script, check=False, text=False)
    assert (result.returncode, result.stdout) == (0, b"\xff") or result.returncode == 125 and b"UTF-8" in result.stderr


def test_a_commands_variables_go_over_the_tasks_and_those_over_the_profiles(create, profile):
    task = create(profile("[Task]\nEnvironment=A=profile B=profile C=profile"), Environment=["B=task", "C=task"])
    assert task.exec("printenv", "A", "B", "C", Environment="C=command").stdout == "profile\ntask\ncommand\n"
    assert task.sh("echo $C") == "task\n"


def test_a_working_directory_is_under_the_workspace_and_must_exist(shared):
    shared.sh("mkdir 'a %h'")
    assert shared.sh("pwd", WorkingDirectory="a %h") == "/workspace/a %h\n"
    assert shared.sh("pwd", WorkingDirectory="/tmp") == "/tmp\n"
    with refused("NoSuchFile", "absent"):
        shared.exec("pwd", WorkingDirectory="absent")


def test_a_command_returns_whole_while_its_background_child_lives_on(shared):
    assert shared.sh("sleep 1001 & seq 100000") == "".join(f"{n + 1}\n" for n in range(100000))
    assert is_running(shared, "sleep 1001")


def test_a_background_child_may_go_on_printing(shared):
    shared.sh("(until [ -e go ]; do sleep 0.2; done; seq 200000; touch printed) &")
    shared.sh("touch go; until [ -e printed ]; do sleep 0.2; done", TimeoutSec=60)
    assert shared.call("Stat", "printed")["type"] == "file"


def test_a_timeout_kills_the_whole_tree_and_no_other(shared):
    shared.sh("sleep 778 &")
    status, stdout, _, details = shared.exec("sh", "-c", "echo so far; setsid sleep 777 & sleep 777", TimeoutSec="2s")
    assert (status, stdout) == (124, "so far\n")
    assert (details["result"], details["limit"], details["limit_value"]) == ("timeout", "TimeoutSec", 2_000_000)
    assert not is_running(shared, "sleep 777")
    assert is_running(shared, "sleep 778")
    assert shared.record("limit", LIMIT="TimeoutSec")


def test_cat_without_input_returns(shared):
    assert shared.exec("cat")[:3] == (0, "", "")


def test_a_command_returns_while_its_stdin_stays_open(shared):
    handle = shared.spawn("echo", "hi")
    assert shared.call("Wait", handle)[0] == 0
    assert shared.call("ReadOutput", handle)[0] == "hi\n"


def test_input_that_a_command_never_reads_holds_nothing_up(shared):
    assert shared.sh("head -c 2", Stdin="x" * (2 * M)) == "xx"


def test_binary_data_goes_through_as_base64(shared):
    data = random.Random(1).randbytes(M)
    outcome = shared.exec("tee", "/dev/stderr", Stdin=encode(data), StdinEncoding="base64", Encoding="base64")
    assert base64.b64decode(outcome.stdout) == base64.b64decode(outcome.stderr) == data


def test_bytes_that_are_no_text_are_replaced_and_flagged_or_had_as_base64(shared):
    text = shared.exec("printf", r"\377\000x")
    assert (text.stdout, text.details["replaced"]) == ("\ufffd\ufffdx", True)
    assert base64.b64decode(shared.exec("printf", r"\377\000x", Encoding="base64").stdout) == b"\xff\0x"


def test_a_character_split_between_two_reads_stays_whole(shared):
    handle = shared.spawn("sh", "-c", r"printf 'a\303'; read _; printf '\251z'")
    first = shared.read_until(handle, "a")
    shared.call("WriteInput", handle, "\n")
    assert first + shared.read_until(handle, "z") == "aéz"


@pytest.mark.parametrize("over", [0, 1])
def test_output_is_whole_at_the_bound_and_flagged_past_it(shared, over):
    status, stdout, _, details = shared.exec("sh", "-c", f"yes | head -c {4 * M + over}")
    assert (status, len(stdout)) == (0, 4 * M)
    assert (bool(details.get("truncated")), details.get("dropped_bytes", 0)) == (bool(over), over)


def test_exec_keeps_the_first_output_and_spawn_the_newest(shared):
    assert shared.exec("sh", "-c", "echo 0123456789; echo abcdef >&2", OutputMax=4)[1:3] == ("0123", "abcd")

    handle = shared.spawn("printf", "0123456789", OutputMax=4)
    shared.call("Wait", handle)
    stdout, _, details = shared.call("ReadOutput", handle)
    assert (stdout, details["truncated"], details["dropped_bytes"], details["running"]) == ("6789", True, 6, False)


@pytest.mark.slow
def test_a_lossless_command_waits_for_its_reader(shared):
    handle = shared.spawn("seq", "400000", OutputMax="64K", Lossless=True)
    assert shared.call("Wait", handle, WaitSec=2)[0] == -1
    assert shared.read_until(handle, "\n400000\n") == host("seq", "400000").stdout


def test_a_script_of_100_kb_runs(shared):
    assert shared.sh("n=0\n" + "n=$((n+1))\n" * 9100 + "echo $n") == "9100\n"


def test_arguments_past_a_limit_are_refused_and_the_task_lives(shared):
    with refused("LimitExceeded", "128K"):
        shared.exec("echo", "x" * M)
    with refused("LimitExceeded", "1M"):
        shared.exec("echo", *["x" * (100 * K)] * 11)
    with refused("LimitExceeded", "16384"):
        shared.exec("echo", *["x"] * 16384)
    with refused("InvalidArgument"):
        shared.exec()
    assert len(shared.exec("echo", "x" * (128 * K - 1)).stdout) == 128 * K


def test_a_spawned_command_holds_a_conversation(shared):
    handle = shared.spawn("sh", "-c", "cat; echo end >&2; exit 3")
    shared.call("WriteInput", handle, "one\n")
    assert shared.read_until(handle, "\n") == "one\n"
    status, details = shared.call("Wait", handle, WaitSec=0.1)
    assert (status, details["running"]) == (-1, True)

    shared.call("WriteInput", handle, encode(b"\xff"), Encoding="base64", Close=True)
    assert [shared.call("Wait", handle)[0] for _ in range(2)] == [3, 3]
    stdout, stderr, details = shared.call("ReadOutput", handle, Encoding="base64")
    assert (stdout, stderr, details["running"]) == (encode(b"\xff"), encode(b"end\n"), False)


def test_a_signal_reaches_the_whole_process_group(shared):
    handle = shared.spawn("sh", "-c", "sleep 1002 & wait")
    wait_until(lambda: is_running(shared, "sleep 1002"))
    with refused("InvalidArgument"):
        shared.call("Signal", handle, 999)
    shared.call("Signal", handle, signal.SIGTERM)
    assert shared.call("Wait", handle)[0] == 143
    wait_until(lambda: not is_running(shared, "sleep 1002"))


def test_attached_pipes_carry_the_streams(shared):
    handle = shared.spawn("sh", "-c", "echo early; cat; echo err >&2", Lossless=True)
    stdin, stdout, stderr = attach(shared, handle)
    with stdin, stdout, stderr:
        stdin.write(b"\xff\0")
        stdin.close()
        assert (stdout.read(), stderr.read()) == (b"early\n\xff\0", b"err\n")
    with refused("InvalidArgument"):
        shared.call("Attach", handle)


def test_closing_an_attached_pipe_gives_the_command_sigpipe(shared):
    handle = shared.spawn("yes", Lossless=True)
    for pipe in attach(shared, handle):
        pipe.close()
    assert shared.call("Wait", handle, WaitSec=60)[0] == 128 + signal.SIGPIPE


def test_a_terminal_has_its_size_and_can_be_resized(shared):
    assert shared.sh("stty size >&2; tty", Terminal=True).startswith("24 80\r\n/dev/pts/")
    handle = shared.spawn("sh", "-c", "stty size; read _; stty size", Terminal=True, Rows=10, Columns=20)
    shared.read_until(handle, "10 20")
    shared.call("Resize", handle, 30, 100)
    shared.call("WriteInput", handle, "\n")
    assert shared.read_until(handle, "30 100")


def test_ctrl_c_on_a_terminal_ends_the_command(shared):
    handle = shared.spawn("sleep", "1003", Terminal=True)
    wait_until(lambda: is_running(shared, "sleep 1003"))
    shared.call("WriteInput", handle, "\x03")
    assert shared.call("Wait", handle, WaitSec=60)[0] == 128 + signal.SIGINT


@pytest.mark.slow
def test_many_commands_run_at_once_and_keep_their_streams(shared):
    words = {shared.spawn("cat"): os.urandom(8).hex() for _ in range(40)}
    for handle, word in reversed(words.items()):
        shared.call("WriteInput", handle, word, Close=True)
    for handle, word in words.items():
        assert shared.call("Wait", handle)[0] == 0
        assert shared.call("ReadOutput", handle)[0] == word


@pytest.mark.slow
def test_a_task_runs_256_commands_at_once_and_remembers_as_many(create):
    task = create(TasksMax=1000)
    oldest = task.exec("true").details["handle"]
    handles = [task.spawn("cat") for _ in range(256)]
    with refused("Busy", "256"):
        task.spawn("cat")
    assert task.call("Wait", oldest)[0] == 0

    for handle in handles:
        task.call("WriteInput", handle, "", Close=True)
    assert {task.call("Wait", handle)[0] for handle in handles} == {0}
    # Old handles make room when a command starts.
    task.exec("true")
    assert task.call("Wait", handles[1])[0] == 0
    for handle in oldest, 10**9:
        with refused("NoSuchHandle"):
            task.call("Wait", handle)
