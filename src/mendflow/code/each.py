"""`each`: a loop whose items have paths of their own, and can be ignored or parked one by one."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from types import FunctionType
from typing import Generic, Literal, TypeVar

from msgspec.structs import replace

from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.code import escapes, exceptions
from mendflow.code.awaitable import ITEM, BodyCall
from mendflow.code.divergence import Diverged
from mendflow.code.history import History, Item, Recorded
from mendflow.code.items import digest_of, place
from mendflow.code.replay import ItemClosed, Replay, current
from mendflow.code.targets import Target
from mendflow.definition import tree
from mendflow.definition.declared import EACH
from mendflow.interpreter.loops import too_many
from mendflow.journal import records
from mendflow.journal.directives import Directive
from mendflow.journal.fields import DOUBTED, ENDED, ESCAPED, MENDED, PARKED, STARTED, TALLY
from mendflow.journal.records import Ended, Park, Parked, Scope

T = TypeVar("T")
R = TypeVar("R")


def each(
    items: Iterable[T],
    f: Callable[[T], Awaitable[R]],
    concurrency: int = 1,
    on_error: Literal["ignore", "break"] | None = None,
    max_errors: int | str | None = None,
    redrive: int | dict[str, Json] | None = None,
) -> Coroutine[object, None, list[R]]:
    """Awaits `f(item)` for each item, and gives the results of those that finished, in order.

    Args:
        items: What to go through. Items are recognised by their content, so a replay may list them in another order.
        f: An `async def` or a step that takes one item.
        concurrency: How many items are in progress at once.
        on_error: What an item's error does. By default the loop raises it. `"ignore"` drops the item. `"break"` parks
            the item as an incident of its own, whose redrive runs only that item.
        max_errors: The loop fails once more than this many items (`3` or `"10%"`) were dropped or parked.
        redrive: With `"break"`, redrives a parked item automatically: a number of attempts, or a map with `attempts`,
            `delay`, `backoff`, `max_delay` and `jitter`.
    """
    if on_error not in (None, "ignore", "break") or (redrive is not None and on_error != "break"):
        raise ValueError('`on_error` is "ignore" or "break", and `redrive` goes with "break"')
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ValueError("`concurrency` is a whole number of at least 1")
    keys: dict[str, Json] = {} if max_errors is None else {"max_errors": max_errors}
    if concurrency > 1:
        keys["concurrency"] = concurrency
    if on_error is not None:
        keys["on_error"] = {"then": on_error} | ({} if redrive is None else {"redrive": redrive})
    replay, target = current(), Target(EACH, {"for_each": [], "steps": [], **keys})
    listed, name = list(items), _name_of(f)
    digests = _digests_on_record(replay.history, name, listed) or list(map(digest_of, listed))
    return _go_through(BodyCall(replay, target, digests, name), listed, f, concurrency)


def _digests_on_record(history: History, name: str, items: Sequence[object]) -> list[object] | None:
    """The redrive of a parked item that is still in its place has no need to look at the other items."""
    loop = history.focus and history.only_equal(ITEM.get(), EACH, name)
    if not loop or (index := history.index_in_focus(loop)) is None or (started := loop.records.get(STARTED)) is None:
        return None
    is_in_place = len(items) == len(started.items) and started.items[index] == (digest_of(items[index]) or None)
    return started.items if is_in_place else None


async def _go_through(call: BodyCall, items: list[T], f: Callable[[T], Awaitable[R]], concurrency: int) -> list[R]:
    replay = current()
    recorded: Recorded = await call
    step = call.target.step(replay.workflow, recorded.id)
    assert isinstance(step, tree.ForEach)
    focus = replay.history.index_in_focus(recorded)
    if focus is not None and call.arguments is recorded.records.need(STARTED).items:
        by_index = {focus: items[focus]}
    else:
        by_index = dict(zip(await _indexes(replay, recorded, call.arguments), items, strict=True))
        by_index = {index: item for index, item in by_index.items() if focus in (None, index)}
    return await _Loop(replay, recorded, step, by_index, len(items), f).run(concurrency)


async def _indexes(replay: Replay, recorded: Recorded, digests: list[str]) -> list[int]:
    """The index that each item has on record. New items are added to that."""
    started = recorded.records.need(STARTED)
    placed, count = place(started.items, digests), len(started.items)
    if added := [each for index, each in zip(placed.indexes, digests, strict=True) if index >= count]:
        recorded.records.put(STARTED, replace(started, value=[*started.items, *added]))
    if (mended := recorded.records.get(MENDED)) or placed.edited:
        now = dict(enumerate(started.items)) | dict(zip(placed.indexes, digests, strict=True))
        if mended is None or mended.value != [*now.values()]:
            recorded.records.put(MENDED, records.Item(value=[*now.values()]))
    replay.edited.update(_item(recorded, index).scope for index in placed.edited)
    # An item that is new, while no earlier one is gone or edited, cannot be old work in another form.
    if recorded.carry and recorded.carry.recheck and not placed.edited and len(digests) == count + len(added):
        replay.history.admit(_item(recorded, index) for index in placed.indexes)
    if replay.history.index_in_focus(recorded) is not None:
        if not placed.is_same_list:
            replay.problem = Diverged(
                f"items were added to the list of {recorded.id} or taken out; a parked one needs the rest as it was"
            )
            await replay.loop.create_future()
        replay.is_strict = len(placed.edited) > 1  # the parked item may now have another's position
    return placed.indexes


def _item(loop: Recorded, index: int) -> Item:
    return Item(loop.records.address.in_item(index).scope, loop.id)


def _name_of(f: object) -> str:
    """Tells a loop from the body's others. All lambdas have one name, so theirs includes the names that they use."""
    name = getattr(f, "__qualname__", "")
    return (
        " ".join((name, *f.__code__.co_names, *f.__code__.co_freevars))
        if isinstance(f, FunctionType) and name.endswith("<lambda>")
        else name
    )


class _Loop(Generic[T, R]):
    def __init__(
        self,
        replay: Replay,
        recorded: Recorded,
        step: tree.ForEach,
        items: dict[int, T],
        count: int,
        f: Callable[[T], Awaitable[R]],
    ) -> None:
        self.replay, self.recorded, self.step, self.items, self.f = replay, recorded, step, items, f
        self.count = count  # of all its items, though a redrive may go to only one
        self.results: dict[int, R] = {}
        self.dropped = 0
        self.last_error: Failure | None = None
        self.left = iter(sorted(items))

    async def run(self, concurrency: int) -> list[R]:
        try:
            await self._work_on_all(concurrency)
        except (Exception, exceptions.InDoubt) as raised:
            self._end(Ended(at=self.replay.now(), status="failed", error=exceptions.failure_of(raised)))
            raise
        self._end(Ended(at=self.replay.now()))
        return [self.results[index] for index in self.items if index in self.results]

    def _end(self, ended: Ended) -> None:
        if self.recorded.ended is None and not self.replay.is_unwinding:
            self.replay.guard(ended.error)
            self.recorded.records.put(ENDED, ended)

    async def _work_on_all(self, concurrency: int) -> None:
        if concurrency == 1:
            await self._work()
        else:
            workers = [asyncio.ensure_future(self._work()) for _ in range(min(concurrency, len(self.items)))]
            try:
                await asyncio.gather(*workers)
            finally:
                if unfinished := [worker for worker in workers if worker.cancel()]:
                    await asyncio.wait(unfinished)

    async def _work(self) -> None:
        for index in self.left:
            item = _item(self.recorded, index)
            outer = ITEM.set(item)
            try:
                self.results[index] = await self.f(self.items[index])
            except ItemClosed:
                pass
            except (Exception, exceptions.InDoubt, BaseExceptionGroup) as raised:
                if not self.step.on_error:
                    raise
                self._drop(item, index, raised)
            finally:
                ITEM.reset(outer)
            focus = self.replay.history.focus
            if focus is not None and (focus.indexes, focus.step) == item:
                self.replay.finished = (self.results.get(index),)
                await self.replay.loop.create_future()
            self._check_limit()

    def _check_limit(self) -> None:
        if self.last_error and self.step.max_errors and self.dropped > self.step.max_errors(self.count):
            raise exceptions.rebuilt(too_many(self.dropped, self.count, self.last_error))

    def _drop(self, item: Item, index: int, raised: BaseException) -> None:
        """Records that the item was ignored or parked, at the call that its error came from."""
        replay, history, handler = self.replay, self.replay.history, self.step.on_error[0]
        if replay.is_unwinding:
            return
        escape = escapes.trace(replay, [raised], asyncio.current_task(), item.scope)
        if item in history.closed:  # in an earlier pass; a redrive counts afresh
            self.dropped += item not in history.inherited
            self.last_error = escape.error
            return
        origin = next((each for each in escape.failed if each.item == item), None) or self._own_failure(
            item, escape.error
        )
        assert origin.ended is not None and origin.ended.error is not None
        error = escape.error.but(step=origin.id, path=origin.records.address.path)
        replay.decide(origin, Directive(handler.then), self.step.id)
        history.closed.add(item)
        self.dropped, self.last_error = self.dropped + 1, error
        if handler.then == "break":
            doubts = [doubt for each in escape.failed if (found := each.records.get(DOUBTED)) for doubt in found.doubts]
            scope, address = Scope(self.step.id, index, item.scope), origin.records.address
            park = Park(replay.run_id, replay.workflow.id, address, scope, replay.now(), error, doubts, handler.redrive)
            origin.records.put(PARKED, Parked(parks=[park], value=replay.last_output))
            origin.records.records.of(self.recorded.records.address).put(ESCAPED, escape.record)
            replay.tally.parks = True
            history.root.put(TALLY, replay.tally)

    def _own_failure(self, item: Item, error: Failure) -> Recorded:
        """A step that stands for the item's own code, where no call failed."""
        recorded = self.replay.history.add(item, "item", {"fail": "", "loop": item.loop}, None)
        error = error.but(step=recorded.id, path=recorded.records.address.path)
        recorded.records.put(ENDED, Ended(at=self.replay.now(), status="failed", error=error))
        return recorded
