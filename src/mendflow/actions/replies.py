"""An HTTP reply, and the error that its status stands for."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC

from mendflow.actions.failures import failed
from mendflow.base import media
from mendflow.base.errors import Failed
from mendflow.base.files import to_file
from mendflow.base.outcomes import status_leaves_unknown
from mendflow.base.values import Json, decode
from mendflow.definition.checks.error_types import RETRYABLE

REDIRECTS = frozenset({301, 302, 303, 307, 308})
BINARY = "binary"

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
_PLAIN_FILENAME = re.compile(r';\s*filename\s*=\s*("[^"]*"|[^;]*)', re.IGNORECASE)
_UNREAD_CODINGS = ("br", "compress", "zstd")  # they come only if a workflow asks for them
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
    mislabel: str | None = None  # once the body is read: why it is not what its type says

    def output(self, charset: str | None) -> dict[str, Json]:
        """Like `public`, but a success whose JSON is broken is an error, as later steps would misread its text."""
        output = self.public(charset)
        if self.mislabel and isinstance(output["body"], str) and 200 <= self.status < 300:
            why = f"{self.mislabel}. To take the reply as it is, set `charset: binary`"
            raise Failed(self.error(why, type="ServiceError").failure.but(outcome_unknown=True))
        return output

    def public(self, charset: str | None = None) -> dict[str, Json]:
        """The reply as a step's output. `charset` replaces the one that it declares; `binary` asks for a file."""
        return {"status": self.status, "headers": self.headers, "body": self._body(charset)}

    @property
    def body(self) -> Json:
        return self._body(None)

    def _body(self, charset: str | None) -> Json:
        if not self.content and charset != BINARY:
            return None
        kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        text = self._text(kind, charset)
        if text is None:
            return to_file(self.content, _filename(self.headers.get("content-disposition")), kind)
        if media.is_json(kind):
            with suppress(ValueError, RecursionError):
                return decode(text)
            if not text.strip():  # as some frameworks write an empty reply
                return None
            try:
                return decode(media.well_formed(text.encode()))
            except (ValueError, RecursionError) as error:
                self.mislabel = f"The reply is {kind} but not valid JSON: {error}"
        return text

    def _text(self, kind: str, charset: str | None) -> str | None:
        # Object stores give `application/octet-stream` for any file that was put there without a type.
        is_file = media.is_binary(kind) and not kind.endswith("/octet-stream")
        if is_file or charset == BINARY or self.headers.get("content-encoding", "").lower() in _UNREAD_CODINGS:
            return None
        # Some servers add a charset to every reply, and any bytes at all are valid in some charsets.
        is_text = media.is_text(kind) or media.is_json(kind)
        declared = self.charset if is_text and is_charset(self.charset) else None
        try:
            return media.text_of(self.content, charset or declared or media.own_charset(self.content))
        except (ValueError, LookupError) as error:
            if charset or is_text:
                self.mislabel = f"The reply is not valid text, so its body is a file; name its `charset`: {error}"
            return None

    def error(self, why: str | None = None, *, type: str | None = None, retry_after: float | None = None) -> Failed:
        type = type or self._error_type()
        message = f"{self.request} answered HTTP {self.status} {self.reason}".rstrip()
        return failed(
            type,
            f"{message}: {why}" if why else message,
            retryable=type in RETRYABLE,
            details=self.public(),
            retry_after=retry_after or seconds_to_wait(self.headers.get("retry-after", "")),
            outcome_unknown=self.after_effect or status_leaves_unknown(self.status),
        )

    def _error_type(self) -> str:
        if self.status == 403 and ("retry-after" in self.headers or self.headers.get("x-ratelimit-remaining") == "0"):
            return "RateLimitError"  # as GitHub answers
        return _ERRORS.get(self.status, "ServiceError" if self.status >= 500 else "DataError")


def is_charset(name: str | None) -> bool:
    """Whether text can be decoded by this name."""
    try:
        return bool(name and "a".encode(name))
    except (LookupError, ValueError):
        return False


def _filename(disposition: str | None) -> str | None:
    """Without any folder that the server put in front of it."""
    if not disposition:
        return None
    from email.policy import HTTP

    # Of `filename` and `filename*`, the second is the real name and the first a stand-in in ASCII.
    if "filename*" in disposition.lower():
        disposition = _PLAIN_FILENAME.sub("", disposition)
    try:
        name = str(HTTP.header_factory("Content-Disposition", disposition[:2000]).params.get("filename", ""))
    except (LookupError, ValueError, RecursionError):  # the parser's own faults, on some malformed headers
        return None
    return re.split(r"[/\\]", name)[-1].strip(". ")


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
