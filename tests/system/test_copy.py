"""cordonctl cp, --copy-in and --copy-out."""

import json
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, cordonctl, host, wait_until


def survey(root):
    """All that a copy keeps, for everything below a directory."""
    listing = host("find", root, "-mindepth", "1", "-printf", r"%P %y %m %T@ %l %n\0", text=False).stdout
    contents = {path.relative_to(root): path.read_bytes() for path in root.rglob("*")
                if path.is_file() and not path.is_symlink()}
    return sorted(listing.split(b"\0")), contents


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def populate(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)
    return root


def test_a_repository_copied_in_and_out_is_unchanged(tmp_path):
    source = populate(tmp_path / "source", "run.sh", "with space/grüße", "locked/file", "n" * 255)
    (source / "run.sh").chmod(0o755)
    (source / "empty").touch()
    (source / os.fsdecode(b"latin\xe9")).write_bytes(os.urandom(300_000))
    (source / "dangling").symlink_to("/no/where")
    os.link(source / "run.sh", source / "with space/same")
    (source / "nothing").mkdir()
    (source / "locked").chmod(0o555)
    host("sh", "-ec", "git init -q; git add .; git -c user.name=t -c user.email=t@t.test commit -qm t", cwd=source)

    result = cordonctl("run", "--copy-in", source, "--copy-out", f".:{tmp_path}/back", "--",
                       "git", "--no-optional-locks", "status", "--porcelain")
    assert result.stdout == ""
    assert survey(tmp_path / "back") == survey(source)
    assert host("git", "status", "--porcelain", cwd=tmp_path / "back").stdout == ""


# The source, the destination, and what is then there. "there" is a directory and "old" a file.
PLACES = [
    ("file", "new", {"new": "file"}),
    ("file", "old", {"old": "file"}),
    ("file", "there", {"there/file": "file"}),
    ("file", "new/", {"new/file": "file"}),
    ("tree", "new", {"new/leaf": "tree/leaf"}),
    ("tree/", "new/", {"new/leaf": "tree/leaf"}),
    ("tree", "there", {"there/tree/leaf": "tree/leaf"}),
    ("tree/.", "there", {"there/leaf": "tree/leaf"}),
    ("tree/.", "new", {"new/leaf": "tree/leaf"}),
]
BEFORE = {"old": "old", "there/kept": "there/kept"}


def contents(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_copy_lands_where_cp_would_put_it_in_both_directions(task, tmp_path):
    populate(tmp_path / "places", "file", "tree/leaf")
    for number in range(len(PLACES)):
        populate(tmp_path / f"places/in/{number}", *BEFORE)
    cordonctl("cp", tmp_path / "places", f"{task.id}:")

    for number, (source, destination, _) in enumerate(PLACES):
        cordonctl("cp", f"{tmp_path}/places/{source}", f"{task.id}:places/in/{number}/{destination}")
        populate(tmp_path / f"out/{number}", *BEFORE)
        cordonctl("cp", f"{task.id}:/workspace/places/{source}", f"{tmp_path}/out/{number}/{destination}")
    cordonctl("cp", f"{task.id}:places/in", tmp_path)

    for number, (_, _, expected) in enumerate(PLACES):
        assert contents(tmp_path / f"in/{number}") == contents(tmp_path / f"out/{number}") == BEFORE | expected
    assert not list(tmp_path.rglob(".cordon*"))


def test_missing_parents_are_made_in_the_task(task, tmp_path):
    cordonctl("cp", populate(tmp_path, "a:b") / "a:b", f"{task.id}:no/such dir/ü")
    assert task.exec("cat", "no/such dir/ü").stdout == "a:b"


def test_excluded_names_stay_behind(start, tmp_path):
    source = populate(tmp_path / "source", "a.c", "a.o", "lib/b.o", "build/x", "lib/build/y", "lib/node_modules/z")
    copy = start("--copy-in", source, "--exclude", "*.o", "--exclude", "./build", "--exclude", "node_modules/")
    assert sorted(copy.sh("find . -type f").stdout.split()) == ["./a.c", "./lib/build/y"]
    cordonctl("cp", "--exclude", "lib", f"{copy.id}:.", tmp_path / "back")
    assert names(tmp_path / "back") == ["a.c"]


def test_a_failed_copy_names_its_cause_and_changes_nothing(task, tmp_path):
    populate(tmp_path, "old")
    task.sh("mkdir -p failing; echo a >failing/a; echo b >failing/secret; chmod 0 failing/secret")
    for source, destination, cause in (
        (f"{task.id}:missing", tmp_path / "old", "missing: No such file"),
        (f"{task.id}:failing", tmp_path / "new", "failing/secret: Permission denied"),
        (f"{task.id}:/etc/skel/../passwd/x", tmp_path / "new", "passwd/x"),
        (f"{task.id}:/etc", tmp_path / "old", "old: Not a directory"),
        (f"{task.id}:failing/a", "/dev/null", "not a file or a directory"),
        (tmp_path / "missing", f"{task.id}:", "missing: No such file"),
        (tmp_path / "old", f"{task.id}:/usr/", "old"),
        (tmp_path, f"{task.id}:failing/a", "Not a directory"),
    ):
        result = cordonctl("cp", source, destination, check=False)
        assert result.returncode == 125 and cause in result.stderr, (source, result.stderr)
        assert contents(tmp_path) == {"old": "old"} and names(tmp_path) == ["old"]


@pytest.mark.slow
def test_a_copy_in_that_fails_on_either_side_fails_the_run(tmp_path):
    (tmp_path / "large").mkdir()
    (tmp_path / "large/file").write_bytes(b"x" * (20 << 20))
    host("mkdir", "-p", tmp_path / "deep" / ("d/" * 600))
    for directory, cause in (("large", "No space left"), ("deep", "directories deep")):
        result = cordonctl("run", "--disk", "16M", "--copy-in", tmp_path / directory, "--", "echo", "ran", check=False)
        assert (result.returncode, result.stdout) == (125, "") and cause in result.stderr
    host("rm", "-r", tmp_path / "deep")


def test_a_copy_out_that_fails_is_reported_and_the_others_are_made(tmp_path):
    result = cordonctl("run", "--copy-out", f"missing:{tmp_path}/a", "--copy-out", f"made:{tmp_path}/b",
                       "--result-file", tmp_path / "r", "--", "touch", "made", check=False)
    assert result.returncode == 125 and names(tmp_path) == ["b", "r"]
    assert json.loads((tmp_path / "r").read_text())["error_name"] == "io.cordon1.Error.NoSuchFile"


def test_a_task_cannot_write_through_a_link_that_it_sent_earlier(task, tmp_path):
    outside, inside = populate(tmp_path / "outside", "victim"), tmp_path / "inside"
    task.sh(f"mkdir bait; ln -s {outside} bait/dir; ln -s {outside}/victim bait/file")
    cordonctl("cp", f"{task.id}:bait", inside)
    assert (inside / "file").read_text() == (inside / "dir/victim").read_text() == "victim"

    task.sh("rm bait/*; echo evil >bait/file")
    cordonctl("cp", f"{task.id}:bait/.", inside)
    assert (inside / "file").read_text() == "evil\n"

    task.sh("mkdir bait/dir; echo evil >bait/dir/victim")
    for source, destination in (("bait/.", inside), ("bait/dir/.", inside / "dir")):
        assert cordonctl("cp", f"{task.id}:{source}", destination, check=False).returncode == 125
    assert contents(outside) == {"victim": "victim"}

    cordonctl("cp", f"{task.id}:bait/dir/.", f"{inside}/dir/")
    assert contents(outside) == {"victim": "evil\n"}


def test_what_comes_out_is_only_plain_files_and_the_destination_keeps_its_mode(task, tmp_path):
    task.sh("mkdir -m 777 odd; mkfifo odd/fifo; echo x >odd/program; chmod 6755 odd/program || chmod 755 odd/program;"
            "truncate -s 100G odd/holes")
    tmp_path.chmod(0o700)
    cordonctl("cp", f"{task.id}:odd/.", tmp_path)
    assert names(tmp_path) == ["holes", "program"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, tmp_path / "program")] == [0o700, 0o755]
    assert ((tmp_path / "holes").stat().st_size, (tmp_path / "holes").stat().st_blocks) == (100 << 30, 0)


def test_a_task_cannot_forge_the_result_file_or_redirect_it(tmp_path):
    victim = populate(tmp_path, "victim", "out/r") / "victim"
    cordonctl("run", "--copy-out", f".:{tmp_path}/out", "--result-file", tmp_path / "out/r", "--",
              "sh", "-c", f"ln -s {victim} r; ln -s {victim} other; exit 9", check=False)
    assert (tmp_path / "out/other").is_symlink() and victim.read_text() == "victim"
    assert json.loads((tmp_path / "out/r").read_text())["status"] == 9


@pytest.fixture
def stalled_copy(task, tmp_path):
    """A cp of a large file over an old one, and its unpacking child, which is stopped half-way."""
    populate(tmp_path, "old")
    task.sh("test -e large || head -c 200M /dev/zero >large")
    process = subprocess.Popen(["cordonctl", "cp", f"{task.id}:large", tmp_path / "old"])
    while not list(tmp_path.glob(".cordon*/old")):
        assert process.poll() is None
    child = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    os.kill(child, signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{child}/status").read_text())
    yield process, child
    if process.poll() is None:
        process.terminate()
        os.kill(child, signal.SIGCONT)
        process.wait(PATIENCE)


def test_a_tasks_archive_is_read_by_a_confined_process(stalled_copy, tmp_path):
    process, child = stalled_copy
    status = dict(line.split(":\t") for line in Path(f"/proc/{child}/status").read_text().splitlines())
    # CAP_DAC_OVERRIDE and CAP_FOWNER.
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0b1010)
    root = Path(os.readlink(f"/proc/{child}/root"))
    assert root.parent == tmp_path and os.readlink(f"/proc/{process.pid}/root") == "/"
    descriptors = sorted(os.readlink(path) for path in Path(f"/proc/{child}/fd").iterdir())
    assert descriptors[:2] == [str(root), str(root / "old")] and [d[:5] for d in descriptors[2:]] == ["pipe:"]


def test_an_interrupted_copy_leaves_the_old_file_and_nothing_else(stalled_copy, tmp_path):
    process, child = stalled_copy
    process.terminate()
    wait_until(lambda: "ShdPnd:\t0000000000004000" in Path(f"/proc/{child}/status").read_text())
    os.kill(child, signal.SIGCONT)
    assert process.wait(PATIENCE) == -signal.SIGTERM
    assert names(tmp_path) == ["old"] and (tmp_path / "old").read_text() == "old"
