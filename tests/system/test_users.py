"""Several users on one host: what each sees, whose profiles and secrets they get, and the kill switch."""

import contextlib
import grp
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from bus import G, refused
from harness import PATIENCE, cordonctl, host, records, wait_until
from people import events, later, members, outcome, outlast_standing, recorded, settings
from services import new_value

SMALL = {"ScratchSize": "16M"}


@pytest.fixture
def connect(users):
    """connect("alice") gives a Manager of hers."""
    with contextlib.ExitStack() as stack:
        yield lambda name: stack.enter_context(contextlib.closing(getattr(users, name).connect()))


@pytest.fixture(scope="module")
def pair(users, manager):
    """A task of alice's and one of bob's, under one name, each on its owner's connection."""
    with contextlib.closing(users.alice.connect()) as alice, contextlib.closing(users.bob.connect()) as bob:
        tasks = [theirs.create(Name="twin", Agent=agent, Labels=[f"job={agent}"], **SMALL)
                 for theirs, agent in ((alice, "coder"), (bob, "tester"))]
        yield tasks
        for task in tasks:
            task.stop()


def listed(person, *options):
    return [json.loads(line)["id"] for line in person.cordonctl("list", "--json", *options).stdout.splitlines()]


def test_each_owner_has_names_of_their_own(pair, connect, manager):
    assert [connect(name).call("GetTask", "twin") for name in ("alice", "bob")] == [task.path for task in pair]
    with refused("NameInUse", pair[1].id):
        connect("bob").create(Name="twin")
    with refused("InvalidArgument", "several users", pair[0].id, pair[1].id):
        manager.call("GetTask", "twin")


def test_a_name_that_could_be_an_id_catches_nobody_elses_calls(connect, manager):
    alice = connect("alice")
    task = alice.create(Name="0123456789ab", **SMALL)
    try:
        assert alice.call("GetTask", "0123456789ab") == manager.call("GetTask", task.id) == task.path
        with refused("NoSuchTask", "0123456789ab"):
            manager.call("GetTask", "0123456789ab")
    finally:
        task.stop()


def test_a_filter_reaches_no_further_than_the_callers_role(users, pair):
    alices, bobs = pair
    assert listed(users.alice) == [alices.id] and listed(users.alice, "--owner", "bob") == []
    assert listed(users.auditor, "--owner", "bob", "--agent", "tester", "--label", "job=tester") == [bobs.id]
    assert "access denied" in users.auditor.cordonctl("freeze", "--all", check=False).stderr
    users.alice.cordonctl("freeze", "--all")
    assert [task.get("State") for task in pair] == ["frozen", "running"]
    users.chief.cordonctl("thaw", "--owner", str(users.alice.uid))
    assert alices.record("freeze", CALLER="alice") and alices.record("thaw", CALLER="chief", OWNER="alice")


def test_every_record_says_whose_task_it_is(pair):
    pair[0].exec("getent", "hosts", "no.test")
    pair[0].record("dns")
    seen = records(pair[0].id)
    assert {"cordon-setup", "cordon-keeper", "cordon-gate"} <= {record["SYSLOG_IDENTIFIER"] for record in seen}
    assert {(record["CORDON_OWNER"], record["CORDON_AGENT"], record["CORDON_LABEL"]) for record in seen} == \
        {("alice", "coder", "job=coder")}


def test_the_host_shows_a_user_nothing_that_another_chose(users, pair):
    units = [pair[1].unit, f"cordon-gate-{pair[1].id}.service"]
    shown = host(*users.alice.prefix, "systemctl", "show", *units).stdout
    assert pair[1].id in shown and not any(word in shown for word in ("twin", "tester"))
    for path in "/run/cordon", "/var/lib/cordon", f"/run/cordon/{pair[1].id}":
        with users.alice.acting(), pytest.raises(PermissionError):
            os.listdir(path)


def test_an_exposed_port_is_its_owners_unless_they_share_it(users, pair):
    def visit(person, address):
        with person.acting():
            visitor = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), PATIENCE)
        with visitor:
            return visitor.recv(100)

    server = pair[0].spawn("socat", "-d", "-d", "-lf/dev/stdout", "TCP-LISTEN:8000,fork", "SYSTEM:echo hello")
    pair[0].read_until(server, "listening")
    private, shared = pair[0].call("Expose", 8000), pair[0].call("Expose", 8000, AllUsers=True)
    assert [visit(person, private) for person in (users.alice, users.root, users.bob)] == [b"hello\n", b"hello\n", b""]
    assert visit(users.bob, shared) == b"hello\n"
    pair[0].record("connect", VERDICT="deny", CALLER_UID=users.bob.uid)
    pair[0].call("Signal", server, signal.SIGKILL)


LISTEN = """
import ctypes, sys
bus, message = ctypes.c_void_p(), ctypes.c_void_p()
sd = ctypes.CDLL("libsystemd.so.0")
sd.sd_bus_message_get_member.restype = sd.sd_bus_message_get_path.restype = ctypes.c_char_p
sd.sd_bus_open_system(ctypes.byref(bus))
sd.sd_bus_add_match(bus, None, b"type='signal',path_namespace='/io/cordon1'", None, None)
if sys.argv[1:]:
    sd.sd_bus_call_method(bus, b"io.cordon1", *(word.encode() for word in sys.argv[1:]), b"Subscribe", None, None, b"")
print("ready", flush=True)
while (r := sd.sd_bus_process(bus, ctypes.byref(message))) >= 0:
    if r == 0:
        sd.sd_bus_wait(bus, ctypes.c_uint64(-1))
    elif message and (sd.sd_bus_message_get_path(message) or b"").startswith(b"/io/cordon1"):
        first = ctypes.c_char_p()
        sd.sd_bus_message_read_basic(message, ord("s"), ctypes.byref(first))
        print(*(text.decode() for text in (sd.sd_bus_message_get_member(message), sd.sd_bus_message_get_path(message),
                                           first.value)), flush=True)
"""


@contextlib.contextmanager
def listening(person, path, *subscription):
    """Gives a function that gives the signals heard so far, each with its path and first argument."""
    with path.open("w") as file, subprocess.Popen([*person.prefix, "python3", "-Sc", LISTEN, *subscription],
                                                  stdout=file) as process:
        try:
            yield lambda: path.read_text()
        finally:
            process.kill()


@pytest.mark.each_bus
def test_a_signal_reaches_only_those_who_may_know(users, pair, connect, tmp_path):
    whole = ("/io/cordon1", "io.cordon1.Manager")
    with contextlib.ExitStack() as stack:
        heard = {key: stack.enter_context(listening(getattr(users, key.split()[0]), tmp_path / key, *subscription))
                 for key, subscription in (("alice", whole), ("bob", whole), ("auditor", whole), ("approver", whole),
                                           ("stranger", whole), ("root", ()),
                                           ("bob task", (pair[1].path, "io.cordon1.Task")))}
        wait_until(lambda: all("ready" in text() for text in heard.values()))
        task = connect("bob").create(**SMALL)
        task.call("Freeze")
        task.call("Thaw")
        task.exec("socat", "-u", "/dev/null", "TCP:no.test:80")
        task.call("RequestApproval", "go on?", TimeoutSec="10ms")
        task.call("Stop")
        # Signals keep their order, so whoever has heard of these has heard all that they will of the rest.
        for last in pair:
            last.call("RequestApproval", "the end", TimeoutSec="10ms")
        for key, text in heard.items():
            if key != "stranger":
                wait_until(lambda: f"ApprovalEnded /io/cordon1 {pair[key != 'alice'].id}" in text(), text)

    approvals = {"ApprovalRequested", "ApprovalEnded"}
    everything = approvals | {"TaskNew", "PropertiesChanged", "EgressDenied", "TaskRemoved"}
    kinds = {key: {line.split()[0] for line in text().splitlines() if task.id in line} for key, text in heard.items()}
    assert kinds == {"bob": everything, "auditor": everything, "root": everything, "approver": approvals,
                     "alice": set(), "stranger": set(), "bob task": set()}
    assert heard["stranger"]() == "ready\n" and pair[1].id not in heard["alice"]()


def test_a_profile_says_who_may_use_it(profile, connect):
    def verdicts(text):
        name = profile("[Task]\n" + text)
        # Whoever is let in gets as far as the ceiling.
        return [person for person in ("alice", "bob", "lead", "chief")
                if outcome(connect(person).create, name, MemoryMax="9G") == "AboveCeiling"]

    since = time.time()
    assert verdicts("") == ["alice", "bob", "lead", "chief"]
    assert verdicts("Users=bob\n") == ["bob", "chief"]
    assert verdicts("Groups=team\nUsers=2007\n") == ["alice", "lead", "chief"]
    assert verdicts("[Secret s]\nVariable=S\nHosts=api.test\n") == ["chief"]
    assert "Users=" in recorded("refusal", since, CALLER="alice", RULE="role", METHOD="CreateTask")["MESSAGE"]


def test_only_an_administrator_who_asks_passes_the_ceiling(profile, connect, manager):
    name = profile("[Task]\nAgent=builder\nScratchSize=16M\n")
    wanted = {"MemoryMax": "3G", "Allow": "ok.test"}
    for theirs in manager, connect("chief"), connect("alice"):
        with refused("AboveCeiling"):
            theirs.create(name, **wanted)
    with refused("AccessDenied", "administrator"):
        connect("alice").create(name, **wanted, OverrideCeiling=True)
    for option in "AllowPrivate", "UpstreamProxy", "Users", "SelfApproval":
        with refused("AboveCeiling", "only a profile"):
            connect("chief").create(name, OverrideCeiling=True, **{option: "127.0.0.1"})
    with refused("AboveCeiling", "builder"):
        connect("alice").create(name, Agent="other")

    task = connect("chief").create(name, **wanted, OverrideCeiling=True)
    assert task.get("Limits")["memory_max"] == 3 * G and task.get("Agent") == "builder"
    task.record("start", CEILING="overridden", OWNER="chief", AGENT="builder")
    task.stop()


def test_a_secret_goes_only_where_its_owner_said(users, world, profile, connect):
    alice, bob, mine, profiles = connect("alice"), connect("bob"), new_value(), new_value()
    name = profile("[Task]\nGroups=cordon\nScratchSize=16M\n[Network]\nAllow=api.test\n[Ceiling]\nAllow=*:*\n"
                   "[Secret forge]\nVariable=FORGE\nHosts=api.test *.wild.test\n")
    users.chief.cordonctl("secret", "set", "--for-profiles", "forge", stdin=profiles)
    users.alice.cordonctl("secret", "set", "forge", stdin=mine)
    try:
        assert bob.call("ListSecrets") == []
        for call in lambda: bob.call("RemoveSecret", "forge"), \
                lambda: bob.create(name, Allow="second.test", Secret="forge:MINE:second.test"):
            with refused("NoSuchSecret"):
                call()
        for rule in "evil.wild.test", "api.test:8443", "*", "GET https://evil.wild.test/":
            with refused("AboveCeiling", "the secret forge"):
                alice.create(name, Allow=rule)

        world.requests.clear()
        alice.run("sh", "-c", 'for to in "$FORGE api.test/a" "$MINE second.test/b" "$FORGE second.test/c"; do '
                  'curl -H "Authorization: ${to% *}" "https://${to#* }"; done',
                  profile=name, Allow="second.test", Secret="forge:MINE:second.test")
        assert [[seen.headers["authorization"] for seen in world.saw(path)] for path in ("/a", "/b", "/c")] == \
            [[profiles], [mine], []]
    finally:
        alice.call("RemoveSecret", "forge")
        cordonctl("secret", "remove", "forge")


def test_an_administrators_fork_is_not_given_their_secret_for_a_users_host(users, connect, manager):
    alice = connect("alice")
    for theirs in alice, manager:
        theirs.call("SetSecret", "same", new_value())
    try:
        task = alice.create(Allow="ok.test", Secret="same:TOKEN:ok.test", **SMALL)
        fork = manager.task(manager.task(task.id).send(task.interface, "Fork", "a{sv}", {})[0])
        assert [each.exec("printenv", "TOKEN").status for each in (task, fork)] == [0, 1]
        for each in task, fork:
            each.stop()
    finally:
        for theirs in alice, manager:
            theirs.call("RemoveSecret", "same")


def test_a_profile_can_require_an_approver_who_is_not_the_owner(users, pair, profile, connect):
    lead = connect("lead")
    task = lead.create(profile("[Network]\nSelfApproval=no\n"), **SMALL)
    with subprocess.Popen([*users.approver.prefix, "cordonctl", "approvals", "--watch", "--json"],
                          stdout=subprocess.PIPE) as watcher:
        answer = later(task, "RequestApproval", "sa{sv}", "merge", {})
        request = json.loads(watcher.stdout.readline())["id"]
        # This one it can learn of only by a signal.
        other = later(pair[0], "RequestApproval", "sa{sv}", "push", {})
        alices = json.loads(watcher.stdout.readline())["id"]
        watcher.kill()

    assert [[row[0] for row in connect(name).call("ListApprovals")] for name in ("alice", "bob", "auditor")] == \
        [[alices], [], [request, alices]]
    with refused("AccessDenied", "SelfApproval=no"):
        lead.call("Approve", request)
    with refused("AccessDenied", "cordon-approve"):
        connect("alice").call("Approve", alices)
    lead.call("Approve", alices)
    users.approver.cordonctl("approve", request)
    assert [(result[0], result[2]["decided_by"]) for result in (answer(), other())] == \
        [(True, "approver"), (True, "lead")]
    task.stop()


def test_a_block_refuses_new_tasks_and_those_that_wait(users, pair, connect):
    since, bob = time.time(), connect("bob")
    with settings("[User bob]\nRunningMax=1\n"):
        waiting = later(bob, "CreateTask", "sa{sv}", "", {"WaitForCapacity": True, "Agent": "rogue"})
        bob.ids()
        users.chief.cordonctl("block", "--agent", "rogue", "--reason", 'ran "amok"')
        assert waiting().get_dbus_name() == "io.cordon1.Error.Blocked"
    cordonctl("block", "--owner", str(users.bob.uid))
    try:
        assert [(row["kind"], row["id"], row["by"], row["reason"]) for row in
                map(json.loads, users.auditor.cordonctl("blocks", "--json").stdout.splitlines())] == \
            [("agent", "rogue", "chief", 'ran "amok"'), ("owner", "bob", "root", "")]
        with refused("Blocked", "agent rogue"):
            connect("root").run("true", Agent="rogue")
        with refused("Blocked", "owner bob"):
            bob.create()
        with refused("InvalidArgument", "no user"):
            connect("chief").call("Block", "owner", "bobb")
        assert pair[1].sh("echo alive") == "alive\n"
    finally:
        assert [connect("chief").call("Unblock", *row) for row in (("agent", "rogue"), ("owner", "bob"),
                                                                   ("owner", "bob"))] == [True, True, False]
    assert bob.run("true", Agent="rogue", **SMALL).status == 0
    assert recorded("block", since, AGENT="rogue", CALLER="chief") and recorded("unblock", since, OWNER="bob")
    assert recorded("refusal", since, RULE="block", CALLER="bob", VERDICT="deny")


def test_a_block_outlasts_a_power_cut(across_power_cut, manager):
    across_power_cut(lambda: manager.call("Block", "agent", "forever", Reason="for good"))
    with refused("Blocked"):
        manager.create(Agent="forever")
    assert ("agent", "forever", "root", "for good") in [(*row[:3], row[4]) for row in manager.call("ListBlocks")]
    assert manager.call("Unblock", "agent", "forever")


@pytest.mark.slow
def test_refusals_are_all_counted_and_a_lost_role_is_lost_on_an_open_connection(users, pair, connect):
    since = time.time()
    with members("cordon", "stranger"):
        stranger = connect("stranger")
        assert stranger.ids() == []
    assert outcome(connect("alice").task(pair[1].id).exec, "true") == "NoSuchTask"
    approver = connect("approver")
    assert {outcome(approver.call, "ListSecrets") for _ in range(200)} == {"AccessDenied"}
    outlast_standing()
    assert outcome(stranger.ids) == "AccessDenied"

    def counts():
        return [int(record["CORDON_COUNT"]) for record in events("refusal", since, CALLER="approver")]

    wait_until(lambda: sum(counts()) == 200, counts)
    assert len(counts()) < 20
    assert "CORDON_OWNER_UID" not in recorded("refusal", since, CALLER="alice", TARGET=pair[1].id, METHOD="Exec")


@contextlib.contextmanager
def stopped(unit):
    pid = int(host("systemctl", "show", "-PMainPID", unit).stdout)
    assert pid > 0
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_calls_wait_for_polkit_in_their_order_and_root_does_not_wait(pair, connect, manager):
    alice = connect("alice")
    task = alice.task(pair[0].id)
    with stopped("polkit"):
        # No other connection's answer does for this one.
        later(alice, "ListTasks", "")
        notes = [later(task, "Annotate", "sa{ss}", f"note {n}", {}) for n in range(20)]
        assert manager.task(pair[1].id).sh("echo served") == "served\n"
        assert not records(task.id, "note")
    assert [note() for note in notes] == [()] * 20
    task.record("note", NOTE="note 19")
    assert [record["CORDON_NOTE"] for record in records(task.id, "note")] == [f"note {n}" for n in range(20)]


def test_leave_to_run_is_shared_only_by_connections_that_polkit_cannot_tell_apart(users, pair):
    def hers(name, *prefix):
        return subprocess.Popen([*prefix, *users.alice.prefix, "cordonctl", "exec", pair[0].id, "touch", name])

    def is_served_without_polkit():
        """Not if the answer for the first has just expired."""
        assert hers("first").wait() == 0
        with stopped("polkit"), contextlib.suppress(subprocess.TimeoutExpired):
            return hers("alike").wait(3) == 0

    wait_until(is_served_without_polkit)
    elsewhere = Path("/sys/fs/cgroup/elsewhere")
    elsewhere.mkdir()
    with stopped("polkit"):
        others = [hers("unit", "sh", "-c", f'echo 0 >{elsewhere}/cgroup.procs; exec "$@"', "sh"),
                  subprocess.Popen([*users.alice.prefix[:-1], f"--groups={grp.getgrnam('cordon').gr_gid}", "cordonctl",
                                    "exec", pair[0].id, "touch", "groups"])]
        with pytest.raises(subprocess.TimeoutExpired):
            others[0].wait(2)
        assert others[1].poll() is None
    assert [other.wait() for other in others] == [0, 0]
    elsewhere.rmdir()


@pytest.mark.slow
def test_a_user_database_that_hangs_holds_up_only_those_who_need_it(pair, connect, manager):
    pid = host("systemctl", "show", "-PMainPID", "cordond").stdout.strip()
    inside = ["nsenter", "-m", "-t", pid]
    os.mkfifo("/run/passwd")
    host(*inside, "mount", "--bind", "/run/passwd", "/etc/passwd")
    try:
        outlast_standing()
        hers = later(connect("alice"), "ListTasks", "")
        assert manager.task(pair[1].id).sh("echo served") == "served\n"
        assert "(NSS) does not answer" in hers().get_dbus_message()
    finally:
        os.close(os.open("/run/passwd", os.O_RDWR))
        host(*inside, "umount", "-l", "/etc/passwd")
        os.unlink("/run/passwd")
    assert connect("alice").ids() == [pair[0].id]


@pytest.mark.slow
def test_a_cordond_that_is_leaving_broadcasts_to_no_user_and_a_user_starts_the_next(users, pair, connect, tmp_path):
    with listening(users.alice, tmp_path / "alice") as alices, listening(users.root, tmp_path / "root") as roots:
        wait_until(lambda: "ready" in alices() and "ready" in roots())
        bob = connect("bob").task(pair[1].id)
        # cordond gives up its name at once, and stays for the answer. The refusal comes in between.
        answer = later(bob, "Exec", "asa{sv}", ["sh", "-c", "sleep 1.5; socat -u /dev/null TCP:no.test:80"], {})
        bob.get("State")
        host("systemctl", "stop", "cordond")
        answer()
        assert connect("alice").ids() == [pair[0].id]
        assert "EgressDenied" in roots() and alices() == "ready\n"


def test_without_polkit_only_root_is_served_and_the_rest_hear_why(connect):
    activation = Path("/usr/share/dbus-1/system-services/org.freedesktop.PolicyKit1.service")
    activation.rename("/root/polkit.service")
    try:
        host("systemctl", "stop", "polkit")
        host("systemctl", "reload", "dbus")
        with refused("AccessDenied", "polkit does not answer"):
            connect("alice").ids()
        assert outcome(connect("root").ids) == "ok"
    finally:
        Path("/root/polkit.service").rename(activation)
        host("systemctl", "reload", "dbus")
    assert outcome(connect("alice").ids) == "ok"


@pytest.mark.slow
def test_cordonctl_works_for_a_user(users, pair):
    alice, home = users.alice, Path("/tmp/alice")
    host(*alice.prefix, "sh", "-c", "mkdir -p /tmp/alice/in && echo data >/tmp/alice/in/f")
    assert alice.cordonctl("run", "--disk", "16M", "--copy-in", home / "in", "--copy-out", f"g:{home}/g", "--", "sh",
                           "-c", "cat f - | tee g", stdin="more\n").stdout == "data\nmore\n"
    alice.cordonctl("cp", home / "g", "twin:g")
    assert alice.cordonctl("exec", "twin", "--", "cat", "g").stdout == "data\nmore\n"
    assert json.loads(alice.cordonctl("status", "--json", "twin").stdout)["owner"] == "alice"
    assert "default" in alice.cordonctl("profile", "list").stdout
    assert "cat g" in alice.cordonctl("audit", "twin").stdout
    assert "FAIL" not in alice.cordonctl("doctor").stdout
    assert "cordon-approve" in users.stranger.cordonctl("doctor", check=False).stdout
