"""Finds the index that each item of a loop has on record, so that a list in another order is still the same list."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from mendflow.code import arguments


class Placed(NamedTuple):
    indexes: list[int]  # on record, for each item as the body has them now
    edited: set[int]  # the indexes whose item has other content now
    is_same_list: bool  # no item was added or taken out


def digest_of(item: object) -> str:
    """Empty for an item that has no JSON form, which is then known by its position."""
    try:
        return arguments.digest(item)
    except Exception:
        return ""


def place(recorded: Sequence[object], present: Sequence[str]) -> Placed:
    """Matches equal items first. An item that takes the position of a missing one counts as an edit of it."""
    if recorded == present:
        return Placed(list(range(len(present))), set(), True)
    kept = {at for at, (old, new) in enumerate(zip(recorded, present, strict=False)) if old == new}
    free: dict[object, deque[int]] = defaultdict(deque)
    for index in (index for index in range(len(recorded)) if index not in kept):
        free[recorded[index]].append(index)
    found = [at if at in kept else free[each].popleft() if free[each] else None for at, each in enumerate(present)]
    missing = {index for indexes in free.values() for index in indexes} if len(recorded) == len(present) else set()
    edited = {at for at, index in enumerate(found) if index is None and at in missing}
    fresh = iter(range(len(recorded), len(recorded) + len(present)))
    indexes = [at if at in edited else next(fresh) if index is None else index for at, index in enumerate(found)]
    return Placed(indexes, edited, sorted(indexes) == list(range(len(recorded))))
