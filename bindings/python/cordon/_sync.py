"""Task and Command: the asynchronous classes, run on one event loop in a thread of this package's own. So they can be
used from any thread, also one that runs a loop itself."""

import asyncio
import concurrent.futures
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._async import AsyncTask
from ._bus import Value
from ._command import AsyncCommand
from ._options import TaskSettings
from ._results import Chunk

_P = ParamSpec("_P")
_R = TypeVar("_R")
_S = TypeVar("_S")


class _Runner:
    def __init__(self) -> None:
        self._reset()
        # A child has the loop but not its thread.
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="cordon", daemon=True).start()
            return self._loop

    def run(self, work: Coroutine[Any, Any, _R]) -> _R:
        """If the caller is interrupted, the work is cancelled, and gets to tidy up before this returns."""
        over = threading.Event()

        async def watched() -> _R:
            try:
                return await work
            finally:
                over.set()

        future: concurrent.futures.Future[_R] = asyncio.run_coroutine_threadsafe(watched(), self.loop)
        try:
            return future.result()
        finally:
            if future.cancel():
                over.wait(15)


_runner = _Runner()


class _Wrapper:
    """An object of the loop's, for other threads."""

    def _hold(self, inner: Any) -> None:
        self._inner, self._loop = inner, _runner.loop

    def _check(self) -> Any:
        if self._loop is not _runner.loop:
            raise RuntimeError("a task cannot be used across fork(); use Task.attach(id) in the child")
        return self._inner

    def __repr__(self) -> str:
        return repr(self._inner)


def _adapt(method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _R]],
           convert: Callable[[_R], _S]) -> Callable[Concatenate[Any, _P], _S]:
    @functools.wraps(method)
    def blocking(self: _Wrapper, /, *arguments: _P.args, **keywords: _P.kwargs) -> _S:
        return convert(_runner.run(method(self._check(), *arguments, **keywords)))

    return blocking


def _block(method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _R]]) -> Callable[Concatenate[Any, _P], _R]:
    return _adapt(method, lambda result: result)


class Command(_Wrapper):
    """Iterate over it for its output, until it has exited. Leaving `with` kills it if it still runs."""

    def __init__(self, inner: AsyncCommand) -> None:
        self._hold(inner)
        self.handle, self.line = inner.handle, inner.line

    read = _block(AsyncCommand.read)
    wait = _block(AsyncCommand.wait)
    poll = _block(AsyncCommand.poll)
    write = _block(AsyncCommand.write)
    send_signal = _block(AsyncCommand.send_signal)
    kill = _block(AsyncCommand.kill)
    resize = _block(AsyncCommand.resize)

    def __iter__(self) -> "Command":
        return self

    def __next__(self) -> Chunk:
        if chunk := self.read():
            return chunk
        raise StopIteration

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


def _commands(inner: list[AsyncCommand]) -> list[Command]:
    return [Command(command) for command in inner]


def _task(inner: AsyncTask) -> "Task":
    task = Task.__new__(Task)
    task._hold(inner)
    return task


class Task(TaskSettings, _Wrapper):
    """A task, which is running when the constructor returns. Leaving `with` stops it.

    Its methods can be used from several threads at once, and outlast a restart of cordond. A relative path in it is
    under /workspace.
    """

    def _configure(self, profile: str, options: dict[str, Value]) -> None:
        inner = AsyncTask()
        inner._configure(profile, options)
        self._hold(_runner.run(inner.__aenter__()))

    @staticmethod
    def attach(id: str) -> "Task":
        """A live task, by its ID or its name, whoever of this user's processes made it."""
        return _task(_runner.run(AsyncTask.attach(id)))

    @property
    def id(self) -> str:
        """What attach() and cordonctl take."""
        return str(self._inner.id)

    def __enter__(self) -> "Task":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    fork = _adapt(AsyncTask.fork, _task)
    spawn = _adapt(AsyncTask.spawn, Command)
    stream = _adapt(AsyncTask.stream, Command)
    commands = _adapt(AsyncTask.commands, _commands)
    detach = _block(AsyncTask.detach)
    stop = _block(AsyncTask.stop)
    info = _block(AsyncTask.info)
    exec = _block(AsyncTask.exec)
    read_file = _block(AsyncTask.read_file)
    read_text = _block(AsyncTask.read_text)
    write_file = _block(AsyncTask.write_file)
    list_directory = _block(AsyncTask.list_directory)
    stat = _block(AsyncTask.stat)
    remove = _block(AsyncTask.remove)
    copy_in = _block(AsyncTask.copy_in)
    export = _block(AsyncTask.export)
    diff = _block(AsyncTask.diff)
    snapshot = _block(AsyncTask.snapshot)
    snapshots = _block(AsyncTask.snapshots)
    rollback = _block(AsyncTask.rollback)
    remove_snapshot = _block(AsyncTask.remove_snapshot)
    freeze = _block(AsyncTask.freeze)
    thaw = _block(AsyncTask.thaw)
    expose = _block(AsyncTask.expose)
    annotate = _block(AsyncTask.annotate)
    request_approval = _block(AsyncTask.request_approval)
