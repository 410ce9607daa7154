"""A client for the daemons of the Ringfence rate limiter, for plain and async code."""

from ._async_client import AsyncClient
from ._client import Client
from ._errors import Denied, InvalidArgument, RequestError, RingfenceError, Unavailable
from ._model import Check, Credit, Decision, Period, Reservation

__all__ = [
    "AsyncClient",
    "Check",
    "Client",
    "Credit",
    "Decision",
    "Denied",
    "InvalidArgument",
    "Period",
    "RequestError",
    "Reservation",
    "RingfenceError",
    "Unavailable",
]
