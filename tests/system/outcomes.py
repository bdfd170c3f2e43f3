"""A pytest plugin that keeps each test's outcome in a file, over the two boots of tools/guest/run-tests.

The first boot runs all tests, and last those that use `across_power_cut`, as far as that call. The second boot, under
dbus-broker, runs those to their end, and then those marked `each_bus` again. Until it has, their outcome is "pending".
"""

import json
from pathlib import Path

import pytest

PREPARED = Path("../prepared")
SECOND_BOOT = Path("../power-was-cut").exists()
OUTCOMES = {}
PREPARATIONS = json.loads(PREPARED.read_text()) if SECOND_BOOT else {}


def spans_boots(item):
    return "across_power_cut" in item.fixturenames


def is_preparing(item):
    return spans_boots(item) and not SECOND_BOOT


def under_broker(nodeid):
    return f"{nodeid} under dbus-broker"


def title(nodeid):
    return under_broker(nodeid) if SECOND_BOOT and nodeid not in PREPARATIONS else nodeid


@pytest.fixture
def across_power_cut(request):
    """across_power_cut(prepare) calls prepare(), and returns its result, through JSON, once the power is back.

    What prepare() starts runs until the power goes, so it must not come from a fixture that stops it.
    """
    def cross(prepare):
        if not SECOND_BOOT:
            PREPARATIONS[request.node.nodeid] = prepare()
            pytest.skip("goes on after the power cut")
        return PREPARATIONS[request.node.nodeid]

    return cross


def pytest_addoption(parser):
    parser.addoption("--outcomes", metavar="FILE", help="write a line for each test: its outcome and its name")
    parser.addoption("--nested", choices=["later", "only"], help="for the tests with microvm in their name")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if when := config.getoption("nested"):
        nested = [item for item in items if "microvm" in item.nodeid]
        items[:] = nested if when == "only" else [item for item in items if item not in nested]
        OUTCOMES.update({item.nodeid: "nested" for item in nested if when == "later"})
    if SECOND_BOOT:
        items[:] = [item for item in items if item.nodeid in PREPARATIONS] + \
                   [item for item in items if item.get_closest_marker("each_bus") and not spans_boots(item)]
    else:
        items.sort(key=spans_boots)
        OUTCOMES.update({under_broker(item.nodeid): "pending" for item in items
                         if item.get_closest_marker("each_bus") and not spans_boots(item)})


def pytest_runtest_logreport(report):
    """A test has passed only if its set-up and tear-down have, too, and nobody expected it to fail."""
    outcome = "xfail" if hasattr(report, "wasxfail") else report.outcome
    if outcome == "skipped" and not SECOND_BOOT and report.nodeid in PREPARATIONS:
        outcome = "pending"
    if OUTCOMES.get(title(report.nodeid), "passed") == "passed" or outcome == "failed":
        OUTCOMES[title(report.nodeid)] = outcome


def pytest_collectreport(report):
    if not report.passed:
        OUTCOMES[report.nodeid] = report.outcome


def pytest_sessionfinish(session):
    PREPARED.write_text(json.dumps(PREPARATIONS))
    if path := session.config.getoption("outcomes"):
        earlier = [line.split(" ", 1) for line in Path(path).read_text().splitlines()] if SECOND_BOOT else []
        outcomes = {name: outcome for outcome, name in earlier}
        outcomes.update({name: outcome for name, outcome in OUTCOMES.items()
                         if outcomes.get(name, "pending") == "pending"})
        Path(path).write_text("".join(f"{outcome} {name}\n" for name, outcome in outcomes.items()))
