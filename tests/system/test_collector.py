"""Central audit: systemd-journal-upload to systemd-journal-remote, on the guest's loopback."""

import json
import socket
import subprocess

import pytest

from harness import Task, cordonctl, host, sync_journal, wait_until

PORT = 19532
REMOTE = "/lib/systemd/systemd-journal-remote"


def collected(directory, *arguments, **more):
    """As on a collector, which has no cordond and none of the tasks in its own journal."""
    return host("unshare", "--mount", "sh", "-ec",
                'for d in /run/dbus /run/log /var/log; do mount -t tmpfs none $d; done; exec cordonctl "$@"', "-",
                *arguments, "--directory", directory, **more)


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


@pytest.fixture(scope="module")
def uploaded(tmp_path_factory):
    """The collector's directory, and a task that has ended."""
    directory = tmp_path_factory.mktemp("collector")
    cursor = json.loads(host("journalctl", "-n1", "-o", "json").stdout)["__CURSOR"]
    task = Task("--name", "sent", "--audit", "full", "--label", "team=blue", "--label", "run=7")
    task.exec("bash", "-c", "echo made >file; echo >/dev/tcp/blocked.test/443", check=False)
    cordonctl("stop", task.id)
    sync_journal()
    with subprocess.Popen([REMOTE, f"--listen-http=127.0.0.1:{PORT}", f"--output={directory}/"]) as server:
        try:
            wait_until(is_listening)
            host("/lib/systemd/systemd-journal-upload", f"--url=http://127.0.0.1:{PORT}", f"--after-cursor={cursor}",
                 "--follow=no")
        finally:
            server.terminate()
    return directory, task


def forge(directory, machine, **fields):
    """What the root of another machine can upload: an entry with any fields at all."""
    real = host("journalctl", "-D", directory, "-o", "export", "CORDON_EVENT=command").stdout
    lines = [line for line in real.strip().splitlines() if line.partition("=")[0] not in (*fields, "__CURSOR")]
    host(REMOTE, f"--output={directory}/remote-{machine}.journal", "-",
         stdin="\n".join([*lines, *(f"{name}={value}" for name, value in fields.items()), "", ""]))


def test_the_collector_gives_the_same_report(uploaded):
    directory, task = uploaded
    for arguments in ("report", "sent", "--json"), ("report", task.id, "--html", "-"), ("audit", task.id):
        here = cordonctl(*arguments).stdout
        assert collected(directory, *arguments).stdout == here
        assert "blocked.test" in here and "/workspace/file" in here

    there, here = collected(directory, "audit", "sent", "--json"), cordonctl("audit", "sent", "--json")
    assert [*map(json.loads, there.stdout.splitlines())] == [*map(json.loads, here.stdout.splitlines())]


def test_one_machine_cannot_add_to_the_trail_of_anothers_task(uploaded):
    directory, task = uploaded
    forge(directory, "other", _UID=0, _GID=0, MESSAGE="Forged.")
    assert "Forged." in collected(directory, "audit").stdout
    assert "Forged." not in collected(directory, "audit", task.id).stdout
    assert "Forged." not in collected(directory, "audit", "--machine", "127.0.0.1").stdout

    forge(directory, "third", _UID=0, _GID=0, MESSAGE="Forged.", CORDON_EVENT="start")
    disputed = collected(directory, "report", task.id, check=False)
    assert disputed.returncode == 125 and "127.0.0.1, third" in disputed.stderr
    assert collected(directory, "report", task.id, "--machine", "127.0.0.1").stdout == \
        cordonctl("report", task.id).stdout
