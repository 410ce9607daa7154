"""A client for the daemons of the Ringfence rate limiter, for plain and async code."""

from ._async_client import AsyncClient
from ._client import Client
from ._errors import Denied, InvalidArgument, RequestError, RingfenceError, Unavailable
from ._model import Check, Decision, Reservation

__all__ = [
    "AsyncClient",
    "Check",
    "Client",
    "Decision",
    "Denied",
    "InvalidArgument",
    "RequestError",
    "Reservation",
    "RingfenceError",
    "Unavailable",
]
