"""Reads a long run for a preview. Of the items that finished in the same way, one stands for all.

The plan for such an item depends on which records it has and on how its steps ended, but on none of their values. So
the planner sees one of each sort, and the preview then lists the others wherever it lists that one.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import itemgetter

from mendflow.engine.redrive import history
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal import codec
from mendflow.journal.address import Address, from_path, indexes, outer_scope, paths_of
from mendflow.journal.entries import Entries
from mendflow.journal.fields import ENDED
from mendflow.journal.records import Attempt, Carry, Choice, Drawn, Ended, Item, Park, PendingUndo, Started, Taken
from mendflow.store.database import Db
from mendflow.store.queries import journal
from mendflow.store.unpacking import WaryUnpacker

_OPENING = codec.tags_of(Started, Carry)  # a step that has one of these must have ended
_TELLING = codec.tags_of(Ended, PendingUndo, Choice)  # only these are decoded
_UNEVENTFUL = {*_OPENING, *_TELLING, *codec.tags_of(Attempt, Drawn, Taken)}
_MOST_QUERIES = 200

# A scope's records: each with its key, its tag, and its gist, which is None if the record is about something more.
_Shape = tuple[tuple[str, str, str | None], ...]


async def recall(core: TxCore, run: str, park: Park | None, start_from: str | None) -> Past:
    """Like `history.recall`, but a long run of a workflow file comes with `alike` in the place of most items."""
    row, is_long = await core.store.read(lambda db: (core.run(db, run), not park and journal.is_long(db, run)))
    if not is_long or (workflow := await core.catalog.version(row.version)).body is not None:
        return await history.recall(core, run, park)

    def read(db: Db) -> Past:
        current, unpacker = core.run(db, run), core.sharing_unpacker(db)
        past = Past(current, workflow, unpacker.unpack(current.input), unpacker.unpack(current.request), Entries())
        singular, sorts = _sorted_out(core, db, run)
        past.entries |= journals.entries(unpacker, _rows(db, run, singular))
        # Whether an item is run anew, or is parked work, depends on where it lies among these.
        marked = (failed_step(past), start_from and from_path(start_from), past.scope and past.scope.address)
        marks = {index for address in marked if address for index in indexes(address.scope)}
        past.alike = {scopes[0]: scopes[1:] for sort in sorts for scopes in _parted(sort, marks)}
        past.entries |= journals.entries(unpacker, _rows(db, run, set(past.alike)))
        past.known = unpacker.known
        return past

    return await history.with_answers(core, await core.store.read(read, heavy=True))


def listed(past: Past, paths: list[str]) -> list[str]:
    """A list of a plan, with each item followed by those that it stands for."""
    if not past.alike:
        return paths
    whole = []
    for path, address in zip(paths, map(from_path, paths), strict=True):
        whole += [path, *paths_of(address.step, past.alike.get(address.scope, ()) if address.path == path else ())]
    return whole


def _sorted_out(core: TxCore, db: Db, run: str) -> tuple[set[str], list[list[str]]]:
    """The scopes that must be planned one by one, and lists of those that are alike."""
    unpack = WaryUnpacker(core.vault, db, lambda _: False, largest=0, spared=type(None)).unpack_record
    sorts: dict[tuple[str, _Shape], list[str]] = defaultdict(list)
    rows = journal.outline(db, run, without=codec.tag_of(Item), with_data=_TELLING)
    for scope, its_rows in groupby(rows, itemgetter(0)):
        shape = [(key, tag, _gist(codec.record(unpack, data)) if data else "") for _, key, tag, data in its_rows]
        sorts[outer_scope(scope), tuple(shape)].append(scope)
    singular, alike = {""}, []
    for (_, sort), scopes in sorts.items():
        if len(scopes) > 1 and "" not in scopes and _is_uneventful(sort):
            alike.append(sorted(scopes, key=len))  # by index, as they are in the order of text
        else:
            singular.update(scopes)
    return singular, alike


def _gist(record: object) -> str | None:
    if type(record) is Ended:
        return record.status if record.error is None and record.by is None else None
    if type(record) is PendingUndo:  # a child that was undone is planned too
        return record.state if record.child is None or record.state == "owed" else None
    return "" if type(record) is Choice and record.error is None else None


def _is_uneventful(shape: _Shape) -> bool:
    ends = {Address("", key) for key, _, gist in shape if gist in ("completed", "skipped")}
    return all(
        tag in _UNEVENTFUL
        and gist is not None
        and (tag not in _OPENING or Address("", key).split()[0].at(ENDED) in ends)
        for key, tag, gist in shape
    )


def _parted(scopes: list[str], marks: set[int]) -> Iterator[list[str]]:
    """Cuts the items of one loop before and after each of these indexes."""
    finders = (bisect_left, bisect_right)
    cuts = {find(scopes, mark, key=lambda scope: indexes(scope)[-1]) for mark in marks for find in finders}
    return (scopes[start:end] for start, end in pairwise(sorted({0, len(scopes), *cuts})))


def _rows(db: Db, run: str, scopes: set[str]) -> Iterable[codec.Row]:
    if len(scopes) > _MOST_QUERIES:
        return (row for row in journal.under(db, run, "") if row[0] in scopes)
    return [row for scope in sorted(scopes) for row in journal.of_scope(db, run, scope)]
