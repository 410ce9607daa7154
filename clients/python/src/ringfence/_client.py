import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self, cast

import httpx

from . import _messages as messages
from ._calls import Calls, OnFailure
from ._failover import Attempt, Daemons, Flow, Reply, T
from ._model import Check, Decision, Reservation


class Client:
    """Calls a cluster's daemons, and fails over between them. It is safe to share between threads.

    Args:
        daemons: The URLs of the daemons' http listeners.
        on_failure: Whether a check is allowed or denied when no daemon answers.
        token: The daemons' check token, if they have one.
        tls: The authorities to trust, and any client certificate.
        timeout: Seconds for a whole call, over all its attempts.
        attempt_timeout: Seconds for one daemon to answer, before the next is tried.
    """

    def __init__(
        self,
        daemons: str | Sequence[str],
        *,
        on_failure: OnFailure,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
        timeout: float = 5.0,
        attempt_timeout: float = 1.5,
    ) -> None:
        self._calls = Calls(Daemons(daemons, attempt_timeout), on_failure, timeout)
        # Each waiter holds a connection, so a bounded pool would put checks in line behind them.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
        self._http = httpx.Client(
            headers=messages.headers_for(token), verify=tls or True, limits=limits, trust_env=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def check(
        self,
        policy: str,
        key: str | bytes,
        cost: int = 1,
        *,
        tier: str | None = None,
        ticket: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Decision:
        """Charge a key, if its limits allow. A repeat with the same idempotency key is charged nothing."""
        message = messages.check(Check(policy, key, cost, tier), 0, None, ticket, idempotency_key)
        return self._run(self._calls.decide(message, timeout))

    def check_all(
        self, *checks: Check, ticket: bool = False, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Decision:
        """Charge all of the checks, or none."""
        return self._run(self._calls.decide(messages.check_all(checks, ticket, idempotency_key), timeout))

    def wait(
        self,
        policy: str,
        key: str | bytes,
        cost: int = 1,
        *,
        max_wait: float,
        class_: str | None = None,
        tier: str | None = None,
        ticket: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Decision:
        """Stand in the key's line for up to max_wait seconds, after which the timeout begins."""
        message = messages.check(Check(policy, key, cost, tier), max_wait, class_, ticket, idempotency_key)
        return self._run(self._calls.decide(message, timeout))

    @contextmanager
    def reserve(
        self, *checks: Check, max_wait: float = 0, class_: str | None = None, timeout: float | None = None
    ) -> Iterator[Reservation]:
        """Charge estimates, or raise Denied. The end of the block settles them, and frees concurrency slots.

        If the block did not call `settle`, the estimates stand, or are refunded if it raised.
        """
        reservation, failed = self._run(self._calls.reserve(checks, max_wait, class_, timeout)), True
        try:
            yield reservation
            failed = False
        finally:
            self._run(self._calls.finish(reservation, failed, timeout))

    def settle(self, ticket: str, *costs: int, timeout: float | None = None) -> None:
        """Correct an admission to the true cost of each of its checks. It is safe to repeat."""
        self._run(self._calls.tell(messages.settle(ticket, costs), timeout))

    def release(self, ticket: str, *, timeout: float | None = None) -> None:
        """Free an admission's concurrency slots. It is safe to repeat."""
        self._run(self._calls.tell(messages.release(ticket), timeout))

    def charge(
        self, policy: str, key: str | bytes, cost: int, *, tier: str | None = None, timeout: float | None = None
    ) -> None:
        """Record a cost that is already spent. It has no idempotency key, so it is not retried once in doubt."""
        self._run(self._calls.tell(messages.charge(Check(policy, key, cost, tier)), timeout))

    def pause(self, policy: str, key: str | bytes, seconds: float, *, timeout: float | None = None) -> None:
        """Admit nothing for a key for this long, as when an upstream says Retry-After."""
        self._run(self._calls.tell(messages.pause(policy, key, seconds), timeout))

    def _run(self, flow: Flow[T]) -> T:
        reply: Reply = None
        while True:
            try:
                step = flow.send(reply)
            except StopIteration as end:
                return cast(T, end.value)
            if isinstance(step, Attempt):
                reply = self._send(step)
            else:
                time.sleep(step)

    def _send(self, attempt: Attempt) -> Reply:
        # httpx times each phase of a request by itself, so each is given only what the others left.
        timeouts = {"connect": attempt.connect_timeout, "pool": attempt.connect_timeout}

        def before_phase(name: str, details: object) -> None:
            timeouts["read"] = timeouts["write"] = attempt.time_left()

        extensions = {"timeout": timeouts, "trace": before_phase}
        try:
            return self._http.post(attempt.url, json=attempt.body, headers=attempt.headers, extensions=extensions)
        except (httpx.RequestError, ssl.SSLError) as error:
            return error
