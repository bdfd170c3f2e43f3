"""The table of comparisons, and how their samples are taken."""

import contextlib
import statistics
import subprocess
import time
from pathlib import Path
from typing import Callable, NamedTuple

COMPARISONS = {}
# Only ever the bound on a hang.
PATIENCE = 600
# Its output and its status show that a sandbox has run a command, and has not merely returned.
PROOF, PROOF_OUTPUT, PROOF_STATUS = ("sh", "-c", "echo $((6 * 7)); exit 7"), "42\n", 7


class Failure(Exception):
    """A comparison cannot be made."""


class Comparison(NamedTuple):
    function: Callable
    is_default: bool


def comparison(function=None, default=False):
    """Registers a function under its name. It takes the Setting, and the number of NAME=NUMBER if there is one. It
    gives Rows, or a sentence."""
    def register(function):
        COMPARISONS[function.__name__.replace("_", "-")] = Comparison(function, default)
        return function

    return register(function) if function else register


class Series(NamedTuple):
    name: str
    samples: list
    unit: str = "ms"

    @property
    def median(self):
        return statistics.median(self.samples)


class Row(NamedTuple):
    """The ratio is of our median to theirs."""
    ours: Series
    theirs: Series
    at_most: float | None = None
    at_least: float | None = None

    @property
    def ratio(self):
        return self.ours.median / self.theirs.median

    @property
    def is_missed(self):
        return not (self.at_least or 0) <= self.ratio <= (self.at_most or float("inf"))


def run(*argv, status=0, **more):
    result = subprocess.run([str(word) for word in argv], stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            **more)
    if result.returncode != status:
        raise Failure(f"{' '.join(map(str, argv))} gave {result.returncode}: {result.stderr.strip()[-1000:]}")
    return result.stdout


class Launcher:
    """A command line that runs what is appended to it. Each call is made inside context()."""

    def __init__(self, name, *prefix, context=contextlib.nullcontext, **more):
        self.name, self.prefix, self.context, self.more = name, prefix, context, more

    def execute(self, *argv, status=0):
        return run(*self.prefix, *argv, status=status, **self.more)

    def prepare(self):
        """Before each sample, and outside its time."""

    def conclude(self):
        """Likewise, after it."""

    def prove(self):
        self.prepare()
        with self.context():
            output = self.execute(*PROOF, status=PROOF_STATUS)
        if output != PROOF_OUTPUT:
            raise Failure(f"{self.name} did not run its command: it printed {output!r}")
        self.conclude()

    def sample(self):
        self.prepare()
        settle()
        with self.context():
            seconds = seconds_of(self.execute, "true")
        self.conclude()
        return 1000 * seconds


def seconds_of(function, *arguments, **options):
    began = time.monotonic()
    function(*arguments, **options)
    return time.monotonic() - began


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE / 5
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.1)


def busy_ticks():
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return user + nice + system + irq + softirq


def settle(window=0.15, patience=3):
    """So that no sample pays for the clean-up of the one before. A busy host is given up on."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        before = busy_ticks()
        time.sleep(window)
        if busy_ticks() - before <= 2:
            return


def interleave(rounds, *contenders, unit="ms"):
    """Each has a name, prove() and sample(). The proof also warms the caches. Gives a Series for each."""
    for contender in contenders:
        contender.prove()
    series = [Series(contender.name, [], unit) for contender in contenders]
    for turn in range(rounds):
        # Nobody always follows the same other.
        for contender, results in [*zip(contenders, series)][::-1 if turn % 2 else 1]:
            results.samples.append(contender.sample())
    return series
