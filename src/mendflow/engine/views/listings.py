"""Reads runs, incidents and the audit log from the store, as views. `largest` bounds the values that are read."""

from collections.abc import Mapping
from typing import Any, Unpack

import msgspec

from mendflow.api import views
from mendflow.api.requests import RunFilter
from mendflow.base.errors import Refused
from mendflow.base.values import decode
from mendflow.engine.core import Core
from mendflow.engine.labels import wanted
from mendflow.engine.views import queueing, viewer
from mendflow.store.database import Db
from mendflow.store.queries import audit, journal, paging
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries import runs as run_rows


async def run(
    core: Core, id: str, largest: int | None, last_steps: int | None, *, with_input: bool, explained: bool = True
) -> views.Run:
    """Gives one run with its steps. A long one is read on a thread, so that other work goes on.

    Unless it is `explained`, the queues are not read to say what it waits for.
    """

    def read(db: Db) -> views.Run:
        row = core.run(db, id)
        row = row if with_input else msgspec.structs.replace(row, input=b"null")
        view = viewer.Viewer(core, db, largest).whole(row, last_steps)
        if explained and row.status in ("queued", "waiting"):
            queueing.explain(core, db, row, view)
        return view

    short = await core.store.read(lambda db: None if id.isalnum() and journal.is_long(db, id) else read(db))
    return short or await core.store.read(read, heavy=True)


async def runs(core: Core, largest: int | None, **filters: Unpack[RunFilter]) -> list[views.Run]:
    """Lists runs, newest first."""
    _refuse_unless_among("status", filters.get("status"), run_rows.STATUSES)
    if filters.get("labels") or (filters.get("search") or "").strip():
        from mendflow.engine.views import finding

        return await finding.runs(core, largest, filters)
    plain: dict[str, Any] = {name: value for name, value in filters.items() if name not in ("labels", "search")}

    def read(db: Db) -> list[views.Run]:
        return [*map(viewer.Viewer(core, db, largest).listed, run_rows.newest(db, core.project, **plain))]

    return await core.store.read(read, heavy=True)


async def incidents(
    core: Core,
    *,
    all: bool = False,
    group: str | None = None,
    workflow: str | None = None,
    kind: str | None = None,
    state: str | None = None,
    since: float | None = None,
    labels: Mapping[str, str] | None = None,
    limit: int | None = None,
    after: str | None = None,
) -> list[views.Incident]:
    """Lists incidents, oldest first."""
    _refuse_unless_among("kind", kind, incident_rows.KINDS)
    _refuse_unless_among("state", state, incident_rows.STATES)

    def read(db: Db) -> list[views.Incident]:
        if labels:
            from mendflow.engine.views import finding

            equal = {"grp": group, "workflow": workflow, "kind": kind, "state": state}
            span, closed_too = paging.Span(since, None, after), all or state is not None
            return finding.incidents(core, db, wanted(labels), span, limit, closed_too=closed_too, **equal)
        rows = incident_rows.oldest(
            db,
            core.project,
            closed_too=all,
            limit=limit,
            after=after,
            since=since,
            grp=group,
            workflow=workflow,
            kind=kind,
            state=state,
        )
        return [viewer.incident(core, row) for row in rows]

    return await core.store.read(read, heavy=True)


async def groups(core: Core, *, all: bool, limit: int | None, trend: bool) -> list[views.Group]:
    """Counts incidents by cause, the largest group first."""

    def read(db: Db) -> list[views.Group]:
        counted = incident_rows.groups(db, core.project, closed_too=all, limit=limit)
        found = [viewer.group(core, db, *each) for each in counted]
        return [viewer.with_trend(core, db, each, closed_too=all) for each in found] if trend else found

    return await core.store.read(read, heavy=True)


async def audit_entries(core: Core, *, subject: str | None, limit: int, before: str | None) -> list[views.AuditEntry]:
    """Lists the audit log, newest first."""
    rows = await core.store.read(lambda db: audit.newest(db, core.project, subject=subject, before=before, limit=limit))
    return [
        views.AuditEntry(id, viewer.moment(at), actor, action, subject, decode(details))
        for id, at, actor, action, subject, details in rows
    ]


def _refuse_unless_among(what: str, value: str | None, known: tuple[str, ...]) -> None:
    if value is not None and value not in known:
        raise Refused(f"There is no {what} {value!r}; there are {', '.join(known)}")
