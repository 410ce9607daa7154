import re
import ssl
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

from . import _values as values
from ._errors import InvalidArgument
from ._values import Seconds

OnFailure = Literal["allow", "deny"]


class Settings:
    """A client's arguments, checked."""

    def __init__(
        self,
        daemons: str | Sequence[str],
        on_failure: OnFailure,
        token: str | None,
        tls: ssl.SSLContext | None,
        timeout: Seconds,
        attempt_timeout: Seconds,
    ) -> None:
        self.urls = [
            _base(url)
            for url in (daemons if isinstance(daemons, Iterable) and not isinstance(daemons, str) else [daemons])
        ]
        if not self.urls:
            raise InvalidArgument("at least one daemon's address is needed")
        if on_failure not in ("allow", "deny"):
            raise InvalidArgument(f'on_failure must be "allow" or "deny", not {on_failure!r}')
        if not isinstance(tls, ssl.SSLContext | None):
            raise InvalidArgument(f"tls must be an SSLContext, as ssl.create_default_context gives, not {tls!r}")
        self.on_failure = on_failure
        self.headers = {"Content-Type": "application/json"} | _authorization(token)
        self.attempt_timeout = values.timeout("attempt_timeout", attempt_timeout)
        self._timeout = values.timeout("timeout", timeout)
        self._tls = tls

    def timeout(self, given: Seconds | None) -> float:
        return self._timeout if given is None else values.timeout("timeout", given)

    def tls(self) -> ssl.SSLContext | None:
        """Give the context for https. The default trusts the system's authorities, or those of SSL_CERT_FILE."""
        if self._tls is None and any(url.startswith("https:") for url in self.urls):
            return ssl.create_default_context()
        return self._tls


def _base(url: object) -> str:
    with suppress(ValueError):
        parts = urlsplit(str(url).strip().rstrip("/"))
        plain = not (parts.query or parts.fragment or re.search(r"[\s,@]", parts.netloc + parts.path))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return parts.geturl()
    raise InvalidArgument(f"{url!r} is not an address such as http://127.0.0.1:8080")


def _authorization(token: object) -> dict[str, str]:
    if token is None:
        return {}
    if isinstance(token, bytes):
        token = token.decode(errors="replace")
    # A token that was read from a file may have a line's end and a byte order mark.
    text = token.removeprefix("\ufeff").strip() if isinstance(token, str) else ""
    if not (text and text.isascii() and text.isprintable()):
        raise InvalidArgument("the token must be one line of ASCII text")
    return {"Authorization": f"Bearer {text}"}
