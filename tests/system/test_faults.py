"""Each step of a task's set-up and teardown is failed, and killed, in turn. inject.c says what a step is."""

import contextlib
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dbus
import pytest

from accounts import SELF_PORTRAIT, assert_all_ended, confinement, cordond_pid, footprint, free_disk
from bus import M, Manager
from harness import host, wait_until

PROGRAMS = Path("/usr/libexec/cordon")
LOGS = Path("/run/faults")
# "entry" is setup's child until it becomes init.
STAGES = ["setup", "entry", "keeper", "init", "sweep"]
SENDMSG, IOCTL = "46", "16"


@pytest.fixture(scope="module", autouse=True)
def injector():
    LOGS.mkdir()
    (PROGRAMS / "real").mkdir()
    host("gcc", "-D_GNU_SOURCE", "-o", LOGS / "inject", Path(__file__).with_name("inject.c"))
    for name in "cordon-setup", "cordon-sweep":
        (PROGRAMS / name).rename(PROGRAMS / "real" / name)
        shutil.copy(LOGS / "inject", PROGRAMS / name)
    yield
    for real in (PROGRAMS / "real").iterdir():
        real.rename(PROGRAMS / real.name)
    (PROGRAMS / "real").rmdir()
    shutil.rmtree(LOGS)


def attempt(batch, stage, action, number):
    """Runs a task with one fault. Gives its Outcome, or the error."""
    with contextlib.closing(Manager()) as manager:
        try:
            return manager.run(*SELF_PORTRAIT, ScratchSize="64M", RuntimeMaxSec=30,
                               Labels=[batch, f"fault={stage}:{action}:{number}"])
        except dbus.DBusException as error:
            return error


def steps_of(stage, action, number):
    return (LOGS / f"{stage}:{action}:{number}").read_text().split()


def survey(*stages):
    """The steps of the stages, and the confinement of a task that has no fault."""
    batch = f"batch={os.urandom(4).hex()}"
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda stage: attempt(batch, stage, "none", -1), stages))
    assert_all_ended(batch)
    assert all(getattr(outcome, "status", None) == 0 for outcome in outcomes), outcomes
    return {stage: steps_of(stage, "none", -1) for stage in stages}, confinement(outcomes[0].stdout)


def check(faults, sound):
    batch, pid, disk = f"batch={os.urandom(4).hex()}", cordond_pid(), free_disk()
    descriptors = footprint(pid)[1]
    with ThreadPoolExecutor(3) as pool:
        outcomes = dict(zip(faults, pool.map(lambda fault: attempt(batch, *fault), faults)))

    assert len(assert_all_ended(batch)) == len(faults)
    wait_until(lambda: footprint(pid)[1] <= descriptors, lambda: footprint(pid))
    # The journal grows, by less than a scratch file.
    wait_until(lambda: free_disk() > disk - 60 * M)
    # An event loop takes a few steps more or fewer from one run to the next.
    assert sum(steps_of(*fault)[-1].endswith("!") for fault in faults) >= 0.8 * len(faults)

    wrong = {}
    for (stage, action, number), outcome in outcomes.items():
        if isinstance(outcome, dbus.DBusException):
            right = outcome.get_dbus_name().startswith("io.cordon1.") and "not ready after" not in str(outcome)
        else:
            # A task that starts in spite of a failed step must lack none of its protection.
            right = stage in ("keeper", "init") or confinement(outcome.stdout) == sound
        if not right:
            wrong[stage, action, number, steps_of(stage, action, number)[-1]] = outcome
    assert wrong == {}
    return outcomes


def test_nothing_is_left_after_a_fault_at_the_delicate_steps_and_a_few_others():
    steps, sound = survey("setup", "sweep")
    setup, sweep = steps["setup"], steps["sweep"]
    start_record, stop_record = (len(each) - 1 - each[::-1].index(SENDMSG) for each in (setup, sweep))
    last_ioctl = len(setup) - 1 - setup[::-1].index(IOCTL)
    faults = [("setup", "kill", last_ioctl), ("setup", "kill", start_record), ("setup", "kill", start_record + 1),
              ("sweep", "kill", stop_record),
              *(("setup", "fail", number) for number in random.Random(6).sample(range(len(setup)), 2))]

    outcomes = check(faults, sound)
    assert "StartFailed" in outcomes[faults[0]].get_dbus_name()


@pytest.mark.slow
@pytest.mark.parametrize("action", ["fail", "kill"])
@pytest.mark.parametrize("stage", STAGES)
def test_nothing_is_left_after_a_fault_at_any_step(request, stage, action):
    steps, sound = survey(stage)
    part, parts = map(int, request.config.getoption("fault_part").split("/"))
    print(f"{stage} has {len(steps[stage])} steps")
    check([(stage, action, number) for number in range(part - 1, len(steps[stage]), parts)], sound)
