"""What each call of a client does, as a flow that either client can run."""

import logging
import time
from collections.abc import Sequence
from typing import Literal

from . import _messages as messages
from ._errors import Denied, RingfenceError, Unavailable
from ._failover import Daemons, Flow, seconds
from ._model import Check, Decision, Reservation

log = logging.getLogger("ringfence")

OnFailure = Literal["allow", "deny"]


class Calls:
    def __init__(self, daemons: Daemons, on_failure: OnFailure, timeout: float) -> None:
        if on_failure not in ("allow", "deny"):
            raise ValueError(f'on_failure must be "allow" or "deny", not {on_failure!r}')
        self._daemons = daemons
        self._on_failure = on_failure
        self._timeout = seconds("timeout", timeout)

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else seconds("timeout", timeout))

    def decide(self, message: messages.Message, timeout: float | None) -> Flow[Decision]:
        deadline = self._deadline(timeout) + message.max_wait
        outcome = yield from self._daemons.send(message, deadline)
        if outcome.decision is None:
            log.warning("%s; the check follows on_failure=%r", outcome.why(), self._on_failure)
            return Decision(allowed=self._on_failure == "allow", reason="unreachable", degraded=True)
        if outcome.disturbed and not outcome.decision:
            yield from self._undo(message, deadline)
        return outcome.decision

    def _undo(self, denied: messages.Message, deadline: float) -> Flow[None]:
        """Give back what a daemon took for some of several checks, if it failed before it reached the rest."""
        try:
            for recall in messages.recalls(denied):
                found = (yield from self._daemons.send(recall, deadline)).decision
                if found is None or found.reason == "unreachable":
                    raise Unavailable("no daemon could say what was charged")
                if found.ticket:
                    yield from self._close(found.ticket, (0,) * len(found.checks), deadline)
        except Unavailable as error:
            log.warning("a denied request may keep part of its charges: %s", error)

    def reserve(
        self, checks: tuple[Check, ...], max_wait: float, class_: str | None, timeout: float | None
    ) -> Flow[Reservation]:
        decision = yield from self.decide(messages.reserve(checks, max_wait, class_), timeout)
        if not decision:
            raise Denied(decision)
        return Reservation(decision, checks)

    def finish(self, reservation: Reservation, failed: bool, timeout: float | None) -> Flow[None]:
        costs = reservation._end(failed)
        if not reservation.decision.ticket:
            return
        try:
            yield from self._close(reservation.decision.ticket, costs, self._deadline(timeout))
            reservation.recorded = True
        except Unavailable as error:
            # The work is done by now, and raising would lose its result.
            log.warning("a reservation may keep its estimate, and its slots until their ttl: %s", error)

    def _close(self, ticket: str, costs: Sequence[int] | None, deadline: float) -> Flow[None]:
        # Costs go first, so that whoever gets the slot next meets the true usage.
        try:
            if costs is not None:
                yield from self._tell(messages.settle(ticket, costs), deadline)
        except RingfenceError:
            yield from self._daemons.send(messages.release(ticket), deadline)
            raise
        yield from self._tell(messages.release(ticket), deadline)

    def tell(self, message: messages.Message, timeout: float | None) -> Flow[None]:
        return self._tell(message, self._deadline(timeout))

    def _tell(self, message: messages.Message, deadline: float) -> Flow[None]:
        outcome = yield from self._daemons.send(message, deadline)
        if not outcome.answered:
            raise Unavailable(outcome.why())
