"""The microVM tier beside bare QEMU. Both need /dev/kvm."""

import shlex
import subprocess
from pathlib import Path

import peers
from compare_tiers import idle_task, memory_of
from measure import Failure, Launcher, Row, Series, comparison, interleave, run
from product import Cordon

KERNEL = "/var/lib/cordon/microvm/v1/kernel"
STATUS = "status of the command: "


def cpio(files):
    archive = b""
    for name, data in [*files.items(), ("TRAILER!!!", b"")]:
        numbers = (len(archive), 0o100755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        for part in f"070701{''.join(f'{number:08x}' for number in numbers)}{name}\0".encode(), data:
            archive += part + bytes(-len(part) % 4)
    return archive


class BareQemu(Launcher):
    """The same machine, memory, kernel and kernel options, with a static BusyBox and no disk, network or module."""

    def __init__(self, setting, task):
        super().__init__("bare QEMU")
        self.busybox = Path(peers.need("busybox", "busybox-static")).read_bytes()
        self.initramfs = setting.directory / "initramfs"
        cgroup = next(Path("/sys/fs/cgroup/cordon.slice").glob(f"*/cordon-task-{task}.service/payload/machine"))
        lines = (Path(f"/proc/{pid}/cmdline").read_text() for pid in (cgroup / "cgroup.procs").read_text().split())
        ours = next(line for line in lines if "-machine" in line).split("\0")
        self.prefix = [ours[0], "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio",
                       "-kernel", KERNEL, "-initrd", self.initramfs]
        for option in "-machine", "-accel", "-cpu", "-smp", "-m", "-append":
            self.prefix += [option, ours[ours.index(option) + 1]]

    def load(self, *argv):
        # stty waits until the output has left.
        lines = "#!/busybox sh", f"/busybox {shlex.join(argv)}", f"echo {STATUS}$?", "/busybox stty onlcr"
        script = "\n".join([*lines, "/busybox reboot -f", ""])
        self.initramfs.write_bytes(cpio({"busybox": self.busybox, "init": script.encode()}))

    def execute(self, *argv, status=0):
        self.load(*argv)
        output, _, rest = run(*self.prefix).partition(STATUS)
        if rest.split()[:1] != [str(status)]:
            raise Failure(f"bare QEMU did not run its command: {output[-1000:]}{rest}")
        return "".join(output.splitlines(keepends=True)[-1:])

    def idle(self):
        self.load("sh", "-c", "echo ready; read line")
        with subprocess.Popen(self.prefix, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
            try:
                if not any(line.rstrip().endswith(b"ready") for line in qemu.stdout):
                    raise Failure("bare QEMU did not run its command")
                return Series(self.name, [memory_of([qemu.pid])], "MiB")
            finally:
                qemu.kill()


def bare_qemu(setting, cordon):
    task = cordon.start("--isolation", "microvm")
    bare = BareQemu(setting, task)
    cordon.stop(task)
    return bare


@comparison
def microvm_start(setting):
    cordon = Cordon(setting)
    cold = cordon.run_cold("`microvm`, no pool", "default", "--isolation", "microvm")
    return [Row(*interleave(setting.rounds(3), cold, bare_qemu(setting, cordon)), at_most=1.5)]


@comparison
def microvm_memory(setting):
    cordon = Cordon(setting)
    bare = bare_qemu(setting, cordon).idle()
    return [Row(idle_task(cordon, "`microvm`, idle", "--isolation", "microvm"), bare)]
