"""Owners read their own tasks' records through cordond, and auditors everybody's. And metrics, and top."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bus import K, refused
from harness import PATIENCE, cordonctl, host, wait_until
from people import later
from trails import journal_files, objects, on_terminal, write_record

BLOCKED = ": </dev/tcp/no.test/81"


def read_audit(manager, task, **options):
    text, details = manager.send(manager.interface, "ReadAudit", "sa{sv}", task, options)
    return [json.loads(line) for line in text.splitlines()], details["truncated"]


@pytest.fixture(scope="module")
def past(users):
    """The IDs of two tasks named "job", first Alice's and then Bob's, that are gone."""
    profile = Path("/etc/cordon/profiles/recorded.conf")
    profile.parent.mkdir(parents=True, exist_ok=True)
    profile.write_text("[Task]\nRecord=yes\n")
    ids = []
    for person in users.alice, users.bob:
        manager = person.connect()
        ids.append(str(manager.run("bash", "-c", f"echo from {person.name}; {BLOCKED}", profile="recorded",
                                   Name="job").details["task"]))
        wait_until(lambda: not manager.ids())
        manager.close()
    profile.unlink()
    return ids


def test_an_owner_who_cannot_read_the_journal_gets_what_root_gets(users, past):
    assert host(*users.alice.prefix, "journalctl", "-q", f"CORDON_TASK={past[0]}", check=False).stdout == ""
    for verb in "audit", "replay", "status":
        assert objects(verb, "job", run=users.alice.cordonctl) == objects(verb, past[0]) != []


def test_to_another_user_the_task_never_was(users, past):
    bob = users.bob.connect()
    with refused("NoSuchTask", past[0]):
        read_audit(bob, past[0])
    everything, _ = read_audit(bob, "")
    assert past[1] in {record["id"] for record in everything} and {record["owner"] for record in everything} == {"bob"}
    with refused("AccessDenied"):
        read_audit(users.stranger.connect(), past[0])


def test_an_auditor_gets_everybodys_records_and_the_refusals_that_belong_to_no_task(users, past):
    assert users.stranger.cordonctl("list", check=False).returncode == 125
    denials = objects("audit", "--denied", "--since", "10min", run=users.auditor.cordonctl)
    assert {*past} <= {record["id"] for record in denials}
    assert ("", "stranger") in {(r["id"], r.get("caller")) for r in denials if r["event"] == "refusal"}


def test_busctl_alone_reads_a_trail(users, past):
    answer = host(*users.alice.prefix, "busctl", "--json=short", "call", "io.cordon1", "/io/cordon1",
                  "io.cordon1.Manager", "ReadAudit", "sa{sv}", "job", 1, "Events", "as", 2, "start", "stop")
    assert [json.loads(line)["event"] for line in json.loads(answer.stdout)["data"][0].splitlines()] == [
        "start", "stop"]


def test_a_bad_option_is_named(manager):
    with refused("InvalidArgument", "option Events", '"connect"'):
        read_audit(manager, "", Events="conect")
    with refused("LimitExceeded", "64K"):
        read_audit(manager, "", Host="x" * (65 * K))


@pytest.mark.slow
def test_a_trail_over_the_bound_comes_in_parts(manager, shared):
    for number in range(3):
        shared.call("Annotate", str(number), {f"k{n}": "z" * (64 * K) for n in range(24)})
    first, more = read_audit(manager, shared.id, Events="note")
    rest, yet_more = read_audit(manager, shared.id, Events="note", Offset=len(first))
    assert (more, yet_more, [record["note"] for record in first + rest]) == (True, False, ["0", "1", "2"])


def readers():
    listing = host("ps", "-o", "pid=,uid=", "-C", "cordon-reader", check=False).stdout
    return [line.split() for line in listing.splitlines()]


@pytest.mark.slow
def test_an_owner_follows_a_task_through_an_unprivileged_reader_across_a_restart(users):
    task_id = users.alice.cordonctl("start").stdout.strip()
    argv = [*users.alice.prefix, "cordonctl", "audit", task_id, "--follow", "--json", "--event", "start,note,stop"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as killed:
        assert json.loads(killed.stdout.readline())["event"] == "start"
        (pid, uid), = readers()
        status = Path(f"/proc/{pid}/status").read_text()
        assert int(uid) >= 61184 and "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status
        os.kill(int(pid), 9)
        assert killed.wait(PATIENCE) == 125 and "breaks off" in killed.stderr.read()

    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as follower:
        assert json.loads(follower.stdout.readline())["event"] == "start"
        host("systemctl", "restart", "cordond")
        cordonctl("stop", task_id)
        assert follower.wait(PATIENCE) == 0
        assert [json.loads(line)["event"] for line in follower.stdout] == ["stop"]


@pytest.mark.slow
def test_a_user_has_sixteen_readers_and_they_go_with_their_descriptors(users, past):
    alice = users.alice.connect()
    answers = [later(alice, "OpenAudit", "sa{sv}", "", {"Follow": True}) for _ in range(16)]
    pipes = [answer()[0].take() for answer in answers]
    with refused("Busy", "16"):
        read_audit(alice, "job")
    assert read_audit(users.bob.connect(), "job")[0]

    del answers
    for pipe in pipes:
        os.close(pipe)
    wait_until(lambda: not readers(), readers)
    assert read_audit(alice, "job")[0]


def metrics(run=cordonctl):
    text = run("metrics").stdout
    return {series: float(value) for series, value in re.findall(r"^([^#].*) (\S+)$", text, re.M)}


def test_metrics_count_what_happened_and_never_fall(create, profile, tmp_path):
    name = profile("[Task]\n")
    task = create(name)
    task.exec("bash", "-c", f"{BLOCKED}; {BLOCKED}")
    task.exec("sleep", "100", TimeoutSec=0.2)
    write_record(65534, task.id, "connect", "forged", "CORDON_VERDICT=deny", f"CORDON_PROFILE={name}",
                 "CORDON_OWNER=root")
    write_record(0, task.id, "lost", "7 records were lost.", "CORDON_COUNT=7", f"CORDON_PROFILE={name}",
                 "CORDON_OWNER=root")

    labels = f'owner="root",profile="{name}"'
    first = metrics()
    expected = {f"cordon_tasks_started_total{{{labels}}}": 1, f'cordon_denials_total{{{labels},event="connect"}}': 2,
                f'cordon_limit_hits_total{{{labels},limit="TimeoutSec"}}': 1,
                f"cordon_lost_records_total{{{labels}}}": 7,
                f'cordon_task_start_seconds_bucket{{{labels},le="+Inf"}}': 1}
    assert expected.items() <= first.items() and first['cordon_tasks{state="running"}'] >= 1
    assert first[f"cordon_task_start_seconds_sum{{{labels}}}"] > 0

    # As if the journal had been vacuumed, start record and all.
    host("journalctl", "--rotate")
    archived = [path for path in journal_files() if "@" in path.name]
    for path in archived:
        path.rename(path.with_suffix(".away"))
    try:
        host("systemctl", "restart", "cordond")
        task.exec("bash", "-c", BLOCKED)
        task.call("Stop")
        second = metrics()
    finally:
        for path in archived:
            path.with_suffix(".away").rename(path)
    assert all(second[series] >= value for series, value in first.items() if not series.startswith("cordon_tasks{"))
    expected |= {f'cordon_denials_total{{{labels},event="connect"}}': 3,
                 f'cordon_tasks_ended_total{{{labels},result="stopped"}}': 1}
    assert expected.items() <= second.items()


def test_the_metrics_recipe_writes_what_promtool_accepts(past):
    unit = Path(shutil.copy("/usr/share/doc/cordon/examples/cordon-metrics.service", "/run/systemd/system"))
    try:
        host("systemctl", "start", unit.name)
    finally:
        unit.unlink()
    text = Path("/var/lib/prometheus/node-exporter/cordon.prom").read_text()
    assert 'cordon_task_start_seconds_count{owner="alice",profile="recorded"} 1\n' in text
    assert host("promtool", "check", "metrics", stdin=text).stderr == ""


def test_an_owner_gets_only_their_own_metrics(users, past, shared):
    own = metrics(users.alice.cordonctl)
    assert {owner for series in own for owner in re.findall('owner="(.*?)"', series)} == {"alice"}
    assert own['cordon_tasks{state="running"}'] == 0


def test_top_shows_what_tasks_use_and_on_a_terminal_the_latest_denials(shared):
    busy = shared.spawn("bash", "-c", f"{BLOCKED}; while :; do :; done")
    shared.record("connect")
    row, = objects("top", "--owner", "root")
    assert row["id"] == shared.id and row["cpu_percent"] > 0 and row["usage"]["tasks_current"] == 1

    frame = cordonctl("top").stdout
    assert re.search(rf"^{shared.id} +- +root +running +\d+% +\S+/1G +1/256 ", frame, re.M) and "\x1b" not in frame
    live = on_terminal("cordonctl", "top", columns=80, quit_after=f"{shared.id} Blocked no.test:81")
    assert "\x1b[H" in live and "1 running" in live
    shared.call("Signal", busy, 9)
