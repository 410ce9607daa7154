"""A web application for real servers. A path is /POLICY/KEY, and the answer is the reason and the worker's id."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from ringfence import AsyncClient, Check, Client, Denied

plain = Client(os.environ["DAEMON"], on_failure="allow", token=os.environ["TOKEN"])
concurrent = AsyncClient(os.environ["DAEMON"], on_failure="allow", token=os.environ["TOKEN"])

# A check at start-up leaves connections for the workers to inherit.
assert not plain.check("none", "start")
if "WARM_ASYNC" in os.environ:
    with ThreadPoolExecutor() as pool:  # uvicorn imports this on a running loop.
        assert not pool.submit(asyncio.run, concurrent.check("none", "start")).result()


def wsgi(environ, start_response):
    try:
        with plain.reserve(Check(*environ["PATH_INFO"].split("/")[1:])) as reservation:
            decision = reservation.decision
    except Denied as denied:
        decision = denied.decision
    start_response("200 OK", [])
    return [f"{decision.reason} {os.getpid()}".encode()]


async def asgi(scope, receive, send):
    if scope["type"] != "http":
        return
    try:
        async with concurrent.reserve(Check(*scope["path"].split("/")[1:])) as reservation:
            decision = reservation.decision
    except Denied as denied:
        decision = denied.decision
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": f"{decision.reason} {os.getpid()}".encode()})
