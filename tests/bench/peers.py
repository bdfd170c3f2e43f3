"""The other sandboxes. Each keeps what it stores in the comparison's directory."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import tarfile

from measure import Failure, Launcher, run, seconds_of, settle

CLONE_NEWNET = 0x40000000
IMAGE = "localhost/bench"
libc = ctypes.CDLL(None, use_errno=True)


def need(program, package):
    if not (path := shutil.which(program)):
        raise Failure(f"{program} is missing; install {package}")
    return path


class Island:
    """A network namespace that leads nowhere. podman's bridge, firewall rules and sysctls go here, not on the host."""

    def __init__(self, setting):
        self.home = self.current(setting)
        self.check(libc.unshare(CLONE_NEWNET))
        self.own = self.current(setting)
        self.check(libc.setns(self.home.fileno(), CLONE_NEWNET))

    @staticmethod
    def current(setting):
        return setting.enter_context(open("/proc/thread-self/ns/net"))

    @staticmethod
    def check(result):
        if result < 0:
            raise Failure(f"cannot change the network namespace: {os.strerror(ctypes.get_errno())}")

    @contextlib.contextmanager
    def __call__(self):
        self.check(libc.setns(self.own.fileno(), CLONE_NEWNET))
        try:
            yield
        finally:
            self.check(libc.setns(self.home.fileno(), CLONE_NEWNET))


class Bare(Launcher):
    """Is timed without subprocess, whose pipes and search of the PATH are a large part of so short a time."""

    def sample(self):
        program = need("true", "coreutils")
        settle()
        with self.context():
            return 1000 * seconds_of(self.spawn, program)

    def spawn(self, program):
        if os.waitpid(os.posix_spawn(program, [program], self.more["env"]), 0)[1] != 0:
            raise Failure(f"{program} failed")


def bare(setting):
    return Bare("fork and exec", **setting.for_user)


def bubblewrap(setting):
    return Launcher("`bwrap --unshare-all`", need("bwrap", "bubblewrap"), "--unshare-all", "--ro-bind", "/", "/",
                    "--proc", "/proc", "--dev", "/dev", **setting.for_user)


def firejail(setting):
    return Launcher("`firejail`", need("firejail", "firejail"), "--quiet", "--noprofile", "--net=none", "--seccomp",
                    **setting.for_user)


def systemd_run(setting):
    return Launcher("`systemd-run`", need("systemd-run", "systemd"), "--quiet", "--wait", "--pipe", "--collect",
                    "-p", "DynamicUser=yes", "-p", "PrivateNetwork=yes", "--", cwd="/")


def runsc(setting):
    return Launcher("`runsc do`", need("runsc", "runsc"), f"--root={setting.directory}/runsc", "--network=none", "do",
                    cwd="/")


def srt(setting):
    """With no host allowed, as in cordon's default profile."""
    if not setting.srt:
        raise Failure("srt is missing; install npm, with which tools/bench fetches it")
    for program, package in ("socat", "socat"), ("rg", "ripgrep"), ("bwrap", "bubblewrap"):
        need(program, package)
    modules = shutil.copytree(setting.srt, setting.directory / "node_modules", symlinks=True)
    (setting.home / ".srt-settings.json").write_text(json.dumps({
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}))
    return Launcher("`srt`", need("node", "nodejs"), modules / "@anthropic-ai/sandbox-runtime/dist/cli.js", "--",
                    **setting.for_user)


class Podman:
    """As root, with crun and a store of its own. Its image holds this machine's own sh, true and sleep."""

    def __init__(self, setting):
        place = setting.directory / "podman"
        self.island = Island(setting)
        self.prefix = (need("podman", "podman"), f"--runtime={need('crun', 'crun')}", f"--root={place}/root",
                       f"--runroot={place}/run", f"--tmpdir={place}/tmp", f"--network-config-dir={place}/networks")
        self.options = ("--rm", "--pull=never", "--memory=1g")

        place.mkdir()
        with tarfile.open(place / "image.tar", "w", dereference=True) as archive:
            programs = [shutil.which(name) for name in ("sh", "true", "sleep")]
            for program in programs:
                archive.add(program, f"bin/{os.path.basename(program)}")
            for library in set(re.findall(r"(/\S+) \(", run("ldd", *programs))):
                archive.add(library, library.lstrip("/"))
        # A shared mount of the store would outlast us.
        setting.callback(lambda: os.path.ismount(place / "root/overlay") and run("umount", place / "root/overlay"))
        self.call("import", "--quiet", place / "image.tar", IMAGE)
        setting.callback(self.call, "rm", "--all", "--force", "--time=0")

    def call(self, *arguments):
        with self.island():
            return run(*self.prefix, *arguments)

    def run(self):
        return Launcher("`podman run --rm`", *self.prefix, "run", *self.options, IMAGE, context=self.island)

    def exec(self):
        container = self.call("run", "--detach", *self.options, IMAGE, "sleep", "1h").strip()
        return Launcher("`podman exec`", *self.prefix, "exec", container, context=self.island)
