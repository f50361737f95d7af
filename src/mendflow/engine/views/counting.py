"""Counts the runs that a list would have."""

from typing import Unpack

from mendflow.api.requests import RunFilter
from mendflow.engine.core import Core
from mendflow.engine.views import listings
from mendflow.store.database import Db
from mendflow.store.queries import paging
from mendflow.store.queries import runs as run_rows

_MOST = 100_000
_MOST_FOUND = 1000  # each match of a search or a label is read whole, to leave out what may not be seen


async def runs(core: Core, **filters: Unpack[RunFilter]) -> tuple[int, bool]:
    """How many runs match, and whether there are more than it has counted."""
    if filters.get("labels") or (filters.get("search") or "").strip():
        filters["limit"] = _MOST_FOUND + 1
        found = len(await listings.runs(core, 0, **filters))
        return min(found, _MOST_FOUND), found > _MOST_FOUND

    def count(db: Db) -> int:
        choices = run_rows.choices(
            db, core.project, filters.get("workflow"), filters.get("status"), filters.get("is_dev")
        )
        span = paging.Span(filters.get("since"), filters.get("until"))
        return paging.count(db, "runs", "started_at", choices, span, _MOST + 1)

    found = await core.store.read(count, heavy=True)
    return min(found, _MOST), found > _MOST
