"""Queries on the work that a restored store holds back, and on what is needed to let it go on."""

from mendflow.store.database import Db
from mendflow.store.queries.queues import HELD, NEW

_OPEN = "(ended_at IS NULL OR asked IS NOT NULL)"
_HELD_RUNS = "SELECT run FROM held_runs WHERE project = ?"
# A value of `slots.open`: the slot's run is held and has not begun, so later slots need not wait for it.
_SLOT_ASIDE = 2


def hold_runs(db: Db, project: str, only: str | None = None) -> None:
    """Holds every open run, or `only` that one. A held run has no `wake_at`, so no dispatcher sees it."""
    chosen, params = ("project = ?", (project,)) if only is None else ("id = ?", (only,))
    condition = f"{chosen} AND {_OPEN} AND stage != {HELD}"
    db.execute(
        f"UPDATE slots SET open = {_SLOT_ASIDE} WHERE open = 1"
        f" AND run IN (SELECT id FROM runs WHERE {condition} AND stage >= {NEW})",
        params,
    )
    db.execute(f"DELETE FROM held_runs WHERE run IN (SELECT id FROM runs WHERE {condition})", params)
    db.execute(
        f"INSERT INTO held_runs SELECT id, project, workflow, stage, wake_at, wakes FROM runs WHERE {condition}", params
    )
    db.execute(
        f"UPDATE runs SET stage = {HELD}, wake_at = NULL,"
        f" status = CASE status WHEN 'running' THEN 'waiting' ELSE status END WHERE {condition}",
        params,
    )


def runs(db: Db, project: str, limit: int, workflow: str | None = None) -> list[str]:
    """The ids of the oldest held runs, without those that were cancelled or terminated meanwhile."""
    of_workflow, params = ("", ()) if workflow is None else (" AND workflow = ?", (workflow,))
    still = f"EXISTS (SELECT 1 FROM runs WHERE id = run AND stage = {HELD})"
    query = f"{_HELD_RUNS}{of_workflow} AND {still} ORDER BY run LIMIT ?"
    return [run for (run,) in db.rows(query, (project, *params, limit))]


def release_runs(db: Db, project: str, now: float) -> None:
    """Releases all held runs. Each gets its old due time back, or is due now if it was woken meanwhile."""
    db.execute(
        "UPDATE runs SET stage = held.stage,"
        f" wake_at = CASE WHEN held.wakes = runs.wakes OR held.stage >= {NEW} THEN held.wake_at ELSE ? END"
        f" FROM held_runs AS held WHERE held.project = ? AND runs.id = held.run AND runs.stage = {HELD}",
        (now, project),
    )
    db.execute(  # a released run waits if another run of its schedule has begun meanwhile
        f"UPDATE runs SET wake_at = NULL WHERE stage >= {NEW} AND id IN (SELECT run FROM slots AS aside"
        f" WHERE project = ? AND open = {_SLOT_ASIDE} AND EXISTS"
        " (SELECT 1 FROM slots WHERE project = aside.project AND schedule = aside.schedule AND open = 1))",
        (project,),
    )
    db.execute(f"UPDATE slots SET open = 1 WHERE project = ? AND open = {_SLOT_ASIDE}", (project,))
    db.execute("DELETE FROM held_runs WHERE project = ?", (project,))


def hold_outbox(db: Db, project: str) -> None:
    """Moves the project's messages out of the outbox, where they would keep newer ones waiting."""
    db.execute("INSERT INTO held_letters SELECT id, project, channel, body FROM outbox WHERE project = ?", (project,))
    db.execute("DELETE FROM outbox WHERE project = ?", (project,))


def count_held_messages(db: Db, project: str) -> int:
    """The number of held outbox messages."""
    return int(db.row("SELECT count(*) FROM held_letters WHERE project = ?", (project,))[0])


def release_outbox(db: Db, project: str, now: float) -> None:
    """Puts the held messages back into the outbox, as if they were posted at `now`."""
    query = "INSERT INTO outbox SELECT id, project, channel, body, ?, ?, 0, NULL FROM held_letters WHERE project = ?"
    db.execute(query, (now, now, project))
    db.execute("DELETE FROM held_letters WHERE project = ?", (project,))


def hold(db: Db, project: str, kind: str, id: str) -> None:
    """Holds an `incident` or a `schedule`."""
    db.execute("INSERT INTO holds VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (project, kind, id))


def is_held(db: Db, project: str, kind: str, id: str) -> bool:
    """Whether that `incident` or `schedule` is held."""
    return bool(db.row("SELECT 1 FROM holds WHERE project = ? AND kind = ? AND id = ?", (project, kind, id)))


def of_kind(db: Db, project: str, kind: str) -> set[str]:
    """The ids of the held incidents, or schedules."""
    return {id for (id,) in db.rows("SELECT id FROM holds WHERE project = ? AND kind = ?", (project, kind))}


def release(db: Db, project: str, kind: str, id: str) -> None:
    """Ends the hold on an `incident` or a `schedule`."""
    db.execute("DELETE FROM holds WHERE project = ? AND kind = ? AND id = ?", (project, kind, id))
