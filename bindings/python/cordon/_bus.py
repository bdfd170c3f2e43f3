"""A connection to cordond: options go in as plain values, answers come out as plain values, and calls outlast a
restart."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jeepney  # type: ignore
import jeepney.io.asyncio  # type: ignore

from . import errors

MANAGER_PATH = "/io/cordon1"
TASK_INTERFACE = "io.cordon1.Task"

Value = str | int | float | bool | Sequence[str] | None
Options = Mapping[str, Value]

_RESTART_PATIENCE = 60.0
# With a cordond that we have never reached, and that may not be installed.
_ABSENCE_PATIENCE = 2.0
# The bus drops a connection that sends more than 32M at once, and with it a task that is bound to that.
_CALL_SIZE_MAX = 30 << 20

_BUS_ERROR = "org.freedesktop.DBus.Error."
_FROM_THE_BUS: dict[str, type[errors.Error]] = {
    "AccessDenied": errors.AccessDenied, "UnknownObject": errors.NoSuchTask, "LimitsExceeded": errors.Busy,
    "InvalidArgs": errors.InvalidArgument,
}
_UNDELIVERED = (*(_BUS_ERROR + name for name in ("ServiceUnknown", "NameHasNoOwner", "TimedOut", "Timeout", "Spawn.")),
                "org.freedesktop.systemd1.")


def _variant(name: str, value: Value) -> tuple[str, Any]:
    if isinstance(value, bool):
        return "b", value
    if isinstance(value, str):
        return "s", value
    if isinstance(value, int):
        return ("t", value) if 0 <= value < 1 << 64 else ("s", str(value))
    if isinstance(value, float):
        return ("s", "infinity") if value == float("inf") else ("d", value)
    if isinstance(value, Sequence) and all(isinstance(item, str) for item in value):
        return "as", list(value)
    raise TypeError(f"{name} is not a string, a number, a boolean or a list of strings")


def _size(value: Any) -> int:
    """Of the strings in a value. The bus also drops a connection that sends a NUL in one."""
    if isinstance(value, str):
        if "\0" in value:
            raise errors.InvalidArgument("a string has a NUL, which D-Bus cannot carry")
        try:
            return 8 + (len(value) if value.isascii() else len(value.encode()))
        except UnicodeEncodeError:
            raise errors.InvalidArgument("a string is not valid UTF-8, which D-Bus requires") from None
    if isinstance(value, dict):
        return _size(list(value.items()))
    return sum(map(_size, value)) if isinstance(value, (list, tuple)) else 0


def _plain(value: Any) -> Any:
    """jeepney gives a variant as a pair. In this API, only the values of a dictionary are variants."""
    if isinstance(value, dict):
        return {key: _plain(item[1]) if isinstance(item, tuple) else item for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value


class Bus:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._reached = False
        self._receiver = asyncio.create_task(self._receive())

    @classmethod
    async def connect(cls) -> "Bus":
        try:
            return cls(await jeepney.io.asyncio.open_dbus_connection("SYSTEM"))
        except (OSError, EOFError, ValueError, RuntimeError, jeepney.io.asyncio.RouterClosed) as failure:
            raise errors.Unreachable(f"cannot connect to the system bus: {failure}") from failure

    async def close(self) -> None:
        self._receiver.cancel()
        self._connection.writer.close()
        await asyncio.wait([self._receiver])

    @property
    def is_open(self) -> bool:
        return not self._receiver.done()

    async def _receive(self) -> None:
        try:
            while True:
                message = await self._connection.receive()
                waiter = self._waiting.get(message.header.fields.get(jeepney.HeaderFields.reply_serial))
                if waiter and not waiter.done():
                    waiter.set_result(message)
        except (OSError, EOFError):
            pass
        finally:
            for waiter in self._waiting.values():
                if not waiter.done():
                    waiter.set_result(None)

    async def _exchange(self, message: Any) -> Any:
        serial = next(self._connection.outgoing_serial)
        self._waiting[serial] = waiter = asyncio.get_running_loop().create_future()
        try:
            if self.is_open:
                await self._connection.send(message, serial=serial)
                if reply := await waiter:
                    return reply
        except OSError:
            pass
        finally:
            del self._waiting[serial]
        raise errors.Unreachable("the connection to the system bus is closed")

    async def call(self, path: str, member: str, signature: str = "", *arguments: Any, options: Options | None = None,
                   repeatable: bool = True, interface: str = "") -> list[Any]:
        """Options that are None are left out. A call that is not repeatable is made again only if it never arrived."""
        if options is not None:
            signature += "a{sv}"
            arguments += ({name: _variant(name, value) for name, value in options.items() if value is not None},)
        if _size(arguments) > _CALL_SIZE_MAX:
            raise errors.LimitExceeded(f"the arguments of {member} are larger than 30M as sent")
        interface = interface or ("io.cordon1.Manager" if path == MANAGER_PATH else TASK_INTERFACE)
        message = jeepney.new_method_call(jeepney.DBusAddress(path, "io.cordon1", interface), member,
                                          signature or None, arguments)

        outage = None
        while True:
            sent = time.monotonic()
            reply = await self._exchange(message)
            name = reply.header.fields.get(jeepney.HeaderFields.error_name)
            self._reached |= not (name or "").startswith(_UNDELIVERED)
            if not name:
                return [_plain(value) for value in reply.body]

            failure, again = _judge(name, str(reply.body[0]) if reply.body else name, member, repeatable)
            now = time.monotonic()
            # An attempt that lasted this long had reached cordond, so this is a new outage.
            outage = now if outage is None or now - sent > _RESTART_PATIENCE / 2 else outage
            if not again or now - outage > (_RESTART_PATIENCE if self._reached else _ABSENCE_PATIENCE):
                raise failure
            await asyncio.sleep(min(0.05 + (now - outage) / 2, 0.5))


def _judge(name: str, text: str, member: str, repeatable: bool) -> tuple[errors.Error, bool]:
    """The exception for an error, and whether the call can be made again."""
    if name == _BUS_ERROR + "NoReply":
        return errors.Restarting(f"cordond went away during {member}, which may or may not have been done"), repeatable
    if name.startswith(_UNDELIVERED):
        return errors.Unreachable(f'cordond does not answer (see "cordonctl doctor"): {text}'), True
    kind = _FROM_THE_BUS.get(name.removeprefix(_BUS_ERROR))
    failure = kind(text) if kind else errors.from_name(name, text)
    return failure, isinstance(failure, errors.Restarting)
