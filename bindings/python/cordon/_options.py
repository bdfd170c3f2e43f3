"""Python's arguments as the options of io.cordon1(5)."""

import base64
import os
from collections.abc import Mapping, Sequence

from ._bus import Value

StrPath = str | os.PathLike[str]
Argv = Sequence[StrPath]
# Bytes or seconds, or a string such as "512M" or "10min".
Size = int | str
Time = float | str


def request_id() -> str:
    """Makes a call safe to repeat."""
    return os.urandom(16).hex()


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def encode(data: str | bytes) -> str:
    return base64.b64encode(to_bytes(data)).decode()


def pairs(mapping: Mapping[str, str] | None) -> list[str] | None:
    return None if mapping is None else [f"{key}={value}" for key, value in mapping.items()]


def words(argv: Argv) -> list[str]:
    if isinstance(argv, (str, bytes)):
        raise TypeError('a command is a list of arguments; for a shell, use ["sh", "-c", line]')
    return [os.fspath(word) for word in argv]


def for_command(input: str | bytes | None, cwd: StrPath | None, env: Mapping[str, str] | None,
                timeout: Time | None) -> dict[str, Value]:
    options: dict[str, Value] = {"RequestId": request_id(), "WorkingDirectory": None if cwd is None else os.fspath(cwd),
                                 "Environment": pairs(env), "TimeoutSec": timeout}
    if input is not None:
        options.update(Stdin=encode(input), StdinEncoding="base64")
    return options


class TaskSettings:
    """The constructor of both Task and AsyncTask."""

    def __init__(self, profile: str = "default", *, name: str | None = None, agent: str | None = None,
                 labels: Mapping[str, str] | None = None, env: Mapping[str, str] | None = None,
                 memory: Size | None = None, cpus: float | None = None, pids: int | None = None,
                 disk: Size | None = None, timeout: Time | None = None, allow: Sequence[str] | None = None,
                 image: str | None = None, isolation: str | None = None, bind: bool = False, **options: Value) -> None:
        """The keywords are cordonctl's task options. Any other option of io.cordon1(5) goes under its own name, as in
        IdleTimeoutSec="1h".

        If this process dies, the task lives on within its time limits, for attach() to find. With `bind`, it ends.
        """
        named: dict[str, Value] = {
            "Name": name, "Agent": agent, "Labels": pairs(labels), "Environment": pairs(env), "MemoryMax": memory,
            "CPUQuota": None if cpus is None else round(cpus * 100), "TasksMax": pids, "ScratchSize": disk,
            "RuntimeMaxSec": timeout, "Allow": allow, "Image": image, "Isolation": isolation,
            "BindToCaller": bind or None,
        }
        for key in options:
            if named.get(key) is not None:
                raise TypeError(f"{key} is given twice")
        self._configure(profile, {"RequestId": request_id(), **named, **options})

    def _configure(self, profile: str, options: dict[str, Value]) -> None:
        raise NotImplementedError
