"""Runs the async client's calls, on a thread with an event loop of its own.

So one pool serves any number of the callers' loops, a caller's loop that is blocked makes no answer late, and neither
cancelling a task nor ending its loop can stop a call half way.
"""

import asyncio
import atexit
import concurrent.futures
import math
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, cast

import aiohttp

from ._calls import Call, Renew
from ._failover import Daemons
from ._model import Reservation
from ._settings import Settings
from ._steps import Attempt, Failure, Flow, Reply, Response, T, Wait


@dataclass(eq=False, slots=True)
class _Job(Generic[T]):
    call: Call[T]
    answer: asyncio.Future[T]
    result: T | None = None
    error: Exception | None = None
    # Whichever of these is set second, under the lock, begins the cleaning up.
    has_run: bool = False
    abandoned: bool = False
    interrupt: Callable[[], object] | None = None
    """Ends the current step, if that is one which may be cut short."""


class Background:
    """Starts a worker at the first call, and again at the first after a close."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.RLock()
        self._worker: _Worker | None = None

    async def run(self, call: Call[T]) -> T:
        job: _Job[T] = _Job(call, asyncio.get_running_loop().create_future())
        with self._lock:
            worker = self._running()
            worker.begin(job)
        try:
            return await job.answer
        except (asyncio.CancelledError, GeneratorExit):
            if worker.process == os.getpid():
                with self._lock:
                    if job.has_run and not job.abandoned:
                        job.abandoned = True
                        self._running().begin(job)
                    else:
                        worker.abandon(job)
            raise

    @contextmanager
    def renewing(self, reservation: Reservation, timeout: float) -> Iterator[None]:
        job: _Job[None] = _Job(Renew(reservation, timeout, _Event()), asyncio.get_running_loop().create_future())
        with self._lock:
            worker = self._running()
            worker.begin(job)
        try:
            yield
        finally:
            if worker.process == os.getpid():
                worker.abandon(job)

    def stop(self) -> None:
        """Let the worker end once it has no job left."""
        if worker := self._worker:
            worker.stop()

    async def close(self) -> None:
        # A task that was cancelled just now may only learn of it while we wait, and start a worker to clean up.
        for _ in range(2):
            if worker := self._worker:
                worker.stop()
                await asyncio.shield(asyncio.wrap_future(worker.ended))

    def _running(self) -> "_Worker":
        if self._worker is None or self._worker.stopping:
            self._worker = _Worker(self._settings, self._lock)
            weakref.finalize(self, self._worker.stop).atexit = False
        return self._worker


class _Worker:
    """The thread. It ends once it is stopped and has no job left."""

    def __init__(self, settings: Settings, lock: threading.RLock) -> None:
        if sys.is_finalizing():  # A thread would never start.
            raise RuntimeError("the interpreter is shutting down")
        self.process, self.stopping = os.getpid(), False
        self.ended = concurrent.futures.Future[None]()
        self._lock, self._daemons = lock, Daemons(settings, _Event)
        self._tasks: dict[asyncio.Task[None], _Job[object]] = {}
        # Jobs cross between threads in batches, since each wake-up passes the GIL there and back.
        self._arrivals: list[_Job[object]] = []
        self._finished: dict[asyncio.AbstractEventLoop, list[_Job[object]]] = {}
        self._stopped, started = asyncio.Event(), concurrent.futures.Future[asyncio.AbstractEventLoop]()
        threading.Thread(target=self._main, args=(started,), name="ringfence", daemon=True).start()
        self._loop = started.result()

    def begin(self, job: _Job[T]) -> None:
        """The caller holds the lock."""
        self._arrivals.append(cast(_Job[object], job))
        if len(self._arrivals) == 1:
            self._loop.call_soon_threadsafe(self._take_arrivals)

    def abandon(self, job: _Job[T]) -> None:
        with self._lock:
            if not (job.abandoned or job.has_run):
                job.abandoned = True
                self._loop.call_soon_threadsafe(lambda: job.interrupt and job.interrupt())

    def stop(self) -> None:
        if self.process == os.getpid():
            with self._lock:
                if not self.stopping:
                    self.stopping = True
                    self._loop.call_soon_threadsafe(self._stopped.set)

    def _at_exit(self) -> None:
        if self.process == os.getpid():
            for job in self._tasks.copy().values():
                self.abandon(job)
            self.stop()
            self.ended.result()

    def _main(self, started: concurrent.futures.Future[asyncio.AbstractEventLoop]) -> None:
        atexit.register(self._at_exit)
        try:
            # The program's own kind of loop, such as uvloop, need not close sockets by way of _Socket.
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.run(self._serve(started))
        except Exception as error:
            started.set_exception(error)
        finally:
            atexit.unregister(self._at_exit)
            self.ended.set_result(None)

    async def _serve(self, started: concurrent.futures.Future[asyncio.AbstractEventLoop]) -> None:
        # Loading the authorities is slow, and the caller's loop need not wait for it. Jobs begin at the next await.
        started.set_result(asyncio.get_running_loop())
        connector = aiohttp.TCPConnector(
            limit=0, ssl=self._daemons.settings.tls() or True, socket_factory=lambda address: _Socket(*address[:3])
        )
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as self._session:
            await self._stopped.wait()
            while self._tasks:
                await asyncio.wait(self._tasks)

    def _take_arrivals(self) -> None:
        with self._lock:
            jobs, self._arrivals = self._arrivals, []
        for job in jobs:
            self._spawn(job)

    def _spawn(self, job: _Job[object]) -> None:
        task = asyncio.create_task(self._work(job))
        self._tasks[task] = job
        task.add_done_callback(self._tasks.pop)

    async def _work(self, job: _Job[object]) -> None:
        if not job.abandoned:
            try:
                job.result = await self._follow(job.call.run(self._daemons), job)
            except asyncio.CancelledError:
                cast(asyncio.Task[None], asyncio.current_task()).uncancel()
            except Exception as error:
                job.error = error
        with self._lock:
            job.has_run, abandoned = True, job.abandoned
        if abandoned:
            await self._follow(job.call.clean_up(self._daemons), None)
            return
        if not self._finished:
            self._loop.call_soon(self._send_results)
        self._finished.setdefault(job.answer.get_loop(), []).append(job)

    def _send_results(self) -> None:
        finished, self._finished = self._finished, {}
        for loop, jobs in finished.items():
            try:
                loop.call_soon_threadsafe(_deliver, jobs)
            except RuntimeError:  # The callers' loop is closed.
                for job in jobs:
                    job.abandoned = True
                    self._spawn(job)

    async def _follow(self, flow: Flow[T], job: _Job[object] | None) -> T:
        reply: Reply = None
        with closing(flow):
            while True:
                try:
                    step = flow.send(reply)
                except StopIteration as end:
                    return cast(T, end.value)
                if job and job.abandoned:
                    raise asyncio.CancelledError
                # A short attempt is heard out. Cut off, it could reach the daemon after what is sent to undo it.
                if job and (isinstance(step, Wait) or step.in_line):
                    job.interrupt = cast(asyncio.Task[None], asyncio.current_task()).cancel
                try:
                    reply = await (
                        self._send(step) if isinstance(step, Attempt) else cast(_Event, step.event).wait(step.seconds)
                    )
                finally:
                    if job:
                        job.interrupt = None

    async def _send(self, attempt: Attempt) -> Reply:
        timeout = aiohttp.ClientTimeout(attempt.timeout, connect=attempt.connect_timeout, ceil_threshold=math.inf)
        url, headers = attempt.daemon + attempt.path, attempt.headers
        try:
            async with self._session.request(
                attempt.method, url, data=attempt.body, headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                return Response(response.status, await response.read())
        except (aiohttp.ClientError, OSError) as error:
            unconnected = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            return Failure(error, connected=not unconnected)


def _deliver(jobs: list[_Job[object]]) -> None:
    for job in jobs:
        if job.answer.cancelled():
            continue
        if job.error:
            job.answer.set_exception(job.error)
        else:
            job.answer.set_result(job.result)


class _Event:
    """An asyncio.Event for one waiter, with a timeout that costs far less than asyncio.timeout."""

    __slots__ = ("_set", "_woken")

    def __init__(self) -> None:
        self._set = False
        self._woken: asyncio.Future[None] | None = None

    def is_set(self) -> bool:
        return self._set

    def set(self) -> None:
        self._set = True
        self._wake()

    async def wait(self, seconds: float) -> Reply:
        loop = asyncio.get_running_loop()
        self._woken, timer = loop.create_future(), loop.call_later(seconds, self._wake)
        try:
            await self._woken
        finally:
            timer.cancel()
        return None

    def _wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)


class _Socket(socket.socket):
    """Hangs up when it is closed, even if a forked child has a copy. That is how a cancelled waiter leaves its line."""

    def __init__(self, family: int, kind: int, protocol: int) -> None:
        super().__init__(family, kind, protocol)
        self._process = os.getpid()

    def close(self) -> None:
        if self._process == os.getpid():
            with suppress(OSError):
                self.shutdown(socket.SHUT_RDWR)
        super().close()
