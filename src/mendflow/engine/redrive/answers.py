"""Turns the answers about a run's actions in doubt into what its journal would hold had they been known at once."""

from msgspec.structs import replace

from mendflow.definition.layout import ways
from mendflow.engine.incidents.doubt_lists import answer_address, place_of
from mendflow.engine.redrive.history import Changes, Past
from mendflow.journal.records import Address, Answer, Ended, PendingUndo


def apply(past: Past) -> tuple[Changes, set[Address]]:
    """Changes `past` too. Gives the changes, and the steps whose doubts they end."""
    changes: Changes = {}
    settled = set()
    for step, record in past.doubted():
        left = [doubt for doubt in record.doubts if place_of(doubt) not in past.answers]
        if len(left) == len(record.doubts):
            continue
        settled.add(step)
        changes[_slot(step, "doubt")] = replace(record, doubts=left) if left else None
        if past.child_of(step) is None:
            changes |= _as_answered(past, step, past.answers[place_of(record.doubts[0])], record.seq, record.value)
    for address, answer in past.entries.items():
        if isinstance(answer, Answer) and answer.state == "revised" and past.answers_for(address):
            settled.add(step := Address(address.scope, address.key.removesuffix(":answer")))
            changes |= _as_answered(past, step, answer, answer.seq, None)
    past.change(changes)
    return changes, settled


def _as_answered(past: Past, step: Address, answer: Answer, seq: int, seen: dict[str, object] | None) -> Changes:
    """An action that happened is finished and owes its undo. One that did not has failed, and that is known."""
    changes: Changes = {answer_address(step): replace(answer, seq=seq, state="used")}
    for slot in ("", "carry"):
        if (record := past.at(step, slot)) is not None:
            changes[_slot(step, slot)] = replace(record, unknown_since=None)
    ended, owed = past.at(step, "end"), past.at(step, "owed")
    at = ended.at if ended else past.row.ended_at or 0
    if not answer.applied:
        if ended is not None and ended.status == "completed":
            changes[_slot(step, "end")] = Ended(seq=ended.seq, at=at, status="failed", error=answer.doubt.error)
            changes[_slot(step, "owed")] = None
        return changes
    changes[_slot(step, "end")] = Ended(seq=ended.seq if ended else seq, at=at, value=answer.value)
    way = ways(past.workflow).get(step.step)
    if owed is not None or (way and getattr(way[-1][0], "undo", ())):
        owed = owed or PendingUndo(seq=ended.seq if ended else seq, value=seen)
        changes[_slot(step, "owed")] = replace(owed, value=(owed.value or {}) | {step.step: answer.value})
    return changes


def _slot(step: Address, slot: str) -> Address:
    return Address(step.scope, f"{step.key}:{slot}" if slot else step.key)
