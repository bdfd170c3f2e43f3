"""cordonctl on a terminal, with and without -t."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios

import pytest

from harness import PATIENCE, wait_until


class Terminal:
    """A pseudo-terminal, with a program as its session leader."""

    def __init__(self, argv):
        self.master, self.slave = os.openpty()
        self.resize(31, 97)
        self.modes = termios.tcgetattr(self.slave)
        self.unread = b""
        self.process = subprocess.Popen(["setsid", "--ctty", "env", "--default-signal", "TERM=vt220", *argv],
                                        stdin=self.slave, stdout=self.slave, stderr=self.slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 45)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.master, 65536)
        self.unread = self.unread.partition(text.encode())[2]

    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & (termios.ICANON | termios.ISIG)

    def finish(self):
        status = self.process.wait(PATIENCE)
        assert termios.tcgetattr(self.slave) == self.modes
        return status


@pytest.fixture
def terminal():
    terminals = []

    def factory(*argv):
        terminals.append(Terminal(argv))
        return terminals[-1]

    yield factory
    for opened in terminals:
        opened.process.kill()
        opened.process.wait()
        os.close(opened.master)
        os.close(opened.slave)


def test_a_command_gets_a_terminal_of_the_callers_size_and_kind_and_follows_a_resize(task, terminal):
    screen = terminal("cordonctl", "exec", "-t", task.id, "--", "bash", "-c",
                      "trap 'stty size; exit 5' WINCH; echo $TERM $(stty size) >/dev/tty; while sleep 0.2; do :; done")
    screen.expect("vt220 31 97\r\n")
    assert screen.is_raw()
    screen.resize(40, 132)
    screen.expect("40 132\r\n")
    assert screen.finish() == 5


def test_without_t_a_command_never_holds_the_callers_terminal(task, terminal):
    screen = terminal("cordonctl", "exec", task.id, "--", "sh", "-c", "test -t 0 || test -t 1 || echo pipes; cat")
    screen.expect("pipes")
    assert not screen.is_raw()
    screen.type("\x04")
    assert screen.finish() == 0


@pytest.mark.parametrize("options", [["-t"], []])
def test_ctrl_c_ends_a_command(task, terminal, options):
    screen = terminal("cordonctl", "exec", *options, task.id, "--", "sh", "-c", "echo ready; exec sleep 777")
    screen.expect("ready")
    screen.type("\x03")
    assert screen.finish() == 130


def test_a_shell_in_a_task_has_job_control(terminal):
    screen = terminal("cordonctl", "run", "-t", "--", "bash", "--norc", "-i")
    screen.type("sh -c 'echo $((6*7)); read line; echo got $line'\r")
    screen.expect("42")
    screen.type("\x1a")
    screen.expect("Stopped")
    screen.expect("read line")
    screen.type("fg\r")
    screen.expect("read line")
    screen.type("this\r")
    screen.expect("got this")
    screen.type("exit 6\r")
    assert screen.finish() == 6


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGALRM, -signal.SIGALRM)])
def test_the_terminal_is_restored_after_a_signal(task, terminal, number, status):
    screen = terminal("cordonctl", "exec", "-t", "--timeout", "2min", task.id, "--", "sh", "-c", "echo ready; exec cat")
    screen.expect("ready")
    assert screen.is_raw()
    screen.process.send_signal(number)
    assert screen.finish() == status


@pytest.mark.parametrize("option", ["-t", ""])
def test_a_background_job_runs_on_and_takes_input_only_in_the_foreground(task, terminal, option):
    screen = terminal("bash", "--norc", "--noediting", "-i")
    screen.type(f"cordonctl exec {option} {task.id} -- sh -c 'echo $((6*7)); read line; echo got $line' &\n")
    screen.expect("42")
    screen.type("sleep 1\necho shell $((7*8)); jobs\n")
    screen.expect("shell 56")
    screen.expect("Running")
    assert not screen.is_raw()

    screen.type("fg\n")
    wait_until(lambda: os.tcgetpgrp(screen.master) != screen.process.pid and screen.is_raw() == bool(option))
    screen.type("this\r")
    screen.expect("got this")
    wait_until(lambda: os.tcgetpgrp(screen.master) == screen.process.pid)
    screen.type("exit\n")
    assert screen.finish() == 0


def test_a_terminal_can_be_had_from_a_script(task):
    result = task.exec("sh", "-c", "stty size; cat >/dev/null; echo end >&2", options=["-t"], stdin="")
    assert (result.stdout, result.stderr) == ("24 80\nend\n", "")
