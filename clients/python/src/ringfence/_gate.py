import threading
from collections import OrderedDict

from ._steps import Event


class Gate:
    """Lets a bounded number of calls through for each name, first in and first out.

    A threading.Semaphore would let a thread in a loop pass those that wait, for ever.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        # A finalizer or a signal handler may make a call on a thread that holds the lock.
        self._lock = threading.RLock()
        self._queues: dict[str, tuple[set[Event], OrderedDict[Event, None]]] = {}

    def join(self, turn: Event, name: str = "") -> None:
        """Set the event when its turn comes, which may be at once."""
        with self._lock:
            self._queues.setdefault(name, (set(), OrderedDict()))[1][turn] = None
            self._advance(name)

    def leave(self, turn: Event, name: str = "") -> None:
        """Give up a turn, or a place in the queue, or nothing."""
        with self._lock:
            if queue := self._queues.get(name):
                queue[0].discard(turn)
                queue[1].pop(turn, None)
                self._advance(name)

    def _advance(self, name: str) -> None:
        through, waiting = self._queues[name]
        while waiting and len(through) < self._width:
            turn, _ = waiting.popitem(last=False)
            through.add(turn)
            turn.set()
        if not through:
            self._queues.pop(name, None)
