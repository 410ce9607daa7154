import json
from unittest.mock import ANY

import pytest
from daemons import Relay

from ringfence import Check, RequestError, Unavailable


def lose_the_answer(path, body, forward):
    forward(body)


def error(status, code):
    return lambda path, body, forward: (status, json.dumps({"error": "the cause", "code": code}).encode())


def test_dead_and_frozen_daemons_are_passed_over(connect, cluster, dead, frozen, key):
    client = connect([dead, frozen, frozen.replace("http", "https"), *cluster.urls], attempt_timeout=1)
    assert client.check("api", key)
    assert cluster.used("api", key) == [1]


def test_a_lost_answer_is_not_charged_twice(connect, cluster, relay, key):
    urls = [relay(lose_the_answer), *cluster.urls]
    assert connect(urls).check("api", key, 10)
    assert connect(urls).wait("slots", key, max_wait=5)
    assert connect(urls).check_all(Check("job", key, 7), Check("strict", key))
    assert [cluster.used(policy, key) for policy in ("api", "slots", "job", "strict")] == [[10], [1], [7, 7], [1]]


def test_one_daemon_is_asked_again_until_the_doubt_is_gone(connect, cluster, relay, key):
    paths = []

    def lose_two_of_three(path, body, forward):
        paths.append(path)
        answer = forward(body)
        return answer if len(paths) % 3 == 0 else None

    with connect(relay(lose_two_of_three)).reserve(Check("job", key, 400)) as reservation:
        reservation.settle(150)
    assert paths == ["/v1/check"] * 3 + ["/v1/settle"] * 3 + ["/v1/release"] * 3
    assert cluster.used("job", key) == [150, 0]


def test_a_denial_undoes_what_a_failed_daemon_had_charged(connect, cluster, relay, key):
    def die_before_the_last_check(path, body, forward):
        request = json.loads(body)
        forward(json.dumps(request | {"checks": request["checks"][:-1]}))

    assert connect().check("slots", key)
    checks = Check("job", key, 400), Check("api", key, 2), Check("api", key, 3), Check("slots", key)
    assert not connect([relay(die_before_the_last_check), *cluster.urls]).check_all(*checks)
    assert [cluster.used(policy, key) for policy in ("job", "api", "slots")] == [[0, 0], [0], [1]]


def test_calls_stay_with_the_daemon_that_answered(connect, cluster, relay, key):
    paths = []
    client = connect([relay(lambda path, body, forward: paths.append(path)), *cluster.urls])
    assert all(client.check("api", key) for _ in range(3))
    assert len(paths) == 1


@pytest.mark.parametrize("on_failure", ["allow", "deny"])
@pytest.mark.parametrize("kind", ["dead", "frozen"])
def test_no_answer_follows_on_failure(connect, request, kind, on_failure, caplog):
    url = request.getfixturevalue(kind)
    # The other timeouts are a minute or more, so this one alone ends the call.
    decision = connect(url, on_failure=on_failure, timeout=3600, attempt_timeout=3600).check("api", "k", timeout=0.2)
    assert (decision.allowed, decision.reason, decision.degraded) == (on_failure == "allow", "unreachable", True)
    assert url in caplog.text


def test_a_check_does_not_wait_for_daemons_that_plainly_did_nothing(connect, relay, dead):
    assert connect([dead, relay(error(503, "unavailable"))], on_failure="allow", timeout=3600).check("api", "k")


def test_a_block_runs_unrecorded_if_failures_allow(connect, dead):
    with connect(dead, on_failure="allow").reserve(Check("job", "k", 400)) as reservation:
        reservation.settle(1)
    assert reservation.decision.degraded
    assert not reservation.recorded


def test_a_policys_fallback_beats_on_failure(connect, relay):
    denial = {"allowed": False, "reason": "unreachable", "degraded": True, "retry_after_ms": 1000}
    body = json.dumps(denial | {"remaining": 0, "quota": 0, "reset_after_ms": 0}).encode()
    decision = connect(relay(lambda *request: (503, body)), on_failure="allow").check("api", "k")
    assert (decision.allowed, decision.retry_after) == (False, 1)


def test_a_balancers_error_page_is_a_failure(connect, cluster, relay, key):
    assert connect([relay(lambda *request: (502, b"<h1>Bad Gateway</h1>")), *cluster.urls]).check("api", key)


def test_every_attempt_carries_one_id_which_is_brief_if_the_client_made_it_up(connect, cluster, cleanup, key):
    failing = cleanup.enter_context(Relay(cluster, error(503, "in_doubt")))
    working = cleanup.enter_context(Relay(cluster, lambda path, body, forward: forward(body)))
    for call, scope in [
        (lambda client: client.check("job", key), "call"),
        (lambda client: client.charge("job", key, 1), "call"),
        (lambda client: client.check("job", key, idempotency_key=17), None),
        (lambda client: client.charge("job", key, 1, idempotency_key="order:17"), None),
        # This call may outlast a brief id.
        (lambda client: client.wait("job", key, max_wait=60), None),
    ]:
        call(connect([failing.url, working.url], timeout=20))
        assert failing.ids[-1] == working.ids[-1] == (ANY, scope)
    names = [name for name, _ in working.ids]
    assert names[2:4] == ["17", "order:17"]
    assert len(set(names) - {None}) == 5


@pytest.mark.parametrize(("code", "in_doubt"), [("unavailable", False), ("in_doubt", True)])
def test_a_failed_charge_says_if_it_is_in_doubt(connect, relay, code, in_doubt):
    with pytest.raises(Unavailable, match="the cause") as raised:
        connect(relay(error(503, code))).charge("api", "k", 1, timeout=1)
    assert raised.value.in_doubt == in_doubt


def test_no_retry_begins_too_late_to_be_answered(connect, relay, monkeypatch):
    tries = []

    def refuse(*request):
        tries.append(request)
        return error(503, "unavailable")(*request)

    monkeypatch.setattr("random.uniform", lambda least, most: 1.96)
    with pytest.raises(Unavailable, match="the cause") as raised:
        connect(relay(refuse)).charge("api", "k", 1, timeout=2)
    assert (len(tries), raised.value.in_doubt) == (1, False)


def test_a_reused_id_and_an_expired_ticket_raise_and_are_not_tried_elsewhere(connect, cluster, relay, key):
    for status, code, call in [
        (422, "id_reused", lambda client: client.check("api", key, idempotency_key="a")),
        (422, "id_reused", lambda client: client.charge("api", key, 1, idempotency_key="a")),
        (410, "expired", lambda client: client.settle("ticket", 1)),
    ]:
        with pytest.raises(RequestError, match="the cause") as raised:
            call(connect([relay(error(status, code)), *cluster.urls], on_failure="allow"))
        assert raised.value.status == status
    assert cluster.used("api", key) == [0]


def test_an_expired_settle_keeps_the_blocks_result_and_frees_its_slots(connect, cluster, relay, key):
    def expire(path, body, forward):
        return error(410, "expired")(path, body, forward) if path == "/v1/settle" else forward(body)

    with connect(relay(expire)).reserve(Check("job", key, 400)) as reservation:
        reservation.settle(150)
    assert not reservation.recorded
    assert cluster.used("job", key) == [400, 0]


def test_a_daemon_with_no_room_for_waiters_is_not_unreachable(connect, relay, key):
    def refuse_waiters(path, body, forward):
        return error(503, "unavailable")(path, body, forward) if b"wait_ms" in body else forward(body)

    decision = connect(relay(refuse_waiters), on_failure="allow").wait("api", key, max_wait=0.3)
    assert (decision.allowed, decision.reason) == (False, "limited")


def test_another_servers_answer_is_no_admission(connect, relay):
    for body in (b"{}", b"<h1>Welcome</h1>"):
        with pytest.raises(RequestError, match="as a daemon does"):
            connect(relay(lambda *request, body=body: (200, body)), on_failure="allow").check("api", "k")


def test_a_full_holder_is_not_asked_again(connect, cluster, relay, key):
    with pytest.raises(Unavailable, match="the cause"):
        connect([relay(error(507, "full")), *cluster.urls]).pause("api", key, 1)
