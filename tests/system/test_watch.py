"""What happens inside a command is in the trail: programs, files, refused calls, and who connected."""

import contextlib
import json

import pytest

from bus import K, refused
from harness import cordonctl, host
from internet import Internet
from watching import WATCHER, changes, install_deeds, main_pid, seen, trail


@pytest.fixture(scope="module")
def world():
    with contextlib.closing(Internet()) as internet:
        yield internet


@pytest.fixture(scope="module")
def watched(manager, probe, world):
    install_deeds()
    task = manager.create(Allow="ok.test")
    yield task
    task.stop()
    assert trail(task, "lost") == []


def program(found, name):
    """The exec record whose first argument that is, and its process's exec-exit."""
    start, = [record for record in found["exec"] if record["ARGV"].split()[0] == name]
    end, = [record for record in found["exec-exit"] if record["PROCESS"] == start["PROCESS"]]
    return start, end


def test_a_program_is_recorded_with_its_arguments_directory_parent_and_status(watched):
    found = seen(watched, "sh", "-c",
                 "cd /tmp; echo $$ >pid; (deeds exit 3 'a b' '' \"$(printf '\\033[2J')\"); kill $$")
    (shell, shell_end), (child, child_end) = program(found, "sh"), program(found, "deeds")
    assert (shell["DIRECTORY"], shell["PID"]) == ("/workspace", watched.sh("cat /tmp/pid")[:-1])
    assert "PARENT" not in shell
    assert (child["PATH"], child["DIRECTORY"], child["PARENT"]) == ("/usr/local/bin/deeds", "/tmp", shell["PROCESS"])
    assert child["ARGV"].isprintable() and "TRUNCATED" not in child
    assert host("bash", "-c", f"printf '%s\\0' {child['ARGV']}").stdout == "deeds\0exit\0003\0a b\0\0\x1b[2J\0"
    assert (child_end["STATUS"], shell_end["STATUS"], shell_end["SIGNAL"]) == ("3", "143", "15")
    assert (len(found["exec"]), len(found["exec-exit"])) == (2, 2)


def test_a_double_fork_keeps_its_ancestry(watched):
    handle = int(watched.exec("deeds", "double-fork").details["handle"])
    end = watched.record("exec-exit", HANDLE=handle, STATUS=5)
    first, orphan = trail(watched, "exec", HANDLE=handle)
    assert (orphan["ARGV"], orphan["PARENT"]) == ("orphan exit 5", first["PROCESS"])
    assert end["CORDON_PROCESS"] == orphan["PROCESS"] != first["PROCESS"]


def test_a_program_run_from_memory_is_recorded(watched):
    found = seen(watched, "deeds", "memfd")
    ghost, _ = program(found, "ghost")
    assert (ghost["EXECUTABLE"], ghost["PROCESS"]) == ("/memfd:hidden", found["exec"][0]["PROCESS"])
    assert changes(found) == []


def test_a_script_is_recorded_with_its_interpreter(watched):
    watched.sh("printf '#!/bin/sh -e\\nexit 4' >script; chmod +x script")
    start, end = program(seen(watched, "./script", "word"), "/bin/sh")
    assert (start["PATH"], start["EXECUTABLE"], start["ARGV"], end["STATUS"]) == (
        "./script", "/usr/bin/dash", "/bin/sh -e ./script word", "4")


@pytest.mark.parametrize("deed, status", [("thread-exec", "6"), ("thread-exit", "7")])
def test_a_process_with_threads_ends_once(watched, deed, status):
    found = seen(watched, "deeds", deed)
    assert [record["STATUS"] for record in found["exec-exit"]] == [status]
    assert len({record["PROCESS"] for record in found["exec"] + found["exec-exit"]}) == 1


@pytest.mark.parametrize("size", [8 * K - 14, 8 * K - 13, 32 * K, 100 * K])
def test_a_long_argument_is_whole(watched, size):
    start, = seen(watched, "deeds", "exit", "0", "x" * size)["exec"]
    assert start["ARGV"] == "deeds exit 0 " + "x" * size and "TRUNCATED" not in start


def test_what_is_cut_is_marked_as_cut(watched):
    argv = ["deeds", "exit", "0", "x" * (100 * K), "y" * (100 * K)]
    start, = seen(watched, *argv)["exec"]
    assert start["TRUNCATED"] == "1" and start["ARGV"] == " ".join(argv)[:144 * K]

    name = "d" * 250
    files = seen(watched, "bash", "-c", f"for i in {{1..20}}; do mkdir {name}; cd {name}; done; : >deep")["file"]
    assert (files[15]["PATH"], files[15].get("TRUNCATED")) == ("/workspace" + f"/{name}" * 16, None)
    assert (files[-1]["PATH"], files[-1]["TRUNCATED"]) == ("..." + f"/{name}" * 17 + "/deep", "1")


SCRIPT = """mkdir d; echo 1 >d/a; mv d/a d/b; ln d/b d/c; ln -s ../else d/s; mkfifo d/p; rm d/b; mkdir d/e; rmdir d/e
    cat d/c >/dev/null; rm d/missing; rmdir d; mkdir d; mv d/missing d/other; echo 1 >/proc/self/comm; echo 1 | cat"""


def changes_of_script(top):
    return [("mkdir", f"{top}/d"), ("create", f"{top}/d/a"), ("rename", f"{top}/d/a", f"{top}/d/b"),
            ("link", f"{top}/d/c", f"{top}/d/b"), ("symlink", f"{top}/d/s", "../else"), ("create", f"{top}/d/p"),
            ("remove", f"{top}/d/b"), ("mkdir", f"{top}/d/e"), ("rmdir", f"{top}/d/e")]


@pytest.mark.parametrize("top", ["/workspace", "/home/task", "/dev/shm"])
def test_each_change_to_a_file_is_recorded_and_no_failed_one(watched, top):
    assert changes(seen(watched, "sh", "-c", SCRIPT, WorkingDirectory=top)) == changes_of_script(top)


def test_changes_to_a_writable_root_and_a_volume_are_recorded_once(manager, create):
    manager.call("CreateVolume", "watched", Size="16M")
    task = create(AsRoot=True, WritableRoot=True, Volume="watched:/data")
    try:
        for top in "/etc", "/usr/share", "/workspace", "/data":
            assert changes(seen(task, "sh", "-c", SCRIPT, WorkingDirectory=top)) == changes_of_script(top)
        found = seen(task, "sh", "-c", "cd /usr/include; echo >>stdio.h; echo >>stdio.h; : >errno.h; rm math.h")
        assert sorted((*change, record["COUNT"]) for change, record in zip(changes(found), found["file"])) == [
            ("remove", "/usr/include/math.h", "1"), ("write", "/usr/include/errno.h", "1"),
            ("write", "/usr/include/stdio.h", "1"), ("write", "/usr/include/stdio.h", "1")]
    finally:
        task.stop()
        manager.call("RemoveVolume", "watched")


def test_every_way_of_writing_is_recorded(watched):
    watched.sh("mkdir ways; cd ways; for f in mapped unwritten cut cut-open grown sent left right; do echo 1 >$f; done")
    assert list(dict.fromkeys(changes(seen(watched, "deeds", "other-writes", WorkingDirectory="ways")))) == [
        *(("write", f"/workspace/ways/{name}") for name in ("mapped", "cut", "cut-open", "grown", "sent")),
        ("exchange", "/workspace/ways/left", "/workspace/ways/right")]


def test_repeated_writes_are_folded(watched):
    watched.sh(": >log")
    found = seen(watched, "bash", "-c", "for i in {1..500}; do echo $i >>log; echo $i >>new; done")
    assert [(*change, record["COUNT"]) for change, record in zip(changes(found), found["file"])] == [
        ("write", "/workspace/log", "1"), ("create", "/workspace/new", "1"), ("write", "/workspace/log", "499")]


def test_a_hostile_file_name_stays_text(watched):
    record, = seen(watched, "touch", "a\nCORDON_EVENT=stop\x1b[2J")["file"]
    assert record["PATH"] == "/workspace/a\\nCORDON_EVENT=stop\\x1b[2J" and record["MESSAGE"].isprintable()


def test_refused_system_calls_are_recorded_by_name_and_folded(watched):
    found = seen(watched, "deeds", "bpf", "1000")
    assert [(r["SYSCALL"], r["COUNT"], r["ERRNO"], r["VERDICT"], r["RULE"]) for r in found["syscall"]] == [
        ("bpf", count, "EPERM", "deny", "seccomp's [Refuse @bpf]") for count in ("1", "999")]
    assert {record["PROCESS"] for record in found["syscall"]} == {found["exec"][0]["PROCESS"]}

    found = seen(watched, "probe", "inet", "i386-getpid", "i386-keyring", "unshare-user", "clone3")
    assert [(r["SYSCALL"], r["RULE"], r["PRIORITY"]) for r in found["syscall"]] == [
        ("keyctl", "seccomp's [Refuse @keyring]", "4"), ("unshare", "seccomp's [Refuse @user-namespaces]", "4"),
        ("clone3", "seccomp's [Refuse clone3]", "6")]


def test_look_ups_and_connections_name_their_process_and_command(watched):
    other = watched.spawn("sh", "-c", "read go; curl -s no.test:81")
    found = seen(watched, "bash", "-c", """curl -s ok.test/hello; getent ahostsv4 no.test; dig +tcp +short t.test
        ping -c1 -W1 ok.test; echo >/dev/udp/ok.test/99; echo >/dev/tcp/no.test/82""")
    names = {record["PROCESS"]: record["ARGV"].split()[0] for record in found["exec"]}
    assert {(names[r["PROCESS"]], r["HOST"]) for r in found["dns"]} >= {
        ("curl", "ok.test"), ("getent", "no.test"), ("dig", "t.test"), ("bash", "no.test")}
    watched.record("connect", PORT=82)
    assert {(names[r["PROCESS"]], r.get("PORT"), r["VERDICT"]) for r in trail(watched, "connect")} == {
        ("curl", "80", "allow"), ("ping", None, "deny"), ("bash", "99", "deny"), ("bash", "82", "deny")}

    watched.call("WriteInput", other, "\n")
    assert watched.record("connect", PORT=81)["CORDON_HANDLE"] == str(int(other))
    assert all("PROCESS" in record for record in trail(watched, "dns"))


def test_the_light_level_has_commands_alone_and_a_caller_can_only_raise_it(manager, profile):
    light = profile("[Task]\nAudit=commands")
    for options, events in ({}, []), ({"Audit": "full"}, ["exec", "file", "exec-exit"]):
        task = manager.task(manager.run("touch", "file", profile=light, **options).details["task"])
        task.record("stop")
        assert [record["EVENT"] for record in trail(task)] == ["start", "command", *events, "command-exit", "stop"]
        assert trail(task, "start")[0]["AUDIT"] == options.get("Audit", "commands")
    for options in {"Audit": "commands"}, {"AuditRecordsMax": "100"}, {"AuditSizeMax": "1M"}:
        with refused("AboveCeiling", *options):
            manager.create(**options)


def test_the_watcher_has_two_capabilities_and_doctor_asks_it(watched):
    with open(f"/proc/{main_pid(WATCHER)}/status") as file:
        status = dict(line.split(":\t") for line in file.read().splitlines() if ":\t" in line)
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (1 << 38 | 1 << 39, "1", "2")
    checks = [json.loads(line) for line in cordonctl("doctor", "--json", check=False).stdout.splitlines()]
    assert [check["ok"] for check in checks if check["id"] == "watcher"] == [True]
