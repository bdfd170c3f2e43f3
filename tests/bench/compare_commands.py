"""Commands in a task that is running."""

import peers
from measure import Failure, Launcher, Row, comparison, interleave, seconds_of, settle
from product import Cordon


@comparison(default=True)
def exec_cli(setting):
    cordon = Cordon(setting)
    return [Row(*interleave(setting.rounds(11), cordon.exec("`cordonctl exec`", cordon.start()),
                            peers.Podman(setting).exec()), at_most=0.15)]


@comparison(default=True)
def exec_bus(setting):
    cordon = Cordon(setting)
    return [Row(*interleave(setting.rounds(21), cordon.bus_exec("`Exec`", cordon.start()), peers.bare(setting)),
                at_most=2.5)]


class Pipeline(Launcher):
    """The same writer and reader, with or without a launcher between them. A sample is in MiB/s."""

    def __init__(self, launcher, name, mebibytes):
        super().__init__(name, "sh", "-c", '"$@" | wc -c', "sh", *launcher.prefix, context=launcher.context,
                         **launcher.more)
        self.mebibytes = mebibytes

    def prove(self):
        if self.execute("dd", "if=/dev/zero", "bs=1M", f"count={self.mebibytes}") != f"{self.mebibytes << 20}\n":
            raise Failure(f"{self.name} did not deliver every byte")

    def sample(self):
        settle()
        with self.context():
            return self.mebibytes / seconds_of(self.prove)


@comparison(default=True)
def stream(setting, mebibytes=256):
    cordon = Cordon(setting)
    ours = Pipeline(cordon.exec("", cordon.start()), f"{mebibytes} MiB from `cordonctl exec`", mebibytes)
    theirs = Pipeline(peers.bare(setting), "a plain pipe", mebibytes)
    return [Row(*interleave(setting.rounds(5), ours, theirs, unit="MiB/s"), at_least=0.8)]
