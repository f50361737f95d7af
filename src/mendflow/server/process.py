"""Starting and stopping the server."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path

import uvicorn

# Not left for its first use: an import beside a thread that works on a bulky value holds up the event loop for long.
import mendflow.engine.redrive.kinds  # noqa: F401
from mendflow.base.errors import Refused
from mendflow.base.forking import keep_from_children
from mendflow.server.app import App, description
from mendflow.server.peers import Peers
from mendflow.server.projects import Projects
from mendflow.server.protocol import BoundedProtocol
from mendflow.server.state import Server

_KEEP_ALIVE = 75  # longer than clients and proxies keep an idle connection, so that they never write to a closed one
_NEXT_REQUEST = 0.2  # seconds in which a busy caller asks again, and is told to reconnect
_LAST_REPLIES = 2  # seconds, once the engines have closed


@contextlib.asynccontextmanager
async def serving(
    folders: Sequence[Path],
    *,
    host: str = "127.0.0.1",
    port: int = 8420,
    allowed_hosts: Collection[str] = (),
    grace: float = 30,
    projects: Projects | None = None,
    listener: socket.socket | None = None,
    peers: Peers | None = None,
) -> AsyncIterator[Server]:
    """Serves until the block is left. Then it takes no more requests, and attempts in flight get `grace` seconds."""
    with keep_from_children(listener or listen(host, port)) as listener:
        port = listener.getsockname()[1]
        shown = "127.0.0.1" if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
        projects = projects or Projects()
        projects.url = url = f"http://{shown}:{port}"
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(projects.close)
            await projects.open(folders, grace)
            access = projects.home.engine.hosting.access(os.environ.get("MENDFLOW_TOKEN", "").strip())
            names = frozenset(name.lower().partition(":")[0] for name in (host, *allowed_hosts))
            server = Server(projects, access, description, names, url, await access.first_token())
            server.peers = peers or server.peers
            projects.follow_changes()
            server.http = http = _http(server)
            await http.startup([listener])
            server.spawn(http.main_loop())
            try:
                yield server
            finally:
                await _stop(server, http)


def listen(host: str, port: int) -> socket.socket:
    """Opens the server's socket, or says why it cannot."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Refused(f"Port {port} is in use, perhaps by another server; choose one with --port") from None
        raise Refused(f"The server cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from None


def _http(server: Server) -> uvicorn.Server:
    config = uvicorn.Config(
        App(server),
        http=BoundedProtocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
    )
    config.load()
    http = uvicorn.Server(config)
    http.lifespan = config.lifespan_class(config)
    return http


async def stop_accepting(server: Server) -> None:
    """Leaves new connections to the other workers, and closes each of its own after the reply that it waits for."""
    http = server.http
    assert http is not None
    server.is_retired = True
    for each in http.servers:
        each.close()
    for headers in (http.config.encoded_headers, http.server_state.default_headers):
        headers.append((b"connection", b"close"))
    await asyncio.sleep(_NEXT_REQUEST)
    for connection in list(http.server_state.connections):
        connection.shutdown()


async def _stop(server: Server, http: uvicorn.Server) -> None:
    """The engines close while callers still wait, so that each gets its run or a refusal that it can retry."""
    server.stopping.set()
    closing = asyncio.create_task(http.shutdown())
    for task in server.tasks:
        task.cancel()
    await asyncio.gather(*server.tasks, return_exceptions=True)
    try:
        await server.projects.close()
    finally:
        await asyncio.wait([closing], timeout=_LAST_REPLIES)
        for task in (closing, *http.server_state.tasks):
            task.cancel()
