"""`for_each` and `repeat`. A cursor says which items are still open, so a replay never reads the finished ones."""

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.tree import ForEach, Repeat
from mendflow.interpreter.dormant_items import WIDE, DormantItems
from mendflow.interpreter.flow import enter
from mendflow.interpreter.frames import Frame, Names, Result, Unwind
from mendflow.interpreter.tasks import Group, Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.directives import Directive
from mendflow.journal.fields import CURSOR, ITEMS_HALT, OUTPUT, PREVIOUS, STARTED, UNTIL
from mendflow.journal.records import Cursor, Item
from mendflow.journal.scopes import ScopeRecords

_JSON_TYPES = {dict: "a map", str: "text", bool: "a boolean", int: "a number", float: "a number"}


def item_names(outer: Names, step: ForEach, items: list[Json], index: int) -> Names:
    """The names that one item's steps see: `item`, its alias and `index`."""
    return Names(outer, {"item": items[index], step.alias or "item": items[index], "index": index})


def gave_up(frame: Frame) -> bool:
    """Whether this is a loop that had more than its `max_errors`."""
    halt = frame.get(ITEMS_HALT)
    return halt is not None and halt.directive == Directive.LIMIT


class _Loop:
    def __init__(self, walk: Walk, frame: Frame) -> None:
        self.walk = walk
        self.frame = frame
        self.items = walk.recall_halt(frame.part("items"))
        self.cursor: Cursor = frame.get(CURSOR) or Cursor()
        self._first = self.cursor.next
        self._outputs = frame.records.beside(frame.address.outputs_scope)

    def may_start(self) -> bool:
        halt = self.items.halted() if self.walk.halts else None
        return halt is None or (halt.inherited and self.cursor.next < self.cursor.reach)

    def start(self) -> int:
        index = self.cursor.next
        self.cursor.next += 1
        self.cursor.open.append(index)
        self.frame.put(CURSOR, self.cursor)
        return index

    async def records_of(self, index: int) -> ScopeRecords:
        written = index < max(self._first, self.cursor.reach)
        return await self.walk.records_of(self.frame.address.in_item(index).scope, written=written)

    def close(self, index: int) -> None:
        self.cursor.open.remove(index)
        self.frame.put(CURSOR, self.cursor)

    def keep(self, index: int, result: Result) -> None:
        if type(result) is not Unwind:
            self._outputs.of(self.frame.address.output_of(index)).put(OUTPUT, Item(value=result))

    async def result(self, cut_short: bool) -> Result:
        own = self.items.halt
        if own is not None and own.error is not None:
            raise Failed(own.error)
        if cut_short and own is None:
            return self.items.halted()
        if self._first:
            await self.walk.host.commit()
            self._outputs = await self.walk.records_of(self._outputs.scope)
        return [item.value for item in self._outputs.in_order_of_index()]


async def for_each(walk: Walk, frame: Frame, step: ForEach) -> Result:
    """`for_each`: runs the steps for each item, up to `concurrency` at a time, and lists the outputs."""
    started = frame.get(STARTED)
    items = walk.render(frame, step.items) if started is None else started.value
    if not isinstance(items, list):
        raise Failed(Failure("DataError", f"for_each needs a list, and got {_JSON_TYPES.get(type(items), 'null')}"))
    enter(walk, frame, items)
    loop = _Loop(walk, frame)
    cursor = loop.cursor
    dormant = DormantItems(walk, frame, loop.items, cursor) if step.concurrency >= WIDE else None
    if dormant is not None and cursor.next:
        await dormant.recall()
    asleep = dormant.waits if dormant else {}
    reopened = sorted(cursor.open, reverse=True)

    async def work(reopened: list[int]) -> None:
        while reopened or (cursor.next < len(items) and loop.may_start()):
            index = reopened.pop() if reopened else loop.start()
            item = loop.items.part(
                "item", index, await loop.records_of(index), item_names(frame.names, step, items, index)
            )
            try:
                result = await walk.sequence(walk, item, step.steps)
            except Suspend as leaving:
                if dormant is not None and leaving.waiting is not None:
                    dormant.note(index, leaving.waiting)
                raise
            if type(result) is Unwind and result.target is not item:
                continue
            loop.keep(index, result)
            loop.close(index)
            if type(result) is Unwind and result.error is not None and not result.inherited:
                cursor.dropped += 1
                if step.max_errors is not None and cursor.dropped > step.max_errors(len(items)):
                    walk.halt(
                        Unwind(
                            loop.items,
                            Directive.LIMIT,
                            too_many(cursor.dropped, len(items), result.error),
                            frame.address,
                        )
                    )

    tasks = min(step.concurrency - len(asleep), len(reopened) + len(items) - cursor.next)
    try:
        if dormant is None or not asleep:
            await walk.tasks.together([work(reopened) for _ in range(tasks)])
        else:
            group = Group(walk.tasks)
            group.start(dormant.watch(lambda index: group.start(work([index]))))
            for _ in range(tasks):
                group.start(work(reopened))
            await group.wait(for_all=True)
    except Suspend:
        if dormant is not None:
            dormant.leave()
        raise
    return await loop.result(cut_short=bool(cursor.open) or cursor.next < len(items))


def too_many(dropped: int, items: int, last: Failure) -> Failure:
    """The error of a loop that has more than its `max_errors`."""
    message = f"{dropped} of {items} items failed, more than max_errors; the last with {last.type}: {last.message}"
    return Failure("LimitExceededError", message, details={"errors": dropped, "items": items})


async def repeat(walk: Walk, frame: Frame, step: Repeat) -> Result:
    """`repeat`: runs the steps in rounds until `until` holds or an `exit` ends the loop, and lists the outputs."""
    enter(walk, frame)
    loop = _Loop(walk, frame)
    started_before = loop.cursor.next
    previous = None
    while loop.cursor.open or loop.may_start():
        if not loop.cursor.open and loop.cursor.next >= step.max:
            message = f"repeat did not end within {step.max:,} rounds; check its until, or raise its max"
            raise Failed(Failure("LimitExceededError", message, details={"max": step.max}))
        index = loop.cursor.open[0] if loop.cursor.open else loop.start()
        inside = frame.address.in_item(index)
        if index >= started_before:  # written with the cursor, or a crash could part the two
            frame.records.beside(inside.scope).of(inside).put(PREVIOUS, Item(value=previous))
        records = await loop.records_of(index)
        if index < started_before:
            previous = records.of(inside).need(PREVIOUS).value
        lap = loop.items.part("round", index, records, Names(frame.names, {"index": index, "previous": previous}))
        result = await walk.sequence(walk, lap, step.steps)
        if type(result) is not Unwind:
            previous = result
        elif result.target is loop.items:
            break
        elif result.target is not lap:
            return result
        done = step.until is not None and walk.decide(lap, UNTIL, step.until)
        loop.keep(index, result)
        if done:  # the last round stays open, so that a replay finds the end again
            return await loop.result(cut_short=False)
        loop.close(index)
    return await loop.result(cut_short=True)
