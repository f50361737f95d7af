"""The ASGI application: every request passes the guard, then one route. To add routes, add a router to `ROUTERS`."""

import logging
from asyncio import CancelledError
from functools import cache
from typing import Any

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from mendflow.base import bulky
from mendflow.base.errors import Refused
from mendflow.base.thread_turns import in_turn
from mendflow.base.values import Json, encode, encode_in_parts
from mendflow.server import console, guard, problems
from mendflow.server.call import WHOLE_REPLY, Gone, HttpCall
from mendflow.server.editor import filing_routes
from mendflow.server.editor import routes as editor
from mendflow.server.logs import log
from mendflow.server.routes import (
    browsing,
    definitions,
    hooks,
    incidents,
    links,
    nexus,
    operations,
    rehearsals,
    runs,
    sessions,
    status,
    triage,
)
from mendflow.server.routing import Route
from mendflow.server.state import Server

# The first route that matches is taken, so one that matches any path, as the console's does, goes last.
ROUTERS = (
    runs.router,
    hooks.router,
    links.router,
    nexus.router,
    incidents.router,
    operations.router,
    browsing.router,
    definitions.router,
    rehearsals.router,
    editor.router,
    filing_routes.router,
    sessions.router,
    triage.router,
    status.router,
    console.router,
)
ROUTES = [route for router in ROUTERS for route in router.routes]

# On every reply that does not set its own. A page sets its own content security policy, and a cache rule if it likes.
_HEADERS = [
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'; sandbox"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_PAGE_HEADERS = [
    *_HEADERS,
    (b"referrer-policy", b"same-origin"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
# Temporal cannot decode a result that has another `Content-` header. These replies are all JSON.
_NEXUS_HEADERS = [each for each in _PAGE_HEADERS if not each[0].startswith(b"content-")]
_JSON_HEADERS = [(b"content-type", b"application/json"), *_HEADERS]
_JSON_HEAD = b"".join(b"%s: %s\r\n" % header for header in _JSON_HEADERS)
_RESERVED = ("/api/", "/hooks/", "/links/", "/nexus/", "/graphql")  # never the console's


class App:
    def __init__(self, server: Server) -> None:
        self._server = server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = HttpCall(self._server, scope, receive)
        try:
            reply = await self._answer(call)
            if not isinstance(reply, Response):
                is_bulky = bulky.held and bulky.is_bulky(reply)
                body = await in_turn(encode_in_parts, reply) if is_bulky else b"" if reply is None else encode(reply)
        except Gone:
            return
        except CancelledError:
            if not self._server.stopping.is_set():
                raise
            reply = problems.response(_STOPPING)  # it was still at work when the last replies were due
        except Exception as error:
            stopping = self._server.stopping.is_set() and not isinstance(error, Refused)
            refusal = _STOPPING if stopping else problems.refusal_of(error)
            reply = problems.response(refusal, mask=self._server.projects.mask_text if call.caller else str)
        if isinstance(reply, Response):
            usual = _PAGE_HEADERS
            if scope["path"].startswith("/nexus/"):
                reply, usual = nexus.restated(reply), _NEXUS_HEADERS
            call.status = reply.status_code
            await reply(scope, receive, _with_headers(send, usual))
        else:
            call.status = call.status if body else 204
            whole = body and scope["method"] != "HEAD" and scope.get("state", {}).get(WHOLE_REPLY)
            if not (whole and whole(scope, call.status, _JSON_HEAD, body)):
                headers = [*_JSON_HEADERS, (b"content-length", b"%d" % len(body))] if body else _HEADERS
                await send({"type": "http.response.start", "status": call.status, "headers": headers})
                await send({"type": "http.response.body", "body": body})
        level = logging.INFO if call.status in (401, 403) else logging.DEBUG
        if log.isEnabledFor(level):  # without the query, which may hold a credential
            who = call.caller and call.caller.name
            log.log(level, "%s %s %d", scope["method"], scope["path"], call.status, extra={"actor": who})

    async def _answer(self, call: HttpCall) -> Any:
        guard.check_host(call)
        if b"origin" in call.headers:
            guard.check_origin(call)
        method, path = call.scope["method"], call.scope["path"]
        route, in_path = _find("GET" if method == "HEAD" else method, path)
        if route is None or route.role != "public":
            call.caller = await guard.identify(call)
        if route is None:
            return _no_route(method, path)
        if route.role != "public" and call.caller is not None:
            call.caller.require(route.role)
        if self._server.stopping.is_set():
            return problems.response(_STOPPING)
        if route.needs_code and await self._server.projects.is_replaced():
            return await _handed_over(call)
        call.status = route.status
        return await route.handler(call, **await route.arguments(call, in_path))


_STOPPING = Refused("The server is stopping; stored work goes on when it is back", code="UNAVAILABLE")


async def _handed_over(call: HttpCall) -> Response:
    """The reply of a worker that has the edited Python."""
    body = await call.read(call.limit())
    status, headers, content = await call.while_connected(call.server.peers.hand_over(call.scope, body))
    reply = Response(content, status)
    reply.raw_headers = headers
    return reply


def _matches(route: Route, path: str) -> dict[str, str] | None:
    found = route.pattern.match(path)
    if found is None or not path.isprintable() or (route.path.startswith("/{") and path.startswith(_RESERVED)):
        return None
    return found.groupdict()


def _find(method: str, path: str) -> tuple[Route | None, dict[str, str]]:
    for route in ROUTES:
        if (route.method == method or route.any_method) and (in_path := _matches(route, path)) is not None:
            return route, in_path
    return None, {}


def _no_route(method: str, path: str) -> Response:
    allowed = ", ".join(sorted({route.method for route in ROUTES if _matches(route, path) is not None}))
    if allowed:
        refusal = Refused(f"This route takes {allowed}, not {method}", code="METHOD_NOT_ALLOWED")
        return problems.response(refusal, {"allow": allowed})
    return problems.response(Refused(f"There is no route {path!r}; /openapi.json lists them", code="NOT_FOUND"))


def _with_headers(send: Send, usual: list[tuple[bytes, bytes]]) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = {name for name, _ in message["headers"]}
            message["headers"] = [*message["headers"], *(each for each in usual if each[0] not in own)]
        await send(message)

    return sending


@cache
def description() -> dict[str, Json]:
    """The OpenAPI description of all routes, made when it is first asked for."""
    from mendflow.server.description import describe

    return describe(ROUTES)
