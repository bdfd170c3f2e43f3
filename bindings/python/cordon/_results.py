"""What calls return."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from .errors import Error

_Record = TypeVar("_Record")


def record(kind: type[_Record], values: Mapping[str, Any], **more: Any) -> _Record:
    """A dataclass from a dictionary of the API, which may have gained keys."""
    names = {known.name for known in dataclasses.fields(kind)}
    return kind(**{key: value for key, value in {**values, **more}.items() if key in names})


@dataclass(frozen=True)
class Result:
    """How a command ended. The status is its own; 128+N after signal N; 124 after a time limit; 126 or 127 if it could
    not be run. The other fields are the details of io.cordon1(5)."""

    status: int
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    result: str = "exit"
    signal: int | None = None
    limit: str | None = None
    message: str = ""
    blocked: list[str] = field(default_factory=list)
    truncated: bool = False
    wall_usec: int = 0
    cpu_usec: int = 0
    memory_peak: int = 0

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> "Result":
        """Raises CommandFailed unless the status is 0."""
        if self.status != 0:
            raise CommandFailed(self)
        return self


class CommandFailed(Error):
    """A command that was checked gave a status other than 0."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        # The task's words are quoted, since a traceback goes to a terminal.
        said = self.result.stderr.strip()[-500:]
        parts = [f"The command exited with status {self.result.status}.", self.result.message,
                 *(f"The task's gate {sentence}." for sentence in self.result.blocked), said and f"stderr: {said!r}"]
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class Chunk:
    """A piece of a command's output. In `text`, a character that two pieces share goes to the second. `dropped_bytes`
    of either stream were lost before it, which never happens with stream()."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str
    dropped_bytes: int = 0


@dataclass(frozen=True)
class Entry:
    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    modified_usec: int
    target: str | None = None


@dataclass(frozen=True)
class Snapshot:
    name: str
    size: int
    created_usec: int


@dataclass(frozen=True)
class Decision:
    """True if it was approved."""

    approved: bool
    reason: str
    decided_by: str = ""

    def __bool__(self) -> bool:
        return self.approved


@dataclass(frozen=True)
class TaskInfo:
    """A task's properties, as io.cordon1(5) has them."""

    id: str
    name: str
    owner: str
    agent: str
    profile: str
    isolation: str
    image: str
    labels: dict[str, str]
    state: Literal["running", "frozen", "ended"]
    result: str
    limits: dict[str, int]
    usage: dict[str, int]
