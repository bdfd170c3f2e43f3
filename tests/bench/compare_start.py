"""A whole task that runs `true`."""

import concurrent.futures
import sys
import time

import peers
from measure import Row, Series, comparison, interleave, seconds_of, settle
from product import Cordon

# For how many seconds cordond believes polkit.
STANDING = 5


@comparison(default=True)
def warm(setting):
    cordon = Cordon(setting)
    call, ctl, bubblewrap = interleave(
        setting.rounds(11), cordon.bus_run("`Run`, pool ready"), cordon.run_warm("`cordonctl run`, pool ready"),
        peers.bubblewrap(setting))
    return [Row(call, bubblewrap, at_most=1), Row(ctl, bubblewrap, at_most=1.5)]


@comparison(default=True)
def first_call(setting):
    """As warm, but so long after the last call that cordond asks polkit again."""
    ours = Cordon(setting).run_warm("`cordonctl run`, pool ready, after a pause")
    await_pool = ours.prepare
    ours.prepare = lambda: (await_pool(), time.sleep(STANDING))
    return [Row(*interleave(setting.rounds(3), ours, peers.bubblewrap(setting)))]


@comparison(default=True)
def cold(setting):
    ours, podman, srt, systemd, firejail = interleave(
        setting.rounds(5), Cordon(setting).run_cold("`cordonctl run`, no pool"), peers.Podman(setting).run(),
        peers.srt(setting), peers.systemd_run(setting), peers.firejail(setting))
    return [Row(ours, podman, at_most=0.25), Row(ours, srt, at_most=0.25), Row(ours, systemd, at_most=3),
            Row(ours, firejail)]


@comparison(default=True)
def batch(setting, count=100, width=8):
    """The clock stops when the last task is gone."""
    def rate(launcher, finish):
        def work():
            # New threads inherit the namespace, and share the user.
            with launcher.context(), concurrent.futures.ThreadPoolExecutor(width) as threads:
                list(threads.map(launcher.execute, ["true"] * count))
            finish()

        launcher.prepare()
        settle()
        seconds = seconds_of(work)
        print(f"batch: {launcher.name} took {seconds:.0f} s", file=sys.stderr)
        return count / seconds

    cordon = Cordon(setting)
    ours, theirs = cordon.run_warm(f"{count} tasks, {width} at a time"), peers.Podman(setting).run()
    ours.prove()
    theirs.prove()
    rates = [(rate(ours, cordon.await_teardown), rate(theirs, lambda: None)) for _ in range(setting.rounds(1))]
    return [Row(*(Series(one.name, samples, "a second") for one, samples in zip((ours, theirs), zip(*rates))),
                at_least=2)]
