"""The gate."""

import contextlib
import functools
import statistics
import subprocess
from pathlib import Path

from guest import ROUNDS, started
from harness import host, wait_until
from internet import ECHO, ROOT, SERVER, Internet
from measure import comparison

DOWNLOAD_SIZE = 256 << 20


def with_servers(function):
    @functools.wraps(function)
    def wrapped(*arguments):
        with contextlib.closing(Internet()):
            return function(*arguments)

    return wrapped


def gate_memory(task):
    """Its private pages that are not a clean copy of a file, in KiB."""
    pid = host("systemctl", "show", "--value", "-p", "MainPID", f"cordon-gate-{task.id}.service").stdout.strip()
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Private_Dirty:")[1].split()[0])


@comparison
@with_servers
def download(setting):
    with open(ROOT / "bulk", "wb") as file:
        file.truncate(DOWNLOAD_SIZE)
    curl = ["curl", "-sSf", "-o", "/dev/null", "-w", "%{speed_download}"]
    relayed = "http://127.0.0.1:8099"

    with started("--allow", "ok.test") as task, \
            subprocess.Popen(["socat", "TCP-LISTEN:8099,bind=127.0.0.1,reuseaddr,fork", f"TCP:{SERVER}:80"]) as relay:
        try:
            wait_until(lambda: host(*curl, f"{relayed}/hello", check=False).returncode == 0)
            rounds = [(task.exec(*curl, "http://ok.test/bulk"), host(*curl, f"{relayed}/bulk")) for _ in range(ROUNDS)]
        finally:
            relay.terminate()
    gate, socat = (statistics.median(float(run.stdout) for run in runs) / (1 << 20) for runs in zip(*rounds))
    return f"gate {gate:.0f} MiB/s, socat {socat:.0f} MiB/s: {gate / socat:.2f}x (medians of {ROUNDS})"


@comparison
@with_servers
def connections(setting):
    with started("--allow", f"ok.test:{ECHO}") as task:
        return task.exec("python3", "-c", f"""if True:
            import socket, time
            address, began = (socket.gethostbyname("ok.test"), {ECHO}), time.monotonic()
            sockets = [socket.create_connection(address) for _ in range(1000)]
            for s in sockets: s.send(b"!")
            answered = sum(s.recv(1) == b"!" for s in sockets)
            print(answered, "of 1000 open at once and answered, in %.1f s" % (time.monotonic() - began), end="")
            """).stdout


@comparison
@with_servers
def idle_gate(setting):
    with started("--profile", "agent", "--allow", "ok.test") as task:
        fresh = gate_memory(task)
        task.exec("curl", "-sSf", "-o", "/dev/null", "http://ok.test/large")
        return f"{fresh} KiB private at first, {gate_memory(task)} KiB after a download"
