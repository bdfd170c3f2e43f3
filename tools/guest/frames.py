"""The framing that tools/lib/relay.py and the guest's agent speak over one serial port."""

import enum
import os
import struct
import threading
from collections.abc import Iterator

HEADER = struct.Struct("<BI")


class Kind(enum.IntEnum):
    HELLO = 0  # the guest is up; the answer says what to run
    STDIN = 1  # an empty one ends the input
    STDOUT = 2
    STDERR = 3
    RESIZE = 4
    FILES = 5  # part of a tar archive
    EXIT = 6
    MORE = 7  # the guest has room for more input
    POWER_CUT = 8  # the guest is about to be reset, and will say hello again
    PULSE = 9  # the guest still runs


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view):]


class Port:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.lock = threading.Lock()

    def send(self, kind: Kind, data: bytes = b"") -> None:
        with self.lock:
            write_all(self.fd, HEADER.pack(kind, len(data)) + data)

    def frames(self) -> Iterator[tuple[Kind, bytes]]:
        with open(self.fd, "rb", closefd=False) as reader:
            while len(header := reader.read(HEADER.size)) == HEADER.size:
                kind, size = HEADER.unpack(header)
                yield Kind(kind), reader.read(size)
