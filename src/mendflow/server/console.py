"""Serves the web console: its diagrams, its files, and its one page at every address that is not the API's."""

import asyncio
import re
import secrets
from pathlib import Path

from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response

from mendflow.base.errors import Refused
from mendflow.server.call import HttpCall
from mendflow.server.diagram import Diagram, diagram
from mendflow.server.editor.python_view import with_steps
from mendflow.server.routing import Router

BUNDLE = Path(__file__).with_name("static")
router = Router("console")

# Scripts come from files only. The nonce is for the style elements that the text editor makes.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_NOT_BUILT = "The console is not built. With Node.js installed, run `make console` in Mendflow's source folder.\n"


@router.get("/api/v1/projects/{project}/workflows/{workflow}/diagram", role="viewer")
async def get_workflow_diagram(call: HttpCall, project: str, workflow: str) -> Diagram:
    """Give the tree of a workflow's current version."""
    served = call.server.projects.named(project)
    return diagram(await asyncio.to_thread(with_steps, served, workflow), served.vault)


@router.get("/api/v1/runs/{id}/diagram", role="viewer")
async def get_run_diagram(call: HttpCall, id: str) -> Diagram:
    """Give the tree of the version that a run has."""
    served = await call.server.projects.of_run(id)
    return diagram(await served.engine.hosting.definition_of(id), served.vault)


@router.get("/assets/{name}", role="public", described=False, any_query=True)
async def console_file(call: HttpCall, name: str) -> Response:
    file = next((each for each in BUNDLE.glob("assets/*") if each.name == name), None)
    if file is None:
        raise Refused(f"The console has no file {name!r}; load the page again", code="NOT_FOUND")
    headers = {"cache-control": "max-age=31536000, immutable", "vary": "accept-encoding"}  # its name holds its hash
    if (packed := file.with_name(f"{name}.gz")).exists() and "gzip" in (call.header("accept-encoding") or ""):
        return FileResponse(packed, headers=headers | {"content-encoding": "gzip"})
    return FileResponse(file, headers=headers)


@router.get("/{address:path}", role="public", described=False, any_query=True)
async def console_page(call: HttpCall, address: str) -> Response:
    """Holds no data, so it is public: it asks for a token itself."""
    try:
        page = (BUNDLE / "index.html").read_text()
    except FileNotFoundError:
        return PlainTextResponse(_NOT_BUILT, 404)
    page = re.sub(r'"\.?/assets/', f'"{call.prefix}/assets/', page).replace("URL_PREFIX", call.prefix)
    nonce = secrets.token_urlsafe(16)
    return HTMLResponse(
        page.replace("CSP_NONCE", nonce), headers={"content-security-policy": _POLICY.format(nonce=nonce)}
    )
