"""One client, with its default timeouts, among tasks, threads, event loops and processes."""

import asyncio
import ctypes
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daemons import CHECK_TOKEN, PATIENCE, until

from ringfence import AsyncClient, Client


@pytest.fixture
def defaults(cluster):
    return {"on_failure": "allow", "token": CHECK_TOKEN, "tls": cluster.tls}


def reasons(decisions):
    return Counter(decision.reason for decision in decisions)


async def gather(count, call):
    return await asyncio.gather(*(call() for _ in range(count)))


@pytest.mark.parametrize("max_wait", [0, 0.5])
def test_a_burst_of_tasks_gets_its_quota_and_no_more(cluster, defaults, key, max_wait):
    async def bursts():
        async with AsyncClient(cluster.urls, **defaults) as client:
            for own in (key, key + "2"):
                decisions = await gather(1000, lambda own=own: client.wait("hundred", own, max_wait=max_wait))
                assert reasons(decisions) == {"ok": 100, "limited": 900}

    asyncio.run(bursts())


def test_a_burst_of_threads_gets_its_quota_and_no_more(cluster, defaults, key):
    start = threading.Barrier(500)

    def check(_):
        start.wait(PATIENCE)
        return client.check("hundred", key)

    with Client(cluster.urls, **defaults) as client, ThreadPoolExecutor(500) as pool:
        assert reasons(pool.map(check, range(500))) == {"ok": 100, "limited": 400}


def test_a_backlog_longer_than_the_timeout_is_not_unreachable(connect, relay):
    def deny_slowly(path, body, forward):
        time.sleep(0.4)
        return 429, denial

    denial = b"""{"allowed": false, "reason": "limited", "degraded": false,
        "remaining": 0, "quota": 0, "retry_after_ms": 1, "reset_after_ms": 1}"""
    client = connect(relay(deny_slowly), on_failure="allow", timeout=2)
    with ThreadPoolExecutor(224) as pool:  # These are seven turns.
        assert reasons(pool.map(lambda _: client.check("none", "k"), range(224))) == {"limited": 224}


def test_a_backlog_behind_a_frozen_daemon_ends_with_one_timeout(frozen):
    async def burst():
        # Turn by turn, these would take over two minutes.
        async with asyncio.timeout(PATIENCE), AsyncClient(frozen, on_failure="deny", timeout=1) as client:
            return await gather(4000, lambda: client.check("api", "k"))

    assert reasons(asyncio.run(burst())) == {"unreachable": 4000}


def test_a_crowd_in_one_line_delays_no_other_call(cluster, defaults, key):
    async def crowd():
        async with AsyncClient(cluster.urls, **defaults) as client:
            assert await client.check("slots", key)
            # These are more than a daemon has room for.
            waiters = [asyncio.create_task(client.wait("slots", key, max_wait=60)) for _ in range(3000)]
            await asyncio.to_thread(until, "some are in line", lambda: cluster.status("slots", key)["waiting"])
            assert (await client.check("api", key)).reason == "ok"
            assert (await client.wait("slots", key + "2", max_wait=60)).reason == "ok"
            assert all([waiter.cancel() for waiter in waiters])

    asyncio.run(crowd())
    until("the line is empty", lambda: cluster.status("slots", key)["waiting"] == 0)


# A function of PyDLL keeps the GIL, as a long parse or a regular expression does.
@pytest.mark.parametrize("block", [time.sleep, ctypes.PyDLL(None).sleep], ids=["the loop", "every thread"])
def test_our_own_stall_is_not_unreachable(cluster, defaults, block):
    async def stall():
        async with AsyncClient(cluster.urls, **defaults, timeout=1.5) as client:
            checks = asyncio.gather(*(client.check("none", "k") for _ in range(100)))
            await asyncio.sleep(0)
            block(2)
            return await checks

    assert not any(asyncio.run(stall()))


def test_event_loops_share_a_client_in_turn_and_at_once(cluster, defaults, key):
    client = AsyncClient(cluster.urls, **defaults)

    async def burst(index):
        decisions = await gather(25, lambda: client.check("hundred", key))
        if index % 3 == 0:  # As a web application does that its tests start again and again.
            await client.aclose()
        return decisions

    with ThreadPoolExecutor(4) as pool:
        bursts = list(pool.map(lambda index: asyncio.run(burst(index)), range(12)))
    asyncio.run(client.aclose())
    assert sum(map(reasons, bursts), Counter()) == {"ok": 100, "limited": 200}


def test_a_client_that_is_dropped_leaves_no_thread(cluster, defaults, key):
    before = set(threading.enumerate())
    assert asyncio.run(AsyncClient(cluster.urls, **defaults).check("api", key))
    until("its thread has ended", lambda: set(threading.enumerate()) <= before)


def test_processes_share_a_client(environment, key):
    command = [sys.executable, Path(__file__).with_name("processes.py"), key]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert (ended.returncode, ended.stderr) == (0, "")
