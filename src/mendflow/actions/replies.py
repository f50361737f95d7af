"""An HTTP reply, and the error that its status stands for."""

import base64
import codecs
import math
import time
from dataclasses import dataclass
from datetime import UTC

from mendflow.actions.failures import failed
from mendflow.errors import Failed
from mendflow.outcomes import status_leaves_unknown
from mendflow.values import Json, decode

REDIRECTS = frozenset({301, 302, 303, 307, 308})

_ERRORS = {
    401: "InvalidAccessTokenError",
    403: "InvalidAccessTokenError",
    408: "ConnectionError",
    409: "DuplicateDataError",
    429: "RateLimitError",
    502: "ConnectionError",
    503: "ConnectionError",
    504: "ConnectionError",
}
_RETRYABLE = ("ConnectionError", "RateLimitError", "ServiceError")
_LONGEST_WAIT = 10 * 365 * 86400  # a longer Retry-After is garbage


@dataclass(slots=True)
class Reply:
    request: str  # method and URL, without the query
    status: int
    reason: str
    headers: dict[str, str]  # names in lower case
    content: bytes
    charset: str | None = None
    after_effect: bool = False  # an earlier request of this exchange was carried out, and redirected here

    def public(self) -> dict[str, Json]:
        head = {"status": self.status, "headers": self.headers}
        try:
            return head | {"body": self._body()}
        except UnicodeError:
            return head | {"body": base64.b64encode(self.content).decode(), "encoding": "base64"}

    @property
    def body(self) -> Json:
        return self.public()["body"]

    def _body(self) -> Json:
        if not self.content:
            return None
        media = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        errors = "replace" if media.startswith("text/") else "strict"
        try:
            text = self.content.removeprefix(codecs.BOM_UTF8).decode(self.charset or "utf-8", errors)
        except LookupError:
            text = self.content.decode(errors=errors)
        if media.endswith(("/json", "+json")):
            try:
                return decode(text)
            except (ValueError, RecursionError):
                return text
        return text

    def error(self, why: str | None = None, *, type: str | None = None, retry_after: float | None = None) -> Failed:
        type = type or self._error_type()
        message = f"{self.request} answered HTTP {self.status} {self.reason}".rstrip()
        return failed(
            type,
            f"{message}: {why}" if why else message,
            retryable=type in _RETRYABLE,
            details=self.public(),
            retry_after=retry_after or seconds_to_wait(self.headers.get("retry-after", "")),
            outcome_unknown=self.after_effect or status_leaves_unknown(self.status),
        )

    def _error_type(self) -> str:
        if self.status == 403 and ("retry-after" in self.headers or self.headers.get("x-ratelimit-remaining") == "0"):
            return "RateLimitError"  # as GitHub answers
        return _ERRORS.get(self.status, "ServiceError" if self.status >= 500 else "DataError")


def seconds_to_wait(retry_after: str) -> float | None:
    """Reads seconds or a date; None for anything else."""
    if not retry_after:
        return None
    try:
        seconds = float(retry_after)
    except ValueError:
        from email.utils import parsedate_to_datetime

        try:
            moment = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    return seconds if math.isfinite(seconds) and 0 <= seconds <= _LONGEST_WAIT else None
