"""A call is a generator of steps, and does no I/O. So the two clients differ only in how they wait."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar


class Event(Protocol):
    """An Event of threading or of asyncio."""

    def set(self) -> None: ...
    def is_set(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class Attempt:
    """One request to one daemon."""

    daemon: str
    method: str
    path: str
    body: bytes | None
    headers: dict[str, str]
    connect_timeout: float
    timeout: float
    in_line: bool


@dataclass(frozen=True, slots=True)
class Wait:
    """A sleep, which the event may end early."""

    seconds: float
    event: Event


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes


@dataclass(frozen=True, slots=True)
class Failure:
    """An attempt that got no response."""

    error: BaseException
    connected: bool


T = TypeVar("T")
Reply: TypeAlias = Response | Failure | None
Flow: TypeAlias = Generator[Attempt | Wait, Reply, T]
