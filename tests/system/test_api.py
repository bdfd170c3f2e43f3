"""The manager, a task's properties and states, and how bad calls are answered."""

import contextlib
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import dbus
import pytest

from bus import G, M, SIGNATURES, Manager, refused
from harness import cordonctl, host, wait_until

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@contextlib.contextmanager
def listening(path, *prefix):
    """Writes cordon's signals to a file."""
    with path.open("w") as file, subprocess.Popen(
            [*prefix, "dbus-monitor", "--system", "type=signal,path_namespace=/io/cordon1"], stdout=file) as monitor:
        try:
            wait_until(lambda: "NameAcquired" in path.read_text())
            yield
        finally:
            monitor.terminate()


def test_the_first_call_starts_cordond(manager):
    host("systemctl", "stop", "cordond.service")
    assert manager.get("Version") in cordonctl("--version").stdout
    assert host("systemctl", "show", "-p", "Type,ActiveState", "cordond.service").stdout.split() == [
        "Type=notify", "ActiveState=active"]


def test_only_root_may_call(shared):
    call = ["busctl", "call", "io.cordon1", shared.path, "io.cordon1.Task", "Exec", "asa{sv}", 2, "mkdir", "once", 0]
    assert "denied" in host(*AS_NOBODY, *call, check=False).stderr.lower()
    assert host(*call).stdout.startswith("issa{sv} 0 ")


def test_introspection_shows_every_method_with_named_arguments(manager, shared):
    methods = {}
    for target in manager, shared:
        node = ElementTree.fromstring(target.send(dbus.INTROSPECTABLE_IFACE, "Introspect", ""))
        for method in node.iterfind(f"interface[@name='{target.interface}']/method"):
            assert all(argument.get("name") for argument in method.iter("arg"))
            methods[method.get("name")] = "".join(a.get("type") for a in method.iterfind("arg[@direction='in']"))
    assert methods.items() >= SIGNATURES.items()
    assert shared.path in host("busctl", "tree", "io.cordon1").stdout


def test_a_task_is_found_listed_and_described(manager, shared, create):
    before = time.time()
    task = create("", Name="My_task-1.0", Agent="tester", Labels=["team=%h $x\n'", "empty="])
    assert re.fullmatch("[a-z0-9]+", task.id)
    assert manager.call("GetTask", task.id) == manager.call("GetTask", "My_task-1.0") == task.path
    assert manager.call("ListTasks") == [(shared.id, "", "running", "root", "default", shared.path),
                                         (task.id, "My_task-1.0", "running", "root", "default", task.path)]

    properties = task.send(dbus.PROPERTIES_IFACE, "GetAll", "s", task.interface)
    assert properties.items() >= {
        "Id": task.id, "Name": "My_task-1.0", "Owner": "root", "OwnerUID": 0, "Agent": "tester", "Profile": "default",
        "Unit": task.unit, "Isolation": "native", "Image": "host", "State": "running", "Result": "",
        "Labels": {"team": "%h $x\n'", "empty": ""}}.items()
    assert before <= properties["StartTimestamp"] / 1e6 <= time.time()

    with refused("NameInUse", "My_task-1.0"):
        create(Name="My_task-1.0")
    task.call("Stop")
    with refused("NoSuchTask", "My_task-1.0"):
        manager.call("GetTask", "My_task-1.0")
    with refused("NoSuchTask", task.id):
        task.exec("true")


def test_an_option_is_text_or_a_number_of_any_type(create):
    task = create(MemoryMax=dbus.UInt64(5 * G), ScratchSize="0.5G", TasksMax=dbus.Byte(99), CPUQuota=dbus.Int16(150),
                  RuntimeMaxSec=dbus.UInt32(600), IdleTimeoutSec=90.5, CommandsMax="7", Isolation="native")
    assert task.get("Limits").items() >= {
        "memory_max": 5 * G, "scratch_size": 512 * M, "tasks_max": 99, "cpu_quota": 150, "limit_nofile": 4096,
        "runtime_max_usec": 600_000_000, "idle_timeout_usec": 90_500_000, "commands_max": 7}.items()


def test_usage_follows_what_the_task_does(shared):
    before = shared.get("Usage")
    shared.sh("head -c 8M /dev/zero >file; sync file; head -c 8M /dev/zero >/dev/shm/file; sleep 1000 &")
    grown = {key: value - before[key] for key, value in shared.get("Usage").items()}
    assert (grown["commands"], grown["tasks_current"]) == (1, 1)
    assert min(grown["scratch_used"], grown["io_write_bytes"]) >= 8 * M
    assert grown["memory_current"] >= 8 * M
    assert min(grown["cpu_usec"], grown["runtime_usec"], grown["memory_peak"]) > 0


BAD_TASK_OPTIONS = {
    "misspelt": ({"MemroyMax": "1G"}, "InvalidArgument", "MemroyMax", "MemoryMax"),
    "no size": ({"MemoryMax": "lots"}, "InvalidArgument", "MemoryMax", "lots"),
    "negative": ({"TasksMax": -1}, "InvalidArgument", "TasksMax"),
    "not a number": ({"RuntimeMaxSec": float("nan")}, "InvalidArgument", "RuntimeMaxSec"),
    "a list for a size": ({"MemoryMax": ["1G", "2G"]}, "InvalidArgument", "MemoryMax"),
    "a dictionary": ({"Labels": {"a": "b"}}, "InvalidArgument", "Labels"),
    "too small": ({"ScratchSize": "1K"}, "InvalidArgument", "ScratchSize", "8M"),
    "above the ceiling": ({"MemoryMax": "17G"}, "AboveCeiling", "MemoryMax", "16G"),
    "for profiles only": ({"SystemCallAllow": "@bpf"}, "AboveCeiling", "SystemCallAllow"),
    "a name with a specifier": ({"Name": "a%h"}, "InvalidArgument", "a%h"),
    "a long name in another script": ({"Name": "日" * 99}, "InvalidArgument", "日"),
    "an agent with a space": ({"Agent": "a b"}, "InvalidArgument", "a b"),
    "too many labels": ({"Labels": [f"k{n}=v" for n in range(33)]}, "InvalidArgument", "32"),
    "a variable without a value": ({"Environment": "LONELY"}, "InvalidArgument", "LONELY"),
    "an unknown tier": ({"Isolation": "magic"}, "InvalidArgument", "magic"),
    "a command's option": ({"Stdin": "x"}, "InvalidArgument", "Stdin"),
}


@pytest.mark.parametrize("case", BAD_TASK_OPTIONS)
def test_a_bad_task_option_is_named(manager, create, case):
    options, *error = BAD_TASK_OPTIONS[case]
    before = manager.ids()
    with refused(*error):
        create(**options)
    assert manager.ids() == before


@pytest.mark.parametrize("key, value, word", [("Timeout", 5, "TimeoutSec"), ("TimeoutSec", "soon", "soon"),
                                              ("Encoding", "hex", "base64"), ("OutputMax", "5M", "4M"),
                                              ("Terminal", "maybe", "maybe"), ("MemoryMax", "1G", "MemoryMax")])
def test_a_bad_command_option_is_named_and_nothing_runs(shared, key, value, word):
    with refused("InvalidArgument", key, word):
        shared.exec("touch", "ran", **{key: value})
    with refused("NoSuchFile"):
        shared.call("Stat", "ran")


def test_run_takes_no_bind_to_caller(manager):
    with refused("InvalidArgument", "BindToCaller"):
        manager.run("true", BindToCaller=False)


@pytest.mark.parametrize("arguments, word", [
    (["run", "--profile", "absent", "--", "true"], "absent"), (["run", "--memory", "12Q", "--", "true"], "12Q"),
    (["run", "--frobnicate", "--", "true"], "frobnicate"), (["start", "--name", "a/b"], "a/b"),
    (["exec", "nobody-home", "--", "true"], "nobody-home")])
def test_cordonctl_names_a_mistake_and_exits_125(arguments, word):
    result = cordonctl(*arguments, check=False)
    assert (result.returncode, result.stdout) == (125, "")
    assert word in result.stderr


def test_a_frozen_task_stands_still_but_its_files_can_be_reached(shared):
    handle = shared.spawn("cat")
    shared.call("WriteInput", handle, "awake")
    shared.read_until(handle, "awake")
    shared.call("Freeze")
    try:
        assert shared.get("State") == "frozen"
        shared.call("WriteInput", handle, "later")
        assert shared.call("ReadOutput", handle, WaitSec=1)[0] == ""
        with refused("TaskFrozen"):
            shared.exec("true")
        shared.call("WriteFile", "cold", "ice")
        assert shared.call("ReadFile", "cold")[0] == "ice"
    finally:
        shared.call("Thaw")
    assert shared.get("State") == "running"
    assert shared.read_until(handle, "later") == "later"
    assert shared.record("freeze") and shared.record("thaw")


def test_signals_tell_root_and_nobody_else_of_a_tasks_life(create, tmp_path):
    with listening(tmp_path / "nobody", *AS_NOBODY), listening(tmp_path / "root"):
        task = create()
        task.call("Freeze")
        task.call("Stop")
        wait_until(lambda: '"stopped"' in (tmp_path / "root").read_text().partition("TaskRemoved")[2])
    assert re.search(f'TaskNew\n.*"{task.id}"\n.*"{task.path}"(?s:.*)PropertiesChanged(?s:.*)"frozen"(?s:.*)'
                     f'TaskRemoved\n.*"{task.id}"\n.*"{task.path}"\n.*"stopped"', (tmp_path / "root").read_text())
    assert task.id not in (tmp_path / "nobody").read_text()


def test_a_stuck_task_holds_up_no_other(manager, shared, create):
    stuck = create()
    keeper = stuck.supervisors()["cordon-keeper"]
    with contextlib.closing(Manager()) as other, ThreadPoolExecutor() as pool:
        os.kill(keeper, signal.SIGSTOP)
        try:
            # More than its socket holds.
            waiting = pool.submit(other.task(stuck.id).sh, "wc -c", Stdin="x" * M)
            time.sleep(1)
            assert shared.sh("echo well") == "well\n"
            assert stuck.id in manager.ids()
            assert not waiting.done()
        finally:
            os.kill(keeper, signal.SIGCONT)
        assert waiting.result() == f"{M}\n"
