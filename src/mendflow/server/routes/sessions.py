"""Signing in to the console, and tokens."""

from starlette.responses import RedirectResponse, Response

from mendflow.api import requests, views
from mendflow.base.errors import Refused
from mendflow.base.values import encode
from mendflow.engine.access import REMEMBERED_SECONDS, SESSION_SECONDS, Caller
from mendflow.server.call import HttpCall
from mendflow.server.routing import JSON, Router

router = Router("access")


async def _signed_in(call: HttpCall, caller: Caller, response: Response) -> Response:
    secure = (call.header("origin") or "").startswith("https://") or call.header("x-forwarded-proto") == "https"
    cookie = await call.server.access.sign_in(caller)
    response.set_cookie(
        call.cookie_name,
        cookie,
        SESSION_SECONDS + REMEMBERED_SECONDS,
        path=call.prefix or "/",
        secure=secure,
        httponly=True,
        samesite="strict",
    )
    return response


@router.get("/api/v1/me", role="viewer")
async def get_me(call: HttpCall) -> views.Me:
    """Who the caller is."""
    assert call.caller is not None
    return views.Me(call.caller.name, call.caller.role)


@router.post("/api/v1/session", role="public", replies={200: (JSON, views.Me)})
async def sign_in(call: HttpCall, body: requests.SignIn) -> Response:
    """Trade a token for a session cookie."""
    if (caller := await call.server.access.of_token(body.token.strip().encode())) is None:
        raise Refused("This token is unknown or was revoked", code="UNAUTHENTICATED")
    reply = Response(encode(views.Me(caller.name, caller.role)), media_type=JSON)
    return await _signed_in(call, caller, reply)


@router.delete("/api/v1/session", role="viewer", replies={204: ("", None)})
async def sign_out(call: HttpCall) -> Response:
    """End the caller's session."""
    if call.cookie:
        await call.server.access.sign_out(call.cookie)
    response = Response(status_code=204)
    response.delete_cookie(call.cookie_name, call.prefix or "/", httponly=True, samesite="strict")
    return response


@router.get("/welcome", role="public", any_query=True, described=False)
async def follow_link(call: HttpCall, code: str = "") -> Response:
    """The link that `serve` prints. One that no longer works leads to the console too, which says why."""
    home = RedirectResponse(f"{call.prefix}/", 303)
    if call.scope["method"] != "GET":
        return home
    if isinstance(found := await call.server.access.of_link(code), Caller):
        return await _signed_in(call, found, home)
    return RedirectResponse(f"{call.prefix}/?link={found}", 303)


@router.get("/api/v1/tokens", role="admin")
async def list_tokens(call: HttpCall) -> views.TokenPage:
    """List the stored tokens."""
    return views.TokenPage(await call.server.access.tokens(call.actor).tokens(), None)


@router.post("/api/v1/tokens", role="admin", status=201)
async def create_token(call: HttpCall, body: requests.NewToken) -> views.IssuedToken:
    """Make a token."""
    return await call.server.access.tokens(call.actor).create_token(body.name, body.role)


@router.delete("/api/v1/tokens/{name}", role="admin")
async def revoke_token(call: HttpCall, name: str) -> None:
    """Revoke a token, and end its sessions."""
    await call.server.access.tokens(call.actor).revoke_token(name)
