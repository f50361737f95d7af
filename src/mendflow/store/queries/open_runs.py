"""Queries on the runs that have not ended."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from mendflow.store.database import Db, marks
from mendflow.store.queries import paging, runs

_COUNT = (
    "SELECT version, count(*) FROM runs WHERE project = ? AND workflow = ? AND status = ? AND is_dev = ?"
    " GROUP BY version"
)
_AT_ONCE = 256
# An open run has an owner, or a due time, or waits for something else. Each of the three has a small index.
_UNHELD = ("wake_at IS NOT NULL", "ended_at IS NULL AND owner IS NULL AND wake_at IS NULL")


def by_version(db: Db, project: str) -> Counter[str]:
    """How many open runs each version of each workflow has."""
    counts = Counter[str]()
    for choice in product([project], paging.workflows(db, "runs", project), runs.OPEN, (0, 1)):
        counts.update(dict(db.rows(_COUNT, choice)))
    return counts


def roots_among(db: Db, root_runs: Sequence[str]) -> set[str]:
    """Those of the root runs that are still open, or have caused a run that is."""
    found = {root_run for (root_run,) in db.rows("SELECT root_run FROM runs WHERE owner IS NOT NULL")} & set(root_runs)
    for first in range(0, len(root_runs), _AT_ONCE):
        some = list(root_runs[first : first + _AT_ONCE])
        some += some[:1] * (_AT_ONCE - len(some))  # one size, so that one statement is prepared
        for condition in _UNHELD:
            query = f"SELECT root_run FROM runs WHERE root_run IN ({marks(some)}) AND {condition}"
            found.update(root_run for (root_run,) in db.rows(query, some))
    return found
