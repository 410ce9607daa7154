from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from daemons import until

from ringfence import Client, Credit, InvalidArgument, RequestError, Unavailable

KEYS = {"007": 1, "a b&c=%41+": 2, "zoë/東京": 3, "esc:x": 4, b"\xff +": 5}


@pytest.fixture
def billing(connect, cluster):
    return connect([cluster.living[0].admin], token=None)


@pytest.fixture(scope="module")
def since(cluster):
    """A time since which each of KEYS has had one window."""
    since = datetime.now(timezone(timedelta(hours=5, minutes=30)))
    with Client(cluster.living[0].admin, on_failure="deny", timeout=60) as client:
        for key, cost in KEYS.items():
            client.charge("brief", key, cost)
        until("the windows end", lambda: len(list(client.periods("brief", since))) == len(KEYS))
    return since


def test_a_payment_counts_once_and_can_be_taken_back(billing, client, key, caplog):
    end = datetime(2100, 1, 1, tzinfo=UTC)
    for _ in range(2):
        billing.add_credit("sold", key, 100, id="pay 1")
        billing.add_credit("sold", key, 50, id=2, expires=end.date())
    assert client.check("sold", key, 30).remaining == 130
    assert billing.credits("sold", key) == [
        Credit(id="2", amount=50, left=30, expires=end),
        Credit(id="pay 1", amount=100, left=100, expires=None),
    ]
    with pytest.raises(RequestError) as refusal:
        billing.add_credit("sold", key, 101, id="pay 1")
    assert refusal.value.status == 422
    billing.void_credit("sold", key, "pay 1")
    assert client.check("sold", key, 0).remaining == 30
    assert not caplog.text
    billing.add_credit("sold", key, 100, id="pay 1")
    assert [credit.id for credit in billing.credits("sold", key)] == ["2"]
    assert "nothing left of the credit" in caplog.text


def test_a_credit_for_a_time(billing, key):
    billing.add_credit("sold", key, 1, id="a", expires=timedelta(days=90))
    (credit,) = billing.credits("sold", key)
    assert abs(credit.expires - datetime.now(UTC) - timedelta(days=90)) < timedelta(minutes=5)


def test_unlimited_overage(client, key):
    decision = client.check("metered", key, 25)
    assert (decision.allowed, decision.unlimited, decision.remaining) == (True, True, 10**15 - 1)


def test_mistakes_are_named(billing, client, key):
    for field, value in (
        ("amount", 0),
        ("amount", 1.5),
        ("id", ""),
        ("id", b"\xff"),
        ("expires", datetime(2100, 1, 1)),
    ):
        with pytest.raises(InvalidArgument, match=field):
            billing.add_credit("sold", key, **{"amount": 1, "id": "a", field: value})
    with pytest.raises(RequestError, match="admin listener"):
        client.add_credit("sold", key, 1, id="a")
    with pytest.raises(RequestError, match="spelling"):
        list(billing.periods("slod", date(2026, 1, 1)))
    with pytest.raises(RequestError, match="spelling"):
        billing.credits("slod", key)


def test_periods_go_on_through_another_daemon(connect, relay, cluster, since, monkeypatch):
    monkeypatch.setattr("ringfence._bill.PAGE_SIZE", 1)
    dying = relay(lambda path, body, forward: None if "after=" in path else forward(body))
    periods = list(connect([dying, cluster.living[0].admin], token=None).periods("brief", since))
    assert len(periods) == len(KEYS)
    assert {p.key: (p.used, p.included, p.overage) for p in periods} == {k: (n, 1, n - 1) for k, n in KEYS.items()}
    assert all(p.end - p.start == timedelta(seconds=1) and p.end > since for p in periods)


@pytest.mark.parametrize("second", [None, (503, b'{"error":"away","code":"incomplete"}'), (200, b"{}")])
def test_a_bill_that_is_cut_short_raises(connect, relay, since, monkeypatch, second):
    monkeypatch.setattr("ringfence._bill.PAGE_SIZE", 1)
    failing = relay(lambda path, body, forward: second if "after=" in path else forward(body))
    with pytest.raises((Unavailable, RequestError)):
        list(connect([failing], token=None).periods("brief", since, timeout=0.5))
