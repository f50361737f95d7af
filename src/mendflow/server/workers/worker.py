"""One worker: the engines of all projects and, for `serve`, the API. The supervisor calls its public methods."""

import asyncio
import contextlib
import gc
import socket
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from mendflow.actions.python.modules import Modules
from mendflow.api import views
from mendflow.base.errors import Finding, Unavailable
from mendflow.engine.definitions.checking import check_project
from mendflow.engine.observability.meter import Meter
from mendflow.secrets import Vault
from mendflow.server.logs import log
from mendflow.server.peers import Callee, Peers
from mendflow.server.projects import Projects
from mendflow.server.workers.plan import Plan

if TYPE_CHECKING:
    from mendflow.server.state import Server


class Welcome(NamedTuple):
    """What the command prints once it is at work."""

    projects: list[str]
    url: str = ""
    sign_in: str = ""
    token: str | None = None


class Worker:
    """Works from `start` until it is stopped, or until it is retired and has finished what it had begun."""

    def __init__(self, plan: Plan, number: int, supervisor: Callee, projects: Projects) -> None:
        self.ended = asyncio.Event()
        self._plan = plan
        self._number = number
        self._supervisor = supervisor
        self._projects = projects
        self._server: Server | None = None
        self._stopping = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_retired = False
        self._first_errors: set[tuple[str | None, str]] = set()
        self._deployed_modules: set[str] = set()
        self._asked: tuple[object, asyncio.Task[bool]] | None = None  # the files that a successor was last asked for

    async def check(self, modules: set[str]) -> set[tuple[str | None, str]]:
        """Imports its code and the home folder's `modules`, without opening a store. Gives the errors."""
        errors = [each for folder in self._plan.works_for for each in check_project(folder, Vault(None)).errors]
        for name in modules if self._plan.folders[0] in self._plan.works_for else ():
            try:
                Modules(self._plan.folders[0]).load(name)
            except (Exception, SystemExit) as error:
                if not (isinstance(error, ModuleNotFoundError) and error.name == name):  # it was deleted on purpose
                    errors.append(Finding(repr(error), name))
        return _plain(errors)

    async def start(self, is_first: bool) -> Welcome:
        """Opens the projects and goes to work. Only the first worker makes a link to sign in with."""
        started: asyncio.Future[Welcome] = asyncio.get_running_loop().create_future()
        self._tasks.add(asyncio.create_task(self._work(started, is_first)))
        return await started

    async def stop(self) -> None:
        """Takes no more requests, and gives attempts in flight their grace."""
        self._stopping.set()
        if not self._tasks:
            self.ended.set()

    async def retire(self) -> None:
        """Leaves all new work to its successor. It ends once its requests and attempts have, however late."""
        self._is_retired = True
        await self._projects.retire()
        if self._server is not None:
            from mendflow.server import process

            await process.stop_accepting(self._server)
        self._tasks.add(asyncio.create_task(self._finish()))

    async def meters(self) -> list[Meter]:
        """What it has counted."""
        return self._projects.meters()

    async def catch_up(self) -> None:
        """Takes up at once what another worker has saved or deployed."""
        if not self._is_retired:
            await self._projects.catch_up()

    async def answer(self, scope: dict[str, Any], body: bytes) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        """Answers a request that reached a worker with older code."""
        from mendflow.server.app import App

        assert self._server is not None
        sent: list[Any] = []
        received: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        received.put_nowait({"type": "http.request", "body": body})

        async def send(message: Any) -> None:
            sent.append(message)

        await App(self._server)(scope, received.get, send)
        return sent[0]["status"], sent[0]["headers"], b"".join(each["body"] for each in sent[1:])

    async def bulk_redrives(self, method: str, *arguments: Any) -> views.BulkRedrive | list[views.BulkRedrive] | None:
        """Calls a method of its own `BulkRedrives`."""
        return await getattr(self._server.redrives, method)(*arguments) if self._server else None

    async def _work(self, started: "asyncio.Future[Welcome]", is_first: bool) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                welcome = await self._open(stack, is_first)
                self._first_errors = _plain([error for each in self._projects for error in each.checked.errors])
                self._projects.is_replaced = self._is_replaced
                gc.freeze()  # what is loaded by now stays, and need not be walked by each collection
                started.set_result(welcome)
                await self._stopping.wait()
        except Exception as error:
            if started.done():
                log.exception("A worker did not end cleanly")
            else:
                started.set_exception(error)
        finally:
            self.ended.set()

    async def _open(self, stack: contextlib.AsyncExitStack, is_first: bool) -> Welcome:
        plan, projects = self._plan, self._projects
        projects.works_for = plan.works_for
        if plan.listener is None:
            stack.push_async_callback(projects.close)
            await projects.open(plan.folders, plan.grace)
            projects.follow_changes()
            return Welcome(projects.names())
        from mendflow.server.process import serving

        peers, listener = Peers(self._supervisor, self._number), socket.socket(fileno=plan.listener)
        listener.set_inheritable(False)
        projects.tell_peers = lambda: peers.ask("catch_up")
        self._server = server = await stack.enter_async_context(
            serving(
                plan.folders,
                host=plan.host,
                allowed_hosts=plan.allowed_hosts,
                grace=plan.grace,
                projects=projects,
                listener=listener,
                peers=peers,
            )
        )
        return Welcome(projects.names(), server.url, await server.sign_in_link() if is_first else "", server.new_token)

    async def _finish(self) -> None:
        while not self._stopping.is_set():
            if not (self._server and self._server.is_busy) and not await self._projects.hold_runs():
                if self._server is not None:
                    with contextlib.suppress(Unavailable):
                        await self._server.peers.ask("bulk_redrives", "keep", self._server.redrives.ended())
                        await self._server.peers.meters(self._projects.meters())
                self._stopping.set()
            await asyncio.sleep(0.1)

    async def _is_replaced(self) -> bool:
        """If its Python was edited, asks for a successor. One with new errors is not taken, and this worker goes on."""
        if self._is_retired:
            return True
        self._deployed_modules |= self._projects.deployed_modules() & sys.modules.keys()
        if not (self._projects.is_outdated() or len(self._plan.split()) > 1):
            return False
        files = self._projects.fingerprint()
        if self._asked is None or self._asked[0] != files:
            self._asked = files, asyncio.create_task(self._ask_for_successor(files))
        return await asyncio.shield(self._asked[1])

    async def _ask_for_successor(self, files: object) -> bool:
        with self._projects.taking_no_runs(), contextlib.suppress(Unavailable):  # a run may be a redrive for this fix
            known = self._first_errors, self._deployed_modules
            return bool(await self._supervisor.call("replace", self._number, files, *known))
        return False


def _plain(errors: list[Finding]) -> set[tuple[str | None, str]]:
    return {(each.file, each.message) for each in errors}
