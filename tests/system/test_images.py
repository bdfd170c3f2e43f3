"""Images: importing them, running from them, and the store. tests/unit/test-convert.c has the formats in detail."""

import base64
import hashlib
import json
import os
import random
import tarfile
from pathlib import Path

import pytest

from bus import refused
from harness import Task, cordonctl, host
from images import STORE, Image, archive, busybox, directory, entry, listed, load, programs, registry, stored, symlink
from people import events, settings
from services import ROOT, running

DEBIAN = Path("../debian-root.tar")
SMALL = archive(entry("file", b"small"))


def sample(seed, size):
    """Stretches that compress, and stretches that do not."""
    source = random.Random(seed)
    parts = (source.randbytes(150_000) if seed % 2 and i % 2 else source.randbytes(50) * 3000
             for i in range(size // 150_000 + 1))
    return b"".join(parts)[:size]


SAMPLES = {f"data/{seed}-{size}": sample(seed, size) for seed in (0, 1)
           for size in (0, 1, 4032, 4033, 4096, 4097, 8192, 8193, 131072, 131073, 135168, 139265, 600_001)}


@pytest.fixture(scope="module", autouse=True)
def empty_store():
    yield
    cordonctl("image", "prune", "--all")


@pytest.fixture(scope="module")
def box(empty_store):
    """The digest of the image "box": busybox, with no libc and no /etc."""
    return load("box", archive(*busybox(), *(entry(name, data) for name, data in SAMPLES.items()),
                               *(entry(f"many/{'n' * (i % 200)}{i}") for i in range(500)))).stdout


@pytest.fixture(scope="module")
def boxed(box):
    shared = Task("--image", "box")
    yield shared
    cordonctl("stop", shared.id)


def run(image, script, *options, **more):
    return cordonctl("run", "--image", image, *options, "--", "sh", "-ec", script, **more)


def layer_devices():
    return sorted(path.parts[3] for path in Path("/sys/block").glob("loop*/loop/backing_file")
                  if path.read_text().startswith(str(STORE)))


def test_a_busybox_image_runs_commands_and_its_digest_is_on_record(boxed, box):
    assert boxed.sh("id -un; pwd; touch a ~/a /tmp/a; ls /").stdout.split() == \
        "task /workspace bin data dev etc home many proc sys tmp var workspace".split()
    assert "Read-only file system" in boxed.exec("touch", "/bin/a", check=False).stderr
    assert boxed.records("start")[0]["CORDON_IMAGE_DIGEST"] == box == listed()["box"]["digest"]
    assert events("image", IMAGE="box", OPERATION="import")[-1]["CORDON_IMAGE_DIGEST"] == box


def test_the_kernel_reads_every_file_as_it_was(boxed):
    sums = boxed.exec("sha256sum", *(f"/{name}" for name in SAMPLES)).stdout.split()[::2]
    assert sums == [hashlib.sha256(data).hexdigest() for data in SAMPLES.values()]
    assert len(set(boxed.sh("stat -c %i /many/*").stdout.split())) == 500


def test_tasks_share_a_layers_device_which_udev_leaves_alone(boxed, start):
    second = start("--image", "box")
    device, = layer_devices()
    host("udevadm", "settle")
    properties = host("udevadm", "info", f"/dev/{device}").stdout
    assert "SYSTEMD_READY=0" in properties and "ID_FS_TYPE" not in properties
    assert sorted(listed()["box"]["tasks"]) == sorted([boxed.id, second.id])


def test_an_image_in_use_cannot_be_removed(boxed, manager):
    with refused("ImageInUse", boxed.id):
        manager.call("RemoveImage", "box")
    load("unused", SMALL)
    assert manager.call("PruneImages", All=True) == (1, 8192)
    assert list(listed()) == ["box"]
    with refused("NoSuchImage", "unused"):
        manager.create(Image="unused")


def test_a_layered_image_of_umoci_has_its_whiteouts_links_and_settings(tmp_path, start):
    (tmp_path / "base.tar").write_bytes(archive(*busybox(), entry("gone"), entry("dir/old"), entry("kept/old")))
    host("sh", "-ec", """umoci init --layout layout; umoci new --image layout:v1
        umoci raw add-layer --image layout:v1 base.tar
        umoci unpack --image layout:v1 bundle; cd bundle/rootfs
        rm gone; mkdir app; echo one >app/a; ln app/a app/b; touch kept/new; chown -R 1000 app; chmod 700 app; cd ../..
        umoci repack --image layout:v1 bundle; mkdir new; echo new >new/new
        umoci insert --image layout:v1 --opaque new /dir
        umoci config --image layout:v1 --tag v2 --config.env A=image --config.env B=image --config.workingdir /app \
            --config.volume /etc""", cwd=tmp_path)
    assert "v1 v2" in cordonctl("image", "import", "layered", tmp_path / "layout", check=False).stderr
    digest = cordonctl("image", "import", "layered", f"{tmp_path}/layout:v2").stdout

    task = start("--image", "layered", "--env", "B=caller")
    assert task.sh("echo $A $B $PWD; cat b; stat -c %h a; ls -A /dir /kept; test ! -e /gone -a ! -e /etc/shadow") \
        .stdout.split() == "image caller /app one 2 /dir: new /kept: new old".split()

    host("skopeo", "copy", "-q", f"oci:{tmp_path}/layout:v2", f"docker-archive:{tmp_path}/saved.tar:app:v2")
    assert cordonctl("image", "import", "saved", tmp_path / "saved.tar").stdout == digest


def test_an_image_without_a_shell_or_a_user_runs_its_program(tmp_path):
    # A root, although its only name is one that an OCI layout has.
    host("install", "-D", "/usr/bin/busybox", tmp_path / "root/blobs/echo")
    cordonctl("image", "import", "bare", tmp_path / "root")
    assert cordonctl("run", "--image", "bare", "/blobs/echo", "hello").stdout == "hello\n"


def test_links_in_an_image_lead_no_mount_or_write_to_the_host(tmp_path, start):
    places = "etc tmp proc sys dev var home root workspace usr app".split()
    (tmp_path / "marker").write_text("the host's")
    hostile = {"SCHILY.xattr.user.overlay.redirect": "/bin", "SCHILY.xattr.trusted.overlay.opaque": "y",
               "SCHILY.xattr.user.overlay.opaque": "y"}
    load("links", Image(
        archive(*busybox(), entry("lower/file")),
        archive(*(symlink(name, tmp_path) for name in places), directory("lower", pax_headers=hostile),
                entry("disk", kind=tarfile.BLKTYPE, mode=0o666, devmajor=254), entry("setuid", mode=0o6755)),
        Volumes={str(tmp_path): {}}, WorkingDir="/app/below").archive())

    task = start("--image", "links", "--writable-root", "--as-root")
    assert task.exec("sh", "-ec", f"""touch /etc/a /tmp/a /root/a a /var/tmp/a; cat /etc/hostname
        test -d /proc/1 -a -c /dev/null -a ! -e {tmp_path} -a ! -e /usr/marker -a ! -e /disk
        stat -c %a /setuid; ls /lower""",
                     options=["--cwd", "/workspace"]).stdout.split() == [task.id, "755", "file"]
    assert os.listdir(tmp_path) == ["marker"] and str(tmp_path) not in Path("/proc/1/mountinfo").read_text()


def wrong_digest():
    image = Image(archive(entry("first")), SMALL)
    image.blobs[image.layers[1]["digest"]] = archive(entry("file", b"other"))
    return image.archive()


@pytest.mark.parametrize("source, cause", [
    (lambda: archive(*busybox())[:500_000], "not a whole tar archive"),
    (wrong_digest, "layer 2 of 2: it has the digest"),
    (lambda: Image(SMALL, archive(entry("../../../../../../tmp/escaped"))).archive(), "points outside"),
    (lambda: archive(symlink("link", "/tmp"), entry("link/escaped")), "symbolic link"),
], ids=["truncated", "wrong-digest", "dot-dot", "through-a-link"])
def test_a_bad_source_is_refused_and_leaves_nothing(source, cause):
    before = stored()
    result = load("bad", source(), check=False)
    assert result.returncode == 125 and cause in result.stderr
    assert stored() == before and not Path("/tmp/escaped").exists()


@pytest.mark.slow
def test_a_task_patches_and_tests_a_repository_that_root_owns(tmp_path, start):
    host("sh", "-ec", """git init -q testbed; cd testbed; echo 'add() { echo $(($1 - $2)); }' >add.sh
        echo '. ./add.sh; test $(add 2 3) = 5' >test.sh; git add .; git -c user.name=a -c user.email=a@b commit -qm a
        tar cf ../layer.tar -C .. testbed
        sed -i 's/ - / + /' add.sh; git diff >../fix; git checkout -q .""", cwd=tmp_path)
    load("testbed", Image(archive(*busybox()), archive(*programs("/usr/bin/git")),
                          (tmp_path / "layer.tar").read_bytes(), WorkingDir="/testbed").archive())
    fix = (tmp_path / "fix").read_text()

    task = start("--image", "testbed", "--writable-root", "--as-root")
    assert task.sh("stat -c %u .git; sh test.sh || echo fails; git apply; sh test.sh; git diff", stdin=fix).stdout == \
        "0\nfails\n" + fix
    patch = cordonctl("diff", "--patch", "--path", "/testbed", task.id).stdout
    host("git", "apply", stdin=patch, cwd=tmp_path / "testbed")
    assert host("git", "diff", cwd=tmp_path / "testbed").stdout == fix


def growth(count):
    base = archive(entry("base", random.Random(1).randbytes(2 << 20)))
    before = sum(stored().values())
    sizes = []
    for i in range(count):
        load(f"variant{i}", Image(base, archive(entry("own", b"%d" % i))).archive())
        sizes.append(sum(stored().values()) - before)
    cordonctl("image", "remove", *(f"variant{i}" for i in range(count)))
    assert sum(stored().values()) == before
    return sizes


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.slow
def test_images_on_one_base_take_little_more_room_than_one(count):
    sizes = growth(count)
    assert 2 << 20 < sizes[0] < sizes[-1] < 1.1 * sizes[0]


def test_the_store_has_a_quota():
    before = stored()
    large = archive(entry("large", random.Random(2).randbytes(1 << 20)))
    with settings(f"[Host]\nImageStoreMax={sum(before.values()) + (1 << 19)}\n"):
        result = load("large", large, check=False)
    assert result.returncode == 125 and ("ImageStoreMax=" in result.stderr or "room for" in result.stderr)
    assert stored() == before


@pytest.mark.slow
def test_a_replaced_image_stays_whole_for_its_tasks_until_they_end_and_it_is_pruned(start):
    load("moving", archive(*busybox(), entry("version", b"1")))
    task = start("--image", "moving")
    assert "--replace" in load("moving", SMALL, check=False).stderr
    load("moving", SMALL, "--replace")
    assert json.loads(cordonctl("image", "prune", "--json").stdout)["freed"] == 0
    assert task.exec("cat", "/version").stdout == "1"
    cordonctl("stop", task.id)
    assert json.loads(cordonctl("image", "prune", "--json").stdout)["freed"] > 1 << 20


@pytest.mark.slow
def test_a_commit_keeps_a_tasks_changes_and_nothing_that_was_made_for_it(world, value, manager, start):
    load("curl", Image(archive(*busybox(), entry("gone"), entry("dir/old"), entry("workspace/given"),
                               symlink("etc/resolv.conf", "../run/resolv.conf"), symlink("etc/ssl/certs", "../pki")),
                       archive(*programs("/usr/bin/curl")), Env=["A=image", "SSL_CERT_FILE=/missing"]).archive())
    text = "[Task]\nImage=curl\nWritableRoot=yes\n[Network]\nAllow=api.test\n" \
           "[Secret api]\nVariable=TOKEN\nHosts=api.test\n"
    with running(manager, "preparing", text) as task:
        task.sh('env -i /usr/bin/curl -fsS -H "Authorization: Bearer $TOKEN" https://api.test/')
        assert world.requests
        markers = task.sh("""echo $TOKEN; sed -n 2p /etc/cordon/ca.pem; cat /etc/hostname /etc/machine-id
            find /etc -type f -exec touch {} +; rm -r /gone /dir; mkdir /dir
            touch /dir/new made ~/made /tmp/made""").split()
        manager.call("CommitImage", "prepared", task.id)

    assert len(markers) == 4 and listed()["prepared"]["layers"] == 3
    task = start("--image", "prepared")
    assert task.sh("echo $A; ls /dir /home/task /tmp /workspace; test ! -e /gone").stdout.split() == \
        "image /dir: new /home/task: made /tmp: /workspace: given made".split()
    assert task.sh("find /etc -type f").stdout.count("\n") == 8
    assert task.exec("grep", "-rlF", *(f"-e{marker}" for marker in markers), "/etc", check=False).stdout == ""


def test_a_link_in_a_volume_does_not_lead_the_tasks_certificates_to_the_host(box, world, value, manager, tmp_path):
    text = "[Task]\nImage=box\n[Network]\nAllow=api.test\n[Secret api]\nVariable=TOKEN\nHosts=api.test\n"
    manager.call("CreateVolume", "linked", Size="32M")
    try:
        assert manager.run("ln", "-s", str(tmp_path), "/a/certs", Volume="linked:/a").status == 0
        with running(manager, "linked", text, Volume="linked:/etc/ssl") as task:
            assert task.sh("test -s /etc/cordon/ca.pem; ls /etc/ssl") == "certs\n"
        assert not list(tmp_path.iterdir())
    finally:
        manager.call("RemoveVolume", "linked")


@pytest.mark.slow
def test_a_commit_has_the_files_of_one_instant(box, start):
    task = start("--image", "box")
    task.sh("""for d in . ~; do busybox head -c 4000000 /dev/urandom >$d/.ballast; done; n=0
        while :; do n=$((n + 1)); touch a$n ~/a$n; done >/dev/null 2>&1 &
        until [ -e a3 ]; do ls >/dev/null; done""")
    cordonctl("image", "commit", task.id, "instant")
    first, second = map(int, run("instant", "ls | grep -c .; ls ~ | grep -c .").stdout.split())
    assert first - second in (0, 1)
    # It has been thawed.
    task.sh(f"until [ -e a{first + 5} ]; do ls >/dev/null; done")


@pytest.mark.slow
def test_a_commit_of_the_hosts_root_lies_over_the_hosts_usr(start):
    task = start("--writable-root")
    task.sh("printf '#!/bin/sh\necho tool\n' >/usr/local/bin/tool; chmod +x /usr/local/bin/tool; rm /usr/bin/yes")
    cordonctl("image", "commit", task.id, "tooled")
    assert run("tooled", "tool; test ! -e /usr/bin/yes; ! touch /usr/a").stdout == "tool\n"


def test_an_administrator_imports_only_what_they_can_read(users, tmp_path):
    source = Path("/var/tmp/private.tar")
    source.write_bytes(SMALL)
    source.chmod(0o600)
    chief = users.chief.connect()
    with refused("PermissionDenied", str(source)):
        chief.call("ImportImage", "private", str(source))
    source.chmod(0o644)
    assert chief.call("ImportImage", "private", str(source))[0].startswith("sha256:")
    source.unlink()


@pytest.mark.slow
def test_an_image_comes_from_a_registry_with_the_hosts_login():
    image = Image(archive(entry("from-registry")), compress=True)
    login, logins = base64.b64encode(b"user:word").decode(), Path("/etc/cordon/registry-auth.json")
    with registry(image, login) as address:
        source = f"docker://{address}/team/app:v1"
        assert "skopeo failed" in cordonctl("image", "import", "pulled", source, check=False).stderr
        logins.touch(0o600)
        logins.write_text(json.dumps({"auths": {address: {"auth": login}}}))
        try:
            cordonctl("image", "import", "pulled", source)
        finally:
            logins.unlink()
    assert listed()["pulled"]["source_digest"] == image.manifest["digest"]


@pytest.mark.slow
def test_a_debian_root_runs_commands_and_installs_a_package_with_apt(world, tmp_path, start):
    host("sh", "-ec", r"""mkdir -p tool/DEBIAN tool/usr/bin tool/var/lib/tool
        printf 'Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' >tool/DEBIAN/control
        printf '#!/bin/sh -e\nuseradd -r tool\nchown tool: /var/lib/tool\nrunuser -u tool touch /var/lib/tool/a\n' \
            >tool/DEBIAN/postinst
        printf '#!/bin/sh\necho installed\n' >tool/usr/bin/tool
        chown 1:42 tool/usr/bin/tool; chmod 2555 tool/usr/bin/tool; chmod 755 tool/DEBIAN/postinst
        dpkg-deb -b tool "$0/tool.deb"; cd "$0"
        { dpkg-deb -f tool.deb; echo "Filename: ./tool.deb"; echo "Size: $(stat -c %s tool.deb)"
          echo "SHA256: $(sha256sum <tool.deb | cut -c-64)"; } >Packages""", ROOT / "files", cwd=tmp_path)
    cordonctl("image", "import", "debian", DEBIAN)

    task = start("--image", "debian", "--writable-root", "--as-root", "--allow", "pypi.test")
    task.sh("""rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://pypi.test/ ./' >/etc/apt/sources.list
        apt-get update; apt-get install -y tool""")
    cordonctl("image", "commit", task.id, "debian-tool")
    assert run("debian-tool", "tool; id -u tool >/dev/null; dpkg --verify tool; ls /var/lib/tool",
               "--as-root").stdout == "installed\na\n"
    assert run("debian", "whoami; perl -e 'print 6 * 7'").stdout == "task\n42"
