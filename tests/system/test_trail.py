"""audit, report and replay tell what a task did, and believe only cordon."""

import base64
import hashlib
import html.parser
import json
import re
import shutil
from pathlib import Path

import pytest

from bus import K
from harness import cordonctl, host, records, sync_journal, wait_until
from services import running
from trails import journal_files, objects, on_terminal, write_record

PROFILE = """[Task]
Record=yes
RecordCommandSizeMax=128K
[Network]
Allow=api.test ok.test
Ask=POST https://api.test/merges/**
[Secret api]
Variable=TOKEN
Hosts=api.test
"""
HOSTILE = "<script>alert(1)<\\script>\x1b[2J\u202e"
WORK = """mkdir -p src/deep; for n in $(seq 40); do : >src/deep/f$n; done; for n in 1 2 3; do /bin/true; done; : >"$1"
curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/auth; curl -s no.test; curl -s no.test; exit 3"""
LOOKALIKE = "MESSAGE=Blocked forged.test\nCORDON_EVENT=connect\nCORDON_VERDICT=deny\n#9 forged $ true\n"


@pytest.fixture(scope="module")
def incident(manager, value):
    """A task that has done one of everything and is gone, while others wrote records in its name."""
    with running(manager, "incident", PROFILE, Name="incident", Agent="tester", Labels="team=blue") as task:
        assert task.exec("sh", "-c", WORK, "sh", HOSTILE).status == 3
        held = task.spawn("curl", "-sS", "-d", "x", "https://api.test/merges/1")
        cordonctl("approve", wait_until(lambda: objects("approvals"))[0]["id"])
        task.call("Wait", held, WaitSec=60)
        task.exec("sleep", "100", TimeoutSec=0.3)
        task.exec("sh", "-c", r"cat; printf '\033[2J\377\0a\r\n'; sleep 1; printf late >&2", Stdin=LOOKALIKE)
        task.exec("seq", "30000")

        start = task.record("start")
        users = [start["CORDON_KEEPER_UID"], start["CORDON_GATE_UID"], 65534]
        denial = ["CORDON_VERDICT=deny", "CORDON_HOST=forged.test", "CORDON_SEQUENCE=99999"]
        for uid in users:
            write_record(uid, task.id, "connect", "forged denial", *denial)
        write_record(users[0], task.id, "stop", "forged stop")
        write_record(65534, task.id, "start", "forged start", "CORDON_KEEPER_UID=65534")
        write_record(0, task.id, "connect", "forged through a set-user-ID program", *denial, gid=65534)
        write_record(0, task.id, "note", "Root may write.")
    write_record(users[0], task.id, "connect", "forged by the next holder of the UID", *denial)
    write_record(65534, "aaaaaaaaaaaa", "start", "forged task", "CORDON_NAME=incident", "CORDON_OWNER_UID=0")
    write_record(65534, "", "refusal", "forged refusal", *denial)

    task.story = objects("audit", "incident")
    task.report, = objects("report", "incident")
    return task


def test_forged_records_are_in_the_journal_and_not_in_the_trail(incident):
    assert sum(record["MESSAGE"].startswith("forged") for record in records(incident.id)) == 7
    assert {record["id"] for record in incident.story} == {incident.id}
    assert [record["event"] for record in incident.story if record["event"] in ("start", "stop", "gap")] == [
        "start", "stop"]
    assert "forged" not in json.dumps([[record | {"text": ""} for record in incident.story], incident.report])
    everything = cordonctl("audit", "--since", f"@{incident.story[0]['time_usec']}us").stdout
    assert "Root may write." in everything and "forged" not in everything


def test_the_trail_has_every_genuine_record(incident):
    genuine = [record["MESSAGE"] for record in records(incident.id) if not record["MESSAGE"].startswith("forged")]
    assert sorted(record["message"] for record in incident.story) == sorted(genuine)


@pytest.mark.parametrize("options, wanted", [
    (["--denied"], lambda record: record.get("verdict") == "deny" and record["priority"] != "6"),
    (["--event", "command,limit", "--event=http"], lambda record: record["event"] in ("command", "limit", "http")),
    (["--command", "3"], lambda record: record.get("handle") == "3"),
    (["--host", "API.test"], lambda record: record.get("host") == "api.test"),
], ids=["denied", "event", "command", "host"])
def test_a_filter_leaves_just_what_it_names(incident, options, wanted):
    assert objects("audit", incident.id, *options) == [record for record in incident.story if wanted(record)] != []


def test_a_span_of_time_includes_both_ends(incident):
    first, last = (record["time_usec"] for record in incident.story if record["event"] in ("limit", "note"))
    assert objects("audit", incident.id, "--since", f"@{first}us", "--until", f"@{last}us") == [
        record for record in incident.story if first <= record["time_usec"] <= last]


@pytest.mark.slow
def test_tasks_are_found_by_agent_owner_and_label(incident):
    def found(*options):
        return incident.id in {record["id"] for record in objects("audit", "--event", "stop", *options)}

    assert found("--agent", "tester", "--owner", "0", "--label", "team=blue")
    assert not found("--agent", "other") and not found("--owner", "nobody") and not found("--label", "team=red")


def test_a_terminal_gets_colour_unless_told_not_to_and_never_a_tasks_escapes(incident):
    coloured = on_terminal("cordonctl", "audit", incident.id)
    assert re.search(r"\x1b\[1;31mBlocked no\.test", coloured) and r"\x1b[2J" in coloured
    plain = on_terminal("env", "NO_COLOR=1", "cordonctl", "audit", incident.id)
    assert plain == re.sub(r"\x1b\[[0-9;]*m", "", coloured) and plain.replace("\r\n", "").isprintable()


def test_the_report_sums_the_task_up(incident):
    report = incident.report
    assert (report["result"], report["memory_max"], report["usage"]["commands"]) == ("stopped", 1 << 30, 5)
    assert [(item["host"], item["count"], item["programs"]) for item in report["denials"]
            if item["event"] == "connect"] == [("no.test", 2, ["curl"])]
    assert [item["limit"] for item in report["limit_hits"]] == ["TimeoutSec"] and report["losses"] == []
    assert [command["status"] for command in report["commands"]] == [3, 0, 124, 0, 0]
    assert {node["program"]: node["count"] for node in report["commands"][0]["children"]} == {
        "mkdir": 1, "seq": 1, "true": 3, "curl": 3}
    assert {f"/workspace/src/deep/f{n}" for n in range(1, 41)} < {item["path"] for item in report["files"]}

    contact, = report["hosts"]
    sent = sum(int(record.get("bytes_sent", 0)) for record in incident.story)
    assert (contact["host"], contact["requests"], contact["bytes_sent"]) == ("api.test", 2, sent) and sent > 0
    assert [(item["secret"], item["uses"], item["hosts"]) for item in report["secrets"]] == [("api", 1, ["api.test"])]
    assert [(item["path"], item["result"], item["caller"]) for item in report["approvals"]] == [
        ("/merges/1", "approved", "root")]


def test_the_report_is_one_screen_with_denials_first(incident):
    lines = on_terminal("env", "NO_COLOR=1", "cordonctl", "report", "incident", columns=100).splitlines()
    assert len(lines) <= 50 and max(map(len, lines)) <= 100 and "".join(lines).isprintable()
    assert [line.partition(":")[0] for line in lines[1:] if line[:1].isupper()][:4] == [
        "Denied", "Limits hit", "Resources", "Programs"]
    for part in "no.test:80", "/workspace/src/", "<script>", "api.test:443", "approved by root":
        assert part in "\n".join(lines)


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_needs_nothing_else_and_shows_a_hostile_name_as_text(incident, tmp_path):
    cordonctl("report", incident.id, "--html", tmp_path / "page.html")
    source = (tmp_path / "page.html").read_text()
    page = Page(source)
    assert r"/workspace/<script>alert(1)<\script>\x1b[2J\xe2\x80\xae" in page.text
    assert {"svg", "table"} <= {tag for tag, _ in page.tags} and "script" not in {tag for tag, _ in page.tags}

    targets = {"#" + attributes["id"] for _, attributes in page.tags if "id" in attributes}
    assert {link for _, attributes in page.tags for link in map(attributes.get, ("href", "src")) if link} <= targets
    digest = base64.b64encode(hashlib.sha256(re.search("<style>(.*)</style>", source, re.S)[1].encode()).digest())
    assert f"default-src 'none'; style-src 'sha256-{digest.decode()}';" in source


def test_replay_gives_the_bytes_and_their_timing(incident):
    raw = cordonctl("replay", incident.id, "--command", "4", "--raw", text=False)
    assert (raw.stdout, raw.stderr) == (LOOKALIKE.encode() + b"\x1b[2J\xff\0a\r\n", b"late")
    *_, before, late, end = objects("replay", incident.id, "--command", "4")
    assert (late["stream"], base64.b64decode(late["base64"]), end["kind"]) == ("stderr", b"late", "exit")
    assert late["elapsed_usec"] >= 1_000_000 and late["elapsed_usec"] > before["elapsed_usec"]


def test_replay_is_safe_for_a_terminal_by_default(incident):
    assert cordonctl("replay", incident.id, "--command", "4").stdout.splitlines()[1:-1] == [
        *("| " + line for line in LOOKALIKE.splitlines()), r"| \x1b[2J\xff\x00a", "! late"]


def test_a_recording_is_cut_at_its_bound_and_says_so(incident):
    whole = "".join(f"{n}\n" for n in range(1, 30001))
    raw = cordonctl("replay", incident.id, "--command", "5", "--raw")
    assert raw.stdout == whole[:128 * K]
    assert "RecordCommandSizeMax=" in raw.stderr and f" {len(whole) - 128 * K} more bytes" in raw.stderr


@pytest.mark.slow
def test_a_burst_that_outruns_journald_is_recorded_whole_also_if_the_task_stops_at_once(create, profile):
    task = create(profile("[Task]\nRecord=yes\n"))
    digest = task.exec("sh", "-c", "head -c 7M /dev/urandom >f; sha256sum <f; cat f >&2").stdout
    task.call("Stop")
    assert hashlib.sha256(cordonctl("replay", task.id, "--raw", text=False).stderr).hexdigest() == digest.split()[0]


def test_a_tasks_recordings_share_one_bound_that_no_option_changes(create, profile):
    name = profile("[Task]\nRecord=yes\nRecordSizeMax=64K\n")
    for option in "Record=no", "RecordSizeMax=1K":
        assert cordonctl("start", "--profile", name, "--option", option, check=False).returncode == 125
    task = create(name)
    assert [len(task.sh("yes | head -c 40000")) for _ in range(3)] == [40000] * 3
    raw = cordonctl("replay", task.id, "--raw", text=False)
    assert 60 * K < len(raw.stdout) <= 64 * K and raw.stderr.count(b"cut here by RecordSizeMax=") == 2


def test_a_live_task_has_a_report_and_without_record_no_replay(shared):
    shared.sh("echo unseen")
    report, = objects("report", shared.id)
    assert (report["state"], report["usage"]["commands"]) == ("running", 1)
    result = cordonctl("replay", shared.id, check=False)
    assert result.returncode == 125 and "Record=yes" in result.stderr


def test_a_copy_of_the_journal_is_read_and_a_missing_file_shows_as_a_gap(create, tmp_path):
    host("journalctl", "--rotate")
    task, files = create(), []
    for count in 1, 3, 1:
        for _ in range(count):
            task.call("Annotate", "A note.", {})
        if len(files) == 2:
            task.call("Stop")
        sync_journal()
        files.append(shutil.copy(next(path for path in journal_files() if path.name == "system.journal"),
                                 tmp_path / f"{len(files)}.journal"))
        host("journalctl", "--rotate")
    there = task.id, "--directory", tmp_path

    def events():
        return [record.get("count") or record["event"] for record in objects("audit", *there)]

    assert events() == ["start", *["note"] * 5, "stop"]
    files[1].unlink()
    assert events() == ["start", "note", "3", "note", "stop"]
    assert "3 records of the task's keeper" in cordonctl("audit", *there, "--denied").stderr
    files[0].unlink()
    assert events() == ["4", "note", "stop"]
    assert "first records.\n  4 records of the keeper missing" in cordonctl("report", *there).stdout


def test_the_alert_recipe_runs_a_program_for_blocked_egress(shared):
    program = Path("/etc/cordon/alert")
    program.write_text("#!/bin/sh\nexec logger -t egress-alert --size 8192\n")
    program.chmod(0o755)
    unit = Path(shutil.copy("/usr/share/doc/cordon/examples/cordon-alert.service", "/run/systemd/system"))

    def alerts():
        shared.exec("bash", "-c", ": </dev/tcp/no.test/81")
        return host("journalctl", "-o", "cat", "-t", "egress-alert").stdout.splitlines()

    try:
        host("systemctl", "start", unit.name)
        alert = json.loads(wait_until(alerts, lambda: host("journalctl", "-u", unit.name).stdout, seconds=30)[0])
        assert (alert["id"], alert["host"], alert["port"], alert["verdict"]) == (shared.id, "no.test", "81", "deny")
    finally:
        host("systemctl", "stop", unit.name)
        unit.unlink()
        program.unlink()
