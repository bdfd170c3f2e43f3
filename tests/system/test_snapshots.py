"""Snapshots, rollbacks and forks."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bus import M, Manager, refused
from harness import PROFILES, cordonctl, descriptors, host, leftovers, wait_until
from people import settings
from services import running

# Of everything that can be read of the files without changing a mode. /tmp and /var/tmp are root's, so their
# own times cannot be set.
HASH = """for d in /workspace ~ /tmp /var/tmp; do cd $d
    find . $([ -O . ] || echo -mindepth 1) -printf '%p %y %m %T@ %l\\n' -type f -printf '%p %n %s\\n' 2>&1 | sort
    find . -type f -readable -print0 2>/dev/null | sort -z | xargs -0r md5sum; done | md5sum"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    path = tmp_path_factory.mktemp("repository")
    host("sh", "-ec", """cp -r /usr/lib/python3*/json /usr/lib/python3*/logging .; cp /bin/true tool; ln -s nowhere link
        git init -q --template=; git add .; git -c user.name=a -c user.email=a@b.test commit -qm first""", cwd=path)
    return path


@pytest.fixture(scope="module")
def parent(manager, repository):
    task = manager.create(Environment=["WORD=private"], Labels=["team=a"], Agent="builder", MemoryMax="300M",
                          ScratchSize="64M")
    cordonctl("cp", f"{repository}/.", f"{task.id}:.")
    task.sh("""echo h >~/.rc; mkfifo /tmp/fifo; mkdir /var/tmp/locked; echo hidden >/var/tmp/locked/f; ln tool hard
        truncate -s 10G /tmp/holes; chmod 0 /tmp/holes /var/tmp/locked/f /var/tmp/locked
        touch "$(printf 'a\\n\\377')" """)
    cordonctl("snapshot", task.id, "first")
    task.hash = task.sh(HASH)
    yield task
    task.stop()


def names(task):
    return [json.loads(line)["id"] for line in cordonctl("snapshots", "--json", task.id).stdout.splitlines()]


def scratch_of(task):
    return next(path.parents[1] for path in Path("/sys/block").glob("dm-*/dm/name")
                if path.read_text() == f"cordon-scratch-{task.id}\n")


def store_of(task):
    """The keeper's descriptor of the file that holds its snapshots."""
    store, = (fd for fd, target in descriptors(task.supervisors()["cordon-keeper"]).items()
              if target.startswith("/var/lib/cordon/scratch/#"))
    return store


def test_a_rollback_brings_back_a_repository_and_ends_the_processes(parent):
    sleeper = parent.spawn("sh", "-c", "setsid sleep 777 & echo started; sleep 777")
    parent.read_until(sleeper, "started")
    parent.sh("""find . -type f | sed -n 1~2p | xargs rm -f; rm -r ~/.rc /tmp/fifo; chmod 700 /var/tmp/locked
        mkdir -p /tmp/new/deep; chmod 0 /tmp/new; fallocate -l 1G /tmp/full 2>/dev/null || true""")
    assert parent.sh(HASH) != parent.hash

    cordonctl("rollback", parent.id, "first")
    assert parent.call("Wait", sleeper)[0] == 137
    assert parent.sh(HASH + "; pgrep -c sleep || true") == parent.hash + "0\n"
    assert parent.sh("git fsck; git status --porcelain -uno; stat -c %b /tmp/holes; chmod -R u+rx /var/tmp/locked;"
                     "cat /var/tmp/locked/f") == "0\nhidden\n"
    parent.call("Rollback", "first")
    assert parent.record("rollback", SNAPSHOT="first", RESULT="done")["CORDON_CALLER"] == "root"


def test_two_forks_diverge_and_each_is_a_task_of_its_own(parent, manager):
    parent.sh("echo later >later")
    now = manager.task(cordonctl("fork", parent.id).stdout.strip())
    host("systemctl", "restart", "cordond")
    then = manager.task(parent.call("Fork", Snapshot="first", Name="then")[0])
    try:
        assert then.sh(HASH) == parent.hash and now.sh(HASH) == parent.sh(HASH) != parent.hash
        for task, word in (now, "now"), (then, "then"):
            task.sh(f"echo {word} >>json/tool.py; touch only-{word}")
        assert [task.sh("ls -d only-* later 2>/dev/null | xargs; grep -x -e now -e then json/tool.py || true")
                for task in (parent, now, then)] == ["later\n", "later only-now\nnow\n", "only-then\nthen\n"]

        assert len({task.sh("id -u") for task in (parent, now, then)}) == 3
        assert then.sh("echo $WORD") == "private\n"
        assert "private" not in Path(f"/run/cordon/{then.id}/identity").read_text(errors="replace")
        for name in "Limits", "Labels", "Agent", "Profile":
            assert then.get(name) == parent.get(name)
        started = then.record("start")
        assert (started["CORDON_PARENT_TASK"], started["CORDON_SNAPSHOT"]) == (parent.id, "first")
        assert all(task.record("fork", CHILD_TASK=now.id, RESULT="done") for task in (parent, now))
        # It has its parent's baseline, and none of its snapshots.
        changes = [line.split()[::5] for line in then.call("ReadDiff", List=True)[0].splitlines()]
        assert [change for change in changes if change[0] != "added"] == [["modified", "json/tool.py"]]
        assert len(changes) == 4 and names(then) == []
    finally:
        now.stop()
        then.stop()
        parent.call("Rollback", "first")


def test_a_snapshot_is_of_one_moment_and_calls_wait_their_turn(parent):
    # The two files are never more than one step apart, and much lies between them.
    writer = parent.spawn("python3", "-uc", """if True:
        import itertools, os
        open("m", "wb").write(b"m" * (3 << 20))
        files = [os.open(name, os.O_WRONLY | os.O_CREAT) for name in "az"]
        for i in itertools.count():
            for fd in files: os.pwrite(fd, b"%20d" % i, 0)
            if i == 0: print("going")""")
    parent.read_until(writer, "going")

    def write_meanwhile():
        other = Manager()
        for i in range(10):
            other.task(parent.id).call("WriteFile", f"/tmp/{i}", "x")
        other.close()

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write_meanwhile)
        parent.call("Snapshot", "moment")
        writing.result()
    assert parent.get("State") == "running"
    assert len(set(parent.sh("cat a; sleep 0.3; cat a").split())) == 2
    parent.call("Freeze")
    parent.call("Rollback", "moment")
    assert parent.get("State") == "frozen"
    parent.call("Thaw")
    first, last = map(int, parent.sh("cat a z").split())
    assert first - last in (0, 1)
    parent.call("Rollback", "first")
    parent.call("RemoveSnapshot", "moment")


def test_a_marker_in_a_snapshot_is_in_no_backing_file(create):
    task, marker = create(ScratchSize="16M", SnapshotSizeMax="3M"), os.urandom(16).hex()
    assert "libcrypto" not in Path(f"/proc/{task.supervisors()['cordon-keeper']}/maps").read_text()
    assert store_of(task).stat().st_size == 0

    task.sh(f"yes {marker} | head -c 2M >{marker}")
    size = task.call("Snapshot", "marked")["size"]
    task.sh(f"rm {marker}; sync")
    stored = store_of(task).read_bytes()
    assert 2 * M < size == len(stored) < 2.1 * M and marker.encode() not in stored
    loop, = scratch_of(task).glob("slaves/loop*")
    assert marker.encode() not in Path(f"/dev/{loop.name}").read_bytes()
    assert size <= task.get("Usage")["snapshot_used"] < size + 4096

    task.sh("mkdir locked; head -c 2M /dev/zero >locked/large; chmod 0 locked")
    with refused("LimitExceeded", "SnapshotSizeMax=3M", '"second"'):
        task.call("Snapshot", "second")
    assert task.sh("stat -c %a locked") == "0\n" and names(task) == ["marked"]
    assert task.get("Usage")["snapshot_used"] < size + 4096
    assert task.record("snapshot", SNAPSHOT="second")["CORDON_RESULT"] == "failed"
    task.call("Rollback", "marked")
    assert task.sh(f"ls; head -n 1 {marker}") == f"{marker}\n{marker}\n"

    cordonctl("snapshot", "--remove", task.id, "marked")
    assert store_of(task).stat().st_blocks * 512 <= 4096 and task.get("Usage")["snapshot_used"] == 0
    assert task.record("snapshot", OPERATION="remove")["CORDON_SNAPSHOT"] == "marked"


def test_mistakes_are_named(parent):
    before = names(parent)
    for method in "Rollback", "RemoveSnapshot":
        with refused("NoSuchSnapshot", '"none"'):
            parent.call(method, "none")
    with refused("NameInUse", '"first"'):
        parent.call("Snapshot", "first")
    with refused("InvalidArgument", "snapshot name"):
        parent.call("Snapshot", "../x")
    with refused("InvalidArgument", "WritableRoot="):
        parent.call("Fork", WritableRoot=True)
    with refused("NoSuchSnapshot", "cannot fork", '"none"'):
        parent.call("Fork", Snapshot="none", Name="stillborn")
    wait_until(lambda: "stillborn" not in cordonctl("list").stdout)
    assert names(parent) == before


def test_snapshots_and_forks_are_within_the_quota_the_profile_and_the_blocks(users, manager, profile):
    name, alice = profile("[Task]\nScratchSize=16M\nMemoryMax=200M\n"), users.alice.connect()
    task = alice.create(name)
    try:
        task.sh("head -c 3M /dev/zero >large")
        with settings("[User alice]\nScratchMax=20M\n"):
            task.call("Snapshot", "fits")
            with refused("QuotaExceeded", "ScratchMax="):
                task.call("Snapshot", "over")
        with settings("[User alice]\nScratchMax=34M\n"), refused("QuotaExceeded"):
            task.call("Fork")
        task.call("Snapshot", "over")

        cordonctl("block", "--owner", "alice")
        try:
            with refused("Blocked"):
                task.call("Fork")
        finally:
            cordonctl("unblock", "--owner", "alice")
        (PROFILES / f"{name}.conf").write_text("[Task]\nScratchSize=16M\nMemoryMax=100M\n")
        with refused("AboveCeiling", "the parent's MemoryMax"):
            task.call("Fork")
    finally:
        manager.task(task.id).stop()
        alice.close()


def test_a_writable_root_is_rolled_back_and_forked(create, manager):
    look = "cat /usr/bin/added /etc/hosts /root/f; ls /usr/bin/[x-z]* /usr/share/base-files; md5sum /usr/lib/os-release"
    task = create(WritableRoot=True, AsRoot=True)
    task.sh("echo new >/usr/bin/added; echo r >/root/f; rm /usr/bin/yes; echo w >w; echo t >/tmp/t")
    before = task.sh(look)
    assert task.call("Snapshot", "a")["size"] < M
    assert task.call("ReadDiff", Path="/usr", List=True)[0].split()[::6] == ["added", "deleted"]

    task.sh("""echo more | tee -a /usr/bin/added /etc/hosts /usr/lib/os-release >/usr/bin/yes
        rm -r /usr/bin/xargs /usr/share/base-files /root/f w; mkdir /usr/share/base-files /opt""")
    changed = task.call("ReadDiff", Path="/", Snapshot="a", List=True)[0]
    assert " usr/share/base-files/profile\n" in changed and " etc/hosts\n" in changed and " tmp/t\n" not in changed
    task.call("Rollback", "a")
    assert task.sh(look + "; test ! -e /opt; cat w /tmp/t") == before + "w\nt\n"
    assert task.call("ReadDiff", Path="/", Snapshot="a", List=True)[0] == ""

    fork = manager.task(task.call("Fork")[0])
    try:
        assert fork.sh(look) == before.replace(task.id, fork.id)
    finally:
        fork.stop()


def test_a_volume_is_left_alone(manager, create):
    manager.call("CreateVolume", "beside", Size="32M")
    task = create(Volume=["beside:/workspace/in/data"], ScratchSize="16M")
    try:
        task.sh("echo before >in/data/f")
        task.call("Snapshot", "a")
        task.sh("echo after >in/data/f; touch other")
        task.call("Rollback", "a")
        assert task.sh("cat in/data/f; ls") == "after\nin\n"
        assert task.call("ReadDiff", List=True)[0].split()[::4] == ["unknown", "mount"]
        fork = manager.task(task.call("Fork")[0])
        assert fork.sh("find .") == ".\n./in\n"
        fork.stop()
    finally:
        task.stop()
        manager.call("RemoveVolume", "beside")


@pytest.mark.slow
def test_a_fork_has_its_own_placeholder_and_authority(manager, value):
    text = "[Network]\nAllow=api.test\n[Secret api]\nVariable=TOKEN\nHosts=api.test\n"
    use = 'curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/auth; echo " $TOKEN"; md5sum </etc/cordon/ca.pem'
    with running(manager, "forked", text) as task:
        fork = manager.task(task.call("Fork")[0])
        first, second = (each.sh(use).split() for each in (task, fork))
        fork.stop()
    assert first[0] == second[0] == "welcome" and first[1] != second[1] and first[2] != second[2]


def test_nothing_of_a_snapshot_outlasts_a_killed_keeper(parent):
    store = os.readlink(store_of(parent))
    assert store.endswith("(deleted)")
    os.kill(parent.supervisors()["cordon-keeper"], 9)
    wait_until(lambda: not leftovers(), leftovers)
    assert host("sh", "-c", "ls -l /proc/[0-9]*/fd 2>/dev/null; true").stdout.count(store) == 0
