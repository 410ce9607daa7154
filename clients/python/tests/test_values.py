"""What programs pass gets the obvious result, or an error before anything is sent."""

import enum
import math
import pickle
import uuid
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address

import pytest

from ringfence import Check, Decision, Denied, InvalidArgument, RequestError, Unavailable


class Policy(enum.Enum):
    API = "api"


def test_a_key_is_the_same_as_its_text(client):
    number = uuid.uuid4().int
    address = ip_address(number)
    for text, others in [
        (str(number), [number, bytearray(b"%d" % number), enum.IntEnum("Customer", {"A": number}).A]),
        (str(uuid.UUID(int=number)), [uuid.UUID(int=number)]),
        (str(address), [address]),
    ]:
        remaining = [client.check(Policy.API, each).remaining for each in (text, *others)]
        assert remaining == [9, 8, 7, 6][: len(remaining)]


def test_numbers_and_times_of_any_type(client, cluster, key):
    for cost in (2.0, Decimal("2.00"), Fraction(4, 2)):
        assert client.wait("api", key, cost, max_wait=timedelta(seconds=5), timeout=Decimal(60))
    with client.reserve(Check("api", key, Decimal(4)), timeout=1e300) as reservation:
        reservation.settle(Decimal(1))
    client.settle(reservation.decision.ticket.encode(), 2.0)
    assert cluster.used("api", key) == [8]


def test_a_retry_after_that_has_passed_pauses_next_to_nothing(client, key):
    for seconds in (0, timedelta(seconds=-3)):
        client.pause("api", key, seconds)
    assert client.wait("api", key, max_wait=5)


def test_what_makes_no_sense_raises_even_while_no_daemon_answers(connect, dead):
    client = connect(dead, on_failure="allow")
    for call, cause, values in [
        (lambda value: client.check("api", value), "key", [None, "", b"", True, 1.5, ("a", "b"), object()]),
        (lambda value: client.check(value, "k"), "policy", [None, "", 7]),
        (lambda value: client.check("api", "k", value), "cost", [None, "5", True, -1, 0.5, math.nan, math.inf, 2**63]),
        (lambda value: client.check("api", "k", value), "cost", [Decimal("NaN"), Decimal("0.01")]),
        (lambda value: client.check("api", "k", tier=value), "tier", [2]),
        (lambda value: client.check("api", "k", idempotency_key=value), "idempotency_key", ["", 1.5]),
        (lambda value: client.check("api", "k", timeout=value), "timeout", [0, "5", math.inf]),
        (lambda value: client.wait("api", "k", max_wait=value), "max_wait", [None, -1, 61, math.nan]),
        (lambda value: client.check_all(*value), "check", [[], [[Check("api", "k")]], ["api", "k"]]),
        (lambda value: client.reserve(*value).__enter__(), "check", [[], ["api"], ["api", "k"]]),
        (lambda value: client.pause("api", "k", value), "seconds", [None, "30", math.nan]),
        (lambda value: client.release(value), "ticket", [None, "", Decision(allowed=True, reason="ok")]),
        (lambda value: client.settle("ticket", value), "cost", [None, [1, 2]]),
    ]:
        for value in values:
            with pytest.raises(InvalidArgument, match=cause):
                call(value)


def test_errors_cross_between_processes():
    denial = Decision(allowed=False, reason="limited")
    for error in (RequestError(401, "a"), InvalidArgument("a"), Unavailable("a", False), Denied(denial)):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
