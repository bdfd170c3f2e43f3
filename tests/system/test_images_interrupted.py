"""An import that does not get to its end."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import cordonctl, host, wait_until
from images import archive, busybox, entry, listed, load, stored


def stall(name):
    """An import that has written part of a layer, and waits for the rest."""
    process = subprocess.Popen(["cordonctl", "image", "import", name, "-"], stdin=subprocess.PIPE,
                               stderr=subprocess.PIPE)
    process.stdin.write(archive(entry("large", os.urandom(2 << 20)))[:1 << 20])
    process.stdin.flush()
    while b"layer 1 of 1" not in (line := process.stderr.readline()):
        assert line
    return process


def converters():
    return host("pgrep", "-x", "cordon-convert", check=False).stdout.split()


@pytest.mark.parametrize("victim", ["cordonctl", *(pytest.param(name, marks=pytest.mark.slow)
                                                   for name in ("cordond", "cordon-convert"))])
def test_an_import_is_unprivileged_and_a_kill_leaves_nothing_of_it(victim):
    before = stored()
    with stall("killed") as process:
        builder, reader = sorted(converters(), key=lambda pid: len(os.listdir(f"/proc/{pid}/fd")), reverse=True)
        status = dict(line.split(":", 1) for line in Path(f"/proc/{reader}/status").read_text().splitlines())
        assert int(status["Uid"].split()[0]) >= 61184 and int(status["CapBnd"], 16) == 0 and int(status["Seccomp"]) == 2
        assert os.readlink(f"/proc/{reader}/ns/net") != os.readlink("/proc/1/ns/net")

        os.kill({"cordonctl": process.pid, "cordon-convert": int(builder),
                 "cordond": int(host("systemctl", "show", "--value", "-p", "MainPID", "cordond").stdout)}[victim], 9)
        assert process.wait() != 0
        wait_until(lambda: not converters())
    assert stored() == before and "killed" not in listed()


STALLED = []  # held, so that their pipes stay open


def test_a_power_cut_keeps_a_whole_image_and_nothing_of_half_a_one(across_power_cut):
    def prepare():
        host("sync")
        load("lasting", archive(*busybox()))
        STALLED.append(stall("half"))
        return stored()

    before = across_power_cut(prepare)
    assert stored() == before and "half" not in listed()
    assert cordonctl("run", "--image", "lasting", "--", "sh", "-c", "echo whole").stdout == "whole\n"
    cordonctl("image", "remove", "lasting")
