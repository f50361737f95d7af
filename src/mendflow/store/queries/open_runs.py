"""The runs that have not ended, counted by the definition that they have."""

from collections import Counter
from itertools import product

from mendflow.store.database import Db
from mendflow.store.queries import paging, runs

_COUNT = (
    "SELECT version, count(*) FROM runs WHERE project = ? AND workflow = ? AND status = ? AND is_dev = ?"
    " GROUP BY version"
)


def by_version(db: Db, project: str) -> Counter[str]:
    """How many open runs each version of each workflow has."""
    statuses = [status for status in runs.STATUSES if status not in runs.ENDINGS]
    counts = Counter[str]()
    for choice in product([project], paging.workflows(db, "runs", project), statuses, (0, 1)):
        counts.update(dict(db.rows(_COUNT, choice)))
    return counts
