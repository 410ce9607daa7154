"""The JSON of credits and periods, written and read."""

import math
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NotRequired, TypedDict
from urllib.parse import unquote_to_bytes

from . import _values as values
from ._errors import InvalidArgument, RequestError, Unavailable
from ._messages import Message, target
from ._model import Credit, Period
from ._values import Key

# A daemon gives up on a page after 10 s, and then says why.
_PAGE_PATIENCE = 11.0
PAGE_TIMEOUT = 30.0
PAGE_SIZE = 5000


def add_credit(
    policy: str, key: Key, amount: int, id: Key, expires: date | timedelta | None, tier: str | None
) -> Message:
    body = target(policy, key, tier) | {"id": _id(id), "amount": _amount(amount)}
    if isinstance(expires, timedelta):
        if expires <= timedelta(0):
            raise InvalidArgument(f"expires must be a time to come, not {expires}")
        body["expires"] = f"{math.ceil(expires.total_seconds() * 1000)}ms"
    elif expires is not None:
        body["expires"] = values.instant("expires", expires)
    return Message("/v1/credits", body)


def void_credit(policy: str, key: Key, id: Key, tier: str | None) -> Message:
    return Message("/v1/credits/void", target(policy, key, tier) | {"id": _id(id)})


def status(policy: str, key: Key, tier: str | None) -> Message:
    return Message("/v1/status", target(policy, key, tier), method="GET")


def periods(policy: str, since: date) -> Message:
    query = {"policy": values.name("policy", policy), "since": values.instant("since", since), "count": PAGE_SIZE}
    return Message("/v1/periods", query, method="GET", patience=_PAGE_PATIENCE)


def _amount(given: int) -> int:
    try:
        if amount := values.cost(given):
            return amount
    except InvalidArgument:
        pass
    raise InvalidArgument(f"amount must be a whole number from 1 to 2**63 - 1, not {given!r}")


def _id(given: Key) -> str:
    id = values.key("id", given)
    try:
        return (id.encode() if isinstance(id, str) else id).decode()
    except UnicodeError:
        raise InvalidArgument(f"id must be UTF-8, not {given!r}") from None


class _CreditBody(TypedDict):
    id: str
    amount: int
    left: int
    expires: NotRequired[str]


class _StatusBody(TypedDict):
    in_config: bool
    credits: NotRequired[list[_CreditBody]]
    degraded: NotRequired[bool]
    warning: NotRequired[str]


def credits_of(body: _StatusBody) -> list[Credit]:
    """Refuse what would pass for a true balance of nothing."""
    if not body["in_config"] and "credits" not in body and "warning" in body:
        raise RequestError(404, body["warning"])
    if body.get("degraded"):
        raise Unavailable("the key's state has just been lost, and may yet come back", in_doubt=False)
    return [
        Credit(
            id=one["id"],
            amount=one["amount"],
            left=one["left"],
            expires=datetime.fromisoformat(one["expires"]) if "expires" in one else None,
        )
        for one in body.get("credits", ())
    ]


class _PeriodBody(TypedDict):
    key: NotRequired[str]
    key_escaped: NotRequired[str]
    limit: str
    start: str
    end: str
    used: int
    included: int
    from_credit: int
    overage: int


class _PageBody(TypedDict):
    periods: list[_PeriodBody]
    next: NotRequired[str]


@dataclass(frozen=True, slots=True)
class Page:
    periods: list[Period]
    next: str | None

    def following(self, asked: Message) -> Message | None:
        return replace(asked, body={**asked.body, "after": self.next}) if self.next else None


def page_of(body: _PageBody) -> Page:
    return Page([_period_of(one) for one in body["periods"]], body.get("next"))


def _period_of(body: _PeriodBody) -> Period:
    return Period(
        key=body.get("key") or unquote_to_bytes(body["key_escaped"].removeprefix("esc:").replace("+", " ")),
        limit=body["limit"],
        start=datetime.fromisoformat(body["start"]),
        end=datetime.fromisoformat(body["end"]),
        used=body["used"],
        included=body["included"],
        from_credit=body["from_credit"],
        overage=body["overage"],
    )
