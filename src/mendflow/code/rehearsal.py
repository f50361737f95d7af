"""Replays a body against a journal in memory. It calls no step and writes nothing."""

from typing import NamedTuple

from mendflow.actions.python import Function
from mendflow.base.values import Json
from mendflow.code.divergence import Diverged
from mendflow.code.history import History
from mendflow.code.replay import Replay
from mendflow.code.running import begin
from mendflow.definition.declared import EACH, Declaration
from mendflow.definition.tree import Workflow
from mendflow.journal.entries import Entries
from mendflow.journal.records import Tally
from mendflow.journal.scopes import ScopeRecords, Unwritten


class Rehearsal(NamedTuple):
    """What the present code makes of a run's records."""

    problem: str | None  # why the run would be stuck
    first_calls: list[str]  # those with no record that would run next
    differing: list[str]  # kept calls that the body now makes with other arguments
    declared: dict[str, Declaration]  # of the calls on record, with the `undo` and `verify` that they have now


def rehearse(workflow: Workflow, function: Function, input: Json, entries: Entries, now: float) -> Rehearsal:
    """Goes as far as the records allow: to the body's end, or to the first calls that would run."""
    history = History(({"": ScopeRecords("", Unwritten())} | entries.by_scope()).values())
    replay = Replay(workflow, history, Tally(), lambda: now, "")
    problem, first = None, []
    try:
        begin(replay, function, input)
        is_over = replay.advance()
        calls = [] if is_over else replay.take_startable()
        first = [call.recorded for call in calls if call.recorded and not call.future.done() and call.target.id != EACH]
        if not calls and replay.outdated is None and (history.unmet or (replay.held() and not is_over)):
            raise replay.divergence()
    except Diverged as diverged:
        problem = str(diverged)
    finally:
        replay.declare()
        replay.unwind()
    first, differing = [each for each in first if each.digest], [] if replay.outdated else replay.differing
    paths = ([each.records.address.path for each in some] for some in (first, differing))
    return Rehearsal(problem, next(paths), next(paths), history.declared)
