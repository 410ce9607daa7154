"""Arguments as programs pass them. They are checked here, or on_failure would hide a mistake during an outage."""

import math
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from numbers import Integral, Real
from typing import TypeAlias
from uuid import UUID

from ._errors import InvalidArgument

Key: TypeAlias = str | bytes | int | UUID | IPv4Address | IPv6Address | Enum
Seconds: TypeAlias = float | timedelta

_GREATEST_COST = 2**63 - 1


def name(what: str, value: object) -> str:
    if isinstance(value, Enum):
        value = value.value
    if not (isinstance(value, str) and value):
        raise InvalidArgument(f"{what} must be a name, not {value!r}")
    return value


def key(what: str, value: object) -> str | bytes:
    """Take only types whose text is the same in every process, which that of most objects is not."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, Integral | UUID | IPv4Address | IPv6Address) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    if not isinstance(value, str | bytes):
        raise InvalidArgument(
            f"{what} must be a str, bytes, an int, a UUID or an IP address, not {type(value).__name__}"
        )
    if not value:
        raise InvalidArgument(f"{what} must not be empty")
    return value


def cost(value: object, *, signed: bool = False) -> int:
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        with suppress(ArithmeticError, ValueError):  # NaN and infinity
            whole = int(value)  # type: ignore[arg-type]
            if whole == value and abs(whole) <= _GREATEST_COST and (signed or whole >= 0):
                return whole
    raise InvalidArgument(f"costs must be whole numbers from 0 to 2**63 - 1, not {value!r}")


def weight(value: object) -> int:
    with suppress(InvalidArgument):
        if whole := cost(value):
            return whole
    raise InvalidArgument(f"weight must be a whole number from 1 up, not {value!r}")


def seconds(what: str, value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Real | Decimal) and not isinstance(value, bool) and not math.isnan(value):
        return float(value)
    raise InvalidArgument(f"{what} must be a number of seconds or a timedelta, not {value!r}")


def instant(what: str, value: object) -> str:
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise InvalidArgument(f"{what} must have a time zone, as datetime.now(UTC) has")
    if not isinstance(value, date):
        raise InvalidArgument(f"{what} must be a date or a datetime, not {value!r}")
    return value.isoformat()


def timeout(what: str, value: object) -> float:
    if not 0 < (time := seconds(what, value)) < math.inf:
        raise InvalidArgument(f"{what} must be a positive number of seconds, not {value}")
    return min(time, 86400.0)  # A lock's or a socket's timeout can overflow.
