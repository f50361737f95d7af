"""Words for a body that no longer makes the calls that its run has on record."""

from mendflow.base.errors import Unavailable
from mendflow.base.values import Json
from mendflow.code.awaitable import BodyCall
from mendflow.code.history import History
from mendflow.code.loop import BodyTask
from mendflow.definition.declared import base_of
from mendflow.journal.fields import STARTED


class Diverged(Unavailable):
    """The body no longer makes the calls that the run has on record. Nothing is repeated, and nothing is skipped."""


def divergence(workflow: str, history: History, held: list[BodyCall], main: BodyTask) -> Diverged:
    """Says which call on record the body did not make, and what it did instead. `held` have no record."""
    if not history.unmet:
        return Diverged(f"the code of {workflow} now calls {held[0].name} before the parked item")
    missing, ended = history.first_unmet(), main.done() and not main.cancelled()
    path, began = missing.records.address.path, missing.records.get(STARTED) or missing.carry
    if alike := next((call for call in held if call.target.id == base_of(missing.id)), None):
        instead = f"calls it with other arguments ({_difference(began and began.value, alike.arguments)})"
    elif held:
        instead = f"calls {held[0].name} instead"
    elif ended and (error := main.exception()):
        instead = f"raises {type(error).__name__} before it: {error}"
    else:
        instead = "ends before it" if ended else "waits for something else"
    remedy = "Change the code back, guard the change with `mendflow.changed`, or redrive with"
    if missing.carry is not None and missing.carry.recheck:
        remedy = "It came after a call that has run again, so redrive with --pass-over or with"
    return Diverged(
        f"the run has a call of {path} on record, and the code of {workflow} now {instead}. {remedy} --from {path}"
    )


def _difference(old: Json, new: Json) -> str:
    """Names only, since the values may be secret."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return "its input"
    return ", ".join(name for name in old | new if old.get(name) != new.get(name))
