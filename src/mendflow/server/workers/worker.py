"""One worker: the engines of all projects and, for `serve`, the API. The supervisor calls its public methods."""

import asyncio
import contextlib
import gc
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mendflow.actions.python.modules import Modules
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


_LOOK_EVERY = 0.1

# Each error, by its project's folder and by what identifies it when its line has moved.
Errors = dict[tuple[Path, str | None, str], Finding]

# After each system call, the event loop waits this long for a thread that works on a bulky value. Python's is 5 ms.
_SWITCH_INTERVAL = 0.0005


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
        self._earlier_errors: Errors | None = None  # those from before its Python was edited
        self._deployed_modules: set[str] = set()
        self._asking: asyncio.Task[bool] | None = None  # for a successor

    async def check(self, modules: set[str]) -> Errors:
        """Imports its code and the home folder's `modules`, without opening a store."""
        home, errors = self._plan.folders[0], Errors()
        for folder in self._plan.works_for:
            errors |= _keyed(folder, check_project(folder, Vault(None)).errors)
        for name in modules if home in self._plan.works_for else ():
            try:
                Modules(home).load(name)
            except (Exception, SystemExit) as error:
                if not (isinstance(error, ModuleNotFoundError) and error.name == name):  # it was deleted on purpose
                    errors |= _keyed(home, [Finding(f"cannot import {name!r}: {type(error).__name__}: {error}")])
        return errors

    async def lifespan_errors(self) -> Errors:
        """The projects whose `lifespan` it could not enter."""
        failures = {each.folder: each.engine.hosting.actions.lifespan_failure for each in self._projects}
        return {(folder, None, "lifespan"): Finding(why) for folder, why in failures.items() if folder and why}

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
        self._tasks.add(asyncio.create_task(self._finish()))
        if self._server is not None:
            from mendflow.server import process

            await process.stop_accepting(self._server)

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

    async def _work(self, started: "asyncio.Future[Welcome]", is_first: bool) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                welcome = await self._open(stack, is_first)
                self._projects.is_replaced = self._is_replaced
                sys.setswitchinterval(_SWITCH_INTERVAL)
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
        projects.tell_peers = peers.catch_up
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
        await self._projects.retire()
        while not self._stopping.is_set():
            if not await self._projects.release_runs() and not (self._server and self._server.is_busy):
                if self._server is not None:
                    with contextlib.suppress(Unavailable):
                        await self._server.peers.meters(self._projects.meters())
                self._stopping.set()
            await asyncio.sleep(_LOOK_EVERY)

    async def _is_replaced(self) -> bool:
        """If its Python was edited, asks for a successor. One with new errors is not taken, and this worker goes on."""
        if self._is_retired:
            return True
        self._deployed_modules |= self._projects.deployed_modules() & sys.modules.keys()
        if not (self._projects.is_outdated() or len(self._plan.split()) > 1):
            self._earlier_errors = None
            self._report({})
            return False
        if self._earlier_errors is None:
            found = (_keyed(each.folder, each.checked.errors) for each in self._projects)
            self._earlier_errors = {key: error for errors in found for key, error in errors.items()}
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask_for_successor())
        return await asyncio.shield(self._asking)

    async def _ask_for_successor(self) -> bool:
        with self._projects.taking_no_runs(), contextlib.suppress(Unavailable):  # a run may be a redrive for this fix
            known = {*(self._earlier_errors or ()), *await self.lifespan_errors()}
            files = None
            while files != (files := self._projects.fingerprint()):  # the answer must be about the latest edit
                errors = await self._supervisor.call("replace", self._number, files, known, self._deployed_modules)
                if not errors:
                    return True
                self._report(errors)
        return False

    def _report(self, errors: Errors) -> None:
        for each in self._projects:
            each.catalog.errors_at_start = [error for (folder, *_), error in errors.items() if folder == each.folder]


def _keyed(folder: Path | None, errors: list[Finding]) -> Errors:
    return {(folder, each.file, each.message): each for each in errors} if folder else {}
