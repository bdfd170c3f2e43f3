"""The file calls of io.cordon1.Task."""

import base64
import hashlib
import io
import json
import random
import tarfile

import pytest

from bus import M, encode, refused
from harness import cordonctl, host


def read(task, path, **options):
    return task.call("ReadFile", path, **options)[0]


@pytest.mark.parametrize("path, text", [("no/such/parent/file", "a\r\nb"), ("with spaces/größe 日本", "é"),
                                        ("%h $HOME\n'\"*", "x"), ("-rf", "x"), ("empty", ""), ("/tmp/absolute", "x")])
def test_a_written_file_is_there_for_commands_and_reads_back(shared, path, text):
    shared.call("WriteFile", path, "what was there before")
    shared.call("WriteFile", path, text)
    assert shared.exec("cat", "--", path).stdout == text
    data, details = shared.call("ReadFile", path)
    assert (data, details["bytes"], bool(details.get("truncated"))) == (text, len(text.encode()), False)


def test_a_file_is_appended_to_patched_and_read_in_parts(shared):
    shared.call("WriteFile", "parts", "01234", Append=True)
    shared.call("WriteFile", "parts", "56789", Append=True)
    shared.call("WriteFile", "parts", encode(b"\xff"), Offset=2, Encoding="base64")

    data, details = shared.call("ReadFile", "parts", Offset=1, Length=3)
    assert (data, details["bytes"], details["truncated"], details["replaced"]) == ("1\ufffd3", 3, True, True)
    data, details = shared.call("ReadFile", "parts", Length=10, Encoding="base64")
    assert (base64.b64decode(data), bool(details.get("truncated"))) == (b"01\xff3456789", False)
    assert read(shared, "parts", Offset=100) == ""


@pytest.mark.slow
def test_a_read_gives_8m_at_most(shared):
    shared.sh("yes | head -c 9M >large")
    data, details = shared.call("ReadFile", "large")
    assert (len(data), details["truncated"]) == (8 * M, True)
    with refused("InvalidArgument", "Length", "8M"):
        read(shared, "large", Length="9M")


@pytest.mark.parametrize("mode", ["755", "0755", 0o755])
def test_a_mode_is_octal_text_or_a_number(shared, mode):
    shared.call("WriteFile", "script", "#!/bin/sh\nstat -c '%a %U' $0", Mode=mode)
    assert shared.sh("./script; rm script") == "755 task\n"


@pytest.mark.slow
def test_bad_data_leaves_a_file_as_it_was(shared):
    shared.call("WriteFile", "kept", "precious")
    with refused("InvalidArgument", "base64"):
        shared.call("WriteFile", "kept", "not base64!", Encoding="base64")
    with refused("InvalidArgument", "Mode"):
        shared.call("WriteFile", "kept", "x", Mode="rwx")
    with refused("LimitExceeded", "28M"):
        shared.call("WriteFile", "kept", "x" * (28 * M + 1))
    assert read(shared, "kept") == "precious"


def test_each_failure_has_its_own_error_name(shared):
    shared.sh("mkdir errors errors/full; cd errors; touch full/file locked; chmod 0 locked; mkfifo pipe")
    for name, method, path in [("NoSuchFile", "ReadFile", "errors/absent"),
                               ("IsDirectory", "ReadFile", "errors/full"),
                               ("PermissionDenied", "ReadFile", "errors/locked"),
                               ("InvalidArgument", "ReadFile", "errors/pipe"),
                               ("InvalidArgument", "ReadFile", "/dev/zero"),
                               ("NotDirectory", "ListDirectory", "errors/full/file"),
                               ("NoSuchFile", "Stat", "errors/absent"),
                               ("NoSuchFile", "Remove", "errors/absent"),
                               ("NotEmpty", "Remove", "errors/full")]:
        with refused(name, path):
            shared.call(method, path)
    with refused("PermissionDenied", "/usr/file"):
        shared.call("WriteFile", "/usr/file", "x")


def test_no_path_or_link_leads_to_the_hosts_files(shared, tmp_path):
    (secret := tmp_path / "secret").write_text("the host's")
    shared.exec("ln", "-s", str(secret), "outward")
    assert shared.call("Stat", "outward")["target"] == str(secret)
    for path in "outward", str(secret), f"../../..{secret}":
        with refused("NoSuchFile"):
            read(shared, path)

    shared.call("WriteFile", str(secret), "the task's")
    assert (read(shared, "outward"), secret.read_text()) == ("the task's", "the host's")


def test_a_directory_is_listed_in_order_with_each_entrys_facts(shared):
    shared.sh(r"""mkdir list; cd list; mkdir c; ln -s a b; mkfifo d; touch "$(printf 'e\377')"
                  printf 123 >a; chmod 640 a; touch -d @1000000000 a""")
    entries, details = shared.call("ListDirectory", "list")
    assert [(entry["name"][0], entry["type"]) for entry in entries] == [
        ("a", "file"), ("b", "symlink"), ("c", "directory"), ("d", "other"), ("e", "file")]
    assert [entries[0][key] for key in ("size", "mode", "modified_usec")] == [3, 0o640, 10**15]
    assert entries[1]["target"] == "a"
    assert not details.get("truncated")

    assert shared.call("Stat", "list/b") == entries[1]
    assert shared.call("Stat", "list/b", Follow=True)["size"] == 3


@pytest.mark.slow
def test_a_huge_directory_is_listed_in_pages(shared):
    shared.sh("mkdir /dev/shm/huge; cd /dev/shm/huge; seq -w 10002 | xargs touch")
    entries, details = shared.call("ListDirectory", "/dev/shm/huge")
    assert (len(entries), details["truncated"]) == (10000, True)
    entries, details = shared.call("ListDirectory", "/dev/shm/huge", Offset=10000)
    assert ([entry["name"] for entry in entries], bool(details.get("truncated"))) == (["10001", "10002"], False)


def test_removing_a_tree_does_not_follow_its_links(shared):
    shared.sh("mkdir -p gone/tree/deep gone/empty gone/stays; cd gone; touch file stays/f; ln -s ../stays tree/link")
    shared.call("Remove", "gone/file")
    shared.call("Remove", "gone/empty")
    shared.call("Remove", "gone/tree", Recursive=True)
    assert shared.sh("find gone").split() == ["gone", "gone/stays", "gone/stays/f"]


def test_a_tar_archive_goes_in_and_comes_out(shared):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name in "src/keep.c", "src/skip.o":
            archive.addfile(tarfile.TarInfo(name))
    handle = shared.call("Import", "new/tree")
    shared.call("WriteInput", handle, encode(packed.getvalue()), Encoding="base64", Close=True)
    assert shared.call("Wait", handle)[0] == 0

    for path, names in ("new/tree", ["tree", "tree/src", "tree/src/keep.c"]), ("new/tree/src/.", [".", "./keep.c"]):
        handle = shared.call("Export", path, Exclude=["*.o"])
        assert shared.call("Wait", handle)[0] == 0
        data = base64.b64decode(shared.call("ReadOutput", handle, Encoding="base64")[0])
        assert tarfile.open(fileobj=io.BytesIO(data)).getnames() == names


def test_waiting_for_a_failed_transfer_gives_its_error(shared):
    handle = shared.call("Export", "absent")
    with refused("NoSuchFile", "absent"):
        shared.call("Wait", handle)


def test_a_repository_is_clean_after_a_trip_through_a_task(shared, tmp_path):
    host("sh", "-ec", """git init -q in; cd in; echo 'echo hi' >run; chmod 755 run; ln -s nowhere dangling; git add .
                         git -c user.name=T -c user.email=t@example.test commit -qm First""", cwd=tmp_path)
    cordonctl("cp", tmp_path / "in", f"{shared.id}:repository")
    assert shared.sh("git status --porcelain; ./run", WorkingDirectory="repository") == "hi\n"
    cordonctl("cp", f"{shared.id}:repository", tmp_path / "out")
    assert host("git", "status", "--porcelain", cwd=tmp_path / "out").stdout == ""


@pytest.mark.slow
def test_busctl_alone_uploads_20_mb_outlasts_25_s_and_fetches_a_binary_result():
    def busctl(path, interface, *arguments):
        reply = host("busctl", "--json=short", "--", "call", "io.cordon1", path, f"io.cordon1.{interface}", *arguments)
        return reply.stdout and json.loads(reply.stdout)["data"]

    _, task = busctl("/io/cordon1", "Manager", "CreateTask", "sa{sv}", "default", 1, "MemoryMax", "s", "256M")
    try:
        handle, = busctl(task, "Task", "Spawn", "asa{sv}", 3, "sh", "-c",
                         "sleep 26; read _; openssl sha256 -binary upload >result", 0)
        data, piece = random.Random(2).randbytes(20_000_000), 98_000
        for at in range(0, len(data), piece):
            busctl(task, "Task", "WriteFile", "ssa{sv}", "upload", encode(data[at:at + piece]),
                   2, "Encoding", "s", "base64", "Append", "b", "true")
        busctl(task, "Task", "WriteInput", "tsa{sv}", handle, "\n", 0)
        while (status := busctl(task, "Task", "Wait", "ta{sv}", handle, 1, "WaitSec", "u", 10)[0]) == -1:
            pass
        result, _ = busctl(task, "Task", "ReadFile", "sa{sv}", "result", 1, "Encoding", "s", "base64")
    finally:
        busctl(task, "Task", "Stop")
    assert (status, base64.b64decode(result)) == (0, hashlib.sha256(data).digest())
