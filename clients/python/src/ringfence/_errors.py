from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._model import Decision


class RingfenceError(Exception):
    """The base of this package's errors."""


class RequestError(RingfenceError):
    """The request itself is at fault, as with a wrong token, a bad certificate or an unknown policy."""

    def __init__(self, status: int | None, cause: str) -> None:
        super().__init__(status, cause)
        self.status = status
        """The daemon's HTTP status, or None if the request did not get that far."""
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause} (HTTP {self.status})" if self.status else self.cause


class InvalidArgument(RequestError, ValueError):
    """A value makes no sense, and nothing was sent."""

    def __init__(self, cause: str) -> None:
        super().__init__(None, cause)
        self.args = (cause,)


class Unavailable(RingfenceError):
    """No daemon took the call in time."""

    def __init__(self, cause: str, in_doubt: bool = True) -> None:
        super().__init__(cause)
        self.in_doubt = in_doubt
        """Whether the call may have taken effect all the same."""


class Denied(RingfenceError):
    """A reservation was not admitted."""

    def __init__(self, decision: "Decision") -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        by = f" by {self.decision.policy}" if self.decision.policy else ""
        return f"denied{by}: {self.decision.reason}"
