"""A command that runs while its caller does something else."""

import asyncio
import base64
import codecs
import contextlib
import signal
from collections import deque
from typing import Any, Literal

from . import errors
from ._bus import Bus
from ._options import encode, to_bytes
from ._results import Chunk, Result, record

PIECE_SIZE = 4 << 20
# What wait() keeps of each stream, as exec() does.
_OUTPUT_MAX = 4 << 20
# cordond cannot take back a read whose caller has died, so that read would swallow the next output. This bounds how
# long it can.
_READ_SECONDS = 1
_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")


class AsyncCommand:
    """Iterate over it for its output, until it has exited. Leaving `async with` kills it if it still runs."""

    def __init__(self, bus: Bus, path: str, handle: int, line: str = "") -> None:
        self.handle = handle
        self.line = line
        self._bus, self._path = bus, path
        self._unread: deque[Chunk] = deque()
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in _STREAMS]
        self._reading: asyncio.Task[None] | None = None
        self._details: dict[str, Any] | None = None
        self._kept = {stream: bytearray() for stream in _STREAMS}
        self._truncated = False

    def __repr__(self) -> str:
        return f"<cordon command {self.handle}: {self.line!r}>"

    async def _read_once(self) -> None:
        *streams, details = await self._bus.call(self._path, "ReadOutput", "t", self.handle,
                                                 options={"Encoding": "base64", "WaitSec": _READ_SECONDS})
        dropped = details.get("dropped_bytes", 0)
        self._truncated |= dropped > 0
        for stream, decoder, encoded in zip(_STREAMS, self._decoders, streams):
            data = base64.b64decode(encoded)
            text = decoder.decode(data, not details["running"])
            if data or text:
                self._unread.append(Chunk(stream, data, text, dropped))
                dropped = 0
        if not details["running"]:
            self._details = details

    async def _next(self) -> Chunk | None:
        while not self._unread and self._details is None:
            # A read takes the output away, so it has to outlive a caller who is cancelled.
            if not self._reading or self._reading.done():
                self._reading = asyncio.create_task(self._read_once())
                self._reading.add_done_callback(lambda read: read.cancelled() or read.exception())
            await asyncio.shield(self._reading)
        return self._unread.popleft() if self._unread else None

    async def read(self, timeout: float | None = None) -> Chunk | None:
        """The next piece of output, or None at the end. Raises TimeoutError if none comes in time."""
        async with asyncio.timeout(timeout):
            return await self._next()

    async def wait(self, timeout: float | None = None) -> Result:
        """Waits for the end. The result has the first 4M of what had not been read of each stream. After a
        TimeoutError the command runs on, and the output so far is kept for the next wait()."""
        async with asyncio.timeout(timeout):
            while chunk := await self._next():
                kept = self._kept[chunk.stream]
                self._truncated |= len(kept) + len(chunk.data) > _OUTPUT_MAX
                kept += chunk.data[:_OUTPUT_MAX - len(kept)]
        return record(Result, self._details or {}, stdout_bytes=bytes(self._kept["stdout"]),
                      stderr_bytes=bytes(self._kept["stderr"]), truncated=self._truncated)

    async def poll(self) -> int | None:
        """The status, or None while it runs."""
        status, details = await self._bus.call(self._path, "Wait", "t", self.handle, options={"WaitSec": 0})
        return None if details["running"] else int(status)

    async def write(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Writes to its stdin, and with `close` ends that."""
        data = to_bytes(data)
        for start in range(0, len(data) or 1, PIECE_SIZE):
            options: dict[str, str | bool] = {"Encoding": "base64", "Close": close and start + PIECE_SIZE >= len(data)}
            await self._bus.call(self._path, "WriteInput", "ts", self.handle, encode(data[start:start + PIECE_SIZE]),
                                 options=options, repeatable=not data)

    async def send_signal(self, number: int) -> None:
        """Signals its process group."""
        await self._bus.call(self._path, "Signal", "ti", self.handle, int(number))

    async def kill(self) -> None:
        """Does nothing if it, or its task, is gone."""
        if self._details is None and self._bus.is_open:
            with contextlib.suppress(errors.NoSuchTask, errors.TaskEnded, errors.NoSuchHandle):
                await self.send_signal(signal.SIGKILL)

    async def resize(self, rows: int, columns: int) -> None:
        """Resizes its terminal."""
        await self._bus.call(self._path, "Resize", "tqq", self.handle, rows, columns)

    def __aiter__(self) -> "AsyncCommand":
        return self

    async def __anext__(self) -> Chunk:
        if chunk := await self._next():
            return chunk
        raise StopAsyncIteration

    async def __aenter__(self) -> "AsyncCommand":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.kill()
