"""What each call of a client does, and what is left to do if its caller goes away."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from http import HTTPStatus
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from . import _messages as messages
from ._errors import RequestError, RingfenceError
from ._failover import Daemons
from ._messages import Message
from ._model import Decision, Reservation
from ._outcome import Outcome
from ._steps import Event, Flow, Wait

log = logging.getLogger("ringfence")

_LONGEST_WAIT = 86400.0  # A lock's timeout can overflow.

T_co = TypeVar("T_co", covariant=True)


class Call(Protocol[T_co]):
    def run(self, daemons: Daemons) -> Flow[T_co]: ...

    def clean_up(self, daemons: Daemons) -> Flow[None]:
        """Follow a run that was stopped at any step, or whose result never reached the caller. It raises nothing."""
        ...


class Decide:
    """Ask for an admission. One that nobody receives is given back."""

    def __init__(self, message: Message, timeout: float) -> None:
        self._message, self._timeout, self._outcome = message, timeout, Outcome()

    def run(self, daemons: Daemons) -> Flow[Decision]:
        message, outcome, wait_ends = self._message, self._outcome, monotonic() + self._message.max_wait
        yield from daemons.send(message, self._timeout, outcome)
        # Daemons that have no room for another waiter refuse it, but are not unreachable.
        while message.max_wait and outcome.decision is None and outcome.disturbed and not outcome.in_doubt:
            peek = yield from daemons.send(messages.peek(message), self._timeout, Outcome())
            if peek.decision is None or peek.decision.degraded or outcome.final:
                break
            yield from daemons.sleep(min(messages.SHORT_WAIT, wait_ends - monotonic()))
            if (left := wait_ends - monotonic()) <= 0:
                return replace(peek.decision, allowed=False, reason="limited") if peek.decision else peek.decision
            yield from daemons.send(replace(message, max_wait=left), self._timeout, outcome)

        if outcome.decision is None:
            on_failure = daemons.settings.on_failure
            log.warning("%s; the check follows on_failure=%r", outcome.error(), on_failure)
            return Decision(allowed=on_failure == "allow", reason="unreachable", degraded=True)
        if outcome.answered and outcome.disturbed and not outcome.decision and len(message.checks) > 1:
            # The daemon that failed may have charged some of the checks, and not reached the rest.
            yield from self.clean_up(daemons)
        return outcome.decision

    def clean_up(self, daemons: Daemons) -> Flow[None]:
        outcome = self._outcome
        # Under the caller's own id, the charge may be that of an earlier request, whose work was done.
        if not self._message.made_up:
            return
        try:
            if outcome.decision and outcome.decision.ticket:
                yield from self._give_back(daemons, outcome.decision)
            elif outcome.decision or outcome.under_way or outcome.disturbed:
                for recall in messages.recalls(self._message):
                    yield from self._give_back(daemons, (yield from _tell(daemons, recall, self._timeout)).decision)
        except RingfenceError as error:
            log.warning("a request that was denied or cancelled may stay charged: %s", error)

    def _give_back(self, daemons: Daemons, admission: Decision | None) -> Flow[None]:
        if admission and admission.ticket:
            yield from _close(daemons, admission.ticket, (0,) * (len(admission.checks) or 1), self._timeout)


class Tell:
    """Report what has happened already, so it is sent even if the caller goes away."""

    def __init__(self, message: Message, timeout: float) -> None:
        self._message, self._timeout, self._outcome = message, timeout, Outcome()

    def run(self, daemons: Daemons) -> Flow[None]:
        if not (yield from daemons.send(self._message, self._timeout, self._outcome)).answered:
            raise self._outcome.error()
        if warning := self._outcome.body.get("warning"):
            log.warning("%s: %s", self._message.path, warning)

    def clean_up(self, daemons: Daemons) -> Flow[None]:
        try:
            if not self._outcome.answered:
                yield from self.run(daemons)
        except RingfenceError as error:
            log.warning("a cancelled call to %s may be lost: %s", self._message.path, error)


class Read(Generic[T_co]):
    """Ask for figures, which leaves nothing to undo."""

    def __init__(self, message: Message, parse: Callable[[Any], T_co], timeout: float) -> None:
        self._message, self._parse, self._timeout = message, parse, timeout

    def run(self, daemons: Daemons) -> Flow[T_co]:
        outcome = yield from daemons.send(self._message, self._timeout, Outcome())
        if not outcome.answered:
            outcome.in_doubt = False
            raise outcome.error()
        try:
            return self._parse(outcome.body)
        except (KeyError, TypeError, ValueError) as error:
            raise RequestError(200, f"the answer to {self._message.path} is not a daemon's: {error!r}") from error

    def clean_up(self, daemons: Daemons) -> Flow[None]:
        yield from ()


class Renew:
    """Keep a reservation's slots until an event is set. It raises nothing."""

    def __init__(self, reservation: Reservation, timeout: float, ended: Event) -> None:
        self._reservation, self._ended = reservation, ended
        # This leaves time for a second renewal after one that a frozen daemon has swallowed.
        self._interval = (reservation.decision.ttl or 0.0) / 3
        self._timeout, self._due = min(timeout, self._interval), monotonic() + self._interval

    def run(self, daemons: Daemons) -> Flow[None]:
        reservation = self._reservation
        while ticket := reservation._ticket:
            yield Wait(min(max(self._due - monotonic(), 0.0), _LONGEST_WAIT), self._ended)
            if self._ended.is_set():
                return
            self._due = monotonic() + self._interval
            try:
                yield from _tell(daemons, messages.renew(ticket), self._timeout)
            except RingfenceError as error:
                if reservation._ended:  # The release came first.
                    return
                log.warning("a reservation's slots were not renewed: %s", error)
                if isinstance(error, RequestError) and error.status == HTTPStatus.GONE:
                    reservation.lapsed = True
                    return

    def clean_up(self, daemons: Daemons) -> Flow[None]:
        yield from ()


class Finish:
    """End a reservation."""

    def __init__(self, reservation: Reservation, failed: bool, timeout: float) -> None:
        self._reservation, self._costs, self._timeout = reservation, reservation._end(failed), timeout

    def run(self, daemons: Daemons) -> Flow[None]:
        try:
            if (ticket := self._reservation._ticket) and not self._reservation.recorded:
                yield from _close(daemons, ticket, self._costs, self._timeout)
                self._reservation.recorded = True
        except RingfenceError as error:
            # Raising would lose the block's result, or hide its exception.
            log.warning("a reservation may keep its estimate, and its slots until their ttl: %s", error)

    clean_up = run


def _close(daemons: Daemons, ticket: str, costs: Sequence[int] | None, timeout: float) -> Flow[None]:
    # Costs go first, so that whoever gets the slot next meets the true usage.
    deadline = monotonic() + timeout
    try:
        if costs is not None:
            yield from _tell(daemons, messages.settle(ticket, costs), timeout)
    except RingfenceError:
        yield from daemons.send(messages.release(ticket), deadline - monotonic(), Outcome())
        raise
    yield from _tell(daemons, messages.release(ticket), timeout)


def _tell(daemons: Daemons, message: Message, timeout: float) -> Flow[Outcome]:
    outcome = yield from daemons.send(message, timeout, Outcome())
    if not outcome.answered:
        raise outcome.error()
    return outcome
