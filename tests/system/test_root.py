"""WritableRoot= and AsRoot= on the host's own /usr."""

import json
import zipfile
from pathlib import Path

import pytest

from harness import Task, cordonctl, host

PRIVATE = Path("/usr/local/share/only-for-root")


@pytest.fixture(scope="module")
def root():
    PRIVATE.mkdir(mode=0o755)
    for name, mode in (("secret", 0o600), ("public", 0o644)):
        (PRIVATE / name).write_text("words")
        (PRIVATE / name).chmod(mode)
    shared = Task("--writable-root", "--as-root")
    yield shared
    cordonctl("stop", shared.id)
    host("rm", "-r", PRIVATE)


def test_a_writable_root_takes_changes_that_the_host_and_the_next_task_never_see(start, task):
    change = "echo new >/usr/bin/added; echo more >>/usr/lib/os-release; rm /usr/bin/yes; mkdir /opt; : >/etc/hosts"
    writable = start("--writable-root")
    writable.sh(change)
    assert writable.sh("cat /bin/added; tail -n 1 /usr/lib/os-release; whoami; ls -A; test ! -e /bin/yes").stdout \
        == "new\nmore\ntask\n"

    assert "Read-only file system" in task.sh(change, check=False).stderr
    assert not Path("/usr/bin/added").exists() and Path("/usr/bin/yes").exists()
    assert "more" not in Path("/usr/lib/os-release").read_text().split()
    assert json.loads(cordonctl("status", "--json", writable.id).stdout)["image"] == "host"


def install_wheel(task, tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    cordonctl("cp", wheel.filename, f"{task.id}:.")
    return task.sh("pip install -q --no-index tiny*.whl; python3 -c 'import tiny; print(tiny.__file__)'").stdout


@pytest.mark.slow
def test_pip_and_npm_install_into_system_paths(start, tmp_path):
    task = start("--writable-root")
    assert install_wheel(task, tmp_path).startswith("tiny\n/usr/local/lib/python3")
    assert task.sh("""mkdir package; printf '#!/bin/sh\necho installed\n' >package/tool
        echo '{"name": "tool", "version": "1.0.0", "bin": "tool"}' >package/package.json; tar czf tool.tgz package
        npm install -g --offline --silent ./tool.tgz; command -v tool; tool""").stdout \
        == "/usr/local/bin/tool\ninstalled\n"


def test_root_inside_is_the_dynamic_user_without_capabilities_outside(root):
    assert root.sh("id; echo $HOME; stat -c %u:%g /usr/bin/true /etc /workspace /root").stdout \
        == "uid=0(root) gid=0(root) groups=0(root)\n/root\n" + "0:0\n" * 4

    root.sh("sleep 4321 >/dev/null 2>&1 &")
    pid = host("pgrep", "-xf", "sleep 4321").stdout.strip()
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    assert set(status["Uid"].split()) == {root.records("start")[0]["CORDON_KEEPER_UID"]}
    assert [int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")] == [0] * 5
    assert status["NoNewPrivs"].strip() == "1"


def test_root_inside_can_do_nothing_that_takes_privilege(root):
    attempts = ["unshare -U true", "unshare -m true", "mount -t tmpfs x /tmp", "mknod /tmp/n c 1 3", "hostname x",
                "cat /proc/1/environ", "ls /proc/1/fd/3/ /proc/1/root/", "tee /proc/sys/vm/swappiness </dev/null",
                "tee /sys/fs/cgroup/payload/commands/cgroup.freeze </dev/null"]
    script = "".join(f"if ({attempt}) >/dev/null 2>&1; then echo '{attempt}'; fi\n" for attempt in attempts)
    assert root.sh(script).stdout == ""


def test_giving_a_file_away_seems_to_work_as_archives_and_packages_expect(root, task):
    script = "touch f; chown 12:34 f; tar c --owner=56 --group=78 f | tar x --same-owner; stat -c %u f"
    assert root.sh(script).stdout == "0\n"
    assert "not permitted" in task.sh(script, check=False).stderr


def test_owning_the_hosts_files_does_not_open_those_that_only_root_may_read(root):
    assert root.exec("cat", PRIVATE / "public").stdout == "words"
    for attempt in ("cat secret", "chmod 644 secret", "ln secret link", "mv secret moved"):
        result = root.sh(f"cd {PRIVATE}; {attempt}", check=False)
        assert "Permission denied" in result.stderr and "words" not in result.stdout


def test_as_root_alone_leaves_the_root_read_only_and_a_mount_below_usr_shows(start):
    host("sh", "-ec", "mkdir /usr/local/mounted; mount --bind /usr/share/perl5 /usr/local/mounted")
    try:
        task = start("--as-root")
    finally:
        host("sh", "-ec", "umount /usr/local/mounted; rmdir /usr/local/mounted")
    task.sh("touch /root/a /workspace/a /tmp/a; test -n \"$(ls /usr/local/mounted)\"")
    result = task.exec("touch", "/a", "/usr/a", "/etc/a", "/usr/local/mounted/a", check=False)
    assert result.stderr.count("Read-only") == 4


@pytest.mark.parametrize("option, key", [("--writable-root", "WritableRoot"), ("--as-root", "AsRoot"),
                                         ("--image=other", "Images")])
def test_a_profile_without_it_in_its_ceiling_refuses(profile, option, key):
    result = cordonctl("run", "--profile", profile("[Ceiling]\nImages=python-*\n"), option, "true", check=False)
    assert result.returncode == 125 and f"{key}= in the [Ceiling]" in result.stderr
