"""The pages of approval links. The routes are public: the address is the proof."""

from collections.abc import Awaitable, Callable
from html import escape

import msgspec
from starlette.responses import HTMLResponse, Response

from mendflow.base.errors import Refused
from mendflow.base.values import encode
from mendflow.engine.hosting import Hosting
from mendflow.engine.runs.links import Offer
from mendflow.server.call import HttpCall
from mendflow.server.routing import Router

router = Router("links")

_PATH = "/links/{project}/{token}"
_STATUSES = {"NOT_FOUND": 404, "FAILED_PRECONDITION": 410}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-robots-tag": "noindex",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>
body {{ font: 1rem/1.5 system-ui, sans-serif; max-width: 32rem; margin: 12vh auto; padding: 0 1rem }}
pre {{ padding: 1rem; border: 1px solid #8886; border-radius: .5rem; white-space: pre-wrap; overflow-wrap: anywhere }}
button {{ font: inherit; padding: .6rem 2rem; border: 0; border-radius: .5rem; background: #1d4ed8; color: #fff }}
</style>
<main><h1>{title}</h1>{content}</main>
</html>
"""


@router.get(_PATH, role="public", any_query=True, described=False)
async def show_link(call: HttpCall, project: str, token: str) -> Response:
    """Say what the link will do. It does nothing yet, as mail scanners open links too."""
    button = '<form method="post"><button>Send</button></form>'
    return await _page(call, project, lambda at: at.look_at_link(token), "Send your answer", "This sends", button)


@router.post(_PATH, role="public", any_query=True, described=False)
async def use_link(call: HttpCall, project: str, token: str) -> Response:
    """Send the link's message."""
    closing = "<p>You can close this page.</p>"
    return await _page(call, project, lambda at: at.use_link(token), "Your answer was sent", "You sent", closing)


async def _page(
    call: HttpCall, project: str, ask: Callable[[Hosting], Awaitable[Offer]], title: str, verb: str, ending: str
) -> Response:
    served = call.server.projects.find(project)
    try:
        if served is None:
            raise Refused("There is no such link. Check that the whole address was copied.", code="NOT_FOUND")
        offer = await ask(served.engine.hosting)
    except Refused as refusal:
        if refusal.code not in _STATUSES:
            raise
        page = _PAGE.format(title="This link cannot be used", content=f"<p>{escape(str(refusal))}</p>")
        return HTMLResponse(page, _STATUSES[refusal.code], _HEADERS)
    said = f"<p>{verb} the message <b>{escape(offer.name)}</b> to the workflow <b>{escape(offer.workflow)}</b>.</p>"
    body = "" if offer.body is None else f"<pre>{escape(msgspec.json.format(encode(offer.body)).decode())}</pre>"
    return HTMLResponse(_PAGE.format(title=title, content=said + body + ending), headers=_HEADERS)
