"""Tells the failures after which a request may have taken effect from those after which it cannot have.

Exceptions are recognised by the names of their classes, so that none of the libraries has to be imported.
"""

from collections.abc import Sequence
from functools import lru_cache
from traceback import walk_tb
from types import FrameType

# The 5xx statuses that mean a request was not carried out: not implemented, unavailable, wrong HTTP version, and a
# proxy that did not reach the service.
_LEFT_ALONE = frozenset({501, 503, 505, 521, 522, 523, 525, 526})

_CUT_OFF = frozenset(
    {
        "builtins.BrokenPipeError",
        "builtins.ConnectionAbortedError",
        "builtins.ConnectionResetError",
        "builtins.TimeoutError",
        "ssl.SSLEOFError",
        "http.BadStatusLine",
        "http.IncompleteRead",
        "urllib3.ProtocolError",
        "urllib3.ReadTimeoutError",
        "requests.ChunkedEncodingError",
        "requests.ReadTimeout",
        "requests.RetryError",
        "httpx.ReadError",
        "httpx.ReadTimeout",
        "httpx.RemoteProtocolError",
        "httpx.WriteError",
        "httpx.WriteTimeout",
        "aiohttp.ClientOSError",
        "aiohttp.ClientPayloadError",
        "aiohttp.ServerDisconnectedError",
        "psycopg.AdminShutdown",
        "psycopg.ConnectionFailure",
        "psycopg.CrashShutdown",
        "psycopg.StatementCompletionUnknown",
        "psycopg.TransactionResolutionUnknown",
    }
)
_NOT_CONNECTED = frozenset(
    {
        "urllib3.ConnectTimeoutError",
        "requests.ConnectTimeout",
        "httpx.ConnectError",
        "httpx.ConnectTimeout",
        "httpx.PoolTimeout",
        "aiohttp.ClientConnectorError",
        "aiohttp.ConnectionTimeoutError",
    }
)
_NOT_JSON = frozenset(
    {"builtins.UnicodeDecodeError", "json.JSONDecodeError", "requests.JSONDecodeError", "aiohttp.ContentTypeError"}
)
# Where an exception keeps the status of a bad reply. Those of requests and httpx, and of most SDKs that are built on
# them, hold the reply itself.
_USUAL_STATUS_AT = ("response", "status_code")
_STATUS_AT = {
    "aiohttp.ClientResponseError": ("status",),
    "botocore.ClientError": ("response", "ResponseMetadata", "HTTPStatusCode"),
    "google.GoogleAPICallError": ("code",),
    "googleapiclient.HttpError": ("status_code",),
    "stripe.StripeError": ("http_status",),
    "twilio.TwilioRestException": ("status",),
    "urllib.HTTPError": ("status",),
}
_METHOD_AT = (("request", "method"), ("request_info", "method"), ("fp", "_method"), ("response", "request", "method"))
_READING = frozenset({"GET", "HEAD"})
_NOW_GET = (301, 302, 303)  # the redirects that answer a request, where 307 and 308 ask for it again
_LIBRARIES = frozenset(
    {"aiohttp", "http", "httpcore", "httpx", "psycopg", "requests", "urllib", "urllib3"}
    | {"aiohappyeyeballs", "anyio", "asyncio", "contextlib", "socket", "ssl"}  # what those are built on
)


def status_leaves_unknown(status: int) -> bool:
    """Whether a service that answers with this HTTP status may have carried out the request all the same."""
    return status >= 500 and status not in _LEFT_ALONE


def type_leaves_unknown(name: str) -> bool:
    """Whether an exception whose class has this name usually says that a request may have taken effect."""
    return any(each.partition(".")[2] == name for each in _CUT_OFF)


def exception_leaves_unknown(error: BaseException) -> bool:
    """Whether this exception, or one that led to it, says that a request may have taken effect."""
    waiting, seen = [error], {id(error)}
    while waiting:
        layers = [waiting.pop()]
        if (said := _said(layers[0])) is not None:
            if said:
                return True
            continue
        # A library wraps one failure in several exceptions, which are judged together. One that other code caught is
        # a failure of its own: a POST that timed out still counts when the look-up after it cannot connect.
        for layer in layers:
            for earlier in _earlier(layer):
                if id(earlier) not in seen:
                    seen.add(id(earlier))
                    (layers if _is_wrapped(earlier, layer) else waiting).append(earlier)
        if any(map(_is_cut_off, layers)) and not any(map(_is_harmless, layers)):
            return True
    return False


def _said(error: BaseException) -> bool | None:
    """The `outcome_unknown` that a `StepError` states explicitly, or None."""
    return said if isinstance(said := _read(error, "outcome_unknown"), bool) else None


def _earlier(error: BaseException) -> list[BaseException]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return [each for each in (error.__cause__, error.__context__, *members) if each is not None]


def _is_wrapped(inner: BaseException, outer: BaseException) -> bool:
    if isinstance(outer, BaseExceptionGroup) or _said(inner) is not None:
        return False
    # A traceback begins at the frame that caught the exception.
    return inner.__traceback__ is None or _package(inner.__traceback__.tb_frame) in _LIBRARIES


def _is_cut_off(error: BaseException) -> bool:
    names = _names(error)
    if not _NOT_JSON.isdisjoint(names) and isinstance(status := _status(reply := _undecoded_reply(error)), int):
        return not _only_read(reply) and (status < 300 or status_leaves_unknown(status) or _follows_an_effect(reply))
    place = next(filter(None, map(_STATUS_AT.get, names)), _USUAL_STATUS_AT)
    if isinstance(status := _read(error, *place), int) and (status_leaves_unknown(status) or _follows_an_effect(error)):
        return True
    if names[0] == "psycopg.OperationalError":  # whatever the server itself reports has a subclass
        return str(error) != "the connection is closed"
    return not _CUT_OFF.isdisjoint(names)


def _undecoded_reply(error: BaseException) -> object:
    """The reply whose `json` method raised this, or None."""
    for frame, _ in walk_tb(error.__traceback__):
        if frame.f_code.co_name == "json" and _package(frame) in _LIBRARIES:
            return frame.f_locals.get("self")
    return None


def _follows_an_effect(holder: object) -> bool:
    """Whether a request that changes something was answered with a redirect, and what came after that failed."""
    return any(_status(each) in _NOW_GET and _method(each) not in _READING for each in _redirects(holder))


def _is_harmless(error: BaseException) -> bool:
    return failed_to_connect(error) or _only_read(error)


def failed_to_connect(error: BaseException) -> bool:
    """Whether a library raised this while it was still connecting, and so had sent nothing."""
    # urllib and psycopg have no class for it, and a reset during the TLS handshake looks like any other.
    return not _NOT_CONNECTED.isdisjoint(_names(error)) or any(
        frame.f_code.co_name in ("connect", "create_connection") and _package(frame) in _LIBRARIES
        for frame, _ in walk_tb(error.__traceback__)
    )


def _only_read(holder: object) -> bool:
    """Whether the request of an exception or a reply was a GET or HEAD, and was not redirected from another kind."""
    return _READING.issuperset(map(_method, (holder, *_redirects(holder))))


def _redirects(holder: object) -> Sequence[object]:
    history = _read(holder, "history") or _read(holder, "response", "history")
    return history if isinstance(history, list | tuple) else ()


def _method(holder: object) -> str:
    return next((method for place in _METHOD_AT if isinstance(method := _read(holder, *place), str)), "").upper()


def _status(reply: object) -> object:
    return _read(reply, "status_code") or _read(reply, "status")


def _names(error: BaseException) -> tuple[str, ...]:
    kind: type = error.__class__
    return _names_of_class(kind)


@lru_cache(maxsize=256)
def _names_of_class(kind: type) -> tuple[str, ...]:
    return tuple(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _read(holder: object, *path: str) -> object:
    try:
        for name in path:
            holder = holder.get(name) if type(holder) is dict else getattr(holder, name, None)
    except Exception:  # httpx raises RuntimeError for a request that it has not set
        return None
    return holder
