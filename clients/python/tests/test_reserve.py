import pytest

from ringfence import Check, Denied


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


@pytest.mark.parametrize("cost", [None, 0.5, -1, "150", 2**63])
def test_a_bad_cost_does_not_refund_work_that_was_done(client, cluster, key, cost):
    with pytest.raises(ValueError, match="whole numbers"), client.reserve(Check("job", key, 400)) as reservation:
        reservation.settle(cost)
    assert cluster.used("job", key) == [400, 0]
