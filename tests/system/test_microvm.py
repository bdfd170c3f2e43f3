"""What is particular to Isolation=microvm. test_conformance.py has what all tiers do alike.

Each boot takes long under emulation, so the tests that are not slow share one task."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from bus import M, refused
from harness import cordonctl, host, leftovers, wait_until
from services import running
from watching import changes, seen, suspended

STOCK = Path("/var/lib/cordon/microvm/v1")
SHARED = Path("/usr/share/cordon-microvm-test")
PROFILE = """[Task]
Isolation=microvm
MemoryMax=64M
[Network]
Allow=ok.test api.test
[Secret api]
Variable=TOKEN
Hosts=api.test
"""


@pytest.fixture(scope="module", autouse=True)
def kvm():
    """Gives the name of the module."""
    module = "kvm_intel" if " vmx" in Path("/proc/cpuinfo").read_text() else "kvm_amd"
    host("modprobe", module)
    return module


@pytest.fixture(scope="module")
def shared_files():
    SHARED.mkdir()
    for name, mode in ("public", 0o644), ("private", 0o600), ("changing", 0o644):
        (SHARED / name).write_text(f"{name}\n")
        (SHARED / name).chmod(mode)
    yield
    host("rm", "-r", SHARED)


@contextlib.contextmanager
def volume(manager, name, **options):
    manager.call("CreateVolume", name, Size="32M", **options)
    try:
        yield
    finally:
        manager.call("RemoveVolume", name)


def runtime(task):
    """The host's PIDs of QEMU and cordon-lend."""
    pids = (task.cgroup / "payload/machine/cgroup.procs").read_text().split()
    by_program = {Path(os.readlink(f"/proc/{pid}/exe")).name: int(pid) for pid in pids
                  if Path(f"/proc/{pid}/cmdline").read_bytes()}
    assert sorted(by_program) == ["cordon-lend", "qemu-system-x86_64"]
    return by_program["qemu-system-x86_64"], by_program["cordon-lend"]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def assert_fails(task, cause):
    stop = task.record("stop")
    assert stop["CORDON_RESULT"] == "failed" and cause in stop["MESSAGE"], stop
    wait_until(lambda: not leftovers(), leftovers)


def test_without_kvm_it_is_refused(manager, kvm):
    host("modprobe", "-r", kvm)
    try:
        with refused("StartFailed", "/dev/kvm", kvm):
            manager.create(Isolation="microvm")
    finally:
        host("modprobe", kvm)


def test_a_strict_trail_cannot_rest_on_a_guest(manager):
    with refused("StartFailed", "Audit=strict", "Isolation=microvm"):
        manager.create(Isolation="microvm", Audit="strict")


def test_a_volume_belongs_to_this_tier_or_to_the_others(manager):
    with volume(manager, "theirs"), volume(manager, "ours", Isolation="microvm"):
        assert manager.run("touch", "/v/file", Volume="theirs:/v").status == 0
        with refused("InvalidArgument", "theirs", "--isolation microvm"):
            manager.create(Isolation="microvm", Volume="theirs:/v")
        for tier in "native", "gvisor":
            with refused("InvalidArgument", "ours", "no other tier"):
                manager.create(Isolation=tier, Volume="ours:/v")
        wait_until(lambda: not leftovers(), leftovers)


class TestOneTask:
    @pytest.fixture(scope="class")
    def task(self, manager, value, shared_files):
        with running(manager, "microvm", PROFILE) as task:
            yield task

    def test_it_has_a_kernel_of_its_own(self, task, manager):
        boot = Path("/proc/sys/kernel/random/boot_id")
        assert manager.run("cat", str(boot)).stdout == boot.read_text() != task.sh(f"cat {boot}")

    def test_the_runtime_is_the_dynamic_user_without_privilege_in_the_tasks_namespace(self, task):
        keeper = task.supervisors()["cordon-keeper"]
        user = status_of(keeper)["Uid"]
        assert 61184 <= int(user[0]) <= 65519 and task.sh("id -u") == f"{user[0]}\n"
        for pid in runtime(task):
            status = status_of(pid)
            assert (status["Uid"], status["Gid"], status["Groups"], status["NoNewPrivs"]) == (user, user, [], ["1"])
            assert {int(status[f"Cap{kind}"][0], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
            assert int(status["Seccomp_filters"][0]) >= 2
            own, keepers, hosts = ({kind: os.readlink(f"/proc/{other}/ns/{kind}") for kind in ("net", "pid")}
                                   for other in (pid, keeper, 1))
            assert own["net"] == keepers["net"] != hosts["net"] and own["pid"] != keepers["pid"]
            assert not {"home", "run", "sys", "var"} & set(os.listdir(f"/proc/{pid}/root"))

    def test_scratch_is_encrypted_and_the_host_has_not_mounted_it(self, task, create):
        def mounted(which):
            table = host("dmsetup", "table", f"cordon-scratch-{which.id}").stdout
            device = host("dmsetup", "info", "-c", "--noheadings", "-o", "blkdevname", f"cordon-scratch-{which.id}")
            assert "crypt aes-xts-plain64" in table
            return Path("/sys/fs/ext4", device.stdout.strip()).exists()

        assert (mounted(task), mounted(create())) == (False, True)

    def test_it_sees_the_hosts_programs_but_no_private_file(self, task):
        assert task.sh(f"cd {SHARED}; ls; cat public") == "changing\npublic\npublic\n"
        assert task.sh("sha256sum /usr/bin/git") == host("sha256sum", "/usr/bin/git").stdout

    def test_its_connections_end_at_the_gate(self, task, value):
        output = task.sh('curl -sS -H "Authorization: Bearer $TOKEN" -6 http://ok.test/ https://api.test/auth; env')
        assert output.startswith("okwelcome") and value not in output
        outcome = task.exec("curl", "-fsS", "http://second.test/")
        assert outcome.status != 0 and "second.test" in str(outcome.details["blocked"])

    def test_the_guest_enforces_a_limit(self, task):
        task.sh("dd if=/dev/zero of=/dev/null bs=8M count=1")
        outcome = task.exec("dd", "if=/dev/zero", "of=/dev/null", "bs=96M", "count=1")
        assert (outcome.status, outcome.details["limit"], outcome.details["limit_value"]) == (137, "MemoryMax", 64 * M)

    def test_what_the_guest_reports_is_marked(self, task):
        found = seen(task, "touch", "witnessed")
        assert ("create", "/workspace/witnessed") in changes(found)
        assert {record.get("WITNESS") for record in found["exec"] + found["file"]} == {"guest"}
        assert "WITNESS" not in found["command-exit"][0]

    def test_the_host_freezes_a_frozen_tasks_machine_between_calls(self, task):
        def is_frozen():
            # Not cgroup.events: KVM may have a kernel thread there, which never freezes.
            return Path(f"/proc/{runtime(task)[0]}/wchan").read_text() in ("do_freezer_trap", "get_signal")

        def explain():
            return host("sh", "-c", f"grep . {task.cgroup}/payload/cgroup.freeze /proc/{runtime(task)[0]}/task/*/wchan")

        task.call("WriteFile", "note", "still")
        assert not is_frozen()
        task.call("Freeze")
        try:
            wait_until(is_frozen, explain, seconds=30)
            assert task.call("ReadFile", "note")[0] == "still"
            wait_until(is_frozen, explain, seconds=30)
        finally:
            task.call("Thaw")
        assert task.sh("cat note") == "still" and not is_frozen()

    def test_a_file_that_changed_on_the_host_is_not_misread_and_outdates_the_catalog(self, task):
        (SHARED / "changing").write_text("something longer\n")
        assert (STOCK / "mark").stat().st_size == 0
        assert "Input/output error" in task.exec("cat", f"{SHARED}/changing").stderr
        assert (STOCK / "mark").stat().st_size > 0

    def test_killing_qemu_ends_the_task_and_leaves_nothing(self, task):
        handle = task.spawn("sh", "-c", "echo going; exec sleep 1000")
        task.read_until(handle, "going")
        wait_until(lambda: task.get("Usage")["tasks_current"] == 1)
        os.kill(runtime(task)[0], signal.SIGKILL)
        assert_fails(task, "the virtual machine died")
        assert task.record("command-exit", HANDLE=handle, STATUS=137) and task.record("lost", REASON="watcher")


@pytest.mark.slow
def test_killing_the_file_server_ends_the_task_too(create):
    task = create(Isolation="microvm")
    os.kill(runtime(task)[1], signal.SIGKILL)
    assert_fails(task, "the virtual machine died")


@pytest.mark.slow
def test_a_guest_that_does_not_answer_is_ended(create):
    task = create(Isolation="microvm")
    task.spawn("sleep", "1000")
    with suspended(runtime(task)[0]):
        wait_until(lambda: not task.cgroup.exists())
    assert_fails(task, "did not answer")


@pytest.mark.slow
def test_the_catalog_is_kept_until_packages_change(manager, shared_files):
    def look():
        outcome = manager.run("ls", f"{SHARED}/new", Isolation="microvm")
        return outcome.status == 0, (STOCK / "system").stat().st_mtime_ns

    _, built = look()
    (SHARED / "new").touch()
    assert look() == (False, built)
    Path("/var/lib/dpkg/status").touch()
    is_there, rebuilt = look()
    assert is_there and rebuilt > built
    assert sorted(os.listdir(STOCK)) == ["initramfs", "kernel", "mark", "stamp", "system"]


@pytest.mark.slow
def test_a_kernel_that_does_not_boot_is_named(manager):
    assert manager.run("true", Isolation="microvm").status == 0
    (STOCK / "kernel").write_bytes(b"\0" * M)
    try:
        with refused("StartFailed", "did not boot", "kernel"):
            manager.create(Isolation="microvm")
    finally:
        (STOCK / "stamp").unlink()


@pytest.mark.slow
def test_a_volume_is_written_out_and_can_then_be_shared_by_readers(manager, create):
    cordonctl("volume", "create", "--isolation", "microvm", "--size", "32M", "kept")
    try:
        writer = create(Isolation="microvm", Volume="kept:/v")
        writer.sh("echo kept >/v/file")
        writer.stop()
        readers = [create(Isolation="microvm", Volume="kept:/v:ro") for _ in range(2)]
        for reader in readers:
            outcome = reader.exec("sh", "-c", "cat /v/file; touch /v/new")
            assert outcome.stdout == "kept\n" and "Read-only file system" in outcome.stderr
            reader.stop()
    finally:
        cordonctl("volume", "remove", "kept")


@pytest.mark.slow
def test_the_hosts_root_can_be_changed_by_root_on_as_many_processors_as_asked(manager, shared_files):
    outcome = manager.run("sh", "-ec", f"id -u; nproc; cd {SHARED}; echo more >>public; cat *; touch /etc/new",
                          Isolation="microvm", WritableRoot=True, AsRoot=True, CPUQuota="200%")
    assert outcome.status == 0 and outcome.stdout.startswith(f"0\n{min(2, os.cpu_count())}\n")
    assert outcome.stdout.endswith("public\nmore\n")
    assert "private" not in outcome.stdout and (SHARED / "public").read_text() == "public\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in Path("/usr/lib/cordon/profiles").glob("*.conf")))
def test_a_shipped_profile_works(manager, name):
    assert manager.run("echo", "works", profile=name, Isolation="microvm", WarmPool=0)[:2] == (0, "works\n")
