"""When a redrive could repeat something behind the user's back, it is refused."""

from collections.abc import Callable

from mendflow.base.errors import Refused
from mendflow.definition.layout import Way, ways
from mendflow.definition.tree import Effect, ForEach, Repeat, Step, WaitFor, Workflow
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import callee, counterparts, same
from mendflow.engine.redrive.occurrences import is_in_effect
from mendflow.journal.address import Address
from mendflow.journal.entries import Fields
from mendflow.journal.fields import DOUBTED
from mendflow.journal.records import Doubt


def refusal(reason: str) -> Refused:
    """The error for a request that the present state does not allow."""
    return Refused(reason, code="FAILED_PRECONDITION")


def needs_output(path: str, reader: str) -> Refused:
    """The refusal for an action that is assumed applied without an output, when `reader` needs one."""
    return refusal(
        f"{path} is taken to have happened, but has no output, and {reader} reads that. Give it with --output, "
        f"or with `mendflow settle INCIDENT {path} --assume applied --output JSON`"
    )


def refuse_if_unsettled(past: Past, doubts: list[Doubt]) -> None:
    """Raises `Refused`, naming the actions, if `doubts` is not empty."""
    if doubts:
        raise refusal(
            f"Nobody knows whether {past.names_of(doubts)} took effect, and no `verify` has found out. Look it up, "
            "then say so for each with `mendflow settle`, or for all with --assume applied or --assume not-applied"
        )


def refuse_if_unsafe(
    past: Past, steps: dict[Address, Fields], workflow: Workflow, is_anew: Callable[[Address], bool]
) -> None:
    """Refuses if an undo has failed, or if edits to the definition could make work run twice.

    `is_anew` says which steps `--from` asks to run again.
    """
    for address, _ in past.undos("failed"):
        raise refusal(f"The undo of {address.path} failed and is still owed; `mendflow rollback` tries it again")
    done = [address for address, fields in steps.items() if is_in_effect(fields)]
    for id in dict.fromkeys(address.step for address in done):
        _refuse_if_lost(id, past.workflow, workflow)
    for address in done:
        if _is_renamed(address, past, workflow) and not is_anew(address):
            raise refusal(
                f"{address.path} is finished, but now calls something else, so its work might be done twice. "
                f"Change it back or use --original to keep it, or run it anew with --from {address.step}"
            )
    for step, _ in past.doubted():
        if DOUBTED in steps.get(step, ()) and step.step not in counterparts(past.workflow, workflow):
            raise refusal(
                f"Nobody knows whether {step.path} took effect, and the current definition has no such action, so it "
                "might be done again under another key. Settle it first, or use --original"
            )


def is_replaced(address: Address, past: Past, workflow: Workflow) -> bool:
    """Whether an action or call still has its id in the current definition, but calls something else there."""
    is_matched = address.step in counterparts(past.workflow, workflow)
    return not is_matched and all(
        isinstance(ways(each).find(address.step), Effect) for each in (past.workflow, workflow)
    )


def _is_renamed(address: Address, past: Past, workflow: Workflow) -> bool:
    """Whether what it calls now seems to be the same work under a new name. Other work runs as a new step."""
    old, new = (ways(each).find(address.step) for each in (past.workflow, workflow))
    if not (is_replaced(address, past, workflow) and isinstance(old, Effect) and isinstance(new, Effect)):
        return False
    shorter, longer = sorted((str(callee(each)).rpartition(":")[2] for each in (old, new)), key=len)  # less a module
    return shorter in longer or bool(old.undo and new.undo) or bool(old.params.source and same(old.params, new.params))


def _refuse_if_lost(id: str, old: Workflow, new: Workflow) -> None:
    was, now = ways(old)[id], ways(new).get(id)
    if not isinstance(was[-1][0], Effect):
        return
    if now is None:
        raise refusal(
            f"{id} is finished, but the current definition has no step with that id, so it might run twice. "
            "Give the step its id back, or use --original"
        )
    if has_moved(id, old, new):
        raise refusal(f"{id} is finished, but now lies in other loops or waits, so it might run twice. Use --original")


def has_moved(id: str, old: Workflow, new: Workflow) -> bool:
    """Whether a step that both definitions have now lies in other loops or waits, and so has another address."""
    matched = counterparts(old, new)
    now = ways(new)[matched[id].id if id in matched else id]
    return [matched.get(step.id) for step in _addressed_by(ways(old)[id])] != _addressed_by(now)


def _addressed_by(way: Way) -> list[Step]:
    return [step for step, _ in way[:-1] if isinstance(step, ForEach | Repeat | WaitFor)]
