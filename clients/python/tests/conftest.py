import os
import socket
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from daemons import CHECK_TOKEN, PATIENCE, Cluster, Relay

from ringfence import AsyncClient, Client

# The windows start at a key's first charge, so none turns during a test.
POLICIES = """
policies:
  api:
    limits: [10/1h]
    tiers: {gold: {limits: [100/1h]}}
  slots: {limits: [1 concurrent ttl 1h], weights: {urgent: 2}}
  job: {limits: [1000/1h, 500 concurrent ttl 1h]}
  short: {limits: [1 concurrent ttl 3s]}
  model: {limits: [10000/1h per call, 1000000/1h]}
  hundred: {limits: [100/1h]}
  none: {limits: [0/1h]}
  sold: {limits: [10/year], durable: true}
  metered: {limits: [10/year overage unlimited], durable: true}
  brief: {limits: [1/s calendar overage unlimited], durable: true}
  strict: {limits: [1/1h], penalty: {lock: 1h}}
"""


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[3]


@pytest.fixture(scope="session")
def binary(repository, tmp_path_factory):
    if built := os.environ.get("RINGFENCE_TEST_BINARY"):
        return built
    path = tmp_path_factory.mktemp("bin") / "ringfence"
    subprocess.run(["go", "build", "-o", path, "./cmd/node"], cwd=repository, check=True)
    return path


@pytest.fixture(scope="session")
def cluster(binary, tmp_path_factory):
    """One daemon, which no test may stop. Each test has keys of its own."""
    with Cluster(binary, tmp_path_factory.mktemp("cluster"), POLICIES) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture(scope="session")
def open_cluster(binary, tmp_path_factory):
    """Another, which asks for no client certificate."""
    with Cluster(binary, tmp_path_factory.mktemp("open"), POLICIES, client_certificates=False) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def environment(open_cluster):
    """What a program in another process needs to reach that daemon."""
    return {"SSL_CERT_FILE": str(open_cluster.authority_file), "DAEMON": open_cluster.urls[0], "TOKEN": CHECK_TOKEN}


@pytest.fixture
def key():
    return uuid.uuid4().hex


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def relay(cluster, cleanup):
    return lambda handle: cleanup.enter_context(Relay(cluster, handle)).url


@pytest.fixture
def dead(cleanup):
    """A port that refuses connections."""
    port = cleanup.enter_context(socket.socket())
    port.bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{port.getsockname()[1]}"


@pytest.fixture
def frozen(cleanup):
    """A port that takes connections and never answers, as a stopped process does."""
    return f"http://127.0.0.1:{cleanup.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"


class Blocking:
    """An AsyncClient on an event loop of its own, so that one test serves both clients."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def __getattr__(self, name):
        return lambda *args, **kwargs: self._portal.call(lambda: getattr(self._client, name)(*args, **kwargs))

    def periods(self, *args, **kwargs):
        periods = self._client.periods(*args, **kwargs)
        while period := self._portal.call(lambda: anext(periods, None)):
            yield period

    def reserve(self, *args, **kwargs):
        return self._portal.wrap_async_context_manager(self._client.reserve(*args, **kwargs))


@pytest.fixture
def options(cluster):
    return {
        "on_failure": "deny",
        "token": CHECK_TOKEN,
        "tls": cluster.tls,
        "timeout": PATIENCE,
        "attempt_timeout": PATIENCE,
    }


@pytest.fixture(params=["plain", "async"])
def connect(request, cluster, options, cleanup, monkeypatch):
    """Make a client of either kind, which starts with the first of its daemons."""
    monkeypatch.setattr("random.randrange", lambda count: 0)

    def connect(daemons=None, **changes):
        daemons = cluster.urls if daemons is None else daemons
        if request.param == "plain":
            return cleanup.enter_context(Client(daemons, **options | changes))
        portal = cleanup.enter_context(start_blocking_portal())
        client = portal.wrap_async_context_manager(AsyncClient(daemons, **options | changes))
        return Blocking(portal, cleanup.enter_context(client))

    return connect


@pytest.fixture
def client(connect):
    return connect()
