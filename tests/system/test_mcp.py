"""cordon-mcp gives a model one task. What needs no task is in tests/unit/test-mcp.c."""

import base64
import json
from pathlib import Path

import pytest

from accounts import crash_cordond
from harness import host, records, wait_until
from mcp import Session


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "latin.txt").write_bytes(b"caf\xe9\r\none\r\ntwo\r\n")
    with Session("--memory", "64M", "--copy-in", project, "--env", "GIVEN=yes", "--output-max", "4K") as opened:
        yield opened


def result_of(task_id):
    return wait_until(lambda: records(task_id, "stop"))[0]["CORDON_RESULT"]


def test_the_official_sdk_drives_every_tool():
    bundle = Path("../mcp-sdk.cjs").resolve()
    assert bundle.exists(), "tools/test brings the SDK; run this test through that"
    # The optimising compilers cost more than they save, under emulation.
    driven = host("node", "--no-opt", Path(__file__).with_name("mcp-sdk") / "drive.mjs", bundle)
    assert driven.stdout == "drove every tool\n"


def test_malformed_json_gets_an_error_and_the_server_goes_on(session):
    session.call("write_file", path="kept", content="still here")
    for junk in b'{"jsonrpc": "2.0", "id": 1, "method"', b"\xff\x00":
        session.send(junk)
        assert session.answer(None)["error"]["code"] == -32700
    assert session.call("read_file", path="kept")["text"] == "still here"


def test_the_command_line_shapes_the_task_and_the_model_cannot(session):
    assert session.call("exec", command="echo $GIVEN $MORE; cat", env={"MORE": "too"}, stdin="in")["stdout"] == \
        "yes too\nin"
    assert "no argument \"profile\"" in session.fail("exec", command="true", profile="agent")["text"]
    for options, word in (["--profile", "nowhere"], "nowhere"), (["--output-max", "1G"], "--output-max"):
        refusal = host("cordon-mcp", *options, check=False)
        assert refusal.returncode == 125 and word in refusal.stderr and not refusal.stdout


def test_long_output_keeps_its_head_and_tail_and_says_what_is_cut(session):
    result = session.call("exec", command="seq 200000; echo why >&2")
    head, mark, tail = result["stdout"].partition(f"[... {result['cut_bytes']} bytes cut ...]\n")
    assert mark and head.startswith("1\n2\n") and tail.endswith("\n200000\n") and len(head + tail) <= 4096
    assert len(head + tail) + result["cut_bytes"] == sum(len(str(n)) + 1 for n in range(1, 200001))
    assert result["stderr"] == "why\n" and "send it to a file" in result["message"]


def test_a_limit_and_a_blocked_host_come_back_as_advice(session):
    late = session.fail("exec", command="sleep 1000", timeout_seconds=0.5)
    assert (late["status"], late["limit"]) == (124, "TimeoutSec") and "larger timeout_seconds" in late["text"]
    large = session.fail("exec", command="dd if=/dev/zero of=/dev/null bs=200M count=1")
    assert "MemoryMax=64M" in large["text"] and "Use less memory" in large["text"]
    blocked = session.call("exec", command="echo hello >/dev/tcp/nowhere.test/22; true")["message"]
    assert "blocked nowhere.test:22" in blocked and "ask the user to allow" in blocked
    assert "working directory" in session.fail("exec", command="true", cwd="absent")["text"]


def test_edits_that_are_sent_together_all_hold_and_change_no_other_byte(session):
    calls = [session.begin("edit_file", path="latin.txt", old_string=old, new_string=new)
             for old, new in (("one\n", "1\n1.5\n"), ("two", "2"))]
    assert base64.b64decode(session.call("read_file", path="latin.txt", encoding="base64")["text"]) == \
        b"caf\xe9\r\n1\r\n1.5\r\n2\r\n"
    assert all("Made 1 replacement" in session.end(call)["text"] for call in calls)
    assert "not UTF-8" in session.call("read_file", path="latin.txt")["text"]
    assert "binary" in session.fail("read_file", path="/bin/sh")["text"]
    assert "You can write under /workspace" in session.fail("write_file", path="/usr/x", content="")["text"]


def test_a_command_that_waits_holds_up_no_other_call(session):
    waiting = session.begin("exec", command="until [ -e go ]; do sleep 0.1; done; echo went")
    assert session.answer(session.ask("ping"))["result"] == {}
    session.call("write_file", path="go", content="")
    assert session.end(waiting)["stdout"] == "went\n"


@pytest.mark.slow
def test_a_process_on_a_terminal_prompts_and_one_that_ignores_term_is_killed(session):
    asked = session.call("start_process", command="trap '' TERM; read -p 'name? ' n; echo hi $n; sleep 1000",
                         terminal=True, until="name? ")
    assert "hi you" in session.call("write_process", process=asked["process"], input="you\n", until="hi you")["stdout"]
    assert session.call("stop_process", process=asked["process"])["status"] == 137


@pytest.mark.slow
def test_a_command_and_the_task_outlast_a_crash_of_cordond(session):
    number = session.call("start_process", command="echo ready; read -r; echo after; exit 7", until="ready")["process"]
    crash_cordond()
    result = session.call("write_process", process=number, input="\n", wait_seconds=100)
    assert (result["status"], result["stdout"]) == (7, "after\n")
    assert session.call("exec", command="echo again")["stdout"] == "again\n"


def test_the_task_dies_when_the_server_is_killed(users, manager):
    with Session(prefix=users.alice.prefix) as doomed:
        task_id = doomed.task_id()
        doomed.call("start_process", command="sleep 1000", wait_seconds=0)
        assert task_id in manager.ids()
        doomed.server.kill()
        assert result_of(task_id) == "abandoned"


def test_piped_calls_are_answered_and_then_the_task_is_gone(manager):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    call = {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "status", "_meta": meta}}
    piped = host("cordon-mcp", stdin=json.dumps(call))
    task_id = piped.stderr.split()[-1]
    assert f"cordon task {task_id}," in json.loads(piped.stdout)["result"]["content"][0]["text"]
    assert task_id not in manager.ids() and result_of(task_id) == "finished"


def test_sigterm_stops_the_task_before_the_server_exits(manager):
    with Session() as ended:
        task_id = ended.task_id()
    assert ended.server.returncode == 0 and task_id not in manager.ids() and result_of(task_id) == "finished"


@pytest.mark.slow
def test_the_task_dies_with_a_client_that_vanishes_during_a_command():
    with Session() as left:
        task_id = left.task_id()
        left.begin("exec", command="sleep 1000")
        left.server.stdin.close()
        left.server.stdout.close()
        assert left.server.wait(60) == 0 and result_of(task_id) == "finished"


@pytest.mark.slow
def test_after_its_time_limit_the_task_gives_its_files_and_is_not_replaced():
    with Session("--timeout", "6s") as late:
        ended = late.fail("exec", command="echo saved >work; sleep 1000")["text"]
        assert "reached its time limit (RuntimeMaxSec=6s)" in ended and "read_file and diff still work" in ended
        assert "restart this MCP server" in late.fail("exec", command="true")["text"]
        assert late.call("read_file", path="work")["text"] == "saved\n"
        assert "+saved" in late.call("diff")["text"]


@pytest.mark.slow
def test_a_model_that_comes_back_after_the_idle_limit_is_told_why(users, manager):
    with Session("--option", "IdleTimeoutSec=3s", "--option", "CollectSec=0", prefix=users.alice.prefix) as idle:
        task_id = idle.task_id()
        wait_until(lambda: task_id not in manager.ids())
        wait_until(lambda: "idle time limit (IdleTimeoutSec=3s)" in idle.fail("status")["text"], seconds=10)


def test_a_task_that_cannot_start_is_a_tool_error_that_names_the_cause():
    with Session("--memory", "1T") as refused:
        for _ in range(2):
            text = refused.fail("exec", command="true")["text"]
            assert "could not start" in text and "MemoryMax" in text
