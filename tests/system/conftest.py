import contextlib
import os
from pathlib import Path

import pytest

from bus import Manager
from harness import PROFILES, Task, cordonctl, host, leftovers, wait_until
from outcomes import is_preparing
from people import People
from services import Services, stored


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
    """profile(text) installs a profile and gives its name. With a path, such as "a.conf.d/b.conf", that file."""
    paths = []

    def factory(text, path=None):
        paths.append(PROFILES / (path or f"test{os.urandom(3).hex()}.conf"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_bytes(text if isinstance(text, bytes) else text.encode())
        return paths[-1].stem

    yield factory
    for path in paths:
        path.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def manager():
    return Manager()


@pytest.fixture
def create(manager):
    """As start, over the bus: create(profile, **options) gives a BusTask."""
    tasks = []

    def factory(*profile, **options):
        tasks.append(manager.create(*profile, **options))
        return tasks[-1]

    yield factory
    for task in tasks:
        task.stop()


@pytest.fixture(scope="module")
def shared(manager):
    """As task, over the bus."""
    task = manager.create()
    yield task
    task.call("Stop")


@pytest.fixture(scope="module")
def world():
    """The servers of services.py."""
    with contextlib.closing(Services()) as services:
        yield services


@pytest.fixture(scope="module")
def value(world):
    """Of the stored secret "api"."""
    with stored(world, "api") as value:
        yield value


@pytest.fixture(scope="session")
def users():
    """users.alice and the others of people.py."""
    return People()


@pytest.fixture(scope="session")
def probe():
    """Puts probe.c on the PATH of the host, and of the tasks that start afterwards."""
    host("gcc", "-D_GNU_SOURCE", "-o", "/usr/local/bin/probe", Path(__file__).with_name("probe.c"))


@pytest.fixture(scope="session", autouse=True)
def no_pools():
    """Most tests count units, or break a start. Those of pools undo this with a later drop-in."""
    path = Path("/usr/lib/cordon/cordon.conf.d/00-tests.conf")
    path.parent.mkdir(exist_ok=True)
    path.write_text("[Host]\nWarmPoolMax=0\n")


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Nothing is left after each file. This is no fixture, which pytest 7 might end before the file's tasks."""
    if not is_preparing(item) and (nextitem is None or nextitem.module is not item.module or is_preparing(nextitem)):
        wait_until(lambda: not leftovers(), leftovers)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name == "test_conformance.py" and "gvisor" in item.name and not item.get_closest_marker("typical"):
            item.add_marker(pytest.mark.slow)


def pytest_addoption(parser):
    parser.addoption("--soak", type=int, default=12, metavar="TASKS", help="the length of the soak")
    parser.addoption("--soak-seed", type=int, default=1)
    parser.addoption("--fault-part", default="1/1", metavar="K/N", help="the slow fault test takes every Nth step")
