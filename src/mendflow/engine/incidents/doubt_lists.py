"""The list of in-doubt actions in an incident's row, which lets incidents be listed without reading journals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from mendflow.api import views
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import Address
from mendflow.journal.fields import ANSWER, DOUBTED
from mendflow.journal.records import Answer, Doubt
from mendflow.store.database import Db

Place = tuple[str, Address]  # an action's run, and its address in that run
Answers = Mapping[Place, Answer]


class _Entry(msgspec.Struct, omit_defaults=True):
    path: str
    run: str
    address: Address
    key: str | None
    since: float = 0  # it is in doubt only from then on, when its key has expired
    answer: Literal["applied", "not-applied"] | None = None
    by: Literal["person", "verify", "attempt"] | None = None
    answers: int = 0  # counts the answers, so that the row changes even if only the output does


_decode = msgspec.json.Decoder(list[_Entry | str]).decode  # format 3 stored only paths


def place_of(doubt: Doubt) -> Place:
    """The run and the address that identify an in-doubt action."""
    return doubt.run, doubt.address


def paths(doubts: Sequence[Doubt]) -> list[str]:
    """A unique name for each action: its path, prefixed by its calls and then numbered where that is needed."""
    names = [doubt.address.path for doubt in doubts]
    counts, seen = Counter(names), Counter[str]()
    names = [doubt.via * (counts[name] > 1) + name for doubt, name in zip(doubts, names, strict=True)]
    for at, name in enumerate(names):
        seen[name] += 1
        names[at] += f"#{seen[name]}" * (seen[name] > 1)
    return names


def answers_to(core: TxCore, db: Db, doubts: Sequence[Doubt]) -> dict[Place, Answer]:
    """The stored answers to these doubts. A used answer is left out if its action is in doubt again."""
    found = {place_of(doubt): journals.record(core, db, doubt.run, doubt.address, ANSWER) for doubt in doubts}
    return {
        (run, address): answer
        for (run, address), answer in found.items()
        if answer is not None and (answer.state != "used" or journals.record(core, db, run, address, DOUBTED) is None)
    }


def encoded(core: TxCore, db: Db, doubts: Sequence[Doubt]) -> str:
    """Encodes the list for an incident's row, with the answers that are already known."""
    if not doubts:
        return "[]"
    entries = []
    for doubt, path in zip(doubts, paths(doubts), strict=True):
        since = 0 if doubt.stands(0) else doubt.key_expires or 0
        entries.append(_Entry(path, doubt.run, doubt.address, doubt.error.idempotency_key, since))
    return answered(msgspec.json.encode(entries).decode(), answers_to(core, db, doubts))


def answered(stored: str, answers: Answers) -> str:
    """The stored list with these answers in it."""
    entries = _decode(stored)
    for entry in entries:
        if isinstance(entry, _Entry) and (answer := answers.get((entry.run, entry.address))):
            entry.answer, entry.by = "applied" if answer.applied else "not-applied", answer.by
            entry.answers += 1
    return msgspec.json.encode(entries).decode()


def is_current(stored: str) -> bool:
    """Whether the list has the current format. Answers cannot be entered in one from format 3."""
    return not any(isinstance(entry, str) for entry in _decode(stored))


def shown(stored: str, now: float) -> list[views.Doubt]:
    """The stored list as views, without the actions that their idempotency key still protects."""
    return [
        views.Doubt(entry, None, None, None, None)
        if isinstance(entry, str)
        else views.Doubt(entry.path, entry.run, entry.key, entry.answer, entry.by)
        for entry in _decode(stored)
        if isinstance(entry, str) or entry.since <= now
    ]
