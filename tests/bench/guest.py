"""What the comparisons in guest_*.py share. They change the machine, so they run in the throwaway guest alone."""

import contextlib

from harness import Task, cordonctl

ROUNDS = 5


@contextlib.contextmanager
def started(*options):
    task = Task(*options)
    try:
        yield task
    finally:
        cordonctl("stop", task.id)
