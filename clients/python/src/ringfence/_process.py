import os
import threading
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from ._settings import Settings

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Gives each process a value of its own, since connections, locks and threads do not survive a fork.

    It goes by the process's id, as servers that fork from C run no at-fork hooks.
    """

    def __init__(self, make: Callable[[Settings], T], settings: Settings) -> None:
        self._make, self._settings = make, settings
        self._locks: dict[int, threading.RLock] = {}
        # A parent's value stays here unused. Its finalizers could write to the parent's connections.
        self._values: dict[int, T] = {}

    def get(self) -> T:
        process = os.getpid()
        if process not in self._values:
            with self._locks.setdefault(process, threading.RLock()):
                if process not in self._values:
                    self._values[process] = self._make(self._settings)
        return self._values[process]

    def existing(self) -> T | None:
        return self._values.get(os.getpid())

    def __reduce__(self) -> tuple[type[Self], tuple[Callable[[Settings], T], Settings]]:
        return type(self), (self._make, self._settings)
