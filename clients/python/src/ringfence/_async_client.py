import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Self, cast

import anyio
import httpx

from . import _messages as messages
from ._calls import Calls, OnFailure
from ._failover import Attempt, Daemons, Flow, Reply, T
from ._model import Check, Decision, Reservation


class AsyncClient:
    """`Client` for asyncio, with the same arguments and methods. Use it on one event loop."""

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
        self._http = httpx.AsyncClient(
            headers=messages.headers_for(token), verify=tls or True, limits=limits, trust_env=False
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the connections."""
        await self._http.aclose()

    async def check(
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
        return await self._run(self._calls.decide(message, timeout))

    async def check_all(
        self, *checks: Check, ticket: bool = False, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Decision:
        """Charge all of the checks, or none."""
        return await self._run(self._calls.decide(messages.check_all(checks, ticket, idempotency_key), timeout))

    async def wait(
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
        return await self._run(self._calls.decide(message, timeout))

    @asynccontextmanager
    async def reserve(
        self, *checks: Check, max_wait: float = 0, class_: str | None = None, timeout: float | None = None
    ) -> AsyncIterator[Reservation]:
        """Charge estimates, or raise Denied. The end of the block settles them, and frees concurrency slots.

        If the block did not call `settle`, the estimates stand, or are refunded if it raised.
        """
        reservation, failed = await self._run(self._calls.reserve(checks, max_wait, class_, timeout)), True
        try:
            yield reservation
            failed = False
        finally:
            # A block that was cancelled must still give back what it took.
            with anyio.CancelScope(shield=True):
                await self._run(self._calls.finish(reservation, failed, timeout))

    async def settle(self, ticket: str, *costs: int, timeout: float | None = None) -> None:
        """Correct an admission to the true cost of each of its checks. It is safe to repeat."""
        await self._run(self._calls.tell(messages.settle(ticket, costs), timeout))

    async def release(self, ticket: str, *, timeout: float | None = None) -> None:
        """Free an admission's concurrency slots. It is safe to repeat."""
        await self._run(self._calls.tell(messages.release(ticket), timeout))

    async def charge(
        self, policy: str, key: str | bytes, cost: int, *, tier: str | None = None, timeout: float | None = None
    ) -> None:
        """Record a cost that is already spent. It has no idempotency key, so it is not retried once in doubt."""
        await self._run(self._calls.tell(messages.charge(Check(policy, key, cost, tier)), timeout))

    async def pause(self, policy: str, key: str | bytes, seconds: float, *, timeout: float | None = None) -> None:
        """Admit nothing for a key for this long, as when an upstream says Retry-After."""
        await self._run(self._calls.tell(messages.pause(policy, key, seconds), timeout))

    async def _run(self, flow: Flow[T]) -> T:
        reply: Reply = None
        while True:
            try:
                step = flow.send(reply)
            except StopIteration as end:
                return cast(T, end.value)
            if isinstance(step, Attempt):
                reply = await self._send(step)
            else:
                await anyio.sleep(step)

    async def _send(self, attempt: Attempt) -> Reply:
        timeout = httpx.Timeout(None, connect=attempt.connect_timeout)
        try:
            with anyio.fail_after(attempt.time_left()):
                return await self._http.post(attempt.url, json=attempt.body, headers=attempt.headers, timeout=timeout)
        except (httpx.RequestError, ssl.SSLError, TimeoutError) as error:
            return error
