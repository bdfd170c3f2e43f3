"""Images, snapshots and copying."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bus import Manager
from guest import ROUNDS, started
from harness import cordonctl, host, wait_until
from images import Image, archive, entry
from measure import comparison, seconds_of


@comparison
def image_start(setting, mebibytes=1024):
    def seconds(image):
        # No task holds the layers, so each start attaches and mounts them anew.
        wait_until(lambda: not list(Path("/sys/block").glob("loop*/loop")))
        host("udevadm", "settle")
        began = time.monotonic()
        cordonctl("run", "--image", image, "/usr/bin/busybox", "true")
        return time.monotonic() - began

    layers = [archive(entry("usr/bin/busybox", Path("/usr/bin/busybox").read_bytes(), mode=0o755))]
    block = os.urandom(1 << 18)
    layers += [archive(*(entry(f"usr/share/{layer}/{i}", block) for i in range(mebibytes))) for layer in range(4)]
    for name, data in Image(*layers).files().items():
        Path("layout", name).parent.mkdir(parents=True, exist_ok=True)
        Path("layout", name).write_bytes(data)
    del layers, data

    subprocess.run(["cordonctl", "image", "import", "large", "layout"], check=True, capture_output=True)
    host("rm", "-r", "layout")
    os.sync()
    rounds = [(seconds("large"), seconds("host")) for _ in range(2 * ROUNDS)][1:]
    cordonctl("image", "remove", "large")
    image, plain = (statistics.median(runs) * 1000 for runs in zip(*rounds))
    return (f"a run from {mebibytes} MiB in 5 layers {image:.0f} ms, from the host image {plain:.0f} ms: "
            f"{image / plain:.2f}x (medians of {len(rounds)})")


@comparison
def snapshot(setting):
    manager = Manager()
    tasks = [manager.create(ScratchSize=size) for size in ("1G", "10G")]
    try:
        for task in tasks:
            task.sh("for i in $(seq 10); do head -c 1M /dev/urandom >$i; done; sync")
        rounds = [[seconds_of(task.call, "Snapshot", f"s{i}") for task in tasks] for i in range(2 * ROUNDS - 1)]
    finally:
        cordonctl("stop", *(task.id for task in tasks))
    small, large = (statistics.median(runs) * 1000 for runs in zip(*rounds))
    return (f"10 MiB on a 1 GiB volume {small:.0f} ms, on a 10 GiB one {large:.0f} ms: {large / small:.2f}x "
            f"(medians of {len(rounds)})")


@comparison
def copy_in(setting, count=10000, rounds=ROUNDS):
    """Both write to ext4, and neither waits for the disk. Each copy is the first of its task."""
    def by_tar():
        (top / "out").mkdir()
        elapsed = seconds_of(host, "sh", "-c", f"tar -C {top}/in -c . | tar -C {top}/out -x")
        (top / "out").rename(top / os.urandom(4).hex())
        os.sync()
        return elapsed

    def by_cordon():
        with started() as task:
            return seconds_of(cordonctl, "cp", f"{top}/in/.", f"{task.id}:.")

    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        top = Path(name)
        for i in range(count):
            if i % 100 == 0:
                (top / f"in/{i // 100}").mkdir(parents=True)
            (top / f"in/{i // 100}/{i}.txt").write_bytes(b"x" * (i * 37 % 4096))
        os.sync()
        cordon, tar = map(statistics.median, zip(*((by_cordon(), by_tar()) for _ in range(rounds))))
    return (f"{count} files: cordonctl cp {cordon:.2f} s, tar | tar {tar:.2f} s: {cordon / tar:.2f}x "
            f"(medians of {rounds})")
