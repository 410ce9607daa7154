"""Wherever a call is cancelled, nothing stays held, and no cost that was spent is lost."""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import sys
import threading

import pytest
from daemons import PATIENCE, until

from ringfence import AsyncClient, Check, Client


class Trap:
    """A relay's handler that holds the first request for a path, on its way there or on its way back."""

    def __init__(self, path, way, on_catch=lambda: None):
        self._path, self._way, self._on_catch = path, way, on_catch
        self.caught, self.opened = threading.Event(), threading.Event()

    def __call__(self, path, body, forward):
        if path != self._path or self.caught.is_set():
            return forward(body)
        answer = forward(body) if self._way == "back" else None
        self.caught.set()
        self._on_catch()
        self.opened.wait(PATIENCE)
        return answer or forward(body)


async def reserve_and_settle(client, key):
    async with client.reserve(Check("job", key, 400)) as reservation:
        reservation.settle(150)


async def reserve_two(client, key):
    async with client.reserve(Check("api", key), Check("job", key, 400)):
        pytest.fail("the block ran")


@pytest.mark.parametrize("way", ["there", "back"])
@pytest.mark.parametrize(
    ("call", "path", "used"),
    [
        (reserve_and_settle, "/v1/check", 0),
        (reserve_and_settle, "/v1/settle", 150),
        (reserve_and_settle, "/v1/release", 150),
        (reserve_two, "/v1/check", 0),
        (lambda client, key: client.check("job", key, 400), "/v1/check", 0),
        (lambda client, key: client.charge("job", key, 150), "/v1/charge", 150),
    ],
)
def test_a_timeout_at_each_request(cluster, options, relay, key, call, path, way, used):
    trap = Trap(path, way)
    client = AsyncClient(relay(trap), **options)

    async def time_out():
        async with asyncio.timeout(None) as timeout, asyncio.TaskGroup() as group:
            group.create_task(call(client, key))
            await asyncio.to_thread(trap.caught.wait, PATIENCE)
            timeout.reschedule(0)

    # The caller does not wait for the daemon, and its loop is gone before the answer comes.
    with pytest.raises(TimeoutError):
        asyncio.run(time_out())
    trap.opened.set()
    asyncio.run(client.aclose())
    assert (cluster.used("job", key), cluster.used("api", key)) == ([used, 0], [0])


@pytest.mark.parametrize(
    "call", [lambda client, key: client.check("api", key), lambda client, key: client.wait("api", key, max_wait=5)]
)
def test_an_admission_that_has_come_but_is_not_yet_read(cluster, options, key, call):
    async def cancel_late():
        async with AsyncClient(cluster.urls, **options) as client:
            task = asyncio.create_task(call(client, key))
            await asyncio.sleep(0)
            until("it is charged", lambda: cluster.used("api", key) == [1])  # This blocks the loop.
            task.cancel()

    asyncio.run(cancel_late())
    assert cluster.used("api", key) == [0]


def test_a_cancelled_repeat_does_not_refund_the_first(cluster, options, key):
    async def repeat():
        async with AsyncClient(cluster.urls, **options) as client:
            assert await client.check("api", key, idempotency_key="order")
            task = asyncio.create_task(client.check("api", key, idempotency_key="order", ticket=True))
            await asyncio.sleep(0)
            task.cancel()

    asyncio.run(repeat())
    assert cluster.used("api", key) == [1]


def test_a_storm_of_cancellations_keeps_exact_books(cluster, options, key):
    seed = int(os.environ.get("RINGFENCE_TEST_SEED", random.getrandbits(32)))
    print(f"RINGFENCE_TEST_SEED={seed}")
    chance, spent = random.Random(seed), []

    async def work(client):
        async with client.reserve(Check("job", key, 2), max_wait=chance.choice([0, 30])) as reservation:
            reservation.settle(1)
            spent.append(1)
            await asyncio.sleep(0)

    async def storm():
        async with AsyncClient(cluster.urls, **options) as client:
            tasks = [asyncio.create_task(work(client)) for _ in range(200)]
            for task in itertools.chain.from_iterable(chance.sample(tasks, 200) for _ in range(2)):
                await asyncio.sleep(chance.choice([0, 0.001]))
                task.cancel()
            for end in await asyncio.gather(*tasks, return_exceptions=True):
                assert isinstance(end, asyncio.CancelledError | None)

    asyncio.run(storm())
    until("all is given back", lambda: cluster.used("job", key) == [len(spent), 0])


@pytest.mark.parametrize(("path", "used"), [("/v1/check", 0), ("/v1/settle", 150), ("/v1/release", 150)])
def test_ctrl_c_at_each_request_of_the_plain_client(cluster, options, relay, key, cleanup, path, used):
    cleanup.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.default_int_handler))
    trap = Trap(path, "back", lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1))
    with (
        pytest.raises(KeyboardInterrupt),
        Client(relay(trap), **options) as client,
        client.reserve(Check("job", key, 400)) as reservation,
    ):
        reservation.settle(150)
    trap.opened.set()
    assert cluster.used("job", key) == [used, 0]


EXIT_WITHOUT_CLOSING = """
import asyncio, os, sys
from ringfence import AsyncClient, Check

async def main():
    client = AsyncClient(os.environ["DAEMON"], on_failure="deny", token=os.environ["TOKEN"], timeout=60)
    async with asyncio.timeout(None) as timeout, client.reserve(Check("job", sys.argv[1], 400)) as reservation:
        reservation.settle(150)
        timeout.reschedule(0)

try:
    asyncio.run(main())
except TimeoutError:
    print("cancelled")
"""


def test_a_program_that_exits_finishes_its_cancelled_calls(open_cluster, environment, key):
    command = [sys.executable, "-Werror", "-c", EXIT_WITHOUT_CLOSING, key]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "cancelled\n", "")
    assert open_cluster.used("job", key) == [150, 0]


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
