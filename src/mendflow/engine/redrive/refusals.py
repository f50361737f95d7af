"""When a redrive could repeat something behind the user's back, it is refused."""

from collections.abc import Callable

from mendflow.base.errors import Refused
from mendflow.definition.layout import Way, ways
from mendflow.definition.tree import Effect, ForEach, Repeat, Step, WaitFor, Workflow
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts
from mendflow.engine.redrive.occurrences import Slots, is_finished, was_undone
from mendflow.journal.records import Address, Doubt


def refusal(reason: str) -> Refused:
    return Refused(reason, code="FAILED_PRECONDITION")


def needs_output(path: str, reader: str) -> Refused:
    return refusal(
        f"{path} is taken to have happened, but has no output, and {reader} reads that. Give it with --output, "
        f"or with `mendflow settle INCIDENT {path} --assume applied --output JSON`"
    )


def refuse_if_unsettled(past: Past, doubts: list[Doubt]) -> None:
    if doubts:
        raise refusal(
            f"Nobody knows whether {past.names_of(doubts)} took effect, and no `verify` has found out. Look it up, "
            "then say so for each with `mendflow settle`, or for all with --assume applied or --assume not-applied"
        )


def refuse_if_unsafe(
    past: Past, steps: dict[Address, Slots], workflow: Workflow, is_anew: Callable[[Address], bool]
) -> None:
    """`is_anew` tells the steps that `--from` asks to run again."""
    for address, slots in steps.items():
        if "owed" in slots and slots["owed"].state == "failed" and past.answers_for(address):
            raise refusal(f"The undo of {address.path} failed and is still owed; `mendflow rollback` tries it again")
    for id in dict.fromkeys(
        address.step for address, slots in steps.items() if is_finished(slots) and not was_undone(slots)
    ):
        _refuse_if_lost(id, past.workflow, workflow)
    for address, slots in steps.items():
        if (
            is_finished(slots)
            and not was_undone(slots)
            and is_replaced(address, past, workflow)
            and not is_anew(address)
        ):
            raise refusal(
                f"{address.path} is finished, but now calls something else, so its work might be done twice. "
                f"Change it back or use --original to keep it, or run it anew with --from {address.step}"
            )
    for step, _ in past.doubted():
        if "doubt" in steps.get(step, ()) and step.step not in counterparts(past.workflow, workflow):
            raise refusal(
                f"Nobody knows whether {step.path} took effect, and the current definition has no such action, so it "
                "might be done again under another key. Settle it first, or use --original"
            )


def is_replaced(address: Address, past: Past, workflow: Workflow) -> bool:
    """Whether an action or call still has its id in the current definition, but calls something else there."""
    found = (ways(each).get(address.step) for each in (past.workflow, workflow))
    is_matched = address.step in counterparts(past.workflow, workflow)
    return not is_matched and all(way and isinstance(way[-1][0], Effect) for way in found)


def _refuse_if_lost(id: str, old: Workflow, new: Workflow) -> None:
    was, now = ways(old)[id], ways(new).get(id)
    if not isinstance(was[-1][0], Effect):
        return
    if now is None:
        raise refusal(
            f"{id} is finished, but the current definition has no step with that id, so it might run twice. "
            "Give the step its id back, or use --original"
        )
    if [counterparts(old, new).get(step.id) for step in _addressed_by(was)] != _addressed_by(now):
        raise refusal(f"{id} is finished, but now lies in other loops or waits, so it might run twice. Use --original")


def _addressed_by(way: Way) -> list[Step]:
    return [step for step, _ in way[:-1] if isinstance(step, ForEach | Repeat | WaitFor)]
