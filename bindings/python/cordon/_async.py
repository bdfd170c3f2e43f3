"""A task, for asyncio. Every call is written here, and _sync.py wraps them."""

import asyncio
import base64
import contextlib
import fnmatch
import os
import shlex
import tempfile
from collections.abc import Generator, Mapping, Sequence
from typing import IO, Any

from . import errors
from ._bus import MANAGER_PATH, TASK_INTERFACE, Bus, Options, Value
from ._command import PIECE_SIZE, AsyncCommand
from ._options import Argv, StrPath, TaskSettings, Time, encode, for_command, request_id, to_bytes, words
from ._results import Decision, Entry, Result, Snapshot, TaskInfo, record

_READ_MAX = 256 << 20
_ENTRIES_MAX = 1_000_000
# For tidying up after a caller who has given up.
_TIDY_SECONDS = 10


def _pack(directory: StrPath, exclude: Sequence[str], archive: IO[bytes]) -> None:
    import tarfile  # It is slow to load, and few callers need it.

    def choose(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        names = entry.name, os.path.basename(entry.name)
        unwanted = entry.isdev() or any(fnmatch.fnmatchcase(name, glob) for name in names for glob in exclude)
        return None if unwanted else entry

    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in sorted(os.listdir(directory)):
            tar.add(os.path.join(directory, name), name, filter=choose)
    archive.seek(0)


class AsyncTask(TaskSettings):
    """A task, which `async with` starts and stops. Awaiting one starts it too.

    It has a connection to the bus of its own. Its methods can be used concurrently, and outlast a restart of cordond.
    A relative path in it is under /workspace.
    """

    def _configure(self, profile: str, options: dict[str, Value]) -> None:
        self._profile, self._options = profile, options
        self._connection: Bus | None = None
        self._path = ""
        self._released = False

    def __repr__(self) -> str:
        return f"<cordon task {self.id or 'not started'}>"

    @property
    def id(self) -> str:
        """What attach() and cordonctl take. Empty until it has started."""
        return self._path.rpartition("/")[2]

    @property
    def _bus(self) -> Bus:
        if not self._connection:
            raise RuntimeError("the task has not been started: await it, or use async with")
        return self._connection

    async def _open(self, path: str, member: str, signature: str, *arguments: str, options: Options | None) -> None:
        """Makes a call that ends its answer with the path of a task."""
        bus = await Bus.connect()
        call = asyncio.create_task(bus.call(path, member, signature, *arguments, options=options))
        try:
            self._path, self._connection = (await asyncio.shield(call))[-1], bus
        except BaseException as failure:
            # No one would learn of the task.
            with contextlib.suppress(errors.Error, TimeoutError):
                if isinstance(failure, asyncio.CancelledError) and options is not None:
                    async with asyncio.timeout(_TIDY_SECONDS):
                        await bus.call((await call)[-1], "Stop")
            call.cancel()
            await bus.close()
            raise

    async def __aenter__(self) -> "AsyncTask":
        if not self._connection:
            await self._open(MANAGER_PATH, "CreateTask", "s", self._profile, options=self._options)
        return self

    def __await__(self) -> Generator[Any, None, "AsyncTask"]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()

    @classmethod
    async def attach(cls, id: str) -> "AsyncTask":
        """A live task, by its ID or its name, whoever of this user's processes made it."""
        task = cls()
        await task._open(MANAGER_PATH, "GetTask", "s", id, options=None)
        return task

    async def fork(self, /, *, snapshot: str | None = None, **options: Value) -> "AsyncTask":
        """A new task with this one's settings and files, or a snapshot's. It takes task options of io.cordon1(5)."""
        task = AsyncTask()
        await task._open(self._path, "Fork", "", options={"RequestId": request_id(), "Snapshot": snapshot, **options})
        return task

    async def detach(self) -> None:
        """Lets go of the task, which runs on unless it is bound. stop() then does nothing."""
        await self._bus.close()
        self._released = True

    async def stop(self) -> None:
        """Destroys the task, and returns when nothing of it is left. It is no error if it has ended already."""
        if self._released:
            return
        try:
            with contextlib.suppress(errors.NoSuchTask, errors.TaskEnded):
                await self._call("Stop")
        finally:
            await self.detach()

    async def _call(self, member: str, signature: str = "", *arguments: Any, **more: Any) -> list[Any]:
        return await self._bus.call(self._path, member, signature, *arguments, **more)

    async def info(self) -> TaskInfo:
        """Its state, limits and usage at this moment."""
        properties, = await self._call("GetAll", "s", TASK_INTERFACE, interface="org.freedesktop.DBus.Properties")
        return record(TaskInfo, {name.lower(): value for name, value in properties.items()})

    async def _start(self, member: str, argv: list[str], options: Options) -> list[Any]:
        """A command whose caller is cancelled is killed."""
        try:
            return await self._call(member, "as", argv, options=options)
        except asyncio.CancelledError:
            with contextlib.suppress(errors.Error, TimeoutError):
                async with asyncio.timeout(_TIDY_SECONDS):
                    for row in (await self._call("ListCommands"))[0]:
                        if row.get("request_id") == options["RequestId"]:
                            await AsyncCommand(self._bus, self._path, row["handle"]).kill()
            raise

    async def exec(self, argv: Argv, *, input: str | bytes | None = None, cwd: StrPath | None = None,
                   env: Mapping[str, str] | None = None, timeout: Time | None = None, check: bool = False) -> Result:
        """Runs a command, without a shell, and returns the first 4M of each stream. A limit or a timeout is in the
        result, and raises nothing unless `check` is set."""
        options = for_command(input, cwd, env, timeout) | {"Encoding": "base64"}
        status, stdout, stderr, details = await self._start("Exec", words(argv), options)
        result = record(Result, details, status=status, stdout_bytes=base64.b64decode(stdout),
                        stderr_bytes=base64.b64decode(stderr))
        return result.check() if check else result

    async def spawn(self, argv: Argv, *, input: str | bytes | None = None, cwd: StrPath | None = None,
                    env: Mapping[str, str] | None = None, timeout: Time | None = None, terminal: bool = False,
                    lossless: bool = False) -> AsyncCommand:
        """Starts a command in the background. Its stdin stays open unless `input` is given. The newest 4M of each
        stream are kept until they are read; with `lossless`, the command waits for its reader instead."""
        options = for_command(input, cwd, env, timeout) | {"Terminal": terminal, "Lossless": lossless}
        handle, = await self._start("Spawn", words(argv), options)
        return AsyncCommand(self._bus, self._path, handle, shlex.join(words(argv)))

    async def stream(self, argv: Argv, *, input: str | bytes = b"", cwd: StrPath | None = None,
                     env: Mapping[str, str] | None = None, timeout: Time | None = None) -> AsyncCommand:
        """As exec(), but for iterating over all of the output as it comes."""
        return await self.spawn(argv, input=input, cwd=cwd, env=env, timeout=timeout, lossless=True)

    async def commands(self) -> list[AsyncCommand]:
        """The commands that the task still knows, oldest first, whoever started them. Their unread output is there."""
        rows, = await self._call("ListCommands")
        return [AsyncCommand(self._bus, self._path, row["handle"], row["command"])
                for row in sorted(rows, key=lambda row: int(row["handle"]))]

    async def read_file(self, path: StrPath, *, max_size: int = _READ_MAX) -> bytes:
        """The task chose the size, so a file of more than `max_size` bytes raises LimitExceeded."""
        data = bytearray()
        while True:
            length = min(PIECE_SIZE, max_size - len(data))
            options = {"Encoding": "base64", "Offset": len(data), "Length": length}
            piece, details = await self._call("ReadFile", "s", os.fspath(path), options=options)
            data += base64.b64decode(piece)
            if not details.get("truncated"):
                return bytes(data)
            if len(data) >= max_size:
                raise errors.LimitExceeded(f"{os.fspath(path)!r} is larger than max_size, {max_size} bytes")

    async def read_text(self, path: StrPath, *, max_size: int = _READ_MAX) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return (await self.read_file(path, max_size=max_size)).decode(errors="replace")

    async def write_file(self, path: StrPath, data: str | bytes, *, append: bool = False,
                         mode: int | None = None) -> None:
        """Creates or replaces a file, and any missing parents."""
        data = to_bytes(data)
        for start in range(0, len(data) or 1, PIECE_SIZE):
            options = {"Encoding": "base64", "Append": append or None, "Offset": None if append else start or None,
                       "Mode": mode if start + PIECE_SIZE >= len(data) else None}
            await self._call("WriteFile", "ss", os.fspath(path), encode(data[start:start + PIECE_SIZE]),
                             options=options, repeatable=not append)

    async def list_directory(self, path: StrPath = ".") -> list[Entry]:
        entries: list[Entry] = []
        while True:
            page, details = await self._call("ListDirectory", "s", os.fspath(path), options={"Offset": len(entries)})
            entries += (record(Entry, entry) for entry in page)
            if not details.get("truncated") or not page:
                return entries
            if len(entries) >= _ENTRIES_MAX:
                raise errors.LimitExceeded(f"{os.fspath(path)!r} has more than {_ENTRIES_MAX} entries")

    async def stat(self, path: StrPath, *, follow: bool = True) -> Entry:
        return record(Entry, (await self._call("Stat", "s", os.fspath(path), options={"Follow": follow}))[0])

    async def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        await self._call("Remove", "s", os.fspath(path), options={"Recursive": recursive}, repeatable=False)

    async def _transfer(self, member: str, signature: str, *arguments: str, options: Options) -> AsyncCommand:
        handle, = await self._call(member, signature, *arguments, options=options, repeatable=False)
        return AsyncCommand(self._bus, self._path, handle, member)

    @staticmethod
    async def _settle(job: AsyncCommand) -> None:
        if (result := await job.wait()).status != 0:
            raise errors.Failed(f"{job.line} was cut short. {result.message}".strip())

    async def _receive(self, job: AsyncCommand, max_size: int) -> bytes:
        data = bytearray()
        async with job:
            async for chunk in job:
                data += chunk.data if chunk.stream == "stdout" else b""
                if len(data) > max_size:
                    raise errors.LimitExceeded(f"the output of {job.line} is larger than max_size, {max_size} bytes")
            await self._settle(job)
        return bytes(data)

    async def copy_in(self, directory: StrPath, path: StrPath = "/workspace", *, exclude: Sequence[str] = ()) -> None:
        """Copies what a directory of the host holds, as a part of what diff() compares with. A glob in `exclude`
        matches a name, or a path from the top."""
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_pack, directory, [exclude] if isinstance(exclude, str) else exclude, archive)
            async with await self._transfer("Import", "s", os.fspath(path), options={}) as job:
                # It takes no more once it has seen the archive's end, or has failed. It then knows why.
                with contextlib.suppress(errors.InvalidArgument):
                    while piece := await asyncio.to_thread(archive.read, PIECE_SIZE):
                        await job.write(piece)
                    await job.write(close=True)
                await self._settle(job)

    async def export(self, path: StrPath = "/workspace", *, exclude: Sequence[str] = (),
                     max_size: int = _READ_MAX) -> bytes:
        """A tar archive of a file or a tree. The task chose these bytes: `cordonctl cp` is the safe way to unpack
        them."""
        job = await self._transfer("Export", "s", os.fspath(path), options={"Exclude": exclude or None})
        return await self._receive(job, max_size)

    async def diff(self, path: StrPath = "/workspace", *, snapshot: str | None = None,
                   max_size: int = _READ_MAX) -> bytes:
        """A patch for `git apply` of what has changed since it was copied in, or since a snapshot."""
        job = await self._transfer("Diff", "", options={"Path": os.fspath(path), "Snapshot": snapshot})
        return await self._receive(job, max_size)

    async def snapshot(self, name: str) -> Snapshot:
        """Saves all of its files."""
        return record(Snapshot, (await self._call("Snapshot", "s", name, options={}, repeatable=False))[0])

    async def snapshots(self) -> list[Snapshot]:
        return [record(Snapshot, row) for row in (await self._call("ListSnapshots"))[0]]

    async def rollback(self, name: str) -> None:
        """Kills every process, and puts a snapshot's files back."""
        await self._call("Rollback", "s", name, options={})

    async def remove_snapshot(self, name: str) -> None:
        await self._call("RemoveSnapshot", "s", name, repeatable=False)

    async def freeze(self) -> None:
        await self._call("Freeze")

    async def thaw(self) -> None:
        await self._call("Thaw")

    async def expose(self, port: int, *, host_port: int | None = None) -> str:
        """Makes one of its ports reachable on the host's loopback, and returns that address."""
        return str((await self._call("Expose", "q", port, options={"HostPort": host_port}, repeatable=False))[0])

    async def annotate(self, text: str, /, **fields: str) -> None:
        """Puts a note in its audit trail, such as the tool call that led to a command."""
        await self._call("Annotate", "sa{ss}", text, fields, repeatable=False)

    async def request_approval(self, text: str, *, timeout: Time | None = None) -> Decision:
        """Puts an action of the caller's own before the approvers. Silence is a no."""
        approved, reason, details = await self._call("RequestApproval", "s", text, options={"TimeoutSec": timeout},
                                                     repeatable=False)
        return record(Decision, details, approved=bool(approved), reason=reason)
