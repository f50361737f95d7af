"""For scripts that have no event loop: the same operations, called without `await`."""

import asyncio
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec, Self, TypeVar

from mendflow.api import views
from mendflow.api.protocol import Api, OperationsApi

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner")
Target = TypeVar("Target", covariant=True)
AnApi = TypeVar("AnApi", bound=Api, covariant=True)


class LoopThread:
    """Keeps an asynchronous object open on an event loop in a thread of its own."""

    def __init__(self, target: AbstractAsyncContextManager[object]) -> None:
        import uvloop

        self._target = target
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mendflow", daemon=True)
        self._thread.start()
        try:
            self.wait(target.__aenter__())
        except BaseException:
            self._stop()
            raise

    def wait(self, work: Awaitable[T]) -> T:
        """Awaits it on the loop, and gives its result."""

        async def result() -> T:
            return await work

        return asyncio.run_coroutine_threadsafe(result(), self._loop).result()

    def close(self) -> None:
        """Closes the object, and ends the thread."""
        try:
            self.wait(self._target.__aexit__(None, None, None))
        finally:
            self._stop()

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Blocking(Generic[Target]):
    """Stands for an object that is open on a `LoopThread`."""

    def __init__(self, target: Target, thread: LoopThread) -> None:
        self._target = target
        self._thread = thread

    if not TYPE_CHECKING:  # or any misspelt name would pass the type checker

        def __getattr__(self, name: str) -> object:
            return getattr(self._target, name)


def unawaited(method: Callable[Concatenate[Owner, P], Awaitable[T]]) -> Callable[Concatenate[Blocking[object], P], T]:
    """Makes the blocking form of an asynchronous method, with the same parameters and result."""

    @functools.wraps(method)
    def call(self: Blocking[object], /, *args: P.args, **options: P.kwargs) -> T:
        work: Awaitable[T] = getattr(self._target, method.__name__)(*args, **options)
        return self._thread.wait(work)

    return call


class BlockingOperations(Blocking[OperationsApi]):
    """`OperationsApi` without `await`."""

    workflows = unawaited(OperationsApi.workflows)
    schedules = unawaited(OperationsApi.schedules)
    breakers = unawaited(OperationsApi.breakers)
    pause = unawaited(OperationsApi.pause)
    unpause = unawaited(OperationsApi.unpause)
    tables = unawaited(OperationsApi.tables)
    records = unawaited(OperationsApi.records)
    secrets = unawaited(OperationsApi.secrets)
    set_secret = unawaited(OperationsApi.set_secret)
    delete_secret = unawaited(OperationsApi.delete_secret)
    backup = unawaited(OperationsApi.backup)
    prune = unawaited(OperationsApi.prune)
    health = unawaited(OperationsApi.health)
    doctor = unawaited(OperationsApi.doctor)
    test_notifications = unawaited(OperationsApi.test_notifications)

    def events(self) -> Iterator[views.Event]:
        """Yields changes of runs and incidents, whichever process makes them."""
        events: AsyncIterator[views.Event] = self._target.events()
        return iter(lambda: self._thread.wait(anext(events, None)), None)


class BlockingApi(Blocking[AnApi]):
    """`Api` without `await`: what `with Engine(...)` and `with Client(...)` both give."""

    run = unawaited(Api.run)
    start = unawaited(Api.start)
    wait = unawaited(Api.wait)
    idle = unawaited(Api.idle)
    drain = unawaited(Api.drain)
    show = unawaited(Api.show)
    outline = unawaited(Api.outline)
    runs = unawaited(Api.runs)
    signal = unawaited(Api.signal)
    update = unawaited(Api.update)
    cancel = unawaited(Api.cancel)
    terminate = unawaited(Api.terminate)
    incident = unawaited(Api.incident)
    incidents = unawaited(Api.incidents)
    groups = unawaited(Api.groups)
    preview = unawaited(Api.preview)
    redrive = unawaited(Api.redrive)
    redrive_all = unawaited(Api.redrive_all)
    settle = unawaited(Api.settle)
    rollback = unawaited(Api.rollback)
    rollback_all = unawaited(Api.rollback_all)
    dismiss = unawaited(Api.dismiss)
    dismiss_all = unawaited(Api.dismiss_all)
    audit = unawaited(Api.audit)

    @property
    def operations(self) -> BlockingOperations:
        """What an operator asks of the project."""
        return BlockingOperations(self._target.operations, self._thread)

    def omitting_over(self, largest: int | None) -> Self:
        """The same open object, whose runs leave values of more than that many bytes unread."""
        return type(self)(self._target.omitting_over(largest), self._thread)
