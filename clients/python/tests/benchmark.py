"""Compares 1,000 tasks of the async client with threads of the plain one. Its argument is the daemon's binary."""

import asyncio
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from daemons import CHECK_TOKEN, Cluster

from ringfence import AsyncClient, Client

ROUNDS, CHECKS, TASKS, THREADS = 7, 3000, 1000, (1, 4, 50)


def with_threads(client, count):
    def work(index):
        assert all(client.check("api", index) for _ in range(CHECKS // count))

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


async def with_tasks(client):
    async def work(index):
        assert all([await client.check("api", index) for _ in range(CHECKS // TASKS)])

    await asyncio.gather(*map(work, range(TASKS)))


def rate(run, *arguments):
    start = time.perf_counter()
    run(*arguments)
    return CHECKS / (time.perf_counter() - start)


def main(binary):
    policies = "policies: {api: {limits: [1000000000/h]}}"
    with tempfile.TemporaryDirectory() as directory, Cluster(binary, Path(directory), policies) as cluster:
        url, options = cluster.start().url, {"on_failure": "deny", "token": CHECK_TOKEN, "tls": cluster.tls}
        plain, concurrent, ratios = Client(url, **options), AsyncClient(url, **options), {n: [] for n in THREADS}
        for _ in range(ROUNDS):
            for count in THREADS:
                threads, tasks = rate(with_threads, plain, count), rate(asyncio.run, with_tasks(concurrent))
                ratios[count].append(tasks / threads)
                print(f"checks a second: {tasks:.0f} from {TASKS} tasks, {threads:.0f} from {count} threads")
    for count, each in ratios.items():
        print(f"tasks over {count} threads: {statistics.median(each):.2f}, from {min(each):.2f} to {max(each):.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
