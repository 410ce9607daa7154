"""Runs the plain client's calls, on the caller's own thread."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, cast

import urllib3
from urllib3.connection import HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError

from ._calls import Call, Renew, log
from ._errors import RingfenceError
from ._failover import MOST_CONNECTIONS, Daemons
from ._model import Reservation
from ._settings import Settings
from ._steps import Attempt, Failure, Flow, Reply, Response, T


class _Connection(HTTPSConnection):
    def send(self, data: Any) -> None:  # noqa: ANN401
        # In TLS 1.3 a daemon refuses our certificate after the handshake, and hangs up. Reading on gives the cause.
        with suppress(ssl.SSLEOFError):
            super().send(data)


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Connection


class Blocking:
    def __init__(self, settings: Settings) -> None:
        self._daemons = Daemons(settings, threading.Event)
        self._pools = urllib3.PoolManager(len(settings.urls), maxsize=MOST_CONNECTIONS, ssl_context=settings.tls())
        self._pools.pool_classes_by_scheme = {"http": urllib3.HTTPConnectionPool, "https": _Pool}
        self._cleaners: dict[Call[object], threading.Thread] = {}

    def run(self, call: Call[T]) -> T:
        try:
            return self._follow(call.run(self._daemons))
        except RingfenceError:
            raise
        except BaseException:
            # Ctrl-C, a gevent.Timeout or a signal's exception must not wait for the daemons.
            cleaner = threading.Thread(target=self._clean_up, args=(call,), name="ringfence", daemon=False)
            self._cleaners[call] = cleaner
            cleaner.start()
            raise

    @contextmanager
    def renewing(self, reservation: Reservation, timeout: float) -> Iterator[None]:
        ended = threading.Event()
        flow = Renew(reservation, timeout, ended).run(self._daemons)
        try:
            try:
                threading.Thread(target=self._follow, args=(flow,), name="ringfence", daemon=True).start()
            except RuntimeError as error:  # as while the interpreter exits
                log.warning("a reservation's slots will not be renewed: %s", error)
            yield
        finally:
            ended.set()

    def close(self) -> None:
        for cleaner in self._cleaners.copy().values():
            if cleaner.is_alive():
                cleaner.join()
        self._pools.clear()

    def _clean_up(self, call: Call[object]) -> None:
        try:
            self._follow(call.clean_up(self._daemons))
        finally:
            del self._cleaners[call]

    def _follow(self, flow: Flow[T]) -> T:
        reply: Reply = None
        with closing(flow):
            while True:
                try:
                    step = flow.send(reply)
                except StopIteration as end:
                    return cast(T, end.value)
                if isinstance(step, Attempt):
                    reply = self._send(step)
                else:
                    cast(threading.Event, step.event).wait(step.seconds)

    def _send(self, attempt: Attempt) -> Reply:
        try:
            response = self._pools.urlopen(
                attempt.method,
                attempt.daemon + attempt.path,
                body=attempt.body,
                # http.client writes headers as Latin-1, and an id is UTF-8.
                headers={name: value.encode().decode("latin-1") for name, value in attempt.headers.items()},
                timeout=urllib3.Timeout(total=attempt.timeout, connect=attempt.connect_timeout),
                retries=False,
                redirect=False,
            )
        except HTTPError as error:
            if isinstance(error, ReadTimeoutError):
                # If a firewall has forgotten the idle connections, each would take a timeout to find out.
                self._pools.clear()
            return Failure(error, connected=not isinstance(error, ConnectTimeoutError))
        return Response(response.status, response.data)
