"""Tasks come and go while each of cordon's processes is killed in turn. For a long run: --soak=1000 --soak-seed=N."""

import collections
import contextlib
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dbus

from accounts import SLICE, assert_all_ended, cordond_pid, footprint, free_disk, repeated
from bus import M, Manager
from harness import wait_until

WORKERS = 4
SERVICES = Path("/sys/fs/cgroup/system.slice")
VICTIMS = ["cordon-setup", "cordon-keeper", "cordon-init", "cordon-gate", "cordon-sweep", "cordon-watch"]
# What a caller hears whose task was killed.
CASUALTIES = ("Error.StartFailed", "Error.TaskEnded", "Error.NoSuchTask")


def find(program):
    """The PIDs of one of cordon's programs."""
    patterns = {"cordon-sweep": ["*/cordon-task-*/.control"], "cordon-gate": ["*/cordon-gate-*"]}.get(
        program, ["*/cordon-task-*/supervisor"])
    cgroups = [SERVICES / f"{program}.service"] if program in ("cordond", "cordon-watch") else (
        path for pattern in patterns for path in SLICE.glob(pattern))
    with contextlib.suppress(OSError):
        for cgroup in cgroups:
            for pid in (cgroup / "cgroup.procs").read_text().split():
                if Path(f"/proc/{pid}/comm").read_text().strip() == program:
                    yield int(pid)


def kill_one(program, delay, is_over):
    while not is_over():
        for pid in find(program):
            with contextlib.suppress(ProcessLookupError):
                process = os.pidfd_open(pid)
                try:
                    time.sleep(delay)
                    signal.pidfd_send_signal(process, signal.SIGKILL)
                    return True
                finally:
                    os.close(process)
        delay /= 2
        time.sleep(0.03)
    return False


def create(manager, options, **more):
    return repeated(lambda: manager.create(**options, **more))


def run_once(manager, options):
    outcome = repeated(lambda: manager.run("echo", options["RequestId"], **options))
    assert outcome.stdout == options["RequestId"] + "\n" or outcome.status == 137, outcome
    return outcome.details["task"]


def work_and_stop(manager, options):
    task = create(manager, options)
    try:
        repeated(lambda: task.call("WriteFile", "f", task.id))
        outcome = repeated(lambda: task.exec("cat", "f", RequestId="cat"))
        assert outcome.stdout == task.id or outcome.status == 137, outcome
    finally:
        repeated(task.stop)
    return task.id


def stop_while_busy(manager, options):
    task = create(manager, options)
    try:
        repeated(lambda: task.spawn("sleep", "1000", RequestId="sleep"))
        repeated(lambda: task.call("Freeze"))
    finally:
        repeated(task.stop)
    return task.id


def time_out(manager, options):
    task = create(manager, options, RuntimeMaxSec="1500ms")
    repeated(lambda: task.spawn("sleep", "1000", RequestId="sleep"))
    return task.id


def walk_away(manager, options):
    return create(manager, options, BindToCaller=True).id


STORIES = [run_once, work_and_stop, stop_while_busy, time_out, walk_away]


class Soak:
    def __init__(self, seed):
        self.random, self.label = random.Random(seed), f"soak={os.urandom(4).hex()}"
        self.numbers, self.kills, self.ids, self.casualties = itertools.count(), collections.Counter(), [], 0

    def live(self, story, number):
        with contextlib.closing(Manager()) as manager:
            options = {"ScratchSize": "64M", "Labels": [self.label], "RequestId": f"r{number}"}
            try:
                self.ids.append(story(manager, options))
            except dbus.DBusException as error:
                if not error.get_dbus_name().endswith(CASUALTIES):
                    raise
                self.casualties += 1

    def phase(self, count, victims, tasks_per_kill):
        """The seed chooses the stories, the victims and the delays. The scheduler chooses the rest."""
        victims = self.random.sample(victims, len(victims))
        kills = [(victim, self.random.uniform(0, 0.3))
                 for victim in itertools.islice(itertools.cycle(victims), count // tasks_per_kill)]
        with ThreadPoolExecutor(WORKERS) as pool:
            lives = [pool.submit(self.live, self.random.choice(STORIES), next(self.numbers)) for _ in range(count)]
            for index, (victim, delay) in enumerate(kills):
                wait_until(lambda: lives[index * tasks_per_kill].running() or lives[index * tasks_per_kill].done(),
                           seconds=300)
                self.kills[victim] += kill_one(victim, delay, lives[-1].done)
        for life in lives:
            life.result()
        return assert_all_ended(self.label)


def test_a_soak_leaves_nothing_and_every_task_has_one_start_and_one_stop(request, manager, capsys):
    count, seed = request.config.getoption("soak"), request.config.getoption("soak_seed")
    soak, began, disk = Soak(seed), time.monotonic(), free_disk()
    victims = [victim for victim in VICTIMS if Path("/usr/libexec/cordon", victim).exists()]
    manager.run("true", ScratchSize="64M")
    assert_all_ended(soak.label)
    first = footprint(cordond_pid())

    # One cordond has to see most of the tasks, or its figures would say nothing of leaks.
    crashing = max(count // 8, 4)
    soak.phase(crashing, ["cordond"], 2 if count < 100 else 8)
    repeated(manager.ids)
    pid = cordond_pid()
    before = footprint(pid)
    lives = soak.phase(count - crashing, victims, 1 if count < 100 else 8)
    after = footprint(pid)

    results = collections.Counter(stop["CORDON_RESULT"] for _, stop in lives.values())
    with capsys.disabled():
        print(f"\nsoak, seed {seed}: {len(lives)} tasks in {time.monotonic() - began:.0f} s, {dict(results)}\n"
              f"killed: {dict(soak.kills)}\n"
              + "".join(f"cordond {when}: {memory} KiB of its own, {descriptors} descriptors\n"
                        for when, (memory, descriptors) in (("at the start", first), ("after its last death", before),
                                                            (f"{count - crashing} tasks later", after))))
    assert cordond_pid() == pid and manager.ids() == []
    # Nothing ran, and nothing is recorded, where setup was killed before the start record and then the sweep as well.
    assert set(soak.ids) <= set(lives)
    assert len(lives) >= count - min(soak.kills["cordon-setup"], soak.kills["cordon-sweep"])
    assert soak.kills["cordond"] > 0 and sum(soak.kills.values()) > soak.kills["cordond"]
    assert soak.casualties <= sum(soak.kills.values()) - soak.kills["cordond"]
    assert after[1] <= max(first[1], before[1])
    # The journal grows, by less than a scratch file.
    wait_until(lambda: free_disk() > disk - 60 * M - count * 64 * 1024)
