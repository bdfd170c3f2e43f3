import os

import pytest

from harness import PROFILES, Task, cordonctl, leftovers, wait_until


@pytest.fixture
def start():
    """start(*options) gives a running Task, which is stopped after the test."""
    tasks = []

    def factory(*options):
        tasks.append(Task(*options))
        return tasks[-1]

    yield factory
    for task in tasks:
        cordonctl("stop", task.id, check=False)


@pytest.fixture(scope="module")
def task():
    """A task in the default profile, for the tests of one file that leave it usable."""
    shared = Task()
    yield shared
    cordonctl("stop", shared.id)


@pytest.fixture
def profile():
    """profile(text) installs a profile, or with a path such as "default.conf.d/a.conf" that file, and gives its name."""
    paths = []

    def factory(text, path=None):
        paths.append(PROFILES / (path or f"test{os.urandom(3).hex()}.conf"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_bytes(text if isinstance(text, bytes) else text.encode())
        return paths[-1].stem

    yield factory
    for path in paths:
        path.unlink(missing_ok=True)


@pytest.fixture(scope="module", autouse=True)
def nothing_is_left():
    yield
    wait_until(lambda: not leftovers(), leftovers)
