from ._model import Decision


class RingfenceError(Exception):
    """The base of this package's errors."""


class RequestError(RingfenceError):
    """A daemon refused the request itself, as for a wrong token or an unknown policy."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(status, cause)
        self.status = status
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause} (HTTP {self.status})"


class Unavailable(RingfenceError):
    """No daemon answered in time. The call may or may not have taken effect."""


class Denied(RingfenceError):
    """A reservation was not admitted."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        by = f" by {self.decision.policy}" if self.decision.policy else ""
        return f"denied{by}: {self.decision.reason}"
