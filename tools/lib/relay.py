"""Starts QEMU for tools/vm, and joins this process's streams to those of the script in the guest."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
import tty
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "guest"))
from frames import Kind, Port, write_all  # noqa: E402

BOOT_SECONDS = 150
SILENCE_SECONDS = 75
STATUS_FROZEN = 121


def window_size() -> tuple[int, int, int, int]:
    columns, rows = os.get_terminal_size(0) if os.isatty(0) else (80, 24)
    return rows, columns, 0, 0


def feed(port: Port, more: threading.Semaphore) -> None:
    # Reading the terminal from a background job would stop this whole process; so it fails instead.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    with contextlib.suppress(OSError):
        while more.acquire() and (data := os.read(0, 65536)):
            port.send(Kind.STDIN, data)
    with contextlib.suppress(OSError):
        port.send(Kind.STDIN)


def begin(port: Port, options: argparse.Namespace, cleanup: contextlib.ExitStack) -> None:
    if options.terminal and os.isatty(0):
        cleanup.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
        tty.setraw(0)
        signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(
            target=port.send, args=(Kind.RESIZE, struct.pack("4H", *window_size()))).start())
    port.send(Kind.HELLO, json.dumps({
        "arguments": options.argument,
        "terminal": options.terminal,
        "size": window_size(),
        "term": os.environ.get("TERM", "dumb"),
        "return": bool(options.destination),
    }).encode())


def converse(port: Port, options: argparse.Namespace, cleanup: contextlib.ExitStack) -> int | None:
    more = threading.Semaphore(4)
    files = cleanup.enter_context(open(options.work / "files.tar", "wb", buffering=0))
    boots = power_cuts = 0
    deadline: float | None = None
    signal.alarm(BOOT_SECONDS)
    for kind, data in port.frames():
        if kind == Kind.HELLO:
            boots += 1
            if boots > 1 + power_cuts:
                return None
            signal.alarm(options.timeout)
            deadline = time.monotonic() + (options.timeout or float("inf"))
            begin(port, options, cleanup)
            if boots == 1:
                threading.Thread(target=feed, args=(port, more), daemon=True).start()
            else:
                port.send(Kind.STDIN)
        elif kind == Kind.POWER_CUT:
            power_cuts += 1
            deadline = None
            signal.alarm(BOOT_SECONDS)
        elif kind == Kind.MORE:
            more.release()
        elif kind == Kind.FILES:
            files.write(data)
        elif kind == Kind.EXIT:
            if options.destination and subprocess.call(
                    ["tar", "-x", "--no-same-owner", "--no-overwrite-dir", "--warning=no-timestamp",
                     "-f", options.work / "files.tar", "-C", options.destination]):
                print(f"vm: cannot bring the guest's files back to {options.destination}", file=sys.stderr)
                return 125
            return data[0]
        elif kind != Kind.PULSE:
            write_all(1 if kind == Kind.STDOUT else 2, data)
        if options.watchdog and deadline:
            options.awaits_pulse = deadline - time.monotonic() > SILENCE_SECONDS
            signal.alarm(max(1, int(min(deadline - time.monotonic(), SILENCE_SECONDS))))
    return None


def time_out(*_: object) -> None:
    raise TimeoutError


def run(options: argparse.Namespace) -> int:
    ours, theirs = socket.socketpair()
    console = options.work / "console"
    # QEMU never sees the terminal's signals, and never outlives this process. It stays in our session, since
    # between sessions the scheduler ignores the niceness of the stages that tools/test runs beside it.
    qemu = subprocess.Popen(
        ["setpriv", "--pdeathsig", "KILL", *options.qemu,
         "-serial", f"file:{console}", "-chardev", f"socket,id=agent,fd={theirs.fileno()}",
         "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent,name=agent"],
        stdin=subprocess.DEVNULL, stdout=sys.stderr, pass_fds=[theirs.fileno()], process_group=0)
    theirs.close()

    signal.signal(signal.SIGALRM, time_out)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(qemu.wait)
        cleanup.callback(qemu.kill)
        try:
            status, trouble = converse(Port(ours.fileno()), options, cleanup), "stopped early"
        except TimeoutError:
            status, trouble = None, "froze" if options.awaits_pulse else "timed out"
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except BrokenPipeError:
            return 128 + signal.SIGPIPE
    if status is None:
        lines = console.read_text(errors="replace").splitlines()[-40:] if console.exists() else []
        print(f"vm: the guest {trouble}. The end of its console:", *lines, sep="\n", file=sys.stderr)
        return STATUS_FROZEN if trouble == "froze" else 125
    return status


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--work", type=Path, required=True, help="a directory for temporary files, removed at the end")
    parser.add_argument("--terminal", action="store_true")
    parser.add_argument("--watchdog", action="store_true")
    parser.set_defaults(awaits_pulse=False)
    parser.add_argument("--return", dest="destination")
    parser.add_argument("--timeout", type=int, default=0)
    parser.add_argument("--argument", action="append", default=[], type=lambda text: text[1:],
                        help="for the script, behind a colon: argparse would swallow a bare --")
    parser.add_argument("qemu", nargs="+")
    options = parser.parse_args()
    try:
        return run(options)
    finally:
        shutil.rmtree(options.work)


if __name__ == "__main__":
    sys.exit(main())
