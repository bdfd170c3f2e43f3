"""What the tests of the trail's readers share."""

import fcntl
import json
import os
import select
import struct
import subprocess
import termios
from pathlib import Path

from harness import PATIENCE, cordonctl, host


def objects(*arguments, run=cordonctl):
    return [json.loads(line) for line in run(*arguments, "--json").stdout.splitlines()]


def write_record(uid, task_id, event, message, *more, gid=0):
    fields = [*([f"CORDON_TASK={task_id}"] if task_id else []), f"CORDON_EVENT={event}", f"MESSAGE={message}", *more]
    host("setpriv", f"--reuid={uid}", f"--regid={gid}", "--keep-groups", "logger", "--journald",
         stdin="\n".join(fields) + "\n")


def journal_files():
    return [path for top in ("/run", "/var") for path in Path(top).glob("log/journal/*/system*.journal")]


def on_terminal(*argv, columns=200, quit_after=None):
    """What a program that succeeds prints on a terminal. It gets a q once it has printed `quit_after`."""
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen(["env", "TERM=xterm", *argv], stdin=slave, stdout=slave, stderr=slave) as process:
        os.close(slave)
        output = b""
        try:
            while select.select([master], [], [], PATIENCE // 4)[0] and len(output) < 1 << 20:
                output += os.read(master, 65536)
                if quit_after and quit_after.encode() in output:
                    os.write(master, b"q")
                    quit_after = None
            process.kill()
        except OSError:
            pass  # It has closed the terminal.
        assert process.wait(PATIENCE) == 0, output[-2000:]
    os.close(master)
    return output.decode()
