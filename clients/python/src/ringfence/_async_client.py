import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import date, timedelta
from typing import Self

from . import _bill as bill
from . import _messages as messages
from ._calls import Decide, Finish, Read, Tell
from ._errors import Denied
from ._model import Check, Credit, Decision, Period, Reservation
from ._process import PerProcess
from ._settings import OnFailure, Settings
from ._values import Key, Seconds


class AsyncClient:
    """`Client` for asyncio, with the same arguments and methods. Any number of event loops may share it."""

    def __init__(
        self,
        daemons: str | Sequence[str],
        *,
        on_failure: OnFailure,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
        timeout: Seconds = 5.0,
        attempt_timeout: Seconds = 1.5,
    ) -> None:
        # aiohttp is slow to import, and users of the plain client need none of it.
        from ._background import Background

        self._settings = Settings(daemons, on_failure, token, tls, timeout, attempt_timeout)
        self._runner = PerProcess(Background, self._settings)
        # Renewals have a runner of their own, so that they wait behind no burst of calls, and no close waits for them.
        self._renewer = PerProcess(Background, self._settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Finish all calls, cancelled ones too, and close the connections. A later call opens new ones."""
        if runner := self._runner.existing():
            await runner.close()
        if renewer := self._renewer.existing():
            renewer.stop()

    async def check(
        self,
        policy: str,
        key: Key,
        cost: int = 1,
        *,
        tier: str | None = None,
        tenant: Key | None = None,
        weight: int = 1,
        ticket: bool = False,
        idempotency_key: Key | None = None,
        timeout: Seconds | None = None,
    ) -> Decision:
        """Charge a key, if its limits allow. A repeat with the same idempotency key is charged nothing."""
        message = messages.check(Check(policy, key, cost, tier, tenant, weight), 0, None, ticket, idempotency_key)
        return await self._decide(message, timeout)

    async def check_all(
        self, *checks: Check, ticket: bool = False, idempotency_key: Key | None = None, timeout: Seconds | None = None
    ) -> Decision:
        """Charge all of the checks, or none."""
        return await self._decide(messages.check_all(checks, ticket, idempotency_key), timeout)

    async def wait(
        self,
        policy: str,
        key: Key,
        cost: int = 1,
        *,
        max_wait: Seconds,
        class_: str | None = None,
        tier: str | None = None,
        tenant: Key | None = None,
        weight: int = 1,
        ticket: bool = False,
        idempotency_key: Key | None = None,
        timeout: Seconds | None = None,
    ) -> Decision:
        """Stand in the key's line for up to max_wait seconds, after which the timeout begins."""
        message = messages.check(
            Check(policy, key, cost, tier, tenant, weight), max_wait, class_, ticket, idempotency_key
        )
        return await self._decide(message, timeout)

    @asynccontextmanager
    async def reserve(
        self, *checks: Check, max_wait: Seconds = 0, class_: str | None = None, timeout: Seconds | None = None
    ) -> AsyncIterator[Reservation]:
        """Charge estimates, or raise Denied. The end of the block settles them, and frees concurrency slots.

        If the block did not call `settle`, the estimates stand, or are refunded if it raised.
        The slots are renewed while the block runs, so their ttl can be short.
        """
        decision = await self._decide(messages.reserve(checks, max_wait, class_), timeout)
        if not decision:
            raise Denied(decision)
        reservation, failed = Reservation(decision, checks), True
        try:
            limit = self._settings.timeout(timeout)
            with self._renewer.get().renewing(reservation, limit) if decision.ttl else nullcontext():
                yield reservation
            failed = False
        finally:
            await self._runner.get().run(Finish(reservation, failed, self._settings.timeout(timeout)))

    async def settle(self, ticket: str, *costs: int, timeout: Seconds | None = None) -> None:
        """Correct an admission to the true cost of each of its checks. It is safe to repeat."""
        await self._tell(messages.settle(ticket, costs), timeout)

    async def renew(self, ticket: str, *, timeout: Seconds | None = None) -> None:
        """Give an admission's concurrency slots their whole ttl again. Once they have lapsed, it raises with 410."""
        await self._tell(messages.renew(ticket), timeout)

    async def release(self, ticket: str, *, timeout: Seconds | None = None) -> None:
        """Free an admission's concurrency slots. It is safe to repeat."""
        await self._tell(messages.release(ticket), timeout)

    async def charge(
        self,
        policy: str,
        key: Key,
        cost: int,
        *,
        tier: str | None = None,
        tenant: Key | None = None,
        weight: int = 1,
        idempotency_key: Key | None = None,
        timeout: Seconds | None = None,
    ) -> None:
        """Record a cost that is already spent. A repeat with the same idempotency key is charged nothing."""
        await self._tell(messages.charge(Check(policy, key, cost, tier, tenant, weight), idempotency_key), timeout)

    async def backoff(self, policy: str, key: Key, *, tier: str | None = None, timeout: Seconds | None = None) -> None:
        """Report an overloaded upstream. The key's rates fall to 70%, once for a burst of reports, and grow back."""
        await self._tell(messages.backoff(policy, key, tier), timeout)

    async def pause(self, policy: str, key: Key, seconds: Seconds, *, timeout: Seconds | None = None) -> None:
        """Admit nothing for a key for this long, as when an upstream says Retry-After."""
        await self._tell(messages.pause(policy, key, seconds), timeout)

    async def unpause(self, policy: str, key: Key, *, timeout: Seconds | None = None) -> None:
        """End a pause, and touch nothing else."""
        await self._tell(messages.unpause(policy, key), timeout)

    async def add_credit(
        self,
        policy: str,
        key: Key,
        amount: int,
        *,
        id: Key,
        expires: date | timedelta | None = None,
        tier: str | None = None,
        timeout: Seconds | None = None,
    ) -> None:
        """Add what a key may spend once its quota is gone. The same id again changes nothing."""
        await self._tell(bill.add_credit(policy, key, amount, id, expires, tier), timeout)

    async def void_credit(
        self, policy: str, key: Key, id: Key, *, tier: str | None = None, timeout: Seconds | None = None
    ) -> None:
        """Take back what is left of a credit. It is safe to repeat."""
        await self._tell(bill.void_credit(policy, key, id, tier), timeout)

    async def credits(
        self, policy: str, key: Key, *, tier: str | None = None, timeout: Seconds | None = None
    ) -> list[Credit]:
        """Give a key's live credits, in the order in which they are spent."""
        read = Read(bill.status(policy, key, tier), bill.credits_of, self._settings.timeout(timeout))
        return await self._runner.get().run(read)

    async def periods(self, policy: str, since: date, *, timeout: Seconds = bill.PAGE_TIMEOUT) -> AsyncIterator[Period]:
        """List every key's windows that ended after since. The bill is whole only if this raises nothing."""
        message: messages.Message | None = bill.periods(policy, since)
        while message:
            page = await self._runner.get().run(Read(message, bill.page_of, self._settings.timeout(timeout)))
            for period in page.periods:
                yield period
            message = page.following(message)

    async def _decide(self, message: messages.Message, timeout: Seconds | None) -> Decision:
        return await self._runner.get().run(Decide(message, self._settings.timeout(timeout)))

    async def _tell(self, message: messages.Message, timeout: Seconds | None) -> None:
        await self._runner.get().run(Tell(message, self._settings.timeout(timeout)))
