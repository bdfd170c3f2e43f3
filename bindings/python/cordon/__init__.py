"""Run untrusted commands in cordon's confined, audited tasks.

    with cordon.Task(profile="default", memory="512M") as task:
        task.write_file("hello.py", "print(6 * 7)")
        print(task.exec(["python3", "hello.py"], check=True).stdout)

AsyncTask has the same methods for asyncio.
"""

from ._async import AsyncTask
from ._command import AsyncCommand
from ._results import Chunk, CommandFailed, Decision, Entry, Result, Snapshot, TaskInfo
from ._sync import Command, Task
from .errors import (
    AboveCeiling, AccessDenied, BadConfiguration, BadImage, BadProfile, Blocked, Busy, CallError, DiskFull, Error,
    Failed, HostDiskFull, ImageInUse, InvalidArgument, IsDirectory, LimitExceeded, NameInUse, NoSuchApproval,
    NoSuchFile, NoSuchHandle, NoSuchImage, NoSuchProfile, NoSuchSecret, NoSuchSnapshot, NoSuchTask, NoSuchVolume,
    NotDirectory, NotEmpty, PermissionDenied, QuotaExceeded, Restarting, StartFailed, TaskEnded, TaskFrozen,
    Unreachable, VolumeInUse,
)

__all__ = [
    "AsyncCommand", "AsyncTask", "Chunk", "Command", "CommandFailed", "Decision", "Entry", "Result", "Snapshot", "Task",
    "TaskInfo",
    "AboveCeiling", "AccessDenied", "BadConfiguration", "BadImage", "BadProfile", "Blocked", "Busy", "CallError",
    "DiskFull", "Error", "Failed", "HostDiskFull", "ImageInUse", "InvalidArgument", "IsDirectory", "LimitExceeded",
    "NameInUse", "NoSuchApproval", "NoSuchFile", "NoSuchHandle", "NoSuchImage", "NoSuchProfile", "NoSuchSecret",
    "NoSuchSnapshot", "NoSuchTask", "NoSuchVolume", "NotDirectory", "NotEmpty", "PermissionDenied", "QuotaExceeded",
    "Restarting", "StartFailed", "TaskEnded", "TaskFrozen", "Unreachable", "VolumeInUse",
]
