"""ReadOnlyPaths=: the host's data in a task, without the host's sockets."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from bus import refused
from harness import host

DATA = Path("/srv/data set")
CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"


@pytest.fixture(scope="module", autouse=True)
def data():
    (DATA / "mounted").mkdir(parents=True)
    host("mount", "-t", "tmpfs", "tmpfs", DATA / "mounted")
    for name, mode in ("public", 0o666), ("private", 0o600), ("mounted/below", 0o644):
        (DATA / name).write_text(f"{name}\n")
        (DATA / name).chmod(mode)
    (DATA / "link").symlink_to("/srv")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(DATA / "socket"))
        server.listen()
        os.chmod(DATA / "socket", 0o777)
        yield
    host("umount", DATA / "mounted")
    shutil.rmtree(DATA)


def test_a_task_reads_the_hosts_data_but_neither_writes_nor_connects(create, profile):
    task = create(profile(f'[Task]\nReadOnlyPaths="{DATA}" "{DATA}/public:in/one" -/srv/absent\n'))
    assert task.sh(f"cat '{DATA}/public' '{DATA}/mounted/below' in/one; ls /srv") == \
        "public\nmounted/below\npublic\ndata set\n"
    assert "Permission denied" in task.exec("cat", f"{DATA}/private").stderr
    for path in f"{DATA}/public", f"{DATA}/mounted/new", "in/one":
        assert "Read-only file system" in task.exec("tee", path).stderr
    assert "ConnectionRefusedError" in task.exec("python3", "-c", CONNECT, f"{DATA}/socket").stderr
    host("setpriv", "--reuid=nobody", "python3", "-c", CONNECT, DATA / "socket")


@pytest.mark.parametrize("path, cause", [("absent", "No such file"), ("link/data set", "symbolic link"),
                                         ("socket", "neither a directory")])
@pytest.mark.slow
def test_a_path_that_cannot_be_shown_stops_the_task(manager, profile, path, cause):
    with refused("StartFailed", f"ReadOnlyPaths={DATA}/{path}", cause):
        manager.create(profile(f'[Task]\nReadOnlyPaths="{DATA}/{path}"\n'))


def test_only_a_profile_can_show_host_paths(manager):
    with refused("AboveCeiling", "only a profile"):
        manager.create(ReadOnlyPaths="/srv")
    with refused("InvalidArgument", "ReadOnlyPaths="):
        manager.create(Volume="/srv:/data")
