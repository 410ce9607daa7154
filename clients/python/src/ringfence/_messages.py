"""The daemon's JSON, written and read."""

import math
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict
from urllib.parse import quote_plus

from . import _values as values
from ._errors import InvalidArgument
from ._model import Check, Decision
from ._values import Key, Seconds

MAX_WAIT = 60.0
SHORT_WAIT = 0.25
"""Long enough to get an answer that needs no waiting. Unlike a plain check's, its denial is no offence."""

# A header cannot carry control characters, and would lose spaces at its ends.
_UNFIT_FOR_A_HEADER = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|^ | $|^esc:")


@dataclass(frozen=True, slots=True)
class Message:
    """A request, whichever daemon it goes to. Every one is safe to repeat."""

    path: str
    body: Mapping[str, object]
    id: str | None = None
    made_up: bool = False
    """Whether the id is the client's own, so that nobody will repeat it after the call."""
    checks: Sequence[Mapping[str, object]] = ()
    max_wait: float = 0.0
    persistent: bool = True
    """Whether to go on trying daemons that plainly did nothing."""
    method: Literal["GET", "POST"] = "POST"
    """The body of a GET goes in its query."""
    patience: float = 0.0
    """Seconds that one daemon may need, if that can be over the client's attempt_timeout."""

    @property
    def line(self) -> str:
        """Names the line in which a waiter stands. Each tenant has its own, or a busy one would keep the others out."""
        return repr([_key(self.body), self.body.get("class"), self.body.get("tenant")])


def check(one: Check, max_wait: Seconds, class_: str | None, ticket: bool, id: Key | None) -> Message:
    if not 0 <= (wait := values.seconds("max_wait", max_wait)) <= MAX_WAIT:
        raise InvalidArgument(f"max_wait must be from 0 to {MAX_WAIT:g} seconds, not {max_wait}")
    charge = _charge(one)
    body = charge | {"ticket": bool(ticket)} | ({"class": values.name("class_", class_)} if class_ else {})
    return Message("/v1/check", body, _id(id), id is None, [charge], wait, persistent=False)


def check_all(checks: Sequence[Check], ticket: bool, id: Key | None) -> Message:
    if not checks:
        raise InvalidArgument("no checks were given")
    charges = [_charge(one) for one in checks]
    body = {"checks": charges, "ticket": bool(ticket)}
    return Message("/v1/check", body, _id(id), id is None, charges, persistent=False)


def reserve(checks: Sequence[Check], max_wait: Seconds, class_: str | None) -> Message:
    if len(checks) == 1:
        return check(checks[0], max_wait, class_, True, None)
    if max_wait or class_:
        raise InvalidArgument("only a reservation of one check can wait in line")
    return check_all(checks, True, None)


def peek(waiter: Message) -> Message:
    """Ask how a waiter's key stands, at no cost."""
    return Message("/v1/check", {**waiter.checks[0], "cost": 0}, persistent=False)


def recalls(asked: Message) -> list[Message]:
    """Repeat each key's checks alone, which gives a ticket for whatever is charged under the id."""
    by_key: dict[str, list[Mapping[str, object]]] = {}
    for one in asked.checks:
        by_key.setdefault(_key(one), []).append(one)
    return [
        Message("/v1/check", {**own[0], "ticket": True, "wait_ms": int(SHORT_WAIT * 1000)}, asked.id, True)
        if len(own) == 1
        else Message("/v1/check", {"checks": own, "ticket": True}, asked.id, True)
        for own in by_key.values()
    ]


def settle(ticket: str, costs: Sequence[int]) -> Message:
    return Message("/v1/settle", {"ticket": _ticket(ticket), "costs": [values.cost(cost) for cost in costs]})


def release(ticket: str) -> Message:
    return Message("/v1/release", {"ticket": _ticket(ticket)})


def renew(ticket: str) -> Message:
    return Message("/v1/renew", {"ticket": _ticket(ticket)})


def charge(one: Check, id: Key | None) -> Message:
    return Message("/v1/charge", _charge(one, signed=True), _id(id), id is None)


def pause(policy: str, key: Key, seconds: Seconds) -> Message:
    # An upstream's Retry-After may be 0, or a date that has passed.
    time = max(values.seconds("seconds", seconds), 0.001)
    duration = "forever" if time == math.inf else f"{math.ceil(time * 1000)}ms"
    return Message("/v1/pause", target(policy, key) | {"duration": duration})


def unpause(policy: str, key: Key) -> Message:
    return Message("/v1/unpause", target(policy, key))


def backoff(policy: str, key: Key, tier: str | None) -> Message:
    return Message("/v1/backoff", target(policy, key, tier))


def _id(given: Key | None) -> str:
    """Give the header as curl would send it, so that an id is the same from any language."""
    if given is None:
        return uuid.uuid4().hex
    raw = _bytes("idempotency_key", given)
    text = raw.decode(errors="surrogateescape")
    return "esc:" + quote_plus(raw) if _UNFIT_FOR_A_HEADER.search(text) else text


def _ticket(ticket: object) -> str:
    if isinstance(ticket, bytes):  # as Redis gives it back
        ticket = ticket.decode("latin-1")
    if not (isinstance(ticket, str) and ticket):
        raise InvalidArgument(f"ticket must be that of an admission made with ticket=True, not {type(ticket).__name__}")
    return ticket


def _charge(one: Check, *, signed: bool = False) -> dict[str, object]:
    if not isinstance(one, Check):
        raise InvalidArgument(f"each check must be a Check and an argument of its own, not a {type(one).__name__}")
    return target(one.policy, one.key, one.tier) | {"cost": values.cost(one.cost, signed=signed)} | _share(one)


def _share(one: Check) -> dict[str, object]:
    weight = values.weight(one.weight)
    if one.tenant is None:
        if weight != 1:
            raise InvalidArgument("a weight needs a tenant")
        return {}
    try:
        return {"tenant": _bytes("tenant", one.tenant).decode(), "weight": weight}
    except UnicodeDecodeError:
        raise InvalidArgument(f"tenant must be UTF-8, not {one.tenant!r}") from None


def target(policy: str, key: Key, tier: str | None = None) -> dict[str, object]:
    fields: dict[str, object] = {"policy": values.name("policy", policy)}
    if tier:
        fields["tier"] = values.name("tier", tier)
    # JSON holds only UTF-8, and mending other text would give different keys one quota.
    raw = _bytes("key", key)
    try:
        return fields | {"key": raw.decode()}
    except UnicodeDecodeError:
        return fields | {"key_escaped": "esc:" + quote_plus(raw)}


def _bytes(what: str, given: Key) -> bytes:
    key = values.key(what, given)
    return key.encode(errors="surrogatepass") if isinstance(key, str) else key


def _key(body: Mapping[str, object]) -> str:
    return repr([body.get(field) for field in ("policy", "key", "key_escaped")])


class DecisionBody(TypedDict):
    allowed: bool
    reason: str
    remaining: int
    unlimited: NotRequired[bool]
    quota: int
    retry_after_ms: int
    retry_after: NotRequired[Literal["forever"]]
    reset_after_ms: int
    degraded: bool
    policy: NotRequired[str]
    checks: NotRequired[list["DecisionBody"]]
    ticket: NotRequired[str]
    ttl_ms: NotRequired[int]


def decision_of(body: DecisionBody) -> Decision:
    checks = tuple(decision_of(one) for one in body.get("checks", ()))
    denier = checks[-1].policy if checks and not body["allowed"] else ""
    return Decision(
        allowed=body["allowed"],
        reason=body["reason"],
        remaining=body["remaining"],
        unlimited=body.get("unlimited", False),
        quota=body["quota"],
        retry_after=math.inf if "retry_after" in body else body["retry_after_ms"] / 1000,
        reset_after=body["reset_after_ms"] / 1000,
        degraded=body["degraded"],
        policy=body.get("policy", denier),
        checks=checks,
        ticket=body.get("ticket"),
        ttl=body["ttl_ms"] / 1000 if "ttl_ms" in body else None,
    )
