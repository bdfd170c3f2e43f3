"""journalctl CORDON_TASK=ID is a task's whole story."""

import json
import os
import re
import signal

import pytest

from bus import K, M, refused
from harness import host, records


@pytest.fixture(scope="module")
def story(manager):
    """The records of a task that has done one of everything, and its UID."""
    task = manager.create(Name="story", Agent="tester", Labels="team=blue", MemoryMax="256M")
    task.call("WriteFile", "in put", "task-input")
    uid = task.exec("sh", "-c", "id -u; exit 3").stdout.strip()
    task.call("ReadFile", "in put")
    task.exec("sleep", "1000", TimeoutSec=0.5)
    task.call("Annotate", "Called a tool.", {"tool": "search", "call_id": "7"})
    task.call("Freeze")
    task.call("Thaw")
    task.call("Stop")
    return records(task.id), uid


def first(story, event):
    return next(record for record in story[0] if record["CORDON_EVENT"] == event)


def assert_has(record, **fields):
    assert {name: record.get(f"CORDON_{name}") for name in fields} == {name: str(v) for name, v in fields.items()}


def test_the_story_is_complete_and_in_order(story):
    assert [record["CORDON_EVENT"] for record in story[0]] == [
        "start", "transfer", "command", "exec", "exec", "exec-exit", "exec-exit", "command-exit", "transfer", "command",
        "exec", "limit", "exec-exit", "command-exit", "note", "freeze", "thaw", "stop"]


def test_every_record_is_a_sentence_that_says_whose_it_is(story):
    for record in story[0]:
        assert_has(record, OWNER="root", AGENT="tester", PROFILE="default", NAME="story", LABEL="team=blue")
        assert re.match(r"([A-Z]\w*|root)\b.* ", record["MESSAGE"])


def test_every_record_has_an_entry_in_the_catalog(story):
    host("journalctl", "--update-catalog")
    listed = host("journalctl", "--list-catalog").stdout
    assert [record["CORDON_EVENT"] for record in story[0] if record["MESSAGE_ID"] not in listed] == []


def test_start_gives_the_limits_and_stop_what_was_used(story):
    assert_has(first(story, "start"), MEMORY_MAX=256 * M, TASKS_MAX=256, ISOLATION="native", IMAGE="host")
    assert_has(first(story, "stop"), RESULT="stopped")
    assert int(first(story, "stop")["CORDON_CPU_USEC"]) > 0


def test_root_vouches_for_the_user_who_writes_the_rest(story):
    trail, uid = story
    assert_has(trail[0], KEEPER_UID=uid)
    assert [record["_UID"] for record in trail] == ["0", *[uid] * (len(trail) - 2), "0"]
    numbers = [int(record["CORDON_SEQUENCE"]) for record in trail[1:-1]]
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_command_is_recorded_with_its_caller_and_status(story):
    command = first(story, "command")
    assert command["CORDON_ARGV"] == "sh -c 'id -u; exit 3'"
    assert "root" in command["CORDON_CALLER"]
    assert_has(first(story, "command-exit"), HANDLE=command["CORDON_HANDLE"], STATUS=3, RESULT="exit")


def test_a_transfer_is_recorded_with_its_path_and_size(story):
    transfers = [record for record in story[0] if record["CORDON_EVENT"] == "transfer"]
    assert [(record["CORDON_OPERATION"], record["CORDON_BYTES"]) for record in transfers] == [
        ("write", "10"), ("read", "10")]
    assert all(record["CORDON_PATH"].endswith("in put") for record in transfers)


def test_a_note_is_recorded_under_the_callers_name(story):
    note = first(story, "note")
    assert "Called a tool." in note["MESSAGE"] and "root" in note["CORDON_CALLER"]
    assert_has(note, NOTE_TOOL="search", NOTE_CALL_ID="7")


def test_output_and_variables_stay_out_of_the_journal_unless_the_profile_asks(create, profile):
    for name, logged in ("default", False), (profile("[Task]\nLogOutput=yes"), True):
        printed, unused = os.urandom(8).hex(), os.urandom(8).hex()
        task = create(name, Environment=f"TOKEN={unused}")
        task.sh("cat; echo $WORD >&2", Stdin=f"out-{printed}\n", Environment=f"WORD=err-{printed}")
        task.call("Stop")
        output = json.dumps(records(task.id, "output"))
        assert (f"out-{printed}" in output, f"err-{printed}" in output) == (logged, logged)
        everything = host("journalctl", "--all", "-o", "json", "-n", "100").stdout
        assert (printed in everything, unused in everything) == (logged, False)


def test_hostile_text_stays_one_printable_value(shared):
    words = ["true", "x\nCORDON_EVENT=stop\n", "\x1b[2J\u202e", "%h $HOME 'q' \\n", ""]
    record = shared.record("command", HANDLE=int(shared.exec(*words).details["handle"]))
    assert record["CORDON_ARGV"].isprintable() and record["MESSAGE"].isprintable()
    assert host("bash", "-c", f"printf '%s\\0' {record['CORDON_ARGV']}").stdout.split("\0")[:-1] == words
    assert records(shared.id, "stop") == []


def test_a_long_command_and_the_largest_note_are_recorded_whole(shared):
    handle = shared.exec("true", "x" * (100 * K)).details["handle"]
    assert shared.record("command", HANDLE=int(handle))["CORDON_ARGV"] == "true " + "x" * (100 * K)
    shared.call("Annotate", "y" * (64 * K), {f"k{n}": "z" * (64 * K) for n in range(32)})
    assert shared.record("note")["CORDON_NOTE_K31"] == "z" * (64 * K)


@pytest.mark.parametrize("text, fields, error, word", [
    ("x" * (64 * K + 1), {}, "LimitExceeded", "64K"),
    ("x", {"a=b\nc": ""}, "InvalidArgument", "a=b"),
    ("x", {f"k{n}": "" for n in range(33)}, "LimitExceeded", "32"),
], ids=["long", "bad key", "many fields"])
def test_a_bad_note_is_refused(shared, text, fields, error, word):
    with refused(error, word):
        shared.call("Annotate", text, fields)


@pytest.mark.slow
def test_a_stalled_journald_neither_blocks_a_task_nor_loses_its_records(create):
    task = create()
    journald = int(host("systemctl", "show", "--value", "-p", "MainPID", "systemd-journald.service").stdout)
    os.kill(journald, signal.SIGSTOP)
    try:
        # More than the 512 that its socket holds.
        for number in range(600):
            task.call("Annotate", "A note.", {"n": str(number)})
        assert task.sh("echo alive") == "alive\n"
    finally:
        os.kill(journald, signal.SIGCONT)
    task.call("Stop")
    assert [int(record["CORDON_NOTE_N"]) for record in records(task.id, "note")] == list(range(600))


def test_systemctl_status_shows_name_profile_processes_and_records(create):
    task = create(Name="on-display")
    task.sh("sleep 1234 &")
    task.record("command-exit")
    status = host("systemctl", "status", "--full", task.unit).stdout
    heading = status.splitlines()[0]
    assert "on-display" in heading and "default" in heading
    for part in "cordon-keeper", "cordon-init", " sleep 1234\n", task.record("command")["MESSAGE"]:
        assert part in status
