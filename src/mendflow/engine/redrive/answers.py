"""Rewrites a run's journal as if the answers about its in-doubt actions had been known at once."""

from msgspec.structs import replace

from mendflow.definition.layout import ways
from mendflow.definition.tree import Effect
from mendflow.engine.incidents.doubt_lists import place_of
from mendflow.engine.redrive.history import Past
from mendflow.journal.address import Address
from mendflow.journal.directives import GOING_ON
from mendflow.journal.entries import Changes
from mendflow.journal.fields import ANSWER, CARRY, DECISION, DOUBTED, ENDED, REJECTED, STARTED, TAKEN, UNDO
from mendflow.journal.records import Answer, Ended, PendingUndo


def apply(past: Past) -> tuple[Changes, set[Address]]:
    """Applies the answers to `past`. Returns the changes, and the steps that had a doubt answered."""
    changes: Changes = {}
    settled = set()
    for step, record in past.doubted():
        left = [doubt for doubt in record.doubts if place_of(doubt) not in past.answers]
        if len(left) == len(record.doubts):
            continue
        settled.add(step)
        changes[step.at(DOUBTED)] = replace(record, doubts=left) if left else None
        if past.child_of(step) is None:
            changes |= _as_answered(past, step, past.answers[place_of(record.doubts[0])], record.seq, record.value)
    for step, answer in past.entries.each(ANSWER):
        if answer.state == "revised" and past.answers_for(step):
            settled.add(step)
            changes |= _as_answered(past, step, answer, answer.seq, None)
    past.entries.change(changes)
    return changes, settled


def take_up_rejected(past: Past) -> None:
    """Gives a wait that goes on the message that it rejected, if an action in doubt for it may have happened.

    Its steps then go on from that action, which those for the next message would repeat.
    """
    unrefuted = [
        step
        for step, record in past.doubted()
        if any((answer := past.answers.get(place_of(doubt))) is None or answer.applied for doubt in record.doubts)
    ]
    for aside, message in [*past.entries.each(REJECTED)] if unrefuted else ():
        decision = past.at(aside.owner, DECISION)
        if any(step.lies_in(aside) for step in unrefuted) and not (decision and decision.directive in GOING_ON):
            past.entries.setdefault(aside.owner.at(TAKEN), message)


def leave_others_parked(past: Past) -> None:
    """Takes back from `past` the answers that the rollbacks of other parked work have applied to its failed actions.

    Such an action counts as finished only so that it is undone. Its work must not go on from there.
    """
    for step, answer in [*past.entries.each(ANSWER)]:
        ended = past.at(step, ENDED)
        if ended and ended.status == "completed" and past.at(step, DECISION) and not past.answers_for(step):
            failed = Ended(seq=ended.seq, at=ended.at, status="failed", error=answer.doubt.error)
            failed.in_doubt = past.workflow.body is not None
            past.entries.change({step.at(ENDED): failed, step.at(ANSWER): None})


def _as_answered(past: Past, step: Address, answer: Answer, seq: int, seen: dict[str, object] | None) -> Changes:
    """The records for one answer: a completed step with its undo pending, or a step that is known to have failed."""
    changes: Changes = {step.at(ANSWER): replace(answer, seq=seq, state="used")}
    for field in (STARTED, CARRY):
        if (record := past.at(step, field)) is not None:
            changes[step.at(field)] = replace(record, unknown_since=None)
    ended, owed = past.at(step, ENDED), past.at(step, UNDO)
    at = ended.at if ended else past.row.ended_at or 0
    if not answer.applied:
        if ended is not None and ended.status == "completed":
            changes[step.at(ENDED)] = Ended(seq=ended.seq, at=at, status="failed", error=answer.doubt.error)
            changes[step.at(UNDO)] = None
        return changes
    changes[step.at(ENDED)] = Ended(seq=ended.seq if ended else seq, at=at, value=answer.value)
    written = ways(past.workflow).find(step.step)
    if owed is not None or (isinstance(written, Effect) and written.undo):
        owed = owed or PendingUndo(seq=ended.seq if ended else seq, value=seen)
        changes[step.at(UNDO)] = replace(owed, value=(owed.value or {}) | {step.step: answer.value})
    return changes
