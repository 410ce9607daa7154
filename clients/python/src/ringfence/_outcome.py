import json
import re
import ssl
from dataclasses import dataclass, field
from typing import cast

from ._errors import RequestError, Unavailable
from ._messages import DecisionBody, Message, decision_of
from ._model import Decision
from ._steps import Failure, Response

_FULL = 507
_BAD_TLS = re.compile("CERTIFICATE|UNKNOWN_CA|DECRYPT_ERROR|HANDSHAKE_FAILURE|VERSION|RECORD_LAYER")


@dataclass(slots=True)
class Outcome:
    """What has come of the attempts at one message so far."""

    answered: bool = False
    decision: Decision | None = None
    """The last one heard. Without an answer, it is that of a policy's `fallback: deny`."""
    body: dict[str, object] = field(default_factory=dict)
    """Of the answer."""
    under_way: bool = False
    """Whether an attempt has yet to end, or was cut off by the caller."""
    disturbed: bool = False
    """Whether an attempt failed after it may have reached a daemon."""
    in_doubt: bool = False
    """Whether such an attempt may have taken effect."""
    final: bool = False
    """Whether every daemon would say the same."""
    bad_tls: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def error(self) -> Unavailable:
        causes = "; ".join(f"{url}: {cause}" for url, cause in self.failures.items())
        return Unavailable(f"no daemon answered: {causes or 'earlier calls still wait for one'}", self.in_doubt)

    def note(self, url: str, message: Message, reply: Response | Failure) -> None:
        self.under_way = False
        if isinstance(reply, Response):
            self._note_response(url, message, reply)
        elif cause := _tls_refusal(reply.error):
            self.bad_tls[url] = f"TLS with {url} failed: {cause}"
        else:
            self.disturbed |= reply.connected
            self.in_doubt |= reply.connected
            self.failures[url] = str(reply.error) or type(reply.error).__name__

    def _note_response(self, url: str, message: Message, response: Response) -> None:
        try:
            body = json.loads(response.body)
        except ValueError:
            body = None
        if not isinstance(body, dict):
            body = {"error": None}
        status, cause = response.status, body.get("error") or f"{url} did not answer as a daemon does"
        if decided := "allowed" in body:
            self.decision = decision_of(cast(DecisionBody, body))
        if status >= 500:
            self.disturbed, self.final = True, status == _FULL
            self.in_doubt |= not (decided or self.final or body.get("code") == "unavailable")
            self.failures[url] = f"{cause} (HTTP {status})"
        elif decided or (status == 200 and "error" not in body and message.path != "/v1/check"):
            self.answered = self.final = True
            self.body = body
        else:
            raise RequestError(status, cause)


def _tls_refusal(error: BaseException | None) -> ssl.SSLError | None:
    """Find the cause, if one end refused the other's TLS. A connection that only broke has none."""
    while error is not None:
        if isinstance(error, ssl.SSLError) and _BAD_TLS.search(getattr(error, "reason", None) or ""):
            return error
        error = next((cause for cause in (*error.args, error.__cause__) if isinstance(cause, BaseException)), None)
    return None
