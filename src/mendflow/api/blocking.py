"""For scripts that have no event loop: the same operations, called without `await`."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec, Self, TypeVar

from mendflow.api import views
from mendflow.api.loop_thread import LoopThread
from mendflow.api.protocol import Api, OperationsApi

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner")
Target = TypeVar("Target", covariant=True)
AnApi = TypeVar("AnApi", bound=Api, covariant=True)


class Blocking(Generic[Target]):
    """Stands for an object that is open on a `LoopThread`."""

    def __init__(self, target: Target, thread: LoopThread) -> None:
        self._target = target
        self._thread = thread

    if not TYPE_CHECKING:  # or any misspelt name would pass the type checker

        def __getattr__(self, name: str) -> object:
            if not name.startswith("_"):
                self._thread.open()
            return getattr(self._target, name)


def unawaited(method: Callable[Concatenate[Owner, P], Awaitable[T]]) -> Callable[Concatenate[Blocking[object], P], T]:
    """Makes the blocking form of an asynchronous method, with the same parameters and result."""

    @functools.wraps(method)
    def call(self: Blocking[object], /, *args: P.args, **options: P.kwargs) -> T:
        self._thread.open()
        work: Awaitable[T] = getattr(self._target, method.__name__)(*args, **options)
        return self._thread.wait(work)

    return call


class BlockingOperations(Blocking[OperationsApi]):
    """`OperationsApi` without `await`."""

    workflows = unawaited(OperationsApi.workflows)
    schedules = unawaited(OperationsApi.schedules)
    backfill = unawaited(OperationsApi.backfill)
    breakers = unawaited(OperationsApi.breakers)
    probe = unawaited(OperationsApi.probe)
    pause = unawaited(OperationsApi.pause)
    unpause = unawaited(OperationsApi.unpause)
    start_bulk_redrive = unawaited(OperationsApi.start_bulk_redrive)
    bulk_redrive = unawaited(OperationsApi.bulk_redrive)
    bulk_redrives = unawaited(OperationsApi.bulk_redrives)
    stop_bulk_redrive = unawaited(OperationsApi.stop_bulk_redrive)
    take_group = unawaited(OperationsApi.take_group)
    release_group = unawaited(OperationsApi.release_group)
    note_group = unawaited(OperationsApi.note_group)
    mute_group = unawaited(OperationsApi.mute_group)
    unmute_group = unawaited(OperationsApi.unmute_group)
    tables = unawaited(OperationsApi.tables)
    records = unawaited(OperationsApi.records)
    secrets = unawaited(OperationsApi.secrets)
    set_secret = unawaited(OperationsApi.set_secret)
    delete_secret = unawaited(OperationsApi.delete_secret)
    backup = unawaited(OperationsApi.backup)
    prune = unawaited(OperationsApi.prune)
    health = unawaited(OperationsApi.health)
    doctor = unawaited(OperationsApi.doctor)
    channels = unawaited(OperationsApi.channels)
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
    signal_all = unawaited(Api.signal_all)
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
        self._thread.open()
        return BlockingOperations(self._target.operations, self._thread)

    def omitting_over(self, largest: int | None) -> Self:
        """The same open object, whose runs leave values of more than that many bytes unread."""
        return type(self)(self._target.omitting_over(largest), self._thread)
