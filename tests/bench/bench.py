#!/usr/bin/env python3
"""The comparisons of tools/bench, which runs this in the guest. A new one is a function with @comparison."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, ".")
from bus import Manager  # noqa: E402
from harness import PROFILES, Task, cordonctl, host, records, wait_until  # noqa: E402
from images import Image, archive, entry  # noqa: E402
from internet import ECHO, ROOT, SERVER, Internet  # noqa: E402
from people import People  # noqa: E402

ROUNDS = 5
DOWNLOAD_SIZE = 256 << 20
COMPARISONS = {}


def comparison(function):
    COMPARISONS[function.__name__.replace("_", "-")] = function
    return function


@contextlib.contextmanager
def started(*options):
    task = Task(*options)
    try:
        yield task
    finally:
        cordonctl("stop", task.id)


def gate_memory(task):
    """Its private pages that are not a clean copy of a file, in KiB."""
    pid = host("systemctl", "show", "--value", "-p", "MainPID", f"cordon-gate-{task.id}.service").stdout.strip()
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Private_Dirty:")[1].split()[0])


@comparison
def download():
    with open(ROOT / "bulk", "wb") as file:
        file.truncate(DOWNLOAD_SIZE)
    curl = ["curl", "-sSf", "-o", "/dev/null", "-w", "%{speed_download}"]
    relayed = "http://127.0.0.1:8099"

    with started("--allow", "ok.test") as task, \
            subprocess.Popen(["socat", "TCP-LISTEN:8099,bind=127.0.0.1,reuseaddr,fork", f"TCP:{SERVER}:80"]) as relay:
        try:
            wait_until(lambda: host(*curl, f"{relayed}/hello", check=False).returncode == 0)
            rounds = [(task.exec(*curl, "http://ok.test/bulk"), host(*curl, f"{relayed}/bulk")) for _ in range(ROUNDS)]
        finally:
            relay.terminate()
    gate, socat = (statistics.median(float(run.stdout) for run in runs) / (1 << 20) for runs in zip(*rounds))
    return f"gate {gate:.0f} MiB/s, socat {socat:.0f} MiB/s: {gate / socat:.2f}x (medians of {ROUNDS})"


@comparison
def connections():
    with started("--allow", f"ok.test:{ECHO}") as task:
        return task.exec("python3", "-c", f"""if True:
            import socket, time
            address, began = (socket.gethostbyname("ok.test"), {ECHO}), time.monotonic()
            sockets = [socket.create_connection(address) for _ in range(1000)]
            for s in sockets: s.send(b"!")
            answered = sum(s.recv(1) == b"!" for s in sockets)
            print(answered, "of 1000 open at once and answered, in %.1f s" % (time.monotonic() - began), end="")
            """).stdout


@comparison
def idle_gate():
    with started("--profile", "agent", "--allow", "ok.test") as task:
        fresh = gate_memory(task)
        task.exec("curl", "-sSf", "-o", "/dev/null", "http://ok.test/large")
        return f"{fresh} KiB private at first, {gate_memory(task)} KiB after a download"


@comparison
def roles():
    def seconds(person, task):
        began = time.monotonic()
        person.cordonctl("exec", task, "--", "true")
        return time.monotonic() - began

    users = People()
    task = users.alice.cordonctl("start").stdout.strip()
    try:
        rounds = [(seconds(users.alice, task), seconds(users.root, task)) for _ in range(4 * ROUNDS)]
    finally:
        cordonctl("stop", task)
    user, root = (statistics.median(runs) * 1000 for runs in zip(*rounds))
    return f"exec by a user {user:.0f} ms, by root {root:.0f} ms: {user / root:.2f}x (medians of {4 * ROUNDS})"


def memory_in_use():
    """Of the whole host, the kernel's included, once the caches are dropped. In KiB."""
    os.sync()
    for _ in range(2):
        Path("/proc/sys/vm/drop_caches").write_text("3")
        time.sleep(2)
    total, free = (int(line.split()[1]) for line in Path("/proc/meminfo").read_text().splitlines()[:2])
    return total - free


@comparison
def density(count=100):
    def creation_time():
        began = time.monotonic()
        task = manager.create(ScratchSize="64M")
        elapsed = time.monotonic() - began
        task.stop()
        return elapsed * 1000

    def fill(up_to):
        while len(tasks) < up_to:
            tasks.append(manager.create(ScratchSize="64M"))

    manager, tasks, times = Manager(), [], []
    try:
        creation_time()
        empty = memory_in_use()
        for level in 10, count:
            fill(level - 1)
            creation_time()
            times.append(statistics.median(creation_time() for _ in range(2 * ROUNDS - 1)))
        fill(count)
        answering = sum(task.exec("echo", task.id).stdout == f"{task.id}\n" for task in tasks)
        each = (memory_in_use() - empty) / count / 1024
    finally:
        cordonctl("stop", "--all")
    return (f"{answering} of {count} idle tasks answer, at {each:.1f} MiB each; the 10th takes {times[0]:.0f} ms to "
            f"create and the {count}th {times[1]:.0f} ms: {times[1] / times[0]:.2f}x (medians of {2 * ROUNDS - 1})")


@comparison
def image_start(mebibytes=1024):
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
def trail(files=10000):
    def seconds(*argv):
        began = time.monotonic()
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - began

    seconds("cordonctl", "metrics")
    empty = seconds("cordonctl", "metrics")
    with started() as task:
        task.sh(f"for n in $(seq {files}); do : >f$n; done")
    count = len(cordonctl("audit", task.id).stdout.splitlines())
    plain = seconds("journalctl", "-o", "json", f"CORDON_TASK={task.id}")
    audit, report = seconds("cordonctl", "audit", "--json", task.id), seconds("cordonctl", "report", task.id)
    return (f"{count} records: audit --json {audit / plain:.2f}x and report {report / plain:.2f}x of journalctl -o json"
            f" ({plain:.1f} s); metrics {seconds('cordonctl', 'metrics'):.2f} s, and {empty:.2f} s before them")


def seconds_of(function, *arguments):
    began = time.monotonic()
    function(*arguments)
    return time.monotonic() - began


@comparison
def snapshot():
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
def copy_in(count=10000, rounds=ROUNDS):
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


def write_c_project(directory, files):
    """Each file has 20 small functions, and the headers that programs usually have."""
    directory.mkdir()
    headers = "".join(f"#include <{name}.h>\n" for name in ("errno", "stdio", "stdlib", "string", "unistd"))
    for file in range(files):
        (directory / f"f{file}.c").write_text(headers + "".join(
            f"int f{file}_{n}(char *s) {{ int h = {n}; for (; *s; s++) h = h * 31 + *s; return printf(\"%d\", h); }}\n"
            for n in range(20)))
    (directory / "main.c").write_text("int main(void) { return 0; }\n")
    (directory / "Makefile").write_text("CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n")


@comparison
def c_build(files=24, rounds=3):
    """Outside, the watcher's programs are detached, since they cost every process of the host a little."""
    project = Path("/var/tmp/c-build")
    write_c_project(project, files)
    build = ["bash", "-c", "TIMEFORMAT=%R; time make -s -j2; rm main *.o"]
    times = {"outside": [], "commands": [], "full": []}
    (PROFILES / "light.conf").write_text("[Task]\nAudit=commands\nCPUQuota=200%\n")
    # Once only, since detaching and attaching them is slow under emulation.
    host("systemctl", "stop", "cordon-watch.service")
    times["outside"] = [float(host(*build, cwd=project).stderr) for _ in range(rounds + 1)][1:]

    for _ in range(rounds):
        for level in "commands", "full":
            with started("--profile", "light", "--audit", level, "--copy-in", project) as task:
                times[level].append(float(task.exec(*build).stderr))
        assert records(task.id, "exec") and not records(task.id, "lost")
    outside, light, full = map(statistics.median, times.values())
    return (f"outside {outside:.1f} s, Audit=commands {light:.1f} s, Audit=full {full:.1f} s: {full / outside:.2f}x "
            f"({files} files, medians of {rounds})")


@comparison
def watched_start(rounds=ROUNDS):
    """What the watcher adds to the creation of a task, and to its end."""
    (PROFILES / "light.conf").write_text("[Task]\nAudit=commands\n")
    manager, times = Manager(), {"commands": [], "full": []}
    manager.run("true")
    for level in [*times] * rounds:
        began = time.monotonic()
        task = manager.create("light", Audit=level)
        created = time.monotonic()
        task.stop()
        times[level].append((created - began, time.monotonic() - created))
    medians = {level: map(statistics.median, zip(*pairs)) for level, pairs in times.items()}
    return ", ".join(f"Audit={level} starts in {start:.2f} s and stops in {stop:.2f} s"
                     for level, (start, stop) in medians.items()) + f" (medians of {rounds})"


def main():
    # NAME=NUMBER gives the comparison a size.
    names = {name: [*map(int, size)] for name, *size in (word.split("=") for word in sys.argv[1:] or COMPARISONS)}
    if unknown := set(names) - set(COMPARISONS):
        sys.exit(f"unknown comparison {min(unknown)}: use {', '.join(COMPARISONS)}")
    with contextlib.closing(Internet()):
        for name, size in names.items():
            print(f"{name:12} {COMPARISONS[name](*size)}", flush=True)


if __name__ == "__main__":
    main()
