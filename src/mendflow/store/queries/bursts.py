"""Queries on bursts. A burst is the starts that have one debounce key, and that one run stands for."""

from mendflow.store.database import Db
from mendflow.store.queries import runs
from mendflow.store.queries.queues import NEW, UNASKED
from mendflow.store.queries.runs import RunRow


def open_run(db: Db, project: str, burst: str) -> RunRow | None:
    """The run that a start of this burst joins: one that has not begun, and is neither cancelled nor held."""
    query = f"SELECT id FROM runs WHERE burst = ? AND project = ? AND stage IN {NEW, UNASKED} LIMIT 1"
    found = db.row(query, (burst, project))
    return runs.get(db, found[0]) if found else None


def save(db: Db, run: RunRow) -> None:
    """Stores what a start that joined has changed in the run."""
    db.execute(
        "UPDATE runs SET version = ?, input = ?, request = ?, starts = ?, wake_at = ?, line = ?, turn = ?,"
        " concurrency_key = ?, labels = ?, started_by = ? WHERE id = ?",
        (
            run.version,
            run.input,
            run.request,
            run.starts,
            run.wake_at,
            run.line,
            run.turn,
            run.concurrency_key,
            run.labels,
            run.started_by,
            run.id,
        ),
    )


def keep_key(db: Db, run: RunRow, key: str) -> None:
    """Keeps the idempotency key of a start that joined the run, for as long as the run is kept."""
    db.execute("INSERT INTO joined_keys VALUES (?, ?, ?, ?)", (run.project, run.workflow, key, run.id))


def keys_of(db: Db, run: str) -> list[str]:
    """The idempotency keys of the starts that joined the run."""
    return [key for (key,) in db.rows("SELECT key FROM joined_keys WHERE run = ?", (run,))]
