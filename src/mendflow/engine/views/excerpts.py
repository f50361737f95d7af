"""Chooses the records that the view of a run is made from. Of a long run, a caller may want only an excerpt."""

from collections.abc import Iterable

from mendflow.api import views
from mendflow.journal import codec
from mendflow.journal.address import from_path, scopes_to
from mendflow.journal.records import Attempt, Decision, Edited, Ended, Focus, PendingUndo, Started
from mendflow.store.database import Db
from mendflow.store.queries import journal

_SHOWN_KINDS = codec.tags_of(Started, Attempt, Ended, Decision, PendingUndo, Edited, Focus)
_MOST_PROBLEMS = 200


def rows(db: Db, run: views.Run, last_steps: int | None) -> Iterable[codec.Row]:
    """The rows, ordered by scope. It notes in `run` how many steps they leave out.

    An excerpt has the steps outside loops, the latest steps, and the items in which the run's first problems lie.
    """
    if last_steps is None or not (seq := journal.seq_before(db, run.id, last_steps)):
        return journal.of_kinds(db, run.id, _SHOWN_KINDS)
    problems = _problems(run)[: min(last_steps, _MOST_PROBLEMS)]
    scopes = list({"", *(scope for path in problems for scope in scopes_to(from_path(path).scope))})
    if left_out := journal.count_left_out(db, run.id, seq, scopes):
        run.steps_left_out = left_out
    return journal.since(db, run.id, seq, scopes)


def _problems(run: views.Run) -> list[str]:
    """The paths of the steps that need a look, the most urgent first."""
    unclosed = [incident for incident in run.incidents if incident.closed_at is None]
    paths = [
        run.error.path if run.error else None,
        *(path for incident in unclosed for path in incident.in_doubt),
        *(incident.path for incident in unclosed),
        *(error.path for error in run.errors),
    ]
    return list(dict.fromkeys(filter(None, paths)))
