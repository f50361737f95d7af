"""Who gets in: the Host and Origin checks, and finding out who calls."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from mendflow.base.errors import Refused
from mendflow.engine.access import SESSION_SECONDS, Caller
from mendflow.server.call import HttpCall

_READING = ("GET", "HEAD")
_WHY_ENDED = {
    "expired": f"a session lasts {SESSION_SECONDS // 86_400} days",
    "revoked": "the token that you signed in with was revoked",
    "replaced": "the server's MENDFLOW_TOKEN, which you signed in with, has changed",
}
_NOT_KNOWN = "this server does not know it; it may have another store now"


@lru_cache(maxsize=64)
def _foreign_name(host: bytes) -> str | None:
    """The name in a Host header. It is None for an address or localhost, which no stranger's DNS can point at us."""
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
    except ValueError:
        return "?"
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return None if name == "localhost" else name.removesuffix(".")
    return None


def check_host(call: HttpCall) -> None:
    """Refuses a Host header that is not one of this server's names, which stops DNS rebinding."""
    host = call.headers.get(b"host")
    name = host and _foreign_name(host)
    if isinstance(name, str) and name not in call.server.host_names():
        raise Refused(
            f"This server does not go by the name {name!r}; set public_url in mendflow.yaml, or pass --allow-host",
            code="HOST_NOT_ALLOWED",
        )


def check_origin(call: HttpCall) -> None:
    """Refuses requests from other sites' pages, and from pages on other ports of this machine."""
    origin = call.header("origin")
    if origin is None or origin in call.server.public_origins():
        return
    if origin not in (f"{scheme}://{call.header('host')}" for scheme in ("http", "https")):
        raise Refused(f"A page from {origin!r} may not call this server", code="ORIGIN_NOT_ALLOWED")


async def identify(call: HttpCall) -> Caller:
    access = call.server.access
    if (token := call.bearer) is not None:
        if caller := await access.of_token(token):
            return caller
        raise Refused("This token is unknown or was revoked", code="UNAUTHENTICATED")
    if cookie := call.cookie:
        if not isinstance(holder := await access.of_session(cookie), Caller):
            raise Refused(f"Your session has ended, as {_WHY_ENDED.get(holder, _NOT_KNOWN)}", code="SESSION_ENDED")
        # A browser adds the cookie by itself, so a change must also show that our own page asked for it.
        if call.scope["method"] not in _READING and b"origin" not in call.headers:
            raise Refused("A change made with a session cookie needs an Origin header", code="ORIGIN_NOT_ALLOWED")
        return holder
    raise Refused("Send a token as `Authorization: Bearer TOKEN`, or sign in", code="UNAUTHENTICATED")
