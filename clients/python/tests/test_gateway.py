"""A gateway that sells tokens keeps exact books while one daemon is killed and another replaced."""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

from daemons import CHECK_TOKEN, PATIENCE, Cluster, until

from ringfence import Check, Client, Denied

TENANT_QUOTA, KEY_QUOTA, TRIAL_QUOTA, CAP = 20_000_000, 10_000_000, 6_000, 4
KEYS = ["trial", "a", "b", "c", "d"]
WORKERS = 8
# Small requests cannot spend the tenant's quota, however long the faults take. Large ones soon do.
SMALL, LARGE = 100, 200_000

MONTH = f"month from {date.today() - timedelta(days=2)}"
POLICIES = f"""
policies:
  tenant: {{limits: [{TENANT_QUOTA}/{MONTH}], durable: true, fallback: deny}}
  key:
    limits: [{KEY_QUOTA}/{MONTH}]
    durable: true
    fallback: deny
    tiers: {{trial: {{limits: [{TRIAL_QUOTA}/{MONTH}]}}}}
    keys: {{trial: trial}}
  running: {{limits: [{CAP} concurrent ttl 10m], durable: true, fallback: deny}}
"""


class Gateway:
    def __init__(self):
        self.estimate, self.stopped = SMALL, False
        self.tally, self.denials = Counter(), Counter()
        self.served = self.running = self.most_running = 0
        self._lock = threading.Lock()

    def work(self, client, chance):
        """Serve requests until the tenant's quota is spent."""
        while not self.stopped:
            key, estimate = chance.choice(KEYS), self.estimate
            checks = Check("tenant", "acme", estimate), Check("key", key, estimate), Check("running", "acme")
            try:
                with client.reserve(*checks) as reservation:
                    tokens = self._generate(key, chance.randint(0, estimate + SMALL))
                    reservation.settle(tokens, tokens, 1)
                assert reservation.recorded
            except Denied as denied:
                cause = denied.decision.policy, denied.decision.reason
                with self._lock:
                    self.denials[cause] += 1
                if cause == ("tenant", "limited"):
                    return
                time.sleep(0.01)

    def _generate(self, key, tokens):
        with self._lock:
            self.running += 1
            self.most_running = max(self.most_running, self.running)
        time.sleep(0.02)  # The model is at work.
        with self._lock:
            self.running -= 1
            self.served += 1
            self.tally[key] += tokens
        return tokens


def test_recorded_usage_equals_the_gateways_tally(binary, tmp_path, cleanup):
    seed = int(os.environ.get("RINGFENCE_TEST_SEED", random.getrandbits(32)))
    print(f"RINGFENCE_TEST_SEED={seed}; the daemons' logs are in {tmp_path}")
    random.seed(seed)
    cluster = cleanup.enter_context(Cluster(binary, tmp_path, POLICIES))
    killed, replaced = random.sample([cluster.start() for _ in range(3)], 2)
    # Each worker has a client of its own, so that every daemon gets requests.
    options = {"on_failure": "deny", "token": CHECK_TOKEN, "tls": cluster.tls, "timeout": PATIENCE}
    clients = [cleanup.enter_context(Client(cluster.urls, **options)) for _ in range(WORKERS)]
    gateway, pool = Gateway(), cleanup.enter_context(ThreadPoolExecutor(WORKERS))
    cleanup.callback(setattr, gateway, "stopped", True)
    workers = [pool.submit(gateway.work, client, random.Random(random.random())) for client in clients]

    def serve(count):
        goal = gateway.served + count
        until(f"{count} more are served", lambda: gateway.served >= goal or any(w.done() for w in workers))
        assert [worker.result() for worker in workers if worker.done()] == []

    serve(100)
    killed.stop(signal.SIGKILL)
    serve(100)
    assert replaced.stop(signal.SIGTERM) == 0
    cluster.start(http=replaced.url.removeprefix("https://"))
    serve(200)
    until("the trial key is refused", lambda: gateway.denials["key", "limited"])
    gateway.estimate = LARGE
    for worker in workers:
        worker.result(PATIENCE)

    print(f"{gateway.served} served, and these denied: {dict(gateway.denials)}")
    total = gateway.tally.total()
    recorded = {key: cluster.used("key", key)[0] for key in KEYS} | {"tenant": cluster.used("tenant", "acme")[0]}
    assert recorded == dict(gateway.tally) | {"tenant": total}
    assert cluster.used("running", "acme") == [0]

    assert gateway.most_running <= CAP
    assert gateway.denials["running", "limited"] > 0
    # Only the overruns of requests under way can pass a quota, and only their estimates can fall short of it.
    assert TENANT_QUOTA - WORKERS * LARGE <= total <= TENANT_QUOTA + WORKERS * SMALL
    assert TRIAL_QUOTA - WORKERS * SMALL <= gateway.tally["trial"] <= TRIAL_QUOTA + WORKERS * SMALL
