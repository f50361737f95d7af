"""Keeps workers running: it replaces one that dies, and all of them when the project's Python is edited.

A lone worker begins inside the supervisor's own process, so a server whose code never changes stays one process.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import IO, Any

from mendflow.actions.threads import in_thread
from mendflow.base.errors import Finding, Refused, Unavailable
from mendflow.base.forking import keep_from_children
from mendflow.engine.observability.meter import Meter
from mendflow.server.logs import log
from mendflow.server.peers import Callee
from mendflow.server.projects import Projects
from mendflow.server.workers.channel import Channel, Direct
from mendflow.server.workers.plan import Plan
from mendflow.server.workers.worker import Errors, Welcome, Worker

_PATIENCE = 5  # seconds for a worker to answer another
_LONGEST_START = 120
_PAUSE_AFTER_FAILED_START = 2


@dataclasses.dataclass(eq=False)
class _Handle:
    """A worker, as the supervisor sees it."""

    number: int
    plan: Plan
    worker: Callee
    ended: "asyncio.Future[Any]"
    process: subprocess.Popen[bytes] | None = None


class Supervisor:
    """`command` starts a process that calls `work_for`, once the number of its channel's file is added to it."""

    def __init__(self, plan: Plan, workers: int, command: Sequence[str], output: tuple[IO[str], IO[str]]) -> None:
        self._plan = plan
        self._listener = None if plan.listener is None else keep_from_children(socket.socket(fileno=plan.listener))
        self._count = workers
        self._command = command
        self._output = output
        self._surroundings = dict(os.environ), Path.cwd()  # before any step could change them
        self._numbers = itertools.count(1)
        self._alive: set[_Handle] = set()
        self._current: list[_Handle] = []  # those that take new work
        self._meters: dict[int, list[Meter]] = {}
        self._changing = asyncio.Lock()
        self._declined: tuple[object, Errors] = None, {}  # the files that last failed a successor's check
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_stopping = False

    async def start(self, projects: Projects) -> Welcome:
        """Starts the workers. A lone one uses `projects`."""
        async with self._changing:
            plans = self._plan.split() * self._count
            first, *others = [self._spawn(each) for each in plans] if plans[1:] else [self._embed(projects)]
            self._current = [first, *others]
            welcome: Welcome = await self._start(first, is_first=True)  # alone, as it may make the store and a token
            await asyncio.gather(*map(self._start, others))
            return welcome

    async def stop(self) -> None:
        """Stops every worker, and waits until they have ended."""
        self._is_stopping = True
        if self._listener is not None:
            self._listener.close()
        while self._alive:
            await asyncio.gather(*map(self._end, self._alive))

    # What workers call

    async def replace(self, asker: int, files: object, known: set[Any], modules: set[str]) -> Errors:
        """Starts workers on the edited code and retires the others, unless it has errors beyond the `known` ones.

        Gives those errors.
        """

        async def new_errors(method: str, *arguments: Any) -> Errors:
            found = await asyncio.gather(*(each.worker.call(method, *arguments) for each in successors))
            return {key: error for errors in found for key, error in errors.items() if key not in known}

        async with self._changing:
            if self._is_stopping:
                raise Unavailable("the server is stopping")
            if all(each.number != asker for each in self._current):
                return {}
            if files == self._declined[0]:
                return self._declined[1]
            successors: list[_Handle] = []
            try:
                successors += map(self._spawn, self._plan.split() * self._count)
                async with asyncio.timeout(_LONGEST_START):
                    if errors := await new_errors("check", modules):
                        self._declined = files, errors
                    else:
                        await asyncio.gather(*map(self._start, successors))
                        errors = await new_errors("lifespan_errors")
            except (Refused, Unavailable, OSError) as error:
                why = Finding(f"no worker could be started on the edited code: {str(error) or 'it took too long'}")
                errors = {(folder, None, why.message): why for folder in self._plan.folders}
                for each in successors:
                    self._kill_unless_ended(each)
            if errors:
                await asyncio.gather(*map(self._end, successors))
                return errors
            retired, self._current = self._current, successors
            await asyncio.gather(*(_answer_of(each, "retire", 2 * _PATIENCE) for each in retired))
            log.info("Reloaded: new workers have taken over, as the Python was edited")
            return {}

    async def catch_up(self, asker: int) -> None:
        """Has every other worker take up what the asker has changed."""
        await asyncio.gather(*(_answer_of(each, "catch_up") for each in self._alive if each.number != asker))

    async def meters(self, asker: int, own: list[Meter]) -> list[Meter]:
        """The last known meters of every other worker that there has been."""

        async def read(handle: _Handle) -> None:
            if meters := await _answer_of(handle, "meters"):
                self._meters[handle.number] = meters

        self._meters[asker] = own
        await asyncio.gather(*(read(each) for each in self._alive if each.number != asker))
        return [meter for number, meters in self._meters.items() if number != asker for meter in meters]

    async def hand_over(self, scope: dict[str, Any], body: bytes) -> Any:
        """Has a current worker answer a request."""
        return await self._current[0].worker.call("answer", scope, body)

    # Processes

    def _embed(self, projects: Projects) -> _Handle:
        number, plan = next(self._numbers), self._plan
        own = plan if plan.listener is None else dataclasses.replace(plan, listener=os.dup(plan.listener))
        worker = Worker(own, number, Direct(self), projects)
        return self._track(_Handle(number, plan, Direct(worker), self._run(worker.ended.wait())))

    def _spawn(self, plan: Plan) -> _Handle:
        if self._is_stopping:
            raise Unavailable("the server is stopping")
        near, far = socket.socketpair()
        with far:
            process = subprocess.Popen(  # uvloop's way would run the handlers that close our files in a fork
                [*self._command, str(far.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._output[0],
                stderr=self._output[1],
                pass_fds=[each for each in (far.fileno(), plan.listener) if each is not None],
                env=self._surroundings[0],
                cwd=self._surroundings[1],
            )
        number, channel = next(self._numbers), Channel(keep_from_children(near))
        serving, ended = self._run(channel.serve(self)), in_thread(process.wait)
        ended.add_done_callback(lambda _: serving.cancel())  # a process that it forked may hold the other end
        assert process.stdin is not None
        with process.stdin:
            pickle.dump((plan, number), process.stdin)
        return self._track(_Handle(number, plan, channel, ended, process))

    def _track(self, handle: _Handle) -> _Handle:
        self._alive.add(handle)
        handle.ended.add_done_callback(lambda _: self._alive.discard(handle))
        return handle

    async def _start(self, handle: _Handle, *, is_first: bool = False) -> Any:
        welcome = await handle.worker.call("start", is_first)
        if handle.process is not None:
            self._run(self._replace_at_death(handle))
        return welcome

    async def _replace_at_death(self, dead: _Handle) -> None:
        status = await dead.ended
        while True:
            async with self._changing:
                if self._is_stopping or dead not in self._current:
                    return
                log.error("A worker ended with status %s; starting another", status)
                try:
                    handle = self._spawn(dead.plan)
                    await self._start(handle)
                except (Refused, Unavailable, OSError) as error:
                    log.error("A worker could not be started, and will be tried again: %s", error)
                else:
                    self._current[self._current.index(dead)] = handle
                    return
            await asyncio.sleep(_PAUSE_AFTER_FAILED_START)

    async def _end(self, handle: _Handle) -> None:
        await _answer_of(handle, "stop")
        if not (await asyncio.wait([handle.ended], timeout=self._plan.grace + 6 * _PATIENCE))[0]:
            self._kill_unless_ended(handle)
        await asyncio.wait([handle.ended])
        self._alive.discard(handle)

    def _kill_unless_ended(self, handle: _Handle) -> None:
        if handle.process is not None:
            handle.process.kill()

    def _run(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


async def _answer_of(handle: _Handle, method: str, patience: float = _PATIENCE) -> Any:
    """A worker's answer, or None if it fails, has ended or hangs. The call itself is never cancelled."""
    call = asyncio.ensure_future(handle.worker.call(method))
    call.add_done_callback(lambda _: call.cancelled() or call.exception())
    with contextlib.suppress(Refused, Unavailable, TimeoutError):
        return await asyncio.wait_for(asyncio.shield(call), patience)
    return None


async def work_for(channel_file: int, projects: Projects, stop: asyncio.Event) -> None:
    """Is a worker of the supervisor at the other end of that socket, until it is stopped or the supervisor is gone."""
    os.set_inheritable(channel_file, False)
    plan, number = pickle.load(sys.stdin.buffer)
    sys.path[:] = plan.search_path
    channel = Channel(keep_from_children(socket.socket(fileno=channel_file)))
    worker = Worker(plan, number, channel, projects)
    causes = [asyncio.ensure_future(each) for each in (channel.serve(worker), stop.wait(), worker.ended.wait())]
    await asyncio.wait(causes, return_when=asyncio.FIRST_COMPLETED)
    await worker.stop()
    await worker.ended.wait()
