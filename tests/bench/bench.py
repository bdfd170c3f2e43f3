#!/usr/bin/env python3
"""What tools/bench runs, as root. A new comparison is a function with @comparison: in a compare_*.py if it leaves the
machine as it was, and otherwise in a guest_*.py."""

import argparse
import grp
import importlib
import os
import pwd
import signal
import sys
import tempfile
import time
from pathlib import Path

# In the guest, this file is apart from the others.
sys.path.insert(0, ".")
import dbus  # noqa: E402

import table  # noqa: E402
from measure import COMPARISONS, Failure, run  # noqa: E402
from setting import Setting  # noqa: E402


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tools/bench")
    parser.add_argument("--guest", action="store_true")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--srt", type=os.path.abspath)
    parser.add_argument("--user", default="bench")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        sys.exit("bench: --rounds needs a number above 0")
    return arguments


def choose(words):
    """Gives each name with its size, which is a list of one number or of none."""
    chosen = []
    for name, *size in (word.split("=", 1) for word in words or (n for n, c in COMPARISONS.items() if c.is_default)):
        if name not in COMPARISONS or not all(number.isdecimal() for number in size):
            sys.exit(f"bench: {'='.join([name, *size])} is not NAME or NAME=NUMBER; the names are "
                     f"{', '.join(COMPARISONS)}")
        chosen.append((name, [*map(int, size)]))
    return chosen


def check_user(name):
    try:
        user = pwd.getpwnam(name)
        if user.pw_uid != 0 and grp.getgrnam("cordon").gr_gid in os.getgrouplist(name, user.pw_gid):
            return
    except KeyError:
        pass
    sys.exit(f"bench: {name} is not an ordinary user in the group cordon; name one with --user")


def compare(arguments, name, size):
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as directory, \
            Setting(arguments.user, directory, arguments.rounds, arguments.srt) as setting:
        function = COMPARISONS[name].function
        if function.__module__.startswith("guest_"):
            setting.enter_context(importlib.import_module("guest").without_pools())
        return function(setting, *size)


def main():
    arguments = parse_arguments()
    for pattern in ("compare_*.py", "guest_*.py")[:1 + arguments.guest]:
        for path in sorted(Path(table.__file__).parent.glob(pattern)):
            importlib.import_module(path.stem)
    if arguments.list:
        return print("\n".join(f"{name}{' (default)' * c.is_default}" for name, c in COMPARISONS.items()))

    chosen, rows, failed = choose(arguments.names), [], False
    if arguments.guest:
        run("systemd-sysusers", "--inline", f"u {arguments.user} 2000 - / /bin/sh", f"m {arguments.user} cordon")
    check_user(arguments.user)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    for name, size in chosen:
        began = time.monotonic()
        try:
            result = compare(arguments, name, size)
        except (Failure, dbus.DBusException) as failure:
            result, failed = f"FAILED: {failure}", True
        if isinstance(result, str):
            print(f"{name:12} {result}", flush=True)
        else:
            rows += result
            print(f"{name}, in {time.monotonic() - began:.0f} s:", *map(table.line, result), sep="\n", file=sys.stderr)
    if rows:
        print(f"\n{table.markdown(rows)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
