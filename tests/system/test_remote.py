"""cordonctl -H, against an sshd on the guest's loopback.

The client is a user without any role, in a mount namespace that has neither the bus nor the journal nor the host's
profiles, so whatever works has gone through ssh."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, PROFILES, cordonctl, host, wait_until
from images import archive, busybox
from mcp import Session
from test_terminal import Terminal

HOME = Path("/srv/remote")
PORT = 2222
ALICE, CHIEF = "alice@there", "chief@there"
HIDDEN = "/run/dbus /run/log /var/log /etc/cordon"


class Client:
    def __init__(self, user):
        self.prefix = ["unshare", "--mount", "--wd", HOME, "sh", "-ec",
                       f'for d in {HIDDEN}; do mount -t tmpfs none $d; done; exec "$@"', "-", *user.prefix]

    def argv(self, *arguments, to=ALICE):
        return [*self.prefix, "cordonctl", "-H", to, *arguments]

    def __call__(self, *arguments, to=ALICE, **more):
        return host(*self.argv(*arguments, to=to), **more)

    def json(self, *arguments, **more):
        return [json.loads(line) for line in self(*arguments, "--json", **more).stdout.splitlines()]


@pytest.fixture(scope="module")
def remote(users):
    """"there" shares one connection for each user, which spares the emulator; "127.0.0.1" does not."""
    HOME.mkdir()
    Path("/run/sshd").mkdir(exist_ok=True)
    host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", HOME / "key")
    host("chown", "-R", "stranger", HOME)
    config = Path("/etc/ssh/ssh_config.d/remote.conf")
    config.write_text(f"""Host there
        HostName 127.0.0.1
        Port {PORT}
        ControlMaster auto
        ControlPath {HOME}/%r.socket
        ControlPersist yes
    Host *
        IdentityFile {HOME}/key
        KexAlgorithms curve25519-sha256
        BatchMode yes
        GlobalKnownHostsFile {HOME}/hosts
    """)
    (HOME / "hosts").write_text(f"[127.0.0.1]:{PORT} {Path('/etc/ssh/ssh_host_ed25519_key.pub').read_text()}")
    for name in "alice", "chief":
        host("usermod", "-p", "*", name)
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-E", HOME / "log", f"-oListenAddress=127.0.0.1:{PORT}",
                           "-oStrictModes=no", "-oUsePAM=no", f"-oAuthorizedKeysFile={HOME}/key.pub"]) as server:
        try:
            wait_until(lambda: (HOME / "log").exists() and "listening" in (HOME / "log").read_text())
            yield Client(users.stranger)
        finally:
            for socket in HOME.glob("*.socket"):
                host("ssh", "-S", socket, "-O", "exit", "there", check=False)
            server.terminate()
            config.unlink()
            shutil.rmtree(HOME)


@pytest.fixture(scope="module")
def far(remote):
    """The name of a task of alice's."""
    (PROFILES / "recorded.conf").write_text("[Task]\nRecord=yes\n")
    remote("start", "--name", "far", "--profile", "recorded")
    yield "far"
    (PROFILES / "recorded.conf").unlink()
    cordonctl("stop", "far")


def test_streams_cross_apart_and_byte_for_byte(remote, far):
    data = os.urandom(3 << 20)
    result = remote("exec", far, "--", "sh", "-c", "cat; echo aside >&2; exit 3", stdin=data, text=False, check=False,
                    to=f"alice@127.0.0.1:{PORT}")
    assert (result.returncode, result.stderr) == (3, b"aside\n")
    assert hashlib.sha256(result.stdout).digest() == hashlib.sha256(data).digest()
    assert "system bus" in host(*remote.prefix, "cordonctl", "list", check=False).stderr


def test_files_are_the_clients(remote, far):
    (HOME / "tree/deep").mkdir(parents=True)
    (HOME / "tree/deep/file").write_text("here\n")
    remote("cp", "tree", f"{far}:")
    remote("cp", f"{far}:tree/deep", "back")
    assert (HOME / "back/file").read_text() == "here\n" and (HOME / "back/file").owner() == "stranger"


def test_a_terminal_has_its_size_and_its_keys(remote, far):
    terminal = Terminal(remote.argv("exec", "-t", far, "--", "sh", "-c", "stty size; read a; stty size; cat"))
    terminal.expect("31 97")
    terminal.resize(40, 120)
    wait_until(lambda: "40 120" in cordonctl("exec", far, "--", "stty", "-F", "/dev/pts/0", "size").stdout)
    terminal.type("\n")
    terminal.expect("40 120")
    terminal.type("\x03")
    assert terminal.finish() == 128 + signal.SIGINT


def test_the_trail_and_the_profiles_are_the_hosts(remote, far, profile):
    assert remote.json("audit", far)[0]["owner"] == "alice"
    name = profile("[Network]\nAllow=ok.test\n")
    assert remote("profile", "explain", name, "ok.test:443", check=False).returncode == 0
    assert "it's $(so)" in remote("profile", "show", "it's $(so)", check=False).stderr


@pytest.mark.slow
def test_a_signal_to_the_whole_group_reaches_the_command(remote, far):
    script = "trap 'echo caught; exit 7' INT; echo ready; sleep 1000 & wait"
    argv = remote.argv("exec", far, "--", "sh", "-c", script, to=f"alice@127.0.0.1:{PORT}")
    with subprocess.Popen(["env", "--default-signal", *argv], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          text=True, start_new_session=True) as client:
        assert client.stdout.readline() == "ready\n"
        os.killpg(client.pid, signal.SIGINT)
        assert (client.stdout.read(), client.wait(PATIENCE)) == ("caught\n", 7)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["cordonctl", "cordon-bridge"])
def test_a_run_ends_with_its_connection(remote, victim):
    with subprocess.Popen(remote.argv("run", "--agent", "cut", "--", "sh", "-c", "echo ready; sleep 1000"), text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        assert client.stdout.readline() == "ready\n"
        assert cordonctl("list", "--agent", "cut", "--json").stdout
        os.kill(client.pid if victim == "cordonctl" else int(host("pgrep", "-n", victim).stdout), signal.SIGKILL)
        if victim != "cordonctl":
            assert client.wait(PATIENCE) == 125 and "lost the connection" in client.stderr.read()
    wait_until(lambda: not cordonctl("list", "--agent", "cut", "--json", check=False).stdout)


@pytest.mark.slow
def test_a_reader_that_leaves_ends_the_writer(remote, far):
    with subprocess.Popen(remote.argv("exec", far, "--", "yes"), stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"y\n"
        client.stdout.close()
        assert client.wait(PATIENCE) == 128 + signal.SIGPIPE


@pytest.mark.slow
@pytest.mark.parametrize("to, arguments, words", [
    ("127.0.0.1:1", ["list"], "cannot reach 127.0.0.1 with ssh"),
    ("-oProxyCommand=x", ["list"], "is not of the form"),
    (ALICE, ["block", "--agent", "a"], "alice is neither root nor"),
    (ALICE, ["audit", "--directory", "."], "--directory"),
    (ALICE, ["image", "import", "x", "."], "tar"),
])
def test_a_failure_names_its_cause(remote, to, arguments, words):
    result = remote(*arguments, to=to, check=False)
    assert result.returncode == 125 and words in result.stderr


@pytest.mark.slow
def test_every_verb_works(remote, far):
    (HOME / "root.tar").write_bytes(archive(*busybox()))
    (HOME / "in").mkdir()
    (HOME / "local.conf").write_text("[Task]\nMemoryMax=1G\n")
    steps = [
        (ALICE, "run --copy-in in --copy-out made:made --diff patch --result-file result -- touch made", ""),
        (ALICE, "start --name near --writable-root", ""), (ALICE, "exec far -- sh -c echo>new;pwd", "/workspace"),
        (ALICE, "cp far:new copied", ""), (ALICE, "diff far --list", "new"), (ALICE, "snapshot far one", ""),
        (ALICE, "snapshots far", "one"), (ALICE, "rollback far one", ""), (ALICE, "fork far --name twin", ""),
        (ALICE, "freeze twin", ""), (ALICE, "status twin", "frozen"), (ALICE, "thaw twin", ""),
        (ALICE, "list", "twin"), (ALICE, "quota", "alice"), (ALICE, "top", "twin"), (ALICE, "stop twin", ""),
        (ALICE, "audit twin --follow", "stop"), (ALICE, "report twin --html page", ""),
        (ALICE, "run --name told --profile recorded -- pwd", ""), (ALICE, "replay told", "/workspace"),
        (ALICE, "expose far 80", "127.0.0.1"), (CHIEF, "metrics", "cordon_"),
        (CHIEF, "block --agent bad", ""), (CHIEF, "blocks", "bad"), (CHIEF, "unblock --agent bad", ""),
        (ALICE, "profile list", "default"), (ALICE, "profile show default --json", '"id"'),
        (ALICE, "profile check", ""), (ALICE, "profile check local.conf", ""),
        (ALICE, "profile explain build pypi.org:443", "pypi.org"), (ALICE, "profile suggest far", "was blocked"),
        (ALICE, "secret set token", ""), (ALICE, "secret list", "token"), (ALICE, "secret remove token", ""),
        (CHIEF, "image import small root.tar", "sha256:"), (CHIEF, "image commit near kept", "sha256:"),
        (ALICE, "stop near", ""), (CHIEF, "image list", "small"), (CHIEF, "image remove small kept", ""),
        (CHIEF, "image prune", ""), (CHIEF, "approvals", ""), (CHIEF, "approve none", "none"),
        (CHIEF, "deny none", "none"), (ALICE, "volume create disk --size 16M", ""), (ALICE, "volume list", "disk"),
        (ALICE, "volume remove disk", ""), (ALICE, "pool list", ""), (ALICE, "pool drop", ""),
        (ALICE, "doctor", "a task ran"),
    ]
    wrong = []
    for to, line, words in steps:
        result = remote(*line.split(), to=to, check=False, stdin="a secret's value")
        if (result.returncode != 0) != line.endswith(" none") or words not in result.stdout + result.stderr:
            wrong.append((line, result.returncode, result.stdout, result.stderr))
    assert not wrong
    assert all((HOME / name).owner() == "stranger" for name in ("made", "patch", "result", "copied", "page"))

    verbs = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", cordonctl("--help").stdout, re.MULTILINE)
    assert "image prune" in verbs
    assert [verb for verb in verbs if not any(f"{line} ".startswith(f"{verb} ") for _, line, _ in steps)] == []


@pytest.mark.slow
def test_cordon_mcp_works_there_and_its_task_dies_with_it(remote, manager):
    with Session("-H", ALICE, prefix=list(map(str, remote.prefix))) as session:
        assert session.call("exec", command="cat", stdin="there and back")["stdout"] == "there and back"
        task_id = session.task_id()
        assert manager.task(task_id).get("Owner") == "alice"
        session.server.kill()
        wait_until(lambda: task_id not in manager.ids())
