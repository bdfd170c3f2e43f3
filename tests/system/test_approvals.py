"""What Ask= names waits for a person."""

import contextlib
import hashlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from bus import Manager, refused
from harness import PATIENCE, cordonctl, host, wait_until
from services import running

PROFILE = """[Network]
Allow=api.test
Ask=POST https://api.test/merges/**
Ask=PUT https://api.test/lasting/**
Deny=POST https://api.test/merges/never
Ask=ask.test
[Secret api]
Variable=TOKEN
Hosts=api.test
"""
CURL = "curl -sS -w ' %{http_code}' "


@pytest.fixture(scope="module")
def asking(manager, value):
    with running(manager, "asking", PROFILE, Agent="bot") as task:
        yield task


@pytest.fixture(autouse=True)
def forget(world):
    world.requests.clear()
    world.seen.clear()


def waiting():
    return [json.loads(line) for line in cordonctl("approvals", "--json").stdout.splitlines()]


def hold(task, script):
    """Starts a script, and gives its handle and the one request that it leaves waiting."""
    handle = task.spawn("sh", "-c", script)
    request, = wait_until(waiting)
    return handle, request


def output(task, handle):
    task.call("Wait", handle, WaitSec=PATIENCE // 2)
    return "".join(task.call("ReadOutput", handle)[:2])


def test_a_held_post_reaches_the_server_once_after_approve_as_it_was_shown(world, asking, value):
    body = '{"base": "main"}'
    handle, request = hold(asking, f"""{CURL} -H "Authorization: Bearer $TOKEN" -d '{body}' --path-as-is \\
        'https://api.test/x/../merges/1?force=yes'""")
    assert request == request | {
        "task": asking.id, "owner": "root", "agent": "bot", "kind": "request", "method": "POST", "preview": body,
        "url": "https://api.test/merges/1?force=yes", "bytes": len(body), "host": "api.test", "port": 443,
        "sha256": hashlib.sha256(body.encode()).hexdigest(),
        "rule": "Ask=POST https://api.test/merges/** in profile asking"}
    assert asking.sh("printenv TOKEN").strip() in str(request["headers"]) and value not in str(request)
    assert asking.sh(CURL + "https://api.test/meanwhile") == "ok 200"
    assert [seen.path for seen in world.requests] == ["/meanwhile"]

    cordonctl("approve", request["id"])
    assert output(asking, handle) == "ok 200"
    assert cordonctl("approve", request["id"], check=False).returncode == 125
    assert [(seen.path, seen.body.decode(), seen.headers["authorization"]) for seen in world.saw("/merges/1")] == [
        ("/merges/1?force=yes", body, f"Bearer {value}")]
    asking.record("approval", REQUEST=request["id"], VERDICT="ask")
    assert "force=yes" not in str(asking.record("approval", REQUEST=request["id"], VERDICT="allow", CALLER="root"))


def test_the_next_one_is_held_again_and_deny_gives_the_task_the_reason(world, asking):
    handle, request = hold(asking, CURL + "-d x https://api.test/merges/1")
    cordonctl("deny", "--reason", "not on a Friday", request["id"])
    text = output(asking, handle)
    assert "not on a Friday" in text and text.endswith(" 403")
    assert world.requests == [] and waiting() == []
    assert asking.record("approval", REQUEST=request["id"], VERDICT="deny", CALLER="root")["PRIORITY"] == "4"


def test_deny_beats_ask(world, asking):
    assert asking.sh(CURL + "-d x https://api.test/merges/never").endswith(" 403")
    assert world.requests == []


def test_a_large_chunked_body_is_shown_by_its_start_and_digest_and_sent_whole(world, asking):
    body = b"\x1b[2J\xe2\x80\xaestart" + b"\0" * 300000
    handle, request = hold(asking, "(printf '\\033[2J\\342\\200\\256start'; head -c300000 /dev/zero) | " +
                           CURL + "-X POST -T - https://api.test/merges/2")
    assert (request["bytes"], request["sha256"]) == (len(body), hashlib.sha256(body).hexdigest())
    assert "start" in request["preview"] and request["preview"].isprintable()
    assert not {"\x1b", "\u202e"} & set(cordonctl("approvals").stdout)
    cordonctl("approve", request["id"])
    assert output(asking, handle) == "ok 200"
    assert [seen.body for seen in world.requests] == [body]


def test_an_approval_for_the_task_covers_that_rule_and_no_other(world, asking):
    handle, request = hold(asking, f"for n in 1 2; do {CURL} -X PUT -d x https://api.test/lasting/$n; done")
    cordonctl("approve", "--for-task", request["id"])
    assert output(asking, handle) == "ok 200ok 200"

    handle, request = hold(asking, CURL + "-d x https://api.test/merges/3")
    cordonctl("deny", request["id"])
    assert output(asking, handle).endswith(" 403")
    assert [seen.path for seen in world.requests] == ["/lasting/1", "/lasting/2"]


def test_a_connection_is_held_before_the_server_sees_it(world, asking):
    handle, request = hold(asking, CURL + "https://ask.test/")
    assert (request["kind"], request["host"], request["port"]) == ("connection", "ask.test", 443)
    cordonctl("deny", request["id"])
    assert not output(asking, handle).startswith("ok") and world.seen == []

    handle, request = hold(asking, CURL + "https://ask.test/")
    cordonctl("approve", request["id"])
    assert output(asking, handle) == "ok 200"


def test_a_request_that_the_task_gives_up_is_withdrawn(world, asking):
    handle, request = hold(asking, f"exec {CURL} -d x https://api.test/merges/4")
    asking.call("Signal", handle, 9)
    wait_until(lambda: not waiting())
    assert cordonctl("approve", request["id"], check=False).returncode == 125
    assert world.requests == []


def test_no_answer_in_time_means_no(world, asking, create):
    task = create("asking", ApprovalTimeoutSec="2s", Ask=["DELETE https://api.test/**", "ok.test"])
    assert task.sh(CURL + "-X DELETE https://api.test/a").endswith(" 403")
    assert task.sh(CURL + "-d x https://api.test/merges/5").endswith(" 403")
    request = task.record("approval", VERDICT="deny")["CORDON_REQUEST"]
    assert cordonctl("approve", request, check=False).returncode == 125

    # A caller's Ask narrows, and opens nothing.
    assert "no rule" in task.exec("curl", "https://ok.test/").details["blocked"][0]
    assert world.requests == [] and waiting() == []


def test_a_dead_daemon_means_no_and_the_next_one_is_asked_again(world, asking):
    handle, _ = hold(asking, CURL + "-d x https://api.test/merges/6")
    host("systemctl", "kill", "--signal=KILL", "cordond")
    asking.record("http", PATH="/merges/6", VERDICT="deny")
    assert waiting() == [] and output(asking, handle).endswith(" 403")

    handle, request = hold(asking, CURL + "-d x https://api.test/merges/7")
    cordonctl("approve", request["id"])
    assert output(asking, handle) == "ok 200"
    assert [seen.path for seen in world.requests] == ["/merges/7"]


def test_watch_shows_a_request_and_takes_the_answer(world, asking):
    with subprocess.Popen(["timeout", "100", "cordonctl", "approvals", "--watch"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0) as watch:
        try:
            handle, shown = asking.spawn("sh", "-c", CURL + "-d watched https://api.test/merges/8"), b""
            while b"[y]es" not in shown:
                shown += (more := watch.stdout.read(4096))
                assert more, shown
            watch.stdin.write(b"y\n")
            assert output(asking, handle) == "ok 200"
        finally:
            watch.terminate()
    assert all(word.encode() in shown for word in (asking.id, "root", "POST", "https://api.test/merges/8", "watched"))


def test_a_signal_announces_each_request(asking):
    with subprocess.Popen(["timeout", "100", "busctl", "monitor", "--json=short", "--match",
                           "interface=io.cordon1.Manager,member=ApprovalRequested"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as monitor:
        try:
            assert "Monitoring" in monitor.stderr.readline()
            _, request = hold(asking, CURL + "-d x https://api.test/merges/9")
            cordonctl("deny", request["id"])
            name, details = json.loads(monitor.stdout.readline())["payload"]["data"]
        finally:
            monitor.terminate()
    assert (name, details["url"]["data"]) == (request["id"], "https://api.test/merges/9")


def request_approval(task_id, text, **options):
    with contextlib.closing(Manager()) as own:
        task = own.task(task_id)
        return task.send(task.interface, "RequestApproval", "sa{sv}", text, options)[:2]


def test_a_framework_puts_an_action_of_its_own_through_the_queue(manager, shared):
    with ThreadPoolExecutor() as pool:
        for verb, expected in ((["approve"], True), (["deny", "--reason", "too many"], False)):
            answer = pool.submit(request_approval, shared.id, "send 300 mails", TimeoutSec=60)
            request, = wait_until(waiting)
            assert (request["kind"], request["task"], request["text"]) == ("action", shared.id, "send 300 mails")
            cordonctl(*verb, request["id"])
            assert answer.result()[0] == expected
    assert "too many" in answer.result()[1]
    shared.record("approval", REQUEST=request["id"], VERDICT="deny", CALLER="root")

    assert not request_approval(shared.id, "nobody answers", TimeoutSec=1)[0]
    with refused("NoSuchApproval"):
        manager.send(manager.interface, "Approve", "sa{sv}", request["id"], {})
