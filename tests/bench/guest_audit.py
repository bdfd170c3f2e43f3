"""The watcher and the trail."""

import statistics
import subprocess
import time
from pathlib import Path

from bus import Manager
from guest import ROUNDS, started
from harness import PROFILES, cordonctl, host, records
from measure import comparison


@comparison
def trail(setting, files=10000):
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
def c_build(setting, files=24, rounds=3):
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
def watched_start(setting, rounds=ROUNDS):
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
