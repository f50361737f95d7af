"""Queries on root runs. A root run is one that a person or a trigger started; the runs that it causes name it."""

from collections.abc import Sequence

from mendflow.store.database import Db, marks

_AT_ONCE = 256
# An open run has an owner, or a due time, or waits for something else. Each of the three has a small index.
_UNHELD = ("wake_at IS NOT NULL", "ended_at IS NULL AND owner IS NULL AND wake_at IS NULL")


def open_among(db: Db, root_runs: Sequence[str]) -> set[str]:
    """Those of the root runs that are still open, or have caused a run that is."""
    found = {root_run for (root_run,) in db.rows("SELECT root_run FROM runs WHERE owner IS NOT NULL")} & set(root_runs)
    for first in range(0, len(root_runs), _AT_ONCE):
        some = list(root_runs[first : first + _AT_ONCE])
        some += some[:1] * (_AT_ONCE - len(some))  # one size, so that one statement is prepared
        for condition in _UNHELD:
            query = f"SELECT root_run FROM runs WHERE root_run IN ({marks(some)}) AND {condition}"
            found.update(root_run for (root_run,) in db.rows(query, some))
    return found
