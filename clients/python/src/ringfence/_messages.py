"""The daemon's JSON, written and read."""

import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict
from urllib.parse import quote_plus

from ._model import Check, Decision

MAX_WAIT = 60.0


@dataclass(frozen=True, slots=True)
class Message:
    """A request, whichever daemon it goes to."""

    path: str
    body: Mapping[str, object]
    idempotency_key: str | None = None
    max_wait: float = 0.0
    retry: Literal["while_in_doubt", "to_the_deadline", "unless_in_doubt"] = "to_the_deadline"
    undoable: Sequence[Check] = ()
    """Checks that a failed daemon may have charged in part, under a key that nobody will repeat."""


def check(one: Check, max_wait: float, class_: str | None, ticket: bool, idempotency_key: str | None) -> Message:
    if not 0 <= max_wait <= MAX_WAIT:
        raise ValueError(f"max_wait must be from 0 to {MAX_WAIT:g} seconds, not {max_wait}")
    body = _charge(one) | {"ticket": ticket} | ({"class": class_} if class_ else {})
    return Message("/v1/check", body, _once(idempotency_key), max_wait, "while_in_doubt")


def check_all(checks: Sequence[Check], ticket: bool, idempotency_key: str | None) -> Message:
    body = {"checks": [_charge(one) for one in checks], "ticket": ticket}
    undoable = checks if idempotency_key is None else ()
    return Message("/v1/check", body, _once(idempotency_key), retry="while_in_doubt", undoable=undoable)


def recalls(denied: Message) -> list[Message]:
    """Repeat each key's checks alone and at no cost, which gives the ticket of any that was admitted."""
    by_key: dict[str, list[dict[str, object]]] = {}
    for one in denied.undoable:
        by_key.setdefault(repr(_target(one.policy, one.key)), []).append(_charge(one) | {"cost": 0})
    return [Message("/v1/check", {"checks": own, "ticket": True}, denied.idempotency_key) for own in by_key.values()]


def reserve(checks: Sequence[Check], max_wait: float, class_: str | None) -> Message:
    if len(checks) == 1:
        return check(checks[0], max_wait, class_, True, None)
    if max_wait or class_:
        raise ValueError("only a reservation of one check can wait in line")
    return check_all(checks, True, None)


def settle(ticket: str, costs: Sequence[int]) -> Message:
    return Message("/v1/settle", {"ticket": ticket, "costs": list(costs)})


def release(ticket: str) -> Message:
    return Message("/v1/release", {"ticket": ticket})


def charge(one: Check) -> Message:
    return Message("/v1/charge", _charge(one), retry="unless_in_doubt")


def pause(policy: str, key: str | bytes, seconds: float) -> Message:
    return Message("/v1/pause", _target(policy, key) | {"duration": f"{math.ceil(seconds * 1000)}ms"})


def headers_for(token: str | None) -> dict[str, str]:
    if token is None:
        return {}
    # A token that was read from a file may have a line's end and a byte order mark.
    token = token.removeprefix("\ufeff").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("the token must be one line of ASCII")
    return {"Authorization": f"Bearer {token}"}


def _once(idempotency_key: str | None) -> str:
    if idempotency_key is None:
        return uuid.uuid4().hex
    if not idempotency_key:
        raise ValueError("an idempotency key must not be empty")
    # A header cannot carry every character, and would lose spaces at its ends.
    return quote_plus(idempotency_key)


def _charge(one: Check) -> dict[str, object]:
    return _target(one.policy, one.key) | {"cost": one.cost} | ({"tier": one.tier} if one.tier else {})


def _target(policy: str, key: str | bytes) -> dict[str, object]:
    # JSON holds only UTF-8, and mending other text would give different keys one quota.
    raw = key.encode(errors="surrogatepass") if isinstance(key, str) else key
    try:
        return {"policy": policy, "key": raw.decode()}
    except UnicodeDecodeError:
        return {"policy": policy, "key_escaped": "esc:" + quote_plus(raw)}


class DecisionBody(TypedDict):
    allowed: bool
    reason: str
    remaining: int
    quota: int
    retry_after_ms: int
    retry_after: NotRequired[Literal["forever"]]
    reset_after_ms: int
    degraded: bool
    policy: NotRequired[str]
    checks: NotRequired[list["DecisionBody"]]
    ticket: NotRequired[str]


def decision_of(body: DecisionBody) -> Decision:
    checks = tuple(decision_of(one) for one in body.get("checks", ()))
    denier = checks[-1].policy if checks and not body["allowed"] else ""
    return Decision(
        allowed=body["allowed"],
        reason=body["reason"],
        remaining=body["remaining"],
        quota=body["quota"],
        retry_after=math.inf if "retry_after" in body else body["retry_after_ms"] / 1000,
        reset_after=body["reset_after_ms"] / 1000,
        degraded=body["degraded"],
        policy=body.get("policy", denier),
        checks=checks,
        ticket=body.get("ticket"),
    )
