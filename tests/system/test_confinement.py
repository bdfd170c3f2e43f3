"""What a task cannot see or do. Each test also shows the same thing working where the guard is absent."""

import json
import mmap
import os
import socket
import subprocess
from pathlib import Path

import pytest

from bus import M
from harness import host, sync_journal, wait_until

pytestmark = pytest.mark.usefixtures("probe")

CAPABILITY_SETS = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]

REFUSALS = {
    "unshare-user": "EPERM", "clone-user": "EPERM", "clone3": "ENOSYS", "bpf": "EPERM", "io-uring": "ENOSYS",
    "keyring": "ENOSYS", "tiocsti": "EPERM", "packet": "EAFNOSUPPORT", "alg": "EAFNOSUPPORT",
    "netlink-generic": "EAFNOSUPPORT", "i386-unshare-user": "EPERM", "i386-keyring": "ENOSYS",
    "i386-alg": "EAFNOSUPPORT",
}


def table(text):
    return {line.split()[0].rstrip(":"): " ".join(line.split()[1:]) for line in text.splitlines()}


def status_of(pid):
    return table(Path(f"/proc/{pid}/status").read_text())


def host_pid_of(task, handle):
    return wait_until((task.cgroup / f"payload/commands/{int(handle)}/cgroup.procs").read_text).split()[0]


@pytest.fixture(scope="module")
def other(manager):
    task = manager.create(ScratchSize="16M")
    yield task
    task.call("Stop")


def test_a_task_is_a_transient_service_with_a_user_of_its_own(shared, other):
    shown = host("systemctl", "show", "-p", "Transient,DynamicUser,Slice", shared.unit).stdout.split()
    assert sorted(shown) == ["DynamicUser=yes", "Slice=cordon-0.slice", "Transient=yes"]
    uids = {int(task.sh("id -u")) for task in (shared, other)}
    assert len(uids) == 2 and all(61184 <= uid <= 65519 for uid in uids)


def test_no_process_of_a_task_has_any_privilege(shared):
    uid = shared.sh("id -u").strip()
    supervisors = shared.supervisors()
    assert supervisors.keys() == {"cordon-keeper", "cordon-init"}
    for status in table(shared.sh("cat /proc/self/status")), *map(status_of, supervisors.values()):
        assert [int(status[name], 16) for name in CAPABILITY_SETS] == [0] * 5, status["Name"]
        assert (status["NoNewPrivs"], status["Seccomp"], status["Groups"]) == ("1", "2", "")
        assert status["Uid"].split() == status["Gid"].split() == [uid] * 4


def test_cordond_is_confined_too(shared):
    status = status_of(host("systemctl", "show", "--value", "-p", "MainPID", "cordond.service").stdout.strip())
    assert [int(status[name], 16) for name in CAPABILITY_SETS] == [0] * 5
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_a_task_has_namespaces_of_its_own(shared, other):
    script = "cd /proc/self/ns; readlink pid mnt ipc uts cgroup net"
    seen = (shared.sh(script) + other.sh(script) + host("sh", "-c", script).stdout).split()
    assert len(set(seen)) == 18


def test_a_task_sees_no_process_of_the_host_or_of_another_task(create, other):
    other.sh("sleep 1000 &")
    assert {"sleep", "systemd", "cordond", "cordon-keeper"} <= set(host("ps", "-e", "-o", "comm=").stdout.split())
    assert create().exec("ps", "-e", "-o", "comm=").stdout.split() == ["cordon-init", "ps"]


def test_a_task_sees_no_file_or_name_of_another_task(shared, other):
    paths = "/workspace/mine /home/task/mine /tmp/mine /var/tmp/mine /dev/shm/mine"
    other.sh(f"touch {paths}; ipcmk -Q")
    script = f"ls {paths} 2>/dev/null | wc -l; ipcs -q | grep -c ^0x || true"
    assert (other.sh(script), shared.sh(script)) == ("5\n1\n", "0\n0\n")

    script = f"{{ find /sys/fs/cgroup /dev; cat /proc/self/mountinfo /proc/self/cgroup; }} | grep -c {other.id} || true"
    assert int(host("sh", "-c", script).stdout) > 0
    assert shared.sh(script) == "0\n"


def test_the_hosts_data_and_sockets_are_absent(create):
    ours = [Path(directory, "of-the-host") for directory in ("/home", "/root", "/var", "/var/tmp", "/srv", "/run",
                                                             "/etc", "/tmp", "/dev/shm")]
    paths = [*map(str, ours), "/etc/shadow", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssl/private", "/etc/cordon",
             "/var/log", "/run/cordon", "/run/dbus/system_bus_socket", "/run/systemd/journal/socket", "/dev/log",
             "/dev/vda", "/dev/kmsg", "/dev/mapper", "/sys/block"]
    script = f"for path in {' '.join(paths)}; do if [ -e $path ]; then echo $path; fi; done"
    Path("/etc/cordon").mkdir(exist_ok=True)
    try:
        for path in ours:
            path.touch()
        assert host("sh", "-c", script).stdout.split() == paths
        task = create()
        assert task.sh(script) == ""
    finally:
        for path in ours:
            path.unlink()
    assert task.sh("find / -path /usr -prune -o -path /proc -prune -o -type s -print") == ""
    assert task.sh("cat /etc/machine-id") != Path("/etc/machine-id").read_text()


def test_a_task_inherits_no_variable_from_systemd(shared):
    names = {line.partition("=")[0] for line in shared.exec("env").stdout.splitlines()}
    assert {"PATH", "HOME"} <= names
    assert not names & {"INVOCATION_ID", "NOTIFY_SOCKET", "JOURNAL_STREAM", "RUNTIME_DIRECTORY", "SYSTEMD_EXEC_PID"}


@pytest.mark.parametrize("address, target", [("/usr/local/test.socket", "UNIX-CONNECT:/usr/local/test.socket"),
                                             ("\0test.socket", "ABSTRACT-CONNECT:test.socket")],
                         ids=["in /usr", "abstract"])
def test_a_socket_of_the_host_cannot_be_connected_to(create, address, target):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        try:
            if address[0] == "/":
                os.chmod(address, 0o777)
            host("setpriv", "--reuid=65534", "socat", "-u", "/dev/null", target)
            outcome = create().exec("socat", "-u", "/dev/null", target)
        finally:
            Path("/usr/local/test.socket").unlink(missing_ok=True)
    assert "Connection refused" in outcome.stderr


def test_only_scratch_and_shared_memory_are_writable(shared):
    mounts = [line.split() for line in shared.sh("cat /proc/self/mounts").splitlines()]
    writable = {fields[1] for fields in mounts if "rw" in fields[3].split(",") and not fields[1].startswith("/proc")}
    assert writable == {"/workspace", "/home/task", "/tmp", "/var/tmp", "/dev/shm", "/dev/pts"}
    assert shared.exec("touch", "/x", "/usr/x", "/etc/x", "/tmp/x").stderr.count("Read-only file system") == 3
    assert shared.sh("find /sys/fs/cgroup /proc/sys/kernel /proc/sys/vm /proc/sysrq-trigger -type f -writable "
                     "! -name ns_last_pid ! -name 'msg*' ! -name 'sem*' ! -name 'shm*'") == ""


def test_a_setuid_program_gains_nothing(create):
    host("install", "-m", "4755", "/usr/bin/id", "/usr/local/bin/setuid-id")
    try:
        assert host("setpriv", "--reuid=65534", "setuid-id", "-un").stdout == "root\n"
        assert create().sh("setuid-id -un") == "task\n"
    finally:
        os.unlink("/usr/local/bin/setuid-id")


def test_a_forbidden_system_call_gets_an_errno(shared):
    assert table(host("probe", *REFUSALS).stdout) == dict.fromkeys(REFUSALS, "ok")
    assert table(shared.exec("probe", *REFUSALS).stdout) == REFUSALS


def test_ordinary_sockets_and_32_bit_calls_work(shared):
    names = ["unix", "inet", "inet6", "netlink-route", "i386-getpid", "i386-inet"]
    assert table(shared.exec("probe", *names).stdout) == dict.fromkeys(names, "ok")


def test_a_profile_widens_the_filter_by_what_it_names(create, profile):
    task = create(profile("[Task]\nSystemCallAllow=@user-namespaces keyctl\nAddressFamilyAllow=AF_ALG"))
    lifted = [name for name in REFUSALS if name.endswith(("user", "keyring", "alg"))]
    assert table(task.exec("probe", *REFUSALS).stdout) == REFUSALS | dict.fromkeys(lifted, "ok")
    assert task.sh("bwrap --ro-bind / / --uid 0 id -u") == "0\n"


def test_a_command_cannot_harm_init(shared):
    shared.sh("sleep 1000 & echo $! >victim")
    victim = shared.sh("cat victim").strip()
    for action in ("cat /proc/{}/environ", "ls -L /proc/{}/fd/0", "prlimit --pid {} --nofile=20:20",
                   "renice -n 5 -p {}", "taskset -p 1 {}", "echo 1000 >/proc/{}/oom_score_adj"):
        assert shared.exec("sh", "-c", action.format(victim)).status == 0, action
        assert shared.exec("sh", "-c", action.format(1)).status != 0, action

    shared.sh(f"for signal in HUP INT TERM SEGV STOP KILL; do kill -$signal 1; done; kill -KILL {victim}")
    assert shared.sh("echo alive") == "alive\n"


def test_killing_every_process_leaves_the_task_usable(shared):
    bystander = shared.spawn("cat")
    host_pid_of(shared, bystander)
    shared.sh("kill -KILL -1")
    assert shared.call("Wait", bystander)[0] == 137
    assert shared.sh("echo alive") == "alive\n"


def test_a_connection_out_is_refused_and_the_server_sees_nothing(shared):
    address = "192.0.2.77"
    host("ip", "address", "add", f"{address}/32", "dev", "lo")
    try:
        with socket.create_server((address, 0)) as outer, socket.create_server(("127.0.0.1", 0)) as inner:
            for server in outer, inner:
                url = "http://{}:{}/".format(*server.getsockname())
                server.setblocking(False)
                # 28 is curl's time-out.
                assert shared.exec("curl", "-fsS", "-m", "30", url).status not in (0, 28)
                with pytest.raises(BlockingIOError):
                    server.accept()

                server.settimeout(60)
                with subprocess.Popen(["curl", "-s", url]):
                    server.accept()[0].close()
    finally:
        host("ip", "address", "del", f"{address}/32", "dev", "lo")


def test_a_task_has_only_loopback_and_the_rules_are_in_its_namespace(shared):
    assert [link["ifname"] for link in json.loads(shared.sh("ip -j link"))] == ["lo"]
    assert "reject" in host("nsenter", "-n", "-t", shared.supervisors()["cordon-init"], "nft", "list", "ruleset").stdout
    assert host("nft", "list", "ruleset").stdout == ""


@pytest.mark.parametrize("address", ["TCP4:127.0.0.1", "TCP6:[::1]"])
def test_a_tasks_loopback_is_its_own(shared, other, address):
    server = shared.spawn("socat", f"{address[:4]}-LISTEN:9000,reuseaddr", "EXEC:echo hello")
    wait_until(lambda: ":9000" in shared.sh("ss -ltn"))
    assert "Connection refused" in other.exec("socat", "-u", f"{address}:9000", "-").stderr
    assert shared.exec("socat", "-u", f"{address}:9000", "-").stdout == "hello\n"
    shared.call("Wait", server)


def read_device(path):
    """Past the page cache."""
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as device, mmap.mmap(-1, 32 * M) as memory:
        return memory[:device.readinto(memory)]


def test_scratch_is_encrypted_on_the_disk(other):
    marker = os.urandom(16).hex()
    other.sh(f"echo {marker} | tee /workspace/{marker} ~/m /tmp/m /var/tmp/m; sync")

    name = f"cordon-scratch-{other.id}"
    _, _, target, cipher, _, _, device, *_ = host("dmsetup", "table", name).stdout.split()
    assert (target, cipher) == ("crypt", "aes-xts-plain64")
    backing = Path(f"/sys/dev/block/{device}/loop/backing_file").read_text()
    assert backing.endswith(" (deleted)\n")

    plain = read_device(f"/dev/mapper/{name}")
    stored = read_device(f"/dev/{Path(f'/sys/dev/block/{device}').resolve().name}")
    assert len(stored) == len(plain) == 16 * M
    assert plain.count(marker.encode()) >= 5
    assert marker.encode() not in stored


def test_each_task_has_a_key_of_its_own(shared, other):
    keys = {host("dmsetup", "table", "--showkeys", f"cordon-scratch-{task.id}").stdout.split()[4].strip("0")
            for task in (shared, other)}
    assert len(keys) == 2 and all(keys)


def test_a_crash_leaves_no_core_dump(shared):
    def dumped():
        sync_journal()
        return host("journalctl", "-F", "COREDUMP_CMDLINE").stdout

    crash = "ulimit -c 0; ulimit -c unlimited; kill -SEGV $$"
    assert shared.exec("sh", "-c", crash, "crash-inside", WorkingDirectory="/var/tmp").status == 139
    host("sh", "-c", crash, "crash-outside", check=False)
    wait_until(lambda: "crash-outside" in dumped())
    assert "crash-inside" not in dumped()
    assert shared.sh("find /var/tmp -name 'core*'") == ""
