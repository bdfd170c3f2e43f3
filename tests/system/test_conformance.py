"""What every isolation tier does alike. Where one differs, docs/isolation.md says why.

Under emulation a microVM takes long to boot, and gVisor to start a process. So the tests share a few tasks. The
microVM's run is slow, and so is gVisor's but for the tests that are marked as typical."""

import base64
import json
import random
import signal
from pathlib import Path

import pytest

from bus import M, encode, refused
from harness import PATIENCE, cordonctl, host, leftovers, records, wait_until
from images import archive, busybox, entry, load
from services import GIT, running
from watching import changes, lost, seen

DATA = Path("/srv/conformance")
PROFILE = f"""[Task]
MemoryMax=256M
TasksMax=48
ScratchSize=96M
LimitNOFILE=256
ReadOnlyPaths={DATA}
[Network]
Allow=ok.test api.test forge.test
Ask=POST https://api.test/merges/**
[Secret api]
Variable=TOKEN
Hosts=api.test forge.test
"""


@pytest.fixture(scope="module", params=["native", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def tier(request):
    if request.param == "microvm" and not Path("/dev/kvm").exists():
        host("modprobe", "kvm_amd")
    return request.param


@pytest.fixture(scope="module")
def task(tier, manager, value, probe):
    DATA.mkdir()
    (DATA / "file").write_text("of the host\n")
    try:
        with running(manager, "conformance", PROFILE, Isolation=tier) as task:
            yield task
    finally:
        host("rm", "-r", DATA)


def is_running(task, command):
    return task.exec("pgrep", "-xf", command).status == 0


def assert_ran_into(task, outcome, result, key, value):
    details = outcome.details
    assert (details["result"], details.get("limit"), details.get("limit_value")) == (result, key, value), outcome
    assert task.record("limit", LIMIT=key, LIMIT_VALUE=value)


def assert_works(task):
    outcome = task.exec("sh", "-c", "echo fine >fine; cat fine")
    assert (outcome.stdout, outcome.details["result"], outcome.details.get("limit")) == ("fine\n", "exit", None)


class TestCommands:
    def test_a_new_task_is_empty_and_says_what_it_is(self, task, tier):
        assert task.sh("pwd; ls -A; whoami; echo $HOME; hostname; nproc; umask").split() == [
            "/workspace", "task", "/home/task", task.id, "1", "0022"]
        assert task.get("Isolation") == task.record("start")["CORDON_ISOLATION"] == tier

    @pytest.mark.typical
    def test_streams_and_statuses_are_the_commands(self, task):
        assert task.exec("sh", "-c", "echo out; echo err >&2; exit 7")[:3] == (7, "out\n", "err\n")
        killed = task.exec("sh", "-c", "kill -KILL $$")
        assert (killed.status, killed.details["result"], killed.details["signal"]) == (137, "signal", 9)
        assert (task.exec("absent").status, task.exec("/etc/passwd").status) == (127, 126)

    def test_arguments_variables_and_the_directory_arrive_literally(self, task):
        words = ["${HOME}", "%h", "", "a,b=c", "'\"`", "two\nlines", "é日本\x1b"]
        outcome = task.exec("sh", "-c", 'printf "<%s>" "$@" "$A" "$PWD"', "sh", *words, Environment="A=b c",
                            WorkingDirectory="/tmp")
        assert outcome.stdout == "".join(f"<{word}>" for word in [*words, "b c", "/tmp"])

    def test_bytes_pass_whole_both_ways(self, task):
        data = random.Random(1).randbytes(2 * M)
        assert cordonctl("exec", task.id, "--", "cat", stdin=data, text=False).stdout == data

    def test_a_command_returns_while_its_background_child_lives_on(self, task):
        assert task.sh("sleep 1001 & seq 20000") == "".join(f"{n + 1}\n" for n in range(20000))
        task.sh("pkill -xf 'sleep 1001'")

    def test_a_background_command_takes_input_and_signals(self, task):
        handle = task.spawn("sh", "-c", "read word; echo got $word; exec sleep 1000")
        task.call("WriteInput", handle, "this\n")
        task.read_until(handle, "got this")
        task.call("Signal", handle, signal.SIGTERM)
        assert task.call("Wait", handle)[0] == 143

    @pytest.mark.typical
    def test_a_terminal_has_a_size_and_passes_ctrl_c(self, task):
        handle = task.spawn("sh", "-c", "test -t 0 && echo ready; read _; stty size; exec sleep 1000", Terminal=True)
        task.read_until(handle, "ready\r\n")
        task.call("Resize", handle, 40, 132)
        task.call("WriteInput", handle, "\n")
        task.read_until(handle, "40 132")
        task.call("WriteInput", handle, "\x03")
        assert task.call("Wait", handle)[0] == 130

    @pytest.mark.typical
    def test_a_command_cannot_end_its_task(self, task):
        task.exec("sh", "-c", "kill -TERM 1; kill -STOP 1; kill -KILL 1")
        assert_works(task)

    @pytest.mark.typical
    def test_a_frozen_task_stands_still_and_its_files_can_be_read(self, task):
        handle = task.spawn("sh", "-c", "echo . >>ticks; echo going; while :; do echo . >>ticks; done")
        task.read_until(handle, "going")
        task.call("Freeze")
        sizes = {task.call("Stat", "ticks")["size"] for _ in range(4)}
        task.call("Thaw")
        assert len(sizes) == 1
        wait_until(lambda: task.call("Stat", "ticks")["size"] not in sizes)
        task.call("Signal", handle, signal.SIGKILL)
        task.call("Wait", handle)
        task.call("Remove", "ticks")


class TestTools:
    def test_everyday_programs_work(self, task):
        assert task.sh("""mkdir -p a/b o; echo x >a/b/f; tar c a | tar x -C o; ls -l o/a/b | wc -l; find o -type f
            for d in . ~ /tmp /var/tmp; do cp /bin/echo $d/t; $d/t ran; done | uniq -c | xargs
            echo named | cat /dev/stdin; getent hosts $(hostname) | wc -l; rm -r a o t""") == \
            "2\no/a/b/f\n4 ran\nnamed\n1\n"

    def test_git_commits_and_clones(self, task):
        assert task.sh(f"""cd /tmp; git init -q one; cd one; echo hello >file; git add file; {GIT} commit -qm First
            git clone -q . ../two; git -C ../two log --format=%s; git -C ../two status -s""") == "First\n"

    @pytest.mark.slow
    def test_make_builds_a_c_program(self, task):
        task.call("WriteFile", "/tmp/c/answer.c", "int main(void) { return 42; }\n")
        assert task.exec("sh", "-c", "make -s answer && ./answer", WorkingDirectory="/tmp/c").status == 42

    @pytest.mark.slow
    def test_pip_installs_and_python_forks(self, task):
        assert task.sh("""mkdir -p /tmp/py/tiny-1.dist-info; cd /tmp/py; echo 'n = -3' >tiny.py; cd tiny-1.dist-info
            printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' >METADATA; : >RECORD
            printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >WHEEL; cd ..
            python3 -m zipfile -c tiny-1-py3-none-any.whl tiny*; pip -q install --no-index -t site *.whl; cd site
            python3 -c 'import multiprocessing, tiny; print(multiprocessing.Pool(2).map(abs, [tiny.n]))'""") == "[3]\n"

    @pytest.mark.slow
    def test_npm_installs_a_package(self, task):
        task.call("WriteFile", "/tmp/js/package/package.json", '{"name": "answer", "version": "1.0.0"}')
        task.call("WriteFile", "/tmp/js/package/index.js", "module.exports = 42")
        assert task.sh("""cd /tmp/js; tar czf answer.tgz package; mkdir app; cd app; echo {} >package.json
            npm install --offline ../answer.tgz >&2; node -p 'require("answer")'""") == "42\n"


class TestFiles:
    @pytest.mark.typical
    def test_file_calls_and_commands_see_the_same_files(self, task):
        task.call("WriteFile", "new/größe 1", encode(b"\xff\0x"), Encoding="base64", Mode="750")
        assert task.sh("cd new; stat -c '%a %U %s' *; printf y >>'größe 1'") == "750 task 3\n"
        assert base64.b64decode(task.call("ReadFile", "new/größe 1", Encoding="base64")[0]) == b"\xff\0xy"
        task.sh("touch new/locked; chmod 0 new/locked")
        for name, path in ("NoSuchFile", "absent"), ("IsDirectory", "new"), ("PermissionDenied", "new/locked"):
            with refused(name, path):
                task.call("ReadFile", path)
        task.call("Remove", "new", Recursive=True)
        assert task.exec("test", "-e", "new").status == 1

    def test_a_repository_is_copied_in_changed_and_copied_out(self, task, tmp_path):
        host("sh", "-ec", f"""mkdir in; cd in; echo one >text; cp /bin/true tool; ln -s nowhere link
            git init -q --template=; git add .; {GIT} commit -qm first""", cwd=tmp_path)
        cordonctl("cp", tmp_path / "in", f"{task.id}:repository")
        task.sh("echo two >>repository/text")
        cordonctl("cp", f"{task.id}:repository", tmp_path / "out")
        assert host("git", "-C", tmp_path / "out", "status", "--porcelain").stdout == " M text\n"
        assert "\n one\n+two\n" in cordonctl("diff", task.id, text=False).stdout.decode(errors="replace")

    def test_the_host_is_read_only_or_absent(self, task):
        assert task.sh(f"cat {DATA}/file") == "of the host\n"
        for path in DATA / "file", "/usr/new", "/etc/passwd":
            assert task.exec("sh", "-c", f"echo >>{path}").status != 0
        script = "ls -d /etc/shadow /run/cordon /run/dbus/system_bus_socket /var/log /dev/vda /dev/kmsg 2>&- | wc -l"
        assert (host("sh", "-c", script).stdout, task.sh(script)) == ("6\n", "0\n")


class TestLimits:
    @pytest.mark.typical
    def test_a_timeout_kills_the_whole_tree_and_no_other(self, task):
        task.sh("sleep 778 &")
        outcome = task.exec("sh", "-c", "(setsid sleep 777 &); sleep 777", TimeoutSec="2s")
        assert outcome.status == 124
        assert_ran_into(task, outcome, "timeout", "TimeoutSec", 2_000_000)
        assert not is_running(task, "sleep 777")
        task.sh("pkill -xf 'sleep 778'")

    def test_a_memory_hog_is_killed_and_the_next_command_works(self, task):
        task.sh("dd if=/dev/zero of=/dev/null bs=64M count=1")
        outcome = task.exec("tail", "/dev/zero")
        assert outcome.status == 137
        assert_ran_into(task, outcome, "memory", "MemoryMax", 256 * M)
        assert_works(task)

    def test_a_fork_loop_is_killed(self, task):
        task.sh("for i in $(seq 20); do sleep 1002 & all=\"$all $!\"; done; kill $all; wait")
        outcome = task.exec("probe", "fork-loop", TimeoutSec=PATIENCE // 2)
        assert outcome.status == 137
        assert_ran_into(task, outcome, "processes", "TasksMax", 48)
        assert task.exec("pgrep", "probe").status == 1
        assert_works(task)

    @pytest.mark.typical
    def test_a_full_disk_is_named(self, task):
        task.sh("fallocate -l 16M /tmp/filler")
        outcome = task.exec("dd", "if=/dev/zero", "of=/tmp/filler", "bs=1M", "count=100")
        task.sh("rm /tmp/filler")
        assert outcome.status == 1 and "No space left" in outcome.stderr
        assert_ran_into(task, outcome, "disk", "ScratchSize", 96 * M)
        assert_works(task)

    def test_descriptors_are_limited_for_good(self, task):
        assert [task.exec("bash", "-c", script).status
                for script in ("exec 200</dev/null", "exec 300</dev/null", "ulimit -n 300")] == [0, 1, 1]

    def test_usage_is_counted(self, task):
        before = task.get("Usage")
        task.sh("dd if=/dev/zero of=counted bs=1M count=4 conv=fsync; rm counted")
        after = task.get("Usage")
        assert after["io_write_bytes"] - before["io_write_bytes"] >= 4 * M and after["cpu_usec"] > before["cpu_usec"]

    @pytest.mark.slow
    def test_processor_time_bandwidth_commands_and_idleness_are_limited(self, tier, create):
        task = create(Isolation=tier, CPUQuota="50%", IOWriteBandwidthMax="1M", CommandsMax=2, IdleTimeoutSec="5s")
        before = task.get("Usage")["cpu_usec"]
        spun = task.exec("sh", "-c", "while :; do :; done", TimeoutSec=5).details
        # A microVM's usage has QEMU's own work too.
        used = spun["cpu_usec"] if tier == "microvm" else task.get("Usage")["cpu_usec"] - before
        assert 0 < used < 0.7 * spun["wall_usec"]
        written = task.exec("dd", "if=/dev/zero", "of=file", "bs=1M", "count=4", "conv=fsync")
        assert written.status == 0 and written.details["wall_usec"] > 3_000_000
        with refused("LimitExceeded", "CommandsMax"):
            task.exec("true")
        assert task.record("stop", RESULT="idle")


class TestNetwork:
    def test_an_allowed_host_answers_and_another_is_blocked_and_recorded(self, task, world):
        world.requests.clear()
        assert task.sh("curl -sS https://ok.test/a; curl -sS -6 http://ok.test/b") == "okok"
        outcome = task.exec("curl", "-fsS", "http://second.test/c")
        assert outcome.status != 0 and "second.test" in str(outcome.details["blocked"])
        assert [request.path for request in world.requests] == ["/a", "/b"]
        assert task.record("connect", HOST="second.test", VERDICT="deny") and task.record("dns", HOST="ok.test")

    @pytest.mark.typical
    def test_a_secret_is_used_and_never_seen(self, task, value):
        output = task.sh('curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/auth https://api.test/echo; env')
        assert output.startswith("welcome<Bearer ") and value not in output
        assert task.record("secret", SECRET="api", HOST="api.test", VERDICT="allow")

    def test_a_request_waits_for_approval(self, task, world):
        handle = task.spawn("curl", "-sS", "-d", "x", "https://api.test/merges/1")
        request = json.loads(wait_until(lambda: cordonctl("approvals", "--json").stdout))
        world.requests.clear()
        cordonctl("approve", request["id"])
        assert task.read_until(handle, "ok") == "ok" and len(world.saw("/merges/1")) == 1

    def test_a_server_answers_the_next_command_and_the_host_when_it_is_exposed(self, task):
        handle = task.spawn("socat", "TCP-LISTEN:8000,fork,bind=127.0.0.1", "SYSTEM:echo inside")
        wait_until(lambda: task.exec("socat", "-u", "TCP:localhost:8000", "-").stdout == "inside\n")
        address = task.call("Expose", 8000)
        assert host("socat", "-u", f"TCP:{address}", "-").stdout == "inside\n"
        task.call("Signal", handle, signal.SIGKILL)


class TestAudit:
    @pytest.mark.typical
    def test_programs_are_recorded(self, task):
        found = seen(task, "sh", "-c", "(/bin/echo 'a b' >/dev/null); exit 3")
        assert [record["ARGV"] for record in found["exec"]][1:] == ["/bin/echo 'a b'"]
        assert found["command-exit"][0]["STATUS"] == "3" and found["command"][0]["CALLER"] == "root"

    @pytest.mark.typical
    def test_changes_to_files_are_recorded(self, task):
        found = seen(task, "sh", "-c", "mkdir d; echo 1 >d/a; mv d/a d/b; rm d/b; rm d/missing; rmdir d")
        assert [change for change in changes(found) if change[0] != "write"] == [
            ("mkdir", "/workspace/d"), ("create", "/workspace/d/a"), ("rename", "/workspace/d/a", "/workspace/d/b"),
            ("remove", "/workspace/d/b"), ("rmdir", "/workspace/d")]

    def test_records_from_inside_a_guest_say_so(self, task, tier):
        found = seen(task, "touch", "witnessed")
        witnesses = {record.get("WITNESS") for record in found["exec"] + found["file"]}
        assert found["file"] and (witnesses == {"guest"} if tier == "microvm" else "guest" not in witnesses)
        assert "WITNESS" not in found["command"][0]

    def test_a_report_tells_the_story_and_nothing_was_lost(self, task):
        seen(task, "touch", "reported")
        assert "reported" in cordonctl("report", task.id).stdout
        assert lost(task) == {}


class TestSnapshots:
    @pytest.mark.typical
    def test_a_rollback_restores_the_files_and_ends_the_processes(self, task):
        task.sh("rm -rf /tmp/* /workspace/*; echo before >state")
        task.call("Snapshot", "first")
        task.sh("echo after >state; touch /tmp/extra; setsid sleep 779 &")
        task.call("Rollback", "first")
        assert task.sh("cat state; ls /tmp") == "before\n" and not is_running(task, "sleep 779")

    def test_a_fork_has_the_tier_and_the_files_and_leaves_nothing(self, task, tier, manager):
        task.sh("echo parent >state")
        child = manager.task(task.call("Fork")[0])
        try:
            assert (child.get("Isolation"), child.sh("cat state; echo child >state")) == (tier, "parent\n")
            assert task.sh("cat state") == "parent\n" and child.id in str(leftovers())
        finally:
            child.stop()
        wait_until(lambda: child.id not in str(leftovers()), leftovers)
        assert [len(records(child.id, event)) for event in ("start", "stop")] == [1, 1]


def test_an_image_with_a_writable_root_is_committed_and_a_volume_outlives_its_task(tier, manager):
    load("conforming", archive(*busybox(), entry("etc/word", b"old\n")))
    manager.call("CreateVolume", "conforming", Size="32M", **({"Isolation": tier} if tier == "microvm" else {}))
    options = {"Isolation": tier, "Volume": "conforming:/data"}
    tasks = []
    try:
        tasks.append(first := manager.create(Image="conforming", WritableRoot=True, AsRoot=True, **options))
        assert first.sh("id -u; cat /etc/word; echo new >/etc/word; rm /bin/wget; echo kept >/data/f") == "0\nold\n"
        cordonctl("image", "commit", first.id, "changed")
        first.stop()

        # Its time runs out, which is the last limit to show.
        tasks.append(second := manager.create(Image="changed", RuntimeMaxSec="8s", **options))
        outcome = second.exec("sh", "-c", "cat /etc/word /data/f; ls /bin/wget; touch /etc/word; sleep 1000")
        assert (outcome.status, outcome.stdout) == (124, "new\nkept\n")
        assert "No such file" in outcome.stderr and "Read-only file system" in outcome.stderr
        assert second.record("stop", RESULT="timeout")
        wait_until(lambda: second.id not in manager.ids())
    finally:
        for task in tasks:
            task.stop()
        manager.call("RemoveVolume", "conforming")
        cordonctl("image", "prune", "--all")
