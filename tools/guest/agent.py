"""Runs the script of `tools/vm run` inside the guest, and relays its streams and status to the host."""

import array
import contextlib
import fcntl
import json
import os
import select
import subprocess
import termios
import threading
import time
from collections.abc import Iterator

from frames import Kind, Port, write_all

JOB = "/root/job"
SCRIPT = "/usr/local/lib/vm/script"
STAMP = "/run/vm-agent.stamp"
POWER_CUT = "/run/cut-power"


def feed(port: Port, frames: Iterator[tuple[Kind, bytes]], stdin: int, terminal: bool) -> None:
    for kind, data in frames:
        with contextlib.suppress(OSError):
            if kind == Kind.RESIZE:
                fcntl.ioctl(stdin, termios.TIOCSWINSZ, data)
            elif data:
                write_all(stdin, data)
                port.send(Kind.MORE)
            elif terminal:
                write_all(stdin, b"\x04")
            else:
                os.close(stdin)


def beat(port: Port) -> None:
    while True:
        time.sleep(10)
        port.send(Kind.PULSE)


def relay(port: Port, process: subprocess.Popen[bytes], outputs: dict[int, Kind]) -> None:
    """Returns when the script has exited, even if its background children still hold the pipes."""
    exited = os.pidfd_open(process.pid)
    while exited not in (ready := select.select([exited, *outputs], [], [])[0]):
        for fd in ready:
            try:
                data = os.read(fd, 65536)
            except OSError:
                data = b""
            if data:
                port.send(outputs[fd], data)
            else:
                del outputs[fd]
    for fd, kind in outputs.items():
        os.set_blocking(fd, False)
        with contextlib.suppress(OSError):
            for _ in range(64):
                port.send(kind, os.read(fd, 65536))


def send_changed_files(port: Port) -> None:
    command = f"find . -mindepth 1 -cnewer {STAMP} -print0 | tar -c --null --no-recursion -T -"
    with subprocess.Popen(command, shell=True, cwd=JOB, stdout=subprocess.PIPE) as tar:
        while tar.stdout and (data := tar.stdout.read(65536)):
            port.send(Kind.FILES, data)


def configure_network() -> None:
    """QEMU's user networking has fixed addresses."""
    for name in set(os.listdir("/sys/class/net")) - {"lo"}:
        subprocess.run(f"ip link set {name} up && ip address add 10.0.2.15/24 dev {name} && "
                       "ip route add default via 10.0.2.2 && echo nameserver 10.0.2.3 >/etc/resolv.conf",
                       shell=True, check=True)


def cut_power(port: Port) -> None:
    """Resets the machine on the spot: nothing is stopped, and what has not reached the disk is lost."""
    port.send(Kind.POWER_CUT)
    time.sleep(0.5)
    with open("/proc/sysrq-trigger", "w") as trigger:
        trigger.write("b")


def main() -> None:
    port = Port(os.open("/dev/virtio-ports/agent", os.O_RDWR))
    frames = port.frames()
    configure_network()
    open(STAMP, "w").close()
    port.send(Kind.HELLO)
    job = json.loads(next(frames)[1])

    command = [SCRIPT, *job["arguments"]]
    with open(SCRIPT, "rb") as script:
        if not script.read(4).startswith((b"#!", b"\x7fELF")):
            command.insert(0, "/bin/sh")
    if job["terminal"]:
        stdin, inner = os.openpty()
        fcntl.ioctl(stdin, termios.TIOCSWINSZ, array.array("H", job["size"]))
        theirs, outputs = [inner] * 3, {stdin: Kind.STDOUT}
        command = ["setsid", "--ctty", "--wait", *command]
    else:
        (inner, stdin), out, err = os.pipe(), os.pipe(), os.pipe()
        theirs, outputs = [inner, out[1], err[1]], {out[0]: Kind.STDOUT, err[0]: Kind.STDERR}

    environment = {"PATH": os.environ["PATH"], "HOME": "/root", "LANG": "C.UTF-8", "TERM": job["term"]}
    process = subprocess.Popen(command, cwd=JOB, env=environment, stdin=theirs[0], stdout=theirs[1], stderr=theirs[2])
    for fd in set(theirs):
        os.close(fd)
    threading.Thread(target=feed, args=(port, frames, stdin, job["terminal"]), daemon=True).start()
    threading.Thread(target=beat, args=(port,), daemon=True).start()
    relay(port, process, outputs)

    status = process.wait()
    if os.path.exists(POWER_CUT):
        cut_power(port)
    if job["return"]:
        send_changed_files(port)
    port.send(Kind.EXIT, bytes([status if status >= 0 else 128 - status]))
    threading.Event().wait()


if __name__ == "__main__":
    main()
