"""When a message has its turn, which daemon it goes to next, and when to give up."""

import json
import math
import random
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic
from urllib.parse import urlencode

from ._errors import RequestError
from ._gate import Gate
from ._messages import SHORT_WAIT, Message
from ._outcome import Outcome
from ._settings import Settings
from ._steps import Attempt, Event, Flow, Response, Wait

# A burst waits in the client. More connections at once would only make each answer late, and use up file descriptors.
# Waiters hold theirs for long, so they have bounds of their own, and one busy line leaves room for others.
_MOST_CALLS, _MOST_WAITERS, _MOST_IN_ONE_LINE = 32, 256, 32
MOST_CONNECTIONS = _MOST_CALLS + _MOST_WAITERS

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
# A retry with less time would only time out, and put in doubt a call that is known not to have counted.
_SHORTEST_RETRY = 0.05
# A daemon keeps an id with the scope "call" for 30 s. This leaves a margin.
_BRIEF = 25.0
# A timeout that fires this late shows that our own process stood still.
_STALL = 0.1


class Daemons:
    """The daemons as one process sees them."""

    def __init__(self, settings: Settings, new_event: Callable[[], Event]) -> None:
        self.settings, self._new_event = settings, new_event
        self._calls, self._waiters, self._lines = Gate(_MOST_CALLS), Gate(_MOST_WAITERS), Gate(_MOST_IN_ONE_LINE)
        # Calls stay with a daemon until it fails. The random start spreads many clients over all.
        self._preferred = random.randrange(len(settings.urls))
        # When the first of the attempts that have failed since the last answer began.
        self._silent_since = math.inf

    def send(self, message: Message, timeout: float, outcome: Outcome) -> Flow[Outcome]:
        """Wait for a turn, and then try the daemons. Time in our own queue counts only while none answers."""
        wait_ends = monotonic() + message.max_wait

        def deadline() -> float:
            return max(wait_ends, min(self._silent_since, monotonic())) + timeout

        with ExitStack() as turns:
            seated = (
                message.max_wait > 0
                and (yield from self._pass(self._lines, message.line, turns, lambda: wait_ends))
                and (yield from self._pass(self._waiters, "", turns, lambda: wait_ends))
            )
            if seated or (yield from self._pass(self._calls, "", turns, deadline)):
                yield from self._try_all(message, timeout, outcome, wait_ends, deadline())
        if outcome.bad_tls and outcome.decision is None and not outcome.answered:
            raise RequestError(None, "; ".join(outcome.bad_tls.values()))
        return outcome

    def sleep(self, seconds: float) -> Flow[None]:
        yield Wait(max(seconds, 0.0), self._new_event())

    def _pass(self, gate: Gate, name: str, turns: ExitStack, deadline: Callable[[], float]) -> Flow[bool]:
        turn = self._new_event()
        turns.callback(gate.leave, turn, name)
        gate.join(turn, name)
        while not turn.is_set():
            if (left := deadline() - monotonic()) <= 0:
                gate.leave(turn, name)
                return False
            yield Wait(left, turn)
        return True

    def _try_all(
        self, message: Message, timeout: float, outcome: Outcome, wait_ends: float, deadline: float
    ) -> Flow[None]:
        urls, pause, brief_ends = self.settings.urls, _FIRST_PAUSE, monotonic() + _BRIEF
        headers = self._headers(message, brief=message.made_up and message.max_wait + timeout <= _BRIEF)
        latest = max(deadline, brief_ends)
        while True:
            first, again = self._preferred, message.persistent
            for index in (*range(first, len(urls)), *range(first)):
                if (began := monotonic()) >= deadline:
                    return
                attempt = self._attempt(urls[index], message, headers, wait_ends - began, deadline - began)
                outcome.under_way = True
                reply = yield attempt
                assert reply is not None
                outcome.note(urls[index], message, reply)
                if outcome.final:
                    self._silent_since = math.inf
                    return
                took = monotonic() - began
                allowed = attempt.timeout if isinstance(reply, Response) or reply.connected else attempt.connect_timeout
                # Unlike a refusal, a timeout may be our own doing.
                again |= outcome.in_doubt or took >= allowed
                if took > allowed + _STALL:
                    deadline = min(deadline + took, latest)
                else:
                    self._silent_since = min(self._silent_since, began)
                if self._preferred == index:
                    self._preferred = (index + 1) % len(urls)
            # When it is plain that nothing was charged, a request should not pay the whole deadline to hear it.
            if not again or len(outcome.bad_tls) == len(set(urls)):
                return
            if (rest := random.uniform(pause / 2, pause)) + _SHORTEST_RETRY > deadline - monotonic():
                return
            yield from self.sleep(rest)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _headers(self, message: Message, brief: bool) -> dict[str, str]:
        headers = dict(self.settings.headers)
        if message.id:
            headers["Idempotency-Key"] = message.id
        if brief:
            headers["Idempotency-Scope"] = "call"
        return headers

    def _attempt(self, url: str, message: Message, headers: dict[str, str], wait: float, left: float) -> Attempt:
        body, patience = message.body, max(self.settings.attempt_timeout, message.patience)
        if message.max_wait:
            # A waiter whose time went by in our own queue, or at a failed daemon, still gets what is free now.
            wait = max(wait, min(message.max_wait, SHORT_WAIT, left / 2))
            body = {**body, "wait_ms": max(int(wait * 1000), 1)}
        timeout = min(max(wait, 0.0) + patience, left)
        # TCP and TLS are each given the whole of the connect timeout.
        connect_timeout = min(self.settings.attempt_timeout, left) / 2
        if message.method == "GET":
            return Attempt(
                url, "GET", f"{message.path}?{urlencode(body)}", None, headers, connect_timeout, timeout, False
            )
        return Attempt(
            url, "POST", message.path, json.dumps(body).encode(), headers, connect_timeout, timeout, wait > 0
        )
