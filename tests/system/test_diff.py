"""What a task has changed, as a person reviews it."""

import json
import os
import pty
import subprocess

import pytest

from bus import M, refused
from harness import Task, cordonctl, host, records

WORK = r"""sed -i s/import/IMPORT/ json/tool.py; rm json/scanner.py; printf 'a\r\nb' >'new file'
    chmod +x json/decoder.py; printf '\0\1' >>tool
    rm link; mkdir link; touch link/empty; ln -s ../tool json/tool; rm -r sub; echo file >sub"""
SAME = """diff -r --no-dereference -x .git $1 $2
    for d; do (cd $d; find . -type f -perm -100 | sort | xargs); done | uniq | wc -l"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    path = tmp_path_factory.mktemp("repository")
    host("sh", "-ec", """cp -r /usr/lib/python3*/json .; cp /bin/true tool; ln -s nowhere link; mkdir sub; seq 9 >sub/f
        git init -q --template=; git add .; git -c user.name=a -c user.email=a@b.test commit -qm first""", cwd=path)
    return path


@pytest.fixture(scope="module")
def worker(repository):
    task = Task("--copy-in", repository, "--disk", "64M")
    cordonctl("snapshot", task.id, "fresh")
    yield task
    cordonctl("stop", task.id)


@pytest.fixture
def fresh(worker, manager):
    yield manager.task(worker.id)
    manager.task(worker.id).call("Rollback", "fresh")


def listed(task, *options):
    lines = cordonctl("diff", "--json", *options, task.id).stdout.splitlines()
    return {row["id"]: row for row in map(json.loads, lines)}


def test_the_patch_applies_to_the_original(fresh, repository, tmp_path):
    assert cordonctl("diff", fresh.id).stdout == ""
    fresh.sh(WORK)
    patch = cordonctl("diff", fresh.id, text=False)
    assert patch.stderr == b""
    host("cp", "-a", repository, tmp_path / "original")
    host("git", "apply", stdin=patch.stdout, text=False, cwd=tmp_path / "original")
    cordonctl("cp", f"{fresh.id}:/workspace", tmp_path / "theirs")
    assert host("sh", "-ec", SAME, "-", "original", "theirs", cwd=tmp_path).stdout == "1\n"

    assert {name: row["change"] for name, row in listed(fresh).items()} == {
        "json/tool.py": "modified", "json/scanner.py": "deleted", "new file": "added", "json/decoder.py": "mode",
        "tool": "modified", "link": "deleted", "link/empty": "added", "json/tool": "added", "sub/f": "deleted",
        "sub": "added"}
    assert "mode      decoder.py  (644 to 755)\n" in cordonctl("diff", "--list", "--path", "json", fresh.id).stdout
    assert fresh.record("diff", PATH="json")["CORDON_RESULT"] == "done"


def test_a_task_cannot_hide_a_change_or_drive_the_terminal(fresh):
    fresh.sh(r"""cp -p sub/f /tmp/f; sed -i s/5/x/ sub/f; touch -r /tmp/f sub/f; echo '*' >.gitignore
        echo '* -diff' >.gitattributes; mkdir .git/hooks; echo evil >.git/hooks/pre-commit; git config core.pager evil
        git update-index --assume-unchanged sub/f; printf 'evil\r\033[2Kfine\n' >"$(printf 'x\033[1A')" """)
    assert fresh.sh("git status --porcelain") == ""

    result = cordonctl("diff", fresh.id, text=False)
    assert b"\n-5\n+x\n" in result.stdout and b"+evil\r\x1b[2Kfine\n" in result.stdout
    for change in b"added .git/hooks/pre-commit", b"modified .git/config":
        assert b"not in the patch: " + change in result.stderr and b"# not in this patch: " + change in result.stdout
    assert listed(fresh)[".git/config"]["omitted"] == "git"

    for options, visible in ((), b"+evil\\r\\x1b[2Kfine"), (("--list",), b"x\\x1b[1A"):
        ours, theirs = pty.openpty()
        subprocess.run(["cordonctl", "diff", *options, fresh.id], stdout=theirs, stderr=theirs, check=True)
        os.write(theirs, b"THE END")
        shown = b""
        while not shown.endswith(b"THE END"):
            shown += os.read(ours, 65536)
        os.close(ours), os.close(theirs)
        assert visible in shown and b"\x1b" not in shown


def test_what_counts_as_copied_in(fresh, tmp_path):
    (tmp_path / "f").write_text("given\n")
    cordonctl("cp", tmp_path / "f", f"{fresh.id}:given")
    cordonctl("cp", "--no-baseline", tmp_path / "f", f"{fresh.id}:shown")
    fresh.call("WriteFile", "written", "by the agent")
    assert set(listed(fresh)) == {"shown", "written"}
    assert set(listed(fresh, "--snapshot", "fresh")) == {"given", "shown", "written"}
    fresh.call("Rollback", "fresh")
    assert listed(fresh) == listed(fresh, "--path", "/usr") == {}


def test_busctl_alone_will_do(fresh):
    def busctl(*call):
        reply = host("busctl", "--json=short", "call", "io.cordon1", fresh.path, "io.cordon1.Task", *call).stdout
        return reply and json.loads(reply)["data"]

    fresh.sh("echo one >f")
    assert busctl("Snapshot", "sa{sv}", "bus", 0)[0]["name"]["data"] == "bus"
    fresh.sh("echo two >f")
    patch, details = busctl("ReadDiff", "a{sv}", 1, "Snapshot", "s", "bus")
    assert patch.endswith("-one\n+two\n") and not details["truncated"]["data"]
    assert [row["name"]["data"] for row in busctl("ListSnapshots")[0]] == ["fresh", "bus"]
    busctl("RemoveSnapshot", "s", "bus")

    fresh.sh("yes $(printf %0999d 1) | head -c 5M >large")
    patch, details = fresh.call("ReadDiff")
    assert len(patch) == 4 * M and details["truncated"]
    handle, size, running = fresh.call("Diff"), 0, True
    while running:
        more, _, details = fresh.call("ReadOutput", handle, WaitSec=60)
        size, running = size + len(more), details["running"]
    assert 5 * M < size < 5.1 * M and details["status"] == 0

    # A reader who stalls does not keep the task frozen.
    with refused("LimitExceeded", "TimeoutSec"):
        fresh.call("Wait", fresh.call("Diff", TimeoutSec="1s"))
    assert fresh.sh("echo thawed") == "thawed\n"
    with refused("NoSuchFile", "nowhere"):
        fresh.call("ReadDiff", Path="nowhere")


@pytest.mark.slow
def test_run_writes_the_patch_after_a_limit_too(repository, tmp_path):
    result = cordonctl("run", "--copy-in", repository, "--diff", tmp_path / "patch", "--path", "sub", "--timeout", "6s",
                       "--", "sh", "-c", "echo 10 >>sub/f; touch outside; sleep 600", check=False)
    assert result.returncode == 124, result.stderr
    assert host("git", "apply", "--numstat", tmp_path / "patch", cwd="/").stdout == "1\t0\tf\n"
    assert "--diff: cannot write" in cordonctl("run", "--diff", tmp_path / "no/patch", "true", check=False).stderr


def test_a_copy_that_cannot_be_kept_still_arrives_and_diff_says_so(start, repository):
    task = start("--copy-in", repository, "--option", "SnapshotSizeMax=0")
    assert task.sh("cat sub/f").stdout.endswith("9\n")
    assert "could not be kept" in cordonctl("diff", task.id, check=False).stderr
    assert "SnapshotSizeMax=0" in records(task.id, "snapshot")[0]["MESSAGE"]
