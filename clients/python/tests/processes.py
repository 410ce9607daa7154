"""A program that shares its clients with other processes. Its children end as programs do, with their finalizers."""

import asyncio
import ctypes
import multiprocessing
import os
import sys
import time
import warnings

from ringfence import AsyncClient, Check, Client

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)


def ask(plain, concurrent, policy):
    """Ask of a key of our own, so that another process's answer would show."""
    key, expected = f"{sys.argv[1]} {os.getpid()} {time.monotonic()}", policy == "hundred"
    for count in range(20):
        for decision in plain.check(policy, key), asyncio.run(concurrent.check(policy, key + " async")):
            assert (decision.allowed, decision.degraded) == (expected, False), decision
            assert decision.remaining == (99 - count if expected else 0), decision


def fork(how, work):
    if child := how():
        return child
    work()
    sys.exit()


def join(child):
    assert os.waitpid(child, 0)[1] == 0


def fork_from_c():
    """Run no hook before the fork, as some servers do."""
    if (child := ctypes.PyDLL(None).fork()) == 0:
        ctypes.pythonapi.PyOS_AfterFork_Child()
    return child


async def cancel_a_waiter_whose_socket_a_child_has(plain, concurrent, key):
    held = plain.check("slots", key)
    waiter = asyncio.create_task(concurrent.wait("slots", key, max_wait=60))
    await asyncio.sleep(0.2)
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,), daemon=True)
    child.start()
    waiter.cancel()
    await asyncio.wait([waiter])
    await concurrent.aclose()
    plain.release(held.ticket)
    assert plain.wait("slots", key, max_wait=5)


if __name__ == "__main__":
    options = {"on_failure": "allow", "token": os.environ["TOKEN"]}
    clients = plain, concurrent = Client(os.environ["DAEMON"], **options), AsyncClient(os.environ["DAEMON"], **options)
    ask(*clients, "hundred")

    children = [
        fork(how, lambda policy=policy: ask(*clients, policy))
        for how in (os.fork, fork_from_c)
        for policy in ("hundred", "none")
    ]
    children.append(fork(os.fork, lambda: (plain.close(), asyncio.run(concurrent.aclose()))))
    ask(*clients, "none")
    for child in children:
        join(child)
    ask(*clients, "hundred")

    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.starmap(ask, [(*clients, "hundred"), (*clients, "none")])

    with plain.reserve(Check("slots", sys.argv[1])):
        join(fork(os.fork, lambda: None))
        assert not plain.check("slots", sys.argv[1]), "a child's exit has freed its parent's slot"

    asyncio.run(cancel_a_waiter_whose_socket_a_child_has(*clients, sys.argv[1] + " line"))
