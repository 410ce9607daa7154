"""Tenants, backing off and renewing."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemons import PATIENCE, until

from ringfence import AsyncClient, Check, InvalidArgument, RequestError


def tenants(cluster, policy, key):
    return {one.get("name"): one for one in cluster.status(policy, key).get("sharing", {"tenants": []})["tenants"]}


def test_every_kind_of_check_names_its_tenant(client, cluster, key):
    assert client.check("model", key, 10, tenant="checked", weight=2)
    assert client.wait("model", key, 10, max_wait=1, tenant=17)
    client.charge("model", key, 30, tenant="charged")
    with client.reserve(Check("model", key, 10, tenant="reserved", weight=3), Check("api", key)) as reservation:
        reservation.settle(50, 1)
    got = {name: (one["weight"], round(one["share"], 1)) for name, one in tenants(cluster, "model", key).items()}
    assert got == {"checked": (2, 0.1), "17": (1, 0.1), "charged": (1, 0.3), "reserved": (3, 0.5)}
    assert cluster.used("model", key) == [4, 100]


@pytest.mark.parametrize(
    ("tenant", "weight", "cause"),
    [("", 1, "tenant"), (b"\xff", 1, "tenant"), (None, 2, "tenant"), ("a", 0, "weight"), ("a", 1.5, "weight")],
)
def test_a_bad_tenant_is_refused_even_in_an_outage(connect, dead, tenant, weight, cause):
    with pytest.raises(InvalidArgument, match=cause):
        connect(dead).check("model", "k", tenant=tenant, weight=weight)


def test_a_busy_tenant_keeps_no_other_waiting_in_the_client(cluster, options, key):
    async def crowd():
        async with AsyncClient(cluster.urls, **options) as client:
            assert await client.check("slots", key, tenant="busy")
            names = ["busy"] * 300 + ["quiet"]
            waiters = [asyncio.create_task(client.wait("slots", key, max_wait=60, tenant=name)) for name in names]
            await asyncio.to_thread(
                until, "the quiet one is in line", lambda: "quiet" in tenants(cluster, "slots", key)
            )
            assert all([waiter.cancel() for waiter in waiters])

    asyncio.run(crowd())


def test_a_burst_of_backoffs_cuts_the_rate_once(client, cluster, key):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.backoff("model", key), range(4)))
    assert 0.69 < cluster.status("model", key)["rate"] < 0.9


def test_renewing_a_ticket(client, key):
    assert client.check("api", key).ttl is None
    decision = client.check("slots", key)
    assert decision.ttl == 3600
    client.renew(decision.ticket)
    client.release(decision.ticket)
    with pytest.raises(RequestError) as raised:
        client.renew(decision.ticket)
    assert raised.value.status == 410


def watching(renewals, spoil=lambda: False):
    def handle(path, body, forward):
        if path == "/v1/renew":
            renewals.release()
            if spoil():
                return None
        return forward(body)

    return handle


def test_a_reservation_keeps_its_slot_past_the_ttl(connect, relay, cluster, key):
    renewals = threading.Semaphore(0)
    client = connect(relay(watching(renewals)))
    with client.reserve(Check("short", key)) as reservation:
        assert all(renewals.acquire(timeout=PATIENCE) for _ in range(4))  # Three come to the ttl.
        assert cluster.used("short", key) == [1]
    assert (reservation.recorded, reservation.lapsed, cluster.used("short", key)) == (True, False, [0])


def test_a_reservation_says_that_its_slot_has_lapsed(connect, relay, cluster, key, caplog):
    client = connect(relay(watching(threading.Semaphore(0), spoil=lambda: cluster.used("short", key) == [1])))
    with client.reserve(Check("short", key)) as reservation:
        until("the lapse is known", lambda: reservation.lapsed)
    assert "not renewed" in caplog.text


def test_neither_a_blocked_loop_nor_a_close_stops_renewals(relay, options, cluster, key):
    renewals = threading.Semaphore(0)
    client = AsyncClient(relay(watching(renewals)), **options)

    async def work():
        async with client, client.reserve(Check("short", key)):
            await client.aclose()
            assert renewals.acquire(timeout=PATIENCE)

    before = set(threading.enumerate())
    asyncio.run(work())
    until("the renewals have ended", lambda: set(threading.enumerate()) <= before)
