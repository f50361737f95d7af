"""`engine.asgi()`: the API, webhooks and console of an application's own engine, under any prefix."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from starlette.types import Receive, Scope, Send

from mendflow.base.errors import Refused
from mendflow.engine import Engine
from mendflow.server import problems
from mendflow.server.app import App, description
from mendflow.server.projects import Projects
from mendflow.server.served import Served
from mendflow.server.state import Server

T = TypeVar("T")

# The application's server ends only once every reply has, and it does not tell a mounted app that it is stopping.
_LONGEST_STREAM = 10


class _OneProject(Projects):
    """The application opens and closes the engine, and brings the project's files."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        served = Served(engine, engine.hosting.catalog.folder)
        served.checked = served.catalog.checked
        self._all.append(served)
        if served.folder is not None:
            self._home_folder = served.folder

    def refuse_if_fixed(self) -> None:
        raise Refused(
            "These workflows are part of an application; change its files, and deploy it", code="FAILED_PRECONDITION"
        )


class Mounted:
    """An ASGI application. `loop_of_engine` gives the event loop on which the engine is open."""

    def __init__(
        self,
        engine: Engine,
        allowed_hosts: Collection[str],
        loop_of_engine: Callable[[], Awaitable[asyncio.AbstractEventLoop]],
    ) -> None:
        self._engine = engine
        self._hosts = frozenset(name.lower().partition(":")[0] for name in allowed_hosts)
        self._loop_of_engine = loop_of_engine
        self._app: App | None = None
        self._made_for: object = None  # the engine's catalog, which is new each time that it is opened

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            raise ValueError(f"Mendflow serves only HTTP, not {scope['type']}")
        scope = _below_prefix(scope)
        try:
            loop = await self._loop_of_engine()
        except RuntimeError as error:
            return await problems.response(Refused(str(error), code="UNAVAILABLE"))(scope, receive, send)
        if loop is (here := asyncio.get_running_loop()):
            return await self._serve(scope, receive, send)
        serving = self._serve(scope, lambda: _on(here, receive()), lambda message: _on(here, send(message)))
        return await _on(loop, serving)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        hosting = self._engine.hosting
        await hosting.catalog.inspect()
        if self._app is None or self._made_for is not hosting.catalog:
            access = hosting.access(os.environ.get("MENDFLOW_TOKEN", "").strip())
            server = Server(_OneProject(self._engine), access, description, self._hosts, longest_stream=_LONGEST_STREAM)
            self._app, self._made_for = App(server), hosting.catalog
        await self._app(scope, receive, send)


def _below_prefix(scope: Scope) -> Scope:
    """The routes want the path without the prefix. Some frameworks have taken it off, and others have not."""
    prefix, path = scope.get("root_path", "").rstrip("/"), scope["path"]
    if not f"{path}/".startswith(f"{prefix}/"):
        return {**scope, "root_path": prefix}
    return {**scope, "root_path": prefix, "path": path.removeprefix(prefix) or "/"}


def _on(loop: asyncio.AbstractEventLoop, work: Awaitable[T]) -> Awaitable[T]:
    async def result() -> T:
        return await work

    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(result(), loop))
