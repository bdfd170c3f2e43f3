"""What the comparisons in guest_*.py share. They change the machine, so they run in the throwaway guest alone."""

import contextlib

from harness import Task, cordonctl
from people import settings

ROUNDS = 5


@contextlib.contextmanager
def without_pools():
    """They count loop devices and memory, and time cold starts."""
    with settings("[Host]\nWarmPoolMax=0\n"):
        cordonctl("pool", "drop")
        yield


@contextlib.contextmanager
def started(*options):
    task = Task(*options)
    try:
        yield task
    finally:
        cordonctl("stop", task.id)
