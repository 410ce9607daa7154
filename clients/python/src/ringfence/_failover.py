"""Which daemon to try next, and when to give up. It does no I/O, so both clients share it."""

import math
import random
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar, cast

import httpx

from ._errors import RequestError
from ._messages import DecisionBody, Message, decision_of
from ._model import Decision

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5
# The key's holder is of an older release, or is full. Every daemon would say the same.
_FINAL_STATUSES = (501, 507)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One request to one daemon."""

    url: str
    body: dict[str, object]
    headers: dict[str, str]
    connect_timeout: float
    deadline: float

    def time_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)


T = TypeVar("T")
Reply: TypeAlias = httpx.Response | Exception | None
Flow: TypeAlias = Generator[Attempt | float, Reply, T]
"""A call in steps. It yields an attempt and is sent what came of it, or yields seconds to sleep."""


@dataclass(slots=True)
class Outcome:
    """What came of the attempts at one message."""

    answered: bool = False
    decision: Decision | None = None
    """The last one heard. Without an answer, it is that of a policy's `fallback: deny`."""
    disturbed: bool = False
    """Whether an attempt failed after it may have reached a daemon."""
    in_doubt: bool = False
    """Whether such an attempt may have taken effect."""
    final: bool = False
    failures: dict[str, str] = field(default_factory=dict)

    def why(self) -> str:
        causes = "; ".join(f"{url}: {cause}" for url, cause in self.failures.items())
        return f"no daemon answered: {causes or 'the time was up'}"

    def note(self, url: str, reply: Reply) -> None:
        if isinstance(reply, httpx.Response):
            self._note_response(url, reply)
            return
        if not isinstance(reply, httpx.ConnectError | httpx.ConnectTimeout):
            self.disturbed = self.in_doubt = True
        self.failures[url] = str(reply) or type(reply).__name__

    def _note_response(self, url: str, response: httpx.Response) -> None:
        status = response.status_code
        try:
            body = response.json()
        except ValueError:
            body = None
        if not isinstance(body, dict):
            body = {"error": f"{url} did not answer as a daemon does"}
        decided, cause = "allowed" in body, body.get("error", response.reason_phrase)
        if decided:
            self.decision = decision_of(cast(DecisionBody, body))
        if status >= 500:
            self.disturbed, self.final = True, status in _FINAL_STATUSES
            self.in_doubt |= not (decided or self.final or body.get("code") == "unavailable")
            self.failures[url] = f"{cause} (HTTP {status})"
        elif decided or (status == 200 and "error" not in body):
            self.answered = self.final = True
        else:
            raise RequestError(status, cause)


class Daemons:
    """The daemons' addresses, and which of them is in use."""

    def __init__(self, urls: str | Sequence[str], attempt_timeout: float) -> None:
        self._urls = [_base(url) for url in ([urls] if isinstance(urls, str) else urls)]
        if not self._urls:
            raise ValueError("at least one daemon's address is needed")
        self._attempt_timeout = seconds("attempt_timeout", attempt_timeout)
        # Calls stay with a daemon until it fails. The random start spreads many clients over all.
        self._preferred = random.randrange(len(self._urls))

    def send(self, message: Message, deadline: float) -> Flow[Outcome]:
        """Try each daemon in turn, round after round, for as long as the message's `retry` says."""
        outcome, pause, wait_ends = Outcome(), _FIRST_PAUSE, time.monotonic() + message.max_wait
        while True:
            first, count = self._preferred, len(self._urls)
            for index in (*range(first, count), *range(first)):
                if time.monotonic() >= deadline:
                    return outcome
                url = self._urls[index]
                outcome.note(url, (yield self._attempt(url, message, wait_ends, deadline)))
                if outcome.final:
                    return outcome
                if self._preferred == index:
                    self._preferred = (index + 1) % count
                if outcome.in_doubt and message.retry == "unless_in_doubt":
                    return outcome
            # When it is plain that nothing was charged, a request should not pay the whole deadline to hear it.
            if message.retry == "while_in_doubt" and not outcome.in_doubt:
                return outcome
            yield max(min(random.uniform(pause / 2, pause), deadline - time.monotonic()), 0.0)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _attempt(self, url: str, message: Message, wait_ends: float, deadline: float) -> Attempt:
        now = time.monotonic()
        body, wait = dict(message.body), max(wait_ends - now, 0.0)
        if message.max_wait:
            # A wait of 0 would be a plain check, whose denial is an offence.
            body["wait_ms"] = max(int(wait * 1000), 1)
        headers = {"Idempotency-Key": message.idempotency_key} if message.idempotency_key else {}
        deadline = min(now + wait + self._attempt_timeout, deadline)
        # TCP and TLS are each given the whole of httpx's connect timeout.
        connect_timeout = max(min(self._attempt_timeout, deadline - now) / 2, 0.001)
        return Attempt(url + message.path, body, headers, connect_timeout, deadline)


def _base(url: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return url
    except httpx.InvalidURL:
        pass
    raise ValueError(f"{url!r} is not an address such as http://127.0.0.1:8080")


def seconds(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number of seconds, not {value}")
    return value
