import os
from dataclasses import dataclass, field
from datetime import datetime

from . import _values as values
from ._errors import InvalidArgument
from ._values import Key


@dataclass(frozen=True, slots=True)
class Check:
    """A cost to one key of one policy. Without a tier, the daemon picks the key's own."""

    policy: str
    key: Key
    cost: int = 1
    tier: str | None = None
    tenant: Key | None = None
    """On whose behalf. While the key is contended, its tenants share it by weight."""
    weight: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """The answer to a check. It is true if the request may go ahead."""

    allowed: bool
    reason: str
    """One of ok, limited, locked, too_costly and unreachable."""
    remaining: int = 0
    """It includes credit and overage."""
    unlimited: bool = False
    """Whether the overage has no cap, so that `remaining` is only a very large number."""
    quota: int = 0
    retry_after: float = 0.0
    """Seconds until the same request could pass, or infinity if waiting cannot help."""
    reset_after: float = 0.0
    degraded: bool = False
    """Whether it may lack the key's state: that has just been lost, or a fallback or `on_failure` decided."""
    policy: str = ""
    """Of several checks, the policy that denied. In each of `checks`, its own."""
    checks: tuple["Decision", ...] = ()
    """Of several checks, the decision of each that was made, in order."""
    ticket: str | None = field(default=None, repr=False)
    """What `settle`, `renew` and `release` take, from any process and at any daemon."""
    ttl: float | None = None
    """Seconds that its concurrency slots last unless they are renewed, or None if it took none."""

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(frozen=True, slots=True, kw_only=True)
class Credit:
    """What a key may spend once its quota is gone."""

    id: str
    amount: int
    left: int
    expires: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Period:
    """A window of one key that has ended, and what to bill for it."""

    key: str | bytes
    """Bytes only if it is not UTF-8."""
    limit: str
    start: datetime
    """With the offset of the limit's zone, as `end` is."""
    end: datetime
    used: int
    """The sum of the other three."""
    included: int
    from_credit: int
    overage: int


class Reservation:
    """An admitted estimate, for the length of a `with` block."""

    def __init__(self, decision: Decision, checks: tuple[Check, ...]) -> None:
        self.decision = decision
        self.recorded = False
        """After the block, whether the daemons took its costs and freed its slots."""
        self.lapsed = False
        """Whether its slots ran out during the block, because no daemon could renew them in time."""
        self._estimates = tuple(values.cost(check.cost) for check in checks)
        self._costs: tuple[int, ...] | None = None
        self._ended = False
        self._process = os.getpid()

    def settle(self, *costs: int) -> None:
        """State the true cost of each check, in order. The last statement is sent when the block ends."""
        if self._ended or self._process != os.getpid():
            raise RuntimeError(
                "the reservation has ended, or is another process's; call the client's settle with decision.ticket"
            )
        # The work is done, so an error from here must not refund it.
        self._costs = self._costs or self._estimates
        if len(costs) != len(self._estimates):
            raise InvalidArgument(f"{len(costs)} costs were given for {len(self._estimates)} checks")
        self._costs = tuple(values.cost(cost) for cost in costs)

    @property
    def _ticket(self) -> str | None:
        """None in a process that was forked inside the block, whose exit must not end its parent's reservation."""
        return self.decision.ticket if self._process == os.getpid() else None

    def _end(self, failed: bool) -> tuple[int, ...] | None:
        """Give the costs to correct the estimate to, or None if it stands."""
        self._ended = True
        if self._costs is None and failed:
            return (0,) * len(self._estimates)
        return None if self._costs == self._estimates else self._costs
