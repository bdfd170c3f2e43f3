"""Volumes: the one thing of a task that outlives it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bus import M, Manager, refused
from harness import Task, cordonctl, host, records, wait_until
from people import recorded, settings

STORE = Path("/var/lib/cordon/volumes/v1")


@pytest.fixture
def volume(manager):
    """volume(size) makes one and gives its name."""
    names = []

    def factory(size="32M"):
        names.append(f"v{os.urandom(3).hex()}")
        manager.call("CreateVolume", names[-1], Size=size)
        return names[-1]

    yield factory
    for name in {row[0] for row in manager.call("ListVolumes")} & set(names):
        manager.call("RemoveVolume", name)


def listed(name):
    rows = map(json.loads, cordonctl("volume", "list", "--json").stdout.splitlines())
    return next((row for row in rows if row["id"] == name), None)


def on_the_host(name, script):
    """Opens a volume as docs/volumes.md says, and runs the script with its device in $1."""
    return host("sh", "-ec", f"""cd {STORE}/0.{name}
        systemd-creds decrypt --name=volume.0.{name} key.cred - | cryptsetup open --key-file=- disk rescue
        trap 'cryptsetup close rescue' EXIT
        set -- /dev/mapper/rescue; {script}""").stdout


def test_what_one_task_writes_is_the_next_ones_own_and_encrypted(manager, volume):
    name, marker = volume(), os.urandom(16).hex()
    first = manager.run("sh", "-ec", f"""test -z "$(ls -A /data)"; cd /data; mkdir -m 700 private
        echo {marker} >private/{marker}; chmod 600 private/*; cp /bin/true t; git init -q r; id -u""",
                        Volume=f"{name}:/data")
    assert first.status == 0, first
    # At once, while the first is still being torn down; and in another place.
    second = manager.run("sh", "-ec", f"""cat private/{marker}; echo more >>private/{marker}; ./t; git -C r status -s
        find . ! -user $(id -u); id -u""", Volume=f"{name}:/workspace")
    assert second.status == 0, second
    assert second.stdout.split()[0] == marker and second.stdout.split()[1:] != first.stdout.split()
    assert len(second.stdout.split()) == 2

    assert records(second.details["task"], "start")[0]["CORDON_VOLUME"] == f"{name}:/workspace"

    wait_until(lambda: not list(Path("/sys/block").glob("loop*/loop")))
    files = {path.name: path.read_bytes() for path in (STORE / f"0.{name}").iterdir()}
    assert files.keys() == {"disk", "key.cred"} and len(files["disk"]) == 32 * M
    assert files["disk"].startswith(b"LUKS\xba\xbe\x00\x02") and marker.encode() not in files["disk"]
    assert marker in on_the_host(name, f'e2fsck -fn "$1"; debugfs -R "cat /data/private/{marker}" "$1"')


def test_a_volume_has_one_writer_or_any_number_of_readers(manager, volume, create):
    name = volume()

    def reader(_):
        return Manager().create(Volume=f"{name}:cache/x:ro")

    # The first of them finds it blank.
    with ThreadPoolExecutor(2) as pool:
        readers = list(pool.map(reader, range(2)))
    assert sorted(listed(name)["tasks"]) == sorted(task.id for task in readers)
    assert "Read-only file system" in readers[0].exec("touch", "cache/x/f").stderr
    assert readers[0].exec("touch", "cache/beside").status == 0
    with refused("VolumeInUse", name, "reading"):
        create(Volume=f"{name}:/data")
    for task in readers:
        task.stop()

    writer = create(Volume=[f"{name}:/data"])
    assert "No space left" in writer.exec("sh", "-c", "cat /dev/zero >/data/full").stderr
    assert 16 * M < int(writer.sh("stat -c %s /data/full")) < 32 * M
    assert writer.sh("ls /run/credentials /var/lib/cordon 2>&1 | grep -c 'No such'") == "2\n"
    host("systemctl", "restart", "cordond")
    for mode in "rw", "ro":
        with refused("VolumeInUse", writer.id, "writing"):
            create(Volume=f"{name}:/data:{mode}")
    with refused("VolumeInUse", writer.id):
        manager.call("RemoveVolume", name)
    assert host("flock", "-ns", STORE / f"0.{name}/disk", "true", check=False).returncode == 1

    host("systemctl", "kill", "-s", "KILL", writer.unit)
    wait_until(lambda: writer.id not in manager.ids())
    assert manager.run("ls", "/data", Volume=f"{name}:/data:ro").stdout == "full\n"


def test_a_volume_in_usr_is_not_where_the_keeper_finds_its_libraries(volume, create):
    task = create(Volume=f"{volume()}:/usr/local")
    assert task.sh("touch /usr/local/marker; ls /usr/local") == "marker\n"
    keeper = task.supervisors()["cordon-keeper"]
    assert sorted(os.listdir(f"/proc/{keeper}/root/usr/local")) == sorted(os.listdir("/usr/local"))


def test_the_verbs_create_list_and_remove():
    cordonctl("volume", "create", "kept", "--size", "20M")
    assert listed("kept") | {"created_usec": 0} == {
        "id": "kept", "owner": "root", "owner_uid": 0, "size": 20 * M, "created_usec": 0, "tasks": []}
    assert cordonctl("volume", "list").stdout.split()[:9] == "NAME OWNER SIZE CREATED USED BY kept root 20M".split()
    assert cordonctl("run", "--volume", "kept:/a", "--", "touch", "/a/f").returncode == 0
    cordonctl("volume", "remove", "kept")
    assert not listed("kept") and not [path for path in STORE.iterdir() if "kept" in path.name or "limbo" in path.name]
    assert 'no volume "kept"' in cordonctl("volume", "remove", "kept", check=False).stderr


def test_a_bad_volume_is_refused_with_its_cause(manager, volume, profile):
    name = volume()
    with refused("NameInUse", name):
        manager.call("CreateVolume", name)
    for options, words in ({"Size": "1M"}, ["16M"]), ({"size": "1G"}, ["Size"]), ({"Size": "much"}, ["much"]):
        with refused("InvalidArgument", *words):
            manager.call("CreateVolume", "new", **options)
    with refused("InvalidArgument", "volume name"):
        manager.call("CreateVolume", "../x")
    with refused("NoSuchVolume", "absent"):
        manager.create(Volume="absent:/data")
    with refused("InvalidArgument", "twice"):
        manager.create(Volume=[f"{name}:/a", f"{name}:/b"])
    with refused("InvalidArgument", "overlap"):
        manager.create(Volume=[f"{name}:/a", "other:/a/b"])
    with refused("AboveCeiling", "AllowVolumes=no"):
        manager.create(profile("[Task]\nAllowVolumes=no\n"), Volume=f"{name}:/a")
    with refused("StartFailed", name, "symbolic link"):
        manager.create(Volume=f"{name}:/bin/x")


def test_a_volume_is_its_owners_alone_and_within_their_quota(users, manager):
    alice, bob, chief = (person.connect() for person in (users.alice, users.bob, users.chief))
    with settings("[Owner]\nVolumeSpaceMax=20M\n[Group team]\nVolumeSpaceMax=40M\n"):
        alice.call("CreateVolume", "mine", Size="32M")
        with refused("QuotaExceeded", "48M", "40M"):
            alice.call("CreateVolume", "more", Size="16M")
        with refused("QuotaExceeded", "20M"):
            bob.call("CreateVolume", "mine", Size="32M")
    with refused("HostDiskFull", "4T"):
        manager.call("CreateVolume", "vast", Size="4T")

    assert alice.run("touch", "/a/f", Volume="mine:/a").status == 0
    for other in bob, chief:
        with refused("NoSuchVolume"):
            other.create(Volume="mine:/a")
    assert not bob.call("ListVolumes") and [row[:2] for row in chief.call("ListVolumes")] == [("mine", users.alice.uid)]
    with refused("AccessDenied"):
        bob.call("RemoveVolume", "mine", OwnerUID=users.alice.uid)
    users.chief.cordonctl("volume", "remove", "--owner", "alice", "mine")
    assert recorded("volume", VOLUME="mine", OPERATION="remove", OWNER_UID=users.alice.uid)["CORDON_CALLER"] == "chief"


@pytest.mark.slow
def test_a_damaged_volume_is_named_and_never_formatted_again(manager, volume):
    name = volume()
    assert manager.run("touch", "/a/f", Volume=f"{name}:/a").status == 0
    disk = STORE / f"0.{name}/disk"
    host("flock", disk, "true")
    whole = disk.read_bytes()
    disk.write_bytes(damaged := bytes(M) + whole[M:])
    with refused("StartFailed", name, "LUKS2 header"):
        manager.create(Volume=f"{name}:/a")
    assert disk.read_bytes() == damaged
    disk.write_bytes(whole)
    assert manager.run("ls", "/a", Volume=f"{name}:/a").stdout == "f\n"


def test_a_volume_survives_a_power_cut_in_the_middle_of_writing(across_power_cut, manager):
    def prepare():
        cordonctl("volume", "create", "lasting", "--size", "64M")
        task = Task("--volume", "lasting:/data")
        task.sh("""cd /data; seq 50000 >synced; sync synced .
            while :; do mkdir -p d; seq 9999 >d/new; mv d/new d/$((n = (n + 1) % 50)); sync d; sleep 0.1; done &
            until [ -e d/3 ]; do sleep 0.1; done""")

    across_power_cut(prepare)
    # A reader first: it cannot replay the journal through its own, read-only device.
    assert manager.run("sh", "-c", "seq 50000 | cmp - /data/synced", Volume="lasting:/data:ro").status == 0
    assert manager.run("rm", "-r", "/data/d", Volume="lasting:/data").status == 0
    host("flock", STORE / "0.lasting/disk", "true")
    assert "synced" in on_the_host("lasting", 'e2fsck -fn "$1"; debugfs -R "ls /data" "$1"')
    manager.call("RemoveVolume", "lasting")
