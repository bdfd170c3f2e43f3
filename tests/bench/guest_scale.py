"""Several users, and many tasks."""

import os
import statistics
import time
from pathlib import Path

from bus import Manager
from guest import ROUNDS
from harness import cordonctl
from measure import comparison
from people import People


@comparison
def roles(setting):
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
def density(setting, count=100):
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
