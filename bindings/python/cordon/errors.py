"""One exception for each error of io.cordon1(5), under its name."""

_PREFIX = "io.cordon1.Error."


class Error(Exception):
    """What all of this package's exceptions derive from."""


class Unreachable(Error):
    """There is no system bus, or no cordond on it, or the connection is closed."""


class CallError(Error):
    """cordond refused a call. A name that is newer than this package gives this class itself."""


class Failed(CallError):
    """Anything that has no name of its own."""


class AccessDenied(CallError):
    """The caller may not do this, or their roles cannot be checked."""


class Blocked(CallError):
    """An administrator has blocked the agent or the owner."""


class InvalidArgument(CallError):
    """A bad option, name, size or path."""


class NoSuchProfile(CallError):
    """The profile is missing."""


class BadProfile(CallError):
    """The profile has an error."""


class BadConfiguration(CallError):
    """cordon.conf has an error."""


class AboveCeiling(CallError):
    """An option asks for more than the profile grants."""


class NameInUse(CallError):
    """A live task, or a snapshot of this task, has that name."""


class StartFailed(CallError):
    """A protection could not be applied, so nothing ran."""


class QuotaExceeded(CallError):
    """The owner or the host has no room for this."""


class HostDiskFull(CallError):
    """The host's disk has no room for this."""


class Restarting(CallError):
    """cordond kept restarting, or did so during a call that cannot be repeated safely."""


class NoSuchTask(CallError):
    """The task is gone, or is not the caller's to see."""


class TaskEnded(CallError):
    """The task is going. The message says why."""


class TaskFrozen(CallError):
    """Thaw the task first."""


class NoSuchHandle(CallError):
    """The command was never started, or is forgotten."""


class LimitExceeded(CallError):
    """A limit of the task, or a size or count that one call went past."""


class Busy(CallError):
    """Too much is in flight. Try again."""


class NoSuchFile(CallError):
    """The path leads nowhere in the task."""


class IsDirectory(CallError):
    """The path is a directory."""


class NotDirectory(CallError):
    """A part of the path is not a directory."""


class NotEmpty(CallError):
    """The directory is not empty."""


class PermissionDenied(CallError):
    """The task's user may not do that to the file."""


class DiskFull(CallError):
    """The task's disk is full."""


class NoSuchSnapshot(CallError):
    """The task has no snapshot of that name."""


class NoSuchSecret(CallError):
    """No secret of that name is stored."""


class NoSuchApproval(CallError):
    """The request is not waiting."""


class NoSuchImage(CallError):
    """No image of that name is stored."""


class BadImage(CallError):
    """The source is damaged, or is not an image."""


class ImageInUse(CallError):
    """A task runs from the image."""


class NoSuchVolume(CallError):
    """The caller has no volume of that name."""


class VolumeInUse(CallError):
    """A task writes to the volume, or reads what is to be written."""


_BY_NAME = {_PREFIX + kind.__name__: kind for kind in CallError.__subclasses__()}


def from_name(name: str, message: str) -> CallError:
    """The exception for a D-Bus error."""
    return _BY_NAME[name](message) if name in _BY_NAME else CallError(f"{name}: {message}")
