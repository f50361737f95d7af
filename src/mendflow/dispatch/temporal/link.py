"""The client and the workers. They have their own event loop, so heartbeats go on beside a step that blocks."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from mendflow.dispatch.contract import Survey
from mendflow.dispatch.temporal import client as clients
from mendflow.dispatch.temporal.messages import Offer, Rest, Station
from mendflow.dispatch.temporal.workflow import ACTIVITY, FIRST_ACTIVITY, SIGNAL, WORKFLOW, RunWorkflow

_LOOK_SECONDS = 2
_CALLS_AT_ONCE = 16
_FAREWELL_SECONDS = 2


class Link:
    """The connection to Temporal. Call its methods on the engine's event loop, where its callbacks also run."""

    def __init__(
        self,
        station: Station,
        advance: Callable[[str], Coroutine[Any, Any, Rest]],
        begin: Callable[[str], Coroutine[Any, Any, Rest]],
        report: Callable[[str | None], None],
    ) -> None:
        self._station = station
        self._advance, self._begin = advance, begin
        self._report = report  # why Temporal cannot be used, or None once it can
        self._engine_loop = asyncio.get_running_loop()
        self._loop = asyncio.new_event_loop()
        self._client: Client | None = None
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._ended: deque[str] = deque(maxlen=100)
        self._stopping = asyncio.Event()
        self._finishing = asyncio.Event()
        self._stopped: Future[None] = Future()
        threading.Thread(target=self._run, name="mendflow-temporal", daemon=True).start()

    def offer(self, run: str, offer: Offer, *, is_new: bool) -> asyncio.Future[None]:
        """Tells the run's workflow, starting it if needed, that the run is due. A lost offer is repeated later."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._offer(run, offer, is_new), self._loop))

    def stop_taking(self) -> None:
        """Stops taking new work from the project's task queue."""
        self._loop.call_soon_threadsafe(self._stopping.set)

    async def close(self) -> None:
        """Shuts the workers down, and waits a few seconds for them."""
        self.stop_taking()
        self._loop.call_soon_threadsafe(self._finishing.set)
        await asyncio.wait([asyncio.wrap_future(self._stopped)], timeout=2 * _FAREWELL_SECONDS)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        finally:
            self._stopped.set_result(None)

    async def _serve(self) -> None:
        while not self._stopping.is_set():
            try:
                await self._work(await clients.connect(self._station.address))
            except Exception as error:
                self._tell(error)
                await self._pause()
        await self._finishing.wait()

    async def _work(self, client: Client) -> None:
        self._client = client
        workers = self._workers(client)
        running = [asyncio.create_task(worker.run()) for worker in workers]
        try:
            self._tell(None)
            while not self._stopping.is_set():
                await self._pause()
                for task in filter(asyncio.Task.done, running):
                    task.result()
                if not self._stopping.is_set():
                    self._tell(await clients.ailment(client))
            if self._station.own_queue is not None:
                await self._finishing.wait()
                await self._see_off(client)
        finally:
            await asyncio.gather(*(worker.shutdown() for worker in workers), *running, return_exceptions=True)

    def _workers(self, client: Client) -> list[Worker]:
        station = self._station
        shared: dict[str, Any] = {
            "build_id": "mendflow",  # or the SDK hashes every loaded module
            "max_concurrent_activities": station.permits,
            "graceful_shutdown_timeout": timedelta(days=1),  # the dispatcher releases the runs
        }
        deciding: dict[str, Any] = {
            "task_queue": station.queue,
            "workflows": [RunWorkflow],
            "workflow_runner": UnsandboxedWorkflowRunner(),
            "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),  # how long a task waits for a dead worker
            "max_concurrent_workflow_tasks": 2 * Survey.BATCH,
            "max_concurrent_local_activities": 2 * Survey.BATCH,
            "debug_mode": True,  # no thread per task, and no false deadlock while steps keep the processor busy
        }
        if station.own_queue is None:
            return [Worker(client, activities=[self._activity, self._first_activity], **deciding, **shared)]
        own = Worker(client, task_queue=station.own_queue, activities=[self._activity], **shared)
        return [Worker(client, activities=[self._first_activity], no_remote_activities=True, **deciding, **shared), own]

    async def _see_off(self, client: Client) -> None:
        """Waits briefly for the workflows of the runs that ended here, as no other worker may exist to close them."""
        endings = [client.get_workflow_handle(run).result() for run in self._ended]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*endings, return_exceptions=True), _FAREWELL_SECONDS)

    async def _pause(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), _LOOK_SECONDS)

    def _tell(self, error: object) -> None:
        outage = None if error is None else f"Temporal at {self._station.address} cannot be used: {error}"
        with contextlib.suppress(RuntimeError):  # the engine's loop has closed
            self._engine_loop.call_soon_threadsafe(self._report, outage)

    async def _offer(self, run: str, offer: Offer, is_new: bool) -> None:
        assert self._client is not None
        start, lease = self._client.start_workflow, self._station.lease
        options: dict[str, Any] = {"id": run, "task_queue": self._station.queue}
        try:
            async with self._calls:
                if is_new:  # a plain start lets a worker here begin at once, which costs Temporal half as much
                    with contextlib.suppress(WorkflowAlreadyStartedError):
                        await start(WORKFLOW, args=[lease, offer], request_eager_start=True, **options)
                        return
                await start(WORKFLOW, args=[lease, None], start_signal=SIGNAL, start_signal_args=[offer], **options)
        except RPCError as error:
            self._tell(error)

    @activity.defn(name=FIRST_ACTIVITY)
    async def _first_activity(self, run: str) -> Rest:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._begin(run), self._engine_loop))

    @activity.defn(name=ACTIVITY)
    async def _activity(self, run: str) -> Rest:
        turn = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._advance(run), self._engine_loop))
        while not turn.done():
            # Temporal may give the activity up, but the claim in the store stands, and the run keeps its permit.
            with contextlib.suppress(asyncio.CancelledError):
                if not (await asyncio.wait([turn], timeout=self._station.lease / 4))[0]:
                    activity.heartbeat()
        if turn.result().seconds is None:
            self._ended.append(run)
        return turn.result()
