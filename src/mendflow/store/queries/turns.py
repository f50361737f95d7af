"""Queries on lines. The runs of a workflow that have one concurrency key form a line, and each has a `turn` in it."""

from typing import Any

from mendflow.store.database import Db, marks
from mendflow.store.queries.queues import HELD, NEW, UNASKED

# The values of `turn`. A run that waits for its key has no `wake_at`, so no dispatcher reads it.
WAITING = 1  # a new run that waits for its key
CALLED = 2  # a new run whose turn has come, and that is not claimed yet
RETURNING = 3  # a woken run, a redrive or an awaited child that waits for its key. It goes before new runs
RECALLED = 4  # such a run whose turn has come
AWAY = 5  # it has begun, and waits for something else
RUNNING = 6
PARKED = 7  # it has ended, and its parked work is open

_IN_LINE = "FROM runs WHERE line = ? AND project = ? AND turn"
# These words match the small index `runs_holding_lines`, and `|| ''` keeps the planner on it.
_HOLDING = f"FROM runs WHERE turn >= {RUNNING} AND project || '' = ?"


def put(db: Db, run: str, turn: int | None) -> None:
    """Changes a run's turn, and keeps its place in the order."""
    db.execute("UPDATE runs SET turn = ? WHERE id = ?", (turn, run))


def set_key(db: Db, run: str, line: str | None, shown: str | None) -> None:
    """Says which line a run belongs to."""
    db.execute("UPDATE runs SET line = ?, concurrency_key = ? WHERE id = ?", (line, shown, run))


def append(db: Db, project: str, line: str, run: str, turn: int) -> None:
    """Puts a run last among those that are `WAITING`, or those that are `RETURNING`."""
    # A called run may be sent back, so it counts too.
    last = f"coalesce((SELECT turn_order {_IN_LINE} = ? ORDER BY turn_order DESC LIMIT 1), 0)"
    orders = db.row(f"SELECT {last}, {last}", (line, project, turn, line, project, turn + 1))
    db.execute("UPDATE runs SET turn = ?, turn_order = ?, wake_at = NULL WHERE id = ?", (turn, max(orders) + 1, run))


def send_back(db: Db, run: str, turn: int) -> None:
    """Makes a due run wait for its key again, in the place that it had."""
    db.execute("UPDATE runs SET turn = ?, wake_at = NULL WHERE id = ?", (turn, run))


def make_due(db: Db, run: str, stage: int, turn: int | None, at: float) -> None:
    """Ends a run's wait for its key. One that is held after a restore becomes due when it is released."""
    if stage == HELD:
        put(db, run, turn)
        db.execute("UPDATE held_runs SET wake_at = ? WHERE run = ?", (at, run))
    else:
        db.execute("UPDATE runs SET turn = ?, wake_at = ? WHERE id = ?", (turn, at, run))


def first(db: Db, project: str, line: str, turn: int, limit: int = 1) -> list[Any]:
    """The id and stage of the first runs of a line that have this turn."""
    return db.rows(f"SELECT id, stage {_IN_LINE} = ? ORDER BY turn_order LIMIT ?", (line, project, turn, limit))


def due_outside(db: Db, project: str, workflow: str, line: str, until: float) -> list[str]:
    """A line's new runs that were due by that time and have not taken their place yet, earliest first."""
    query = (
        "SELECT wake_at, id FROM runs WHERE project = ? AND workflow = ? AND stage = ? AND wake_at <= ?"
        " AND turn IS NULL AND line = ?"
    )
    found = [row for stage in (NEW, UNASKED) for row in db.rows(query, (project, workflow, stage, until, line))]
    return [id for _, id in sorted(found)]


def put_off(db: Db, project: str) -> list[Any]:
    """The id, workflow and line of the new runs that will take their place in a line later, earliest first."""
    return db.rows(
        f"SELECT id, workflow, line FROM runs WHERE project = ? AND wake_at IS NOT NULL AND stage IN {NEW, UNASKED}"
        " AND turn IS NULL AND line IS NOT NULL ORDER BY wake_at, id",
        (project,),
    )


def places_taken(db: Db, project: str, line: str) -> tuple[int, int]:
    """How many runs of a line are running or recalled, and how many are called."""
    query = f"SELECT turn, count(*) {_IN_LINE} IN {CALLED, RECALLED, RUNNING} GROUP BY turn"
    counts = dict(db.rows(query, (line, project)))
    return counts.get(RUNNING, 0) + counts.get(RECALLED, 0), counts.get(CALLED, 0)


def waiting(db: Db, project: str, line: str, most: int) -> int:
    """How many runs of a line wait for its key, counted up to `most`."""
    query = f"SELECT count(*) FROM (SELECT 1 {_IN_LINE} IN {WAITING, RETURNING} LIMIT ?) AS found"
    return int(db.row(query, (line, project, most))[0])


def line_of(db: Db, run: str) -> str | None:
    """The line that a run belongs to, or None."""
    found = db.row("SELECT line FROM runs WHERE id = ?", (run,))
    return found[0] if found else None


def has_parked(db: Db, run: str) -> bool:
    """Whether an `incomplete` incident is open, of the run or of one of its children."""
    query = "SELECT 1 FROM incidents WHERE {} = ? AND closed_at IS NULL AND kind || '' = 'incomplete' LIMIT 1"
    return any(db.row(query.format(column), (run,)) for column in ("run", "top"))


def of_workflow(db: Db, project: str, workflow: str) -> list[str]:
    """The workflow's runs that can have a turn: the open ones, and those with parked work."""
    mine = "SELECT id FROM runs WHERE project = ? AND workflow = ? AND "
    parked = "SELECT {} FROM incidents WHERE project = ? AND state IN ('open', 'retrying') AND kind = 'incomplete'"
    found = db.rows(f"{mine} status IN ('queued', 'running', 'waiting')", (project, workflow))
    for column in ("run", "top"):
        query = f"SELECT id FROM runs WHERE id IN ({parked.format(column)}) AND workflow || '' = ?"
        found += db.rows(query, (project, workflow))
    return list({id for (id,) in found})


def outstayed(db: Db, project: str) -> list[str]:
    """The runs that hold a place although they have ended or wait."""
    left = "ended_at IS NOT NULL OR (status = 'waiting' AND faults = 0 AND asked IS NULL)"
    return [id for (id,) in db.rows(f"SELECT id {_HOLDING} AND turn + 0 = {RUNNING} AND ({left})", (project,))]


def behind_parked_work(db: Db, project: str) -> list[Any]:
    """The workflow and the id of each run whose parked work keeps another run waiting, oldest first."""
    waits = f"SELECT 1 FROM runs AS next WHERE next.line = runs.line AND next.project = ? AND next.turn = {WAITING}"
    query = f"SELECT workflow, id {_HOLDING} AND turn + 0 = {PARKED} AND EXISTS ({waits}) ORDER BY id || ''"
    return db.rows(query, (project, project))


def roots_ahead(db: Db, project: str, root_runs: list[str]) -> set[str]:
    """The root runs that have the turn in the lines where these root runs wait."""
    lines = (
        f"SELECT line FROM runs WHERE root_run IN ({marks(root_runs)})"
        f" AND ended_at IS NULL AND owner IS NULL AND wake_at IS NULL AND turn + 0 IN {WAITING, RETURNING}"
    )
    query = f"SELECT root_run FROM runs WHERE line IN ({lines}) AND project = ? AND turn IN "
    return {id for (id,) in db.rows(query + str((CALLED, RECALLED, AWAY, RUNNING)), (*root_runs, project))}


def rules(db: Db, project: str) -> dict[str, str]:
    """By workflow, the fingerprint of the key and the limit by which its lines were formed."""
    return dict(db.rows("SELECT workflow, rule FROM line_rules WHERE project = ?", (project,)))


def set_rule(db: Db, project: str, workflow: str, rule: str | None) -> None:
    """Records by what the workflow's lines are formed. None says that it has none."""
    db.execute("DELETE FROM line_rules WHERE project = ? AND workflow = ?", (project, workflow))
    if rule is not None:
        db.execute("INSERT INTO line_rules VALUES (?, ?, ?)", (project, workflow, rule))
