"""The tiers beside their bare runtimes."""

import os
import subprocess
from pathlib import Path

import peers
from measure import Failure, Row, Series, comparison, interleave, settle
from product import Cordon


@comparison(default=True)
def tier_start(setting):
    cordon = Cordon(setting)
    native, cold, warm, runsc = interleave(
        setting.rounds(5), cordon.run_cold("`native`, no pool"), cordon.run_cold("`gvisor`, no pool", "untrusted"),
        cordon.run_warm("`gvisor`, pool ready", "untrusted"), peers.runsc(setting))
    return [Row(warm, runsc, at_most=0.2), Row(cold, runsc, at_most=1.5), Row(native, runsc)]


def memory_of(pids):
    """Their proportional set size, in MiB: a page that several processes share counts once."""
    settle()
    # KVM puts a kernel thread, which has no memory, in QEMU's cgroup.
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids
               if Path(f"/proc/{pid}/cmdline").read_bytes())
    return sum(int(rollup.split("Pss:")[1].split()[0]) for rollup in rollups) / 1024


def descendants(pid):
    children = [child for thread in Path(f"/proc/{pid}/task").iterdir()
                for child in (thread / "children").read_text().split()]
    return [pid, *(found for child in children for found in descendants(child))]


def idle_task(cordon, name, *options):
    """Of every process in its two units, after one command."""
    task = cordon.start(*options)
    cordon.exec(name, task).prove()
    units = Path("/sys/fs/cgroup/cordon.slice").glob(f"*/cordon-*-{task}.service")
    pids = [pid for unit in units for file in unit.rglob("cgroup.procs") for pid in file.read_text().split()]
    series = Series(name, [memory_of(pids)], "MiB")
    cordon.stop(task)
    return series


def idle_peer(launcher):
    """Of it and its descendants, while a shell inside waits for its input."""
    with subprocess.Popen([*launcher.prefix, "sh", "-c", "echo ready; read line"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, **launcher.more) as peer:
        if os.read(peer.stdout.fileno(), 100) != b"ready\n":
            raise Failure(f"{launcher.name} did not run its command")
        return Series(launcher.name, [memory_of(descendants(peer.pid))], "MiB")


@comparison(default=True)
def tier_memory(setting):
    cordon, runsc = Cordon(setting), idle_peer(peers.runsc(setting))
    return [Row(idle_task(cordon, f"`{tier}`, idle", "--isolation", tier), runsc) for tier in ("native", "gvisor")]
