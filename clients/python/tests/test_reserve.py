import asyncio

import pytest
from daemons import until

from ringfence import AsyncClient, Check, Denied


@pytest.mark.parametrize(
    ("cost", "fails", "used"),
    [(150, False, 150), (1200, False, 1200), (None, False, 400), (None, True, 0), (9, True, 9)],
)
def test_the_end_of_the_block_settles_and_frees_the_slot(client, cluster, key, cost, fails, used):
    try:
        with client.reserve(Check("job", key, 400)) as reservation:
            assert cluster.used("job", key) == [400, 400]
            if cost is not None:
                reservation.settle(cost)
            if fails:
                raise LookupError
    except LookupError:
        fails = False
    assert not fails, "the block's exception was swallowed"
    assert reservation.recorded
    assert cluster.used("job", key) == [used, 0]


def test_each_check_has_a_cost_of_its_own(client, cluster, key):
    with client.reserve(Check("api", key, 5), Check("job", key, 400)) as reservation:
        with pytest.raises(ValueError, match="1 costs were given for 2 checks"):
            reservation.settle(3)
        with pytest.raises(ValueError, match="whole numbers"):
            reservation.settle(3, 0.5)
        reservation.settle(3, 500.0)
    assert (cluster.used("api", key), cluster.used("job", key)) == ([3], [500, 0])
    with pytest.raises(RuntimeError, match="has ended"):
        reservation.settle(1, 1)


def test_a_denial_raises_before_the_block(client, key):
    with client.reserve(Check("slots", key)):
        with pytest.raises(Denied) as raised, client.reserve(Check("slots", key), max_wait=0.05):
            pytest.fail("the block ran")
        assert raised.value.decision.reason == "limited"


def test_a_failure_to_settle_does_not_lose_the_work(connect, relay, key, caplog):
    client = connect(relay(lambda path, body, forward: forward(body) if path == "/v1/check" else None))
    with client.reserve(Check("job", key, 400), timeout=2) as reservation:
        reservation.settle(1)
    assert not reservation.recorded
    assert "may keep its estimate" in caplog.text


def test_a_cancelled_task_gives_back_what_it_took(cluster, options, key):
    async def cancel_inside_the_block():
        async with (
            AsyncClient(cluster.urls, **options) as client,
            asyncio.timeout(None) as timeout,
            client.reserve(Check("job", key, 400)),
        ):
            timeout.reschedule(0)
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(cancel_inside_the_block())
    assert cluster.used("job", key) == [0, 0]


def test_a_cancelled_waiter_leaves_the_line(cluster, options, key):
    def waiting(count):
        return asyncio.to_thread(until, f"{count} wait", lambda: cluster.status("slots", key)["waiting"] == count)

    async def cancel_in_line():
        async with AsyncClient(cluster.urls, **options) as client, client.reserve(Check("slots", key)):
            waiter = asyncio.create_task(client.wait("slots", key, max_wait=60))
            await waiting(1)
            waiter.cancel()
            await waiting(0)

    asyncio.run(cancel_in_line())
    assert cluster.used("slots", key) == [0]
