"""Queries on incidents."""

from itertools import product
from typing import Any

import msgspec

from mendflow.store.database import NO_LIMIT, Db, marks
from mendflow.store.locking import Deferrable
from mendflow.store.queries import paging

KINDS = ("failed", "incomplete", "missed", "overdue", "stuck")
OPEN = ("open", "retrying")
STATES = (*OPEN, "resolved", "dismissed")


class IncidentRow(msgspec.Struct):
    """An incident as stored. `grp` is its group, and `error` and `detail` are packed."""

    id: str
    project: str
    kind: str
    state: str
    grp: str
    workflow: str
    run: str | None
    top: str | None  # the top-level run, if `run` is a child of it
    step: str | None
    path: str | None
    error: bytes
    in_doubt: str  # its actions in doubt, as `doubt_lists` encodes them
    detail: bytes | None  # what a redrive of this kind needs
    created_at: float
    busy: str | None = None  # the run that is redriving it or rolling it back
    redrives: int = 0  # the number of automatic redrives so far
    retry_at: float | None = None
    closed_at: float | None = None
    resolution: str | None = None
    labels: str | None = None  # a JSON map


_FIELDS = IncidentRow.__struct_fields__
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM incidents"
_ADD = Deferrable(f"INSERT INTO incidents ({', '.join(_FIELDS)}) VALUES ({marks(_FIELDS)})")
_SAVE = f"{_ADD} ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _FIELDS[2:])}"


def add(db: Db, incident: IncidentRow) -> None:
    """Stores a new incident."""
    db.execute(_ADD, msgspec.structs.astuple(incident))


def save(db: Db, incident: IncidentRow) -> None:
    """Inserts or updates an incident."""
    db.execute(_SAVE, msgspec.structs.astuple(incident))


def _select(db: Db, condition: str, *params: object) -> list[IncidentRow]:
    return [IncidentRow(*row) for row in db.rows(f"{_SELECT} WHERE {condition}", params)]


def get(db: Db, id: str) -> IncidentRow | None:
    """The incident with that id, in any project, or None."""
    return next(iter(_select(db, "id = ?", id)), None)


def of_run(db: Db, run: str) -> list[IncidentRow]:
    """The incidents of a run, and of its descendants if it is a top-level run, oldest first."""
    return sorted(_select(db, "run = ?", run) + _select(db, "top = ?", run), key=lambda incident: incident.id)


def oldest(
    db: Db,
    project: str,
    *,
    closed_too: bool = False,
    limit: int | None = None,
    after: str | None = None,
    since: float | None = None,
    grp: str | None = None,
    workflow: str | None = None,
    kind: str | None = None,
    state: str | None = None,
) -> list[IncidentRow]:
    """A page of the incidents that match the filters, oldest first. By default only open ones are listed."""
    if grp is not None:  # a group lies within one workflow
        member = db.row(f"SELECT workflow FROM incidents WHERE {_in_group(STATES)} LIMIT 1", (project, grp))
        scopes = [{"grp": grp}] if member and workflow in (None, member[0]) else []
    else:
        scopes = [
            {"workflow": name} for name in ([workflow] if workflow else paging.workflows(db, "incidents", project))
        ]
    choices = product(scopes, [state] if state else _states(closed_too), [kind] if kind else KINDS)
    filters = (scope | {"project": project, "state": state, "kind": kind} for scope, state, kind in choices)
    ids = paging.ids(
        db, "incidents", "created_at", filters, newest_first=False, past=after, since=since, until=None, limit=limit
    )
    return [incident for id in ids for incident in _select(db, "id = ?", id)]


def _states(closed_too: bool) -> tuple[str, ...]:
    return STATES if closed_too else OPEN


def _in_group(states: tuple[str, ...]) -> str:
    return f"project = ? AND state IN {states} AND grp = ?"


def groups(db: Db, project: str, *, closed_too: bool, limit: int | None) -> list[tuple[int, float, IncidentRow]]:
    """Largest first: each group's count, the time of its first incident, and its latest incident."""
    by_state = "SELECT grp, count(*) AS n, min(created_at) AS first, max(id) AS last FROM incidents WHERE project = ?"
    parts = " UNION ALL ".join(f"{by_state} AND state = '{state}' GROUP BY grp" for state in _states(closed_too))
    counted = db.rows(
        f"SELECT sum(n), min(first), max(last) FROM ({parts}) AS parts GROUP BY grp ORDER BY 1 DESC, 2, 3 LIMIT ?",
        (*[project] * len(_states(closed_too)), limit or NO_LIMIT),
    )
    return [(int(count), first, _select(db, "id = ?", last)[0]) for count, first, last in counted]


def times_since(db: Db, project: str, grp: str, since: float, *, closed_too: bool) -> list[float]:
    """The creation times of a group's incidents, from `since` on."""
    condition = f"{_in_group(_states(closed_too))} AND kind IN {KINDS} AND created_at >= ?"
    return [at for (at,) in db.rows(f"SELECT created_at FROM incidents WHERE {condition}", (project, grp, since))]


def is_group_open(db: Db, project: str, grp: str, *, but: str = "") -> bool:
    """Whether the group has an open incident other than `but`."""
    return bool(db.row(f"SELECT 1 FROM incidents WHERE {_in_group(OPEN)} AND id != ? LIMIT 1", (project, grp, but)))


def open_in_group(db: Db, project: str, grp: str) -> int:
    """The number of a group's open incidents."""
    return int(db.row(f"SELECT count(*) FROM incidents WHERE {_in_group(OPEN)}", (project, grp))[0])


def open_counts(db: Db, project: str) -> list[Any]:
    """Counts the open incidents, as rows of workflow, kind and count. One pair may have a row for each state."""
    query = (
        "SELECT workflow, kind, count(*) FROM incidents WHERE project = ? AND workflow = ? AND state = ?"
        " GROUP BY workflow, kind"
    )
    choices = product([project], paging.workflows(db, "incidents", project), OPEN)
    return [row for choice in choices for row in db.rows(query, choice)]


def has_parked(db: Db, project: str, workflow: str) -> bool:
    """Whether an incomplete execution is open, of the workflow or of a child of one of its runs."""
    own = f"SELECT 1 FROM incidents WHERE project = ? AND workflow = ? AND state IN {OPEN} AND kind = 'incomplete'"
    below = (
        "SELECT 1 FROM incidents WHERE top IS NOT NULL AND closed_at IS NULL AND kind = 'incomplete'"
        " AND EXISTS (SELECT 1 FROM runs WHERE runs.id = top AND runs.project = ? AND runs.workflow = ?)"
    )
    return any(db.row(f"{query} LIMIT 1", (project, workflow)) for query in (own, below))


def of_condition(db: Db, project: str, name: str) -> IncidentRow | None:
    """The incident that is recorded for the named condition, or None. The table of conditions is `alarms`."""
    found = db.row("SELECT incident FROM alarms WHERE project = ? AND name = ?", (project, name))
    return get(db, found[0]) if found else None


def conditions(db: Db, project: str, prefix: str) -> set[str]:
    """The names of the active conditions that begin with `prefix`."""
    query = "SELECT name FROM alarms WHERE project = ? AND name LIKE ?"
    return {name for (name,) in db.rows(query, (project, f"{prefix}%"))}


def set_condition(db: Db, project: str, name: str, incident: str | None) -> None:
    """Records the incident that a condition opened. None clears the condition."""
    db.execute("DELETE FROM alarms WHERE project = ? AND name = ?", (project, name))
    if incident is not None:
        db.execute("INSERT INTO alarms VALUES (?, ?, ?)", (project, name, incident))
