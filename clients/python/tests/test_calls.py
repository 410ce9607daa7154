import inspect
import math
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme
from daemons import CHECK_TOKEN, PATIENCE, until

from ringfence import AsyncClient, Check, Client, RequestError


def test_check(client, key):
    first = client.check("api", key, 4)
    assert first
    assert (first.reason, first.remaining, first.quota, first.degraded, first.ticket) == ("ok", 6, 10, False, None)
    denial = client.check("api", key, 7)
    assert not denial
    assert denial.reason == "limited"
    assert 3000 < denial.retry_after <= 3600
    assert 3000 < denial.reset_after <= 3600
    assert client.check("api", key, 11).retry_after == math.inf
    assert client.check("api", key, 7, tier="gold").remaining == 89


def test_several_keys_are_charged_all_or_none(client, cluster, key):
    both = Check("api", key, 1), Check("api", key + "2", 6)
    assert [(each.policy, each.remaining) for each in client.check_all(*both).checks] == [("api", 9), ("api", 4)]
    denial = client.check_all(*both)
    assert (denial.allowed, denial.policy) == (False, "api")
    assert cluster.used("api", key) == [1]


def test_a_repeat_with_the_callers_idempotency_key_is_free(client, cluster, key):
    for name in ("order 1", "order 1", " order 1", "заказ\n1", "заказ\n1"):
        assert client.check("api", key, idempotency_key=name)
    assert cluster.used("api", key) == [3]


@pytest.mark.parametrize("name", ["order:17", "a b/c+d%20=", "заказ 1", 'say "no" \\'])
def test_an_idempotency_key_is_the_same_from_any_language(client, cluster, key, name):
    quoted = '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
    for header in (name, quoted):
        assert client.check("api", key, idempotency_key=header)
        httpx.post(
            cluster.urls[0] + "/v1/check",
            json={"policy": "api", "key": key},
            headers={"Authorization": f"Bearer {CHECK_TOKEN}", "Idempotency-Key": header.encode()},
            verify=cluster.tls,
            trust_env=False,
            timeout=PATIENCE,
        ).raise_for_status()
    assert cluster.used("api", key) == [1]


def test_keys_of_any_bytes_stay_apart(client, cluster, key):
    for end in (b"\xff", b"\xfe", b" +%\xff", "é".encode(), b"\x00"):
        assert client.check("api", key.encode() + end).remaining == 9
    assert client.check("api", key + "é").remaining == 8
    assert client.check("api", key + "\udcff").remaining == 9
    assert cluster.used("api", f"esc:{key}%20%2B%25%FF", "key_escaped") == [1]


def test_a_ticket_is_settled_and_released_by_another_client(connect, cluster, key):
    ticket = connect().check("job", key, 400).ticket
    other = connect()
    for _ in range(2):
        other.settle(ticket, 150)
        assert cluster.used("job", key) == [150, 400]
    for _ in range(2):
        other.release(ticket)
        assert cluster.used("job", key) == [150, 0]


def test_a_wait_outlasts_the_timeouts_and_gets_its_turn(connect, cluster, key):
    holder = connect().check("slots", key)
    client = connect(timeout=2, attempt_timeout=2)
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(client.wait, "slots", key, max_wait=60, class_="urgent")
        until("it is in line", lambda: cluster.status("slots", key)["waiting"] == 1)
        assert client.wait("slots", key, max_wait=2.5).reason == "limited"
        client.release(holder.ticket)
        assert turn.result().ticket


def test_a_wait_that_fails_is_no_offence(client, cluster, key):
    assert client.check("strict", key)
    assert client.wait("strict", key, max_wait=0.0001).reason == "limited"
    assert cluster.status("strict", key)["offences"] == 0
    assert not client.check("strict", key)
    assert client.check("strict", key).reason == "locked"


def test_charge_goes_past_the_quota(client, cluster, key):
    client.charge("api", key, 25)
    assert cluster.used("api", key) == [25]


def test_pause(client, connect, cluster, key):
    client.pause("api", key, 600.5)
    assert 500 < client.check("api", key).retry_after <= 600.5
    connect(cluster.living[0].admin, token=None).unpause("api", key)
    assert client.check("api", key)


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        (lambda client: client.check("apy", "k"), 404, "unknown policy"),
        (lambda client: client.check("api", "k" * 2000), 400, "key"),
        (lambda client: client.check("api", "k", tier="tin"), 400, "tier"),
        (lambda client: client.settle("forged", 1), 400, "ticket"),
    ],
)
def test_a_mistake_raises_even_if_failures_allow(connect, call, status, cause):
    with pytest.raises(RequestError, match=cause) as raised:
        call(connect(on_failure="allow"))
    assert raised.value.status == status


def test_the_token(connect, key):
    assert connect(token=f"\ufeff{CHECK_TOKEN}\r\n").check("api", key)
    for token in (None, "another-token-for-checks"):
        with pytest.raises(RequestError, match="HTTP 401"):
            connect(token=token, on_failure="allow").check("api", key)


def test_a_bad_certificate_raises_even_if_failures_allow(connect, cluster, key):
    anonymous, stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    cluster.authority.configure_trust(anonymous)
    cluster.authority.configure_trust(stranger)
    trustme.CA().issue_cert("client").configure_cert(stranger)
    url = cluster.urls[0]
    for daemon, tls, cause in [
        (url, None, "CERTIFICATE_VERIFY_FAILED"),
        (url.replace("127.0.0.1", "localhost"), cluster.tls, "mismatch"),
        (url, anonymous, "CERTIFICATE_REQUIRED"),
        (url, stranger, "UNKNOWN_CA"),
        (url.replace("https", "http"), None, "use https://"),
        (cluster.living[0].admin.replace("http", "https"), cluster.tls, "TLS with"),
    ]:
        client = connect(daemon, tls=tls, on_failure="allow")
        for call in (client.check, client.charge):
            with pytest.raises(RequestError, match=cause):
                call("api", key, 1)
    assert cluster.used("api", key) == [0]


def test_one_daemons_bad_certificate_is_passed_over(connect, cluster, key):
    assert connect([cluster.urls[0].replace("127.0.0.1", "localhost"), *cluster.urls]).check("api", key)


def test_ssl_cert_file_names_the_authority(connect, open_cluster, key, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(open_cluster.authority_file))
    assert connect(open_cluster.urls, tls=None).check("api", key).remaining == 9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"daemons": []}, "at least one"),
        ({"daemons": "127.0.0.1:8080"}, "not an address"),
        ({"daemons": "http://127.0.0.1:1,http://127.0.0.1:2"}, "not an address"),
        ({"daemons": 8080}, "not an address"),
        ({"daemons": "http://user:password@127.0.0.1:1"}, "not an address"),
        ({"tls": False}, "SSLContext"),
        ({"token": ""}, "token"),
        ({"on_failure": "open"}, "on_failure"),
        ({"timeout": 0}, "timeout"),
        ({"attempt_timeout": math.nan}, "attempt_timeout"),
        ({"token": "two\nlines"}, "token"),
    ],
)
def test_bad_arguments(connect, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        connect(**arguments)


def test_both_clients_take_the_same_arguments():
    for name, method in vars(Client).items():
        if name == "__init__" or not (name.startswith("_") or name == "close"):
            assert inspect.signature(method).parameters == inspect.signature(getattr(AsyncClient, name)).parameters
