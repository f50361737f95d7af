"""Queries on the indexes of labels. A `label` here is a digest of a label's name and value."""

from collections.abc import Iterator, Sequence

from mendflow.store.database import Db, marks
from mendflow.store.locking import Independent
from mendflow.store.queries import paging

KEYED = "#"  # begins a digest that was made with the store's key

_MOST_COUNTED = 1000
_ADD_RUN = Independent("INSERT INTO run_labels VALUES (?, ?, ?, ?, ?)")
_END_RUN = Independent("UPDATE run_labels SET is_open = 0 WHERE id = ?")


def add_run(db: Db, project: str, labels: Sequence[str], id: str, started_at: float) -> None:
    """Indexes a new run."""
    db.many(_ADD_RUN, [(project, each, started_at, id, 1) for each in labels])


def add_incident(db: Db, project: str, labels: Sequence[str], id: str, created_at: float) -> None:
    """Indexes an incident, which may have been indexed before."""
    rows = [(project, each, created_at, id) for each in labels]
    db.many("INSERT INTO incident_labels VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def end_run(db: Db, id: str) -> None:
    """Takes a run out of the index of open runs."""
    db.execute(_END_RUN, (id,))


def remove_run(db: Db, id: str) -> None:
    """Takes a run out of the index."""
    db.execute("DELETE FROM run_labels WHERE id = ?", (id,))


def open_runs(db: Db, project: str, labels: Sequence[Sequence[str]], limit: int) -> list[str]:
    """Up to `limit` ids of the runs that have not ended and have every label. Each label is given as its digests."""

    def having(digests: Sequence[str]) -> str:
        return f"label IN ({marks(digests)})"

    first, *others = labels
    query = f"SELECT id FROM run_labels WHERE is_open = 1 AND project = ? AND {having(first)}"
    for each in others:
        query += (
            f" AND (SELECT count(*) FROM run_labels AS other WHERE other.id = run_labels.id AND {having(each)}) > 0"
        )
    params = [digest for each in labels for digest in each]
    return sorted(id for (id,) in db.rows(f"{query} LIMIT ?", (project, *params, limit)))


def has_open_keyed(db: Db, project: str) -> bool:
    """Whether an open run has a label whose digest was made with the store's key."""
    query = "SELECT min(label) FROM run_labels WHERE is_open = 1 AND project = ?"
    return str(db.row(query, (project,))[0]).startswith(KEYED)  # it sorts before every digit


def newest_runs(
    db: Db, project: str, labels: Sequence[str], span: paging.Span, **equal: object
) -> Iterator[tuple[float, str]]:
    """The start and id of each run that has all the labels, and those values in its columns."""
    rarest, also = _narrowed(db, "run_labels", project, labels, "runs", equal)
    return paging.scan(db, "run_labels", "started_at", [rarest], span, newest_first=True, also=also)


def oldest_incidents(
    db: Db, project: str, labels: Sequence[str], span: paging.Span, *, closed_too: bool, **equal: object
) -> Iterator[tuple[float, str]]:
    """The time and id of each incident that has all the labels, and those values in its columns."""
    only_open = () if closed_too else ("closed_at IS NULL",)
    rarest, also = _narrowed(db, "incident_labels", project, labels, "incidents", equal, *only_open)
    return paging.scan(db, "incident_labels", "created_at", [rarest], span, newest_first=False, also=also)


def _narrowed(
    db: Db, index: str, project: str, labels: Sequence[str], table: str, equal: dict[str, object], *more: str
) -> tuple[dict[str, object], paging.Condition]:
    """The label whose part of the index to read, and the condition that checks all the rest row by row."""

    def count(label: str) -> int:
        some = f"SELECT 1 FROM {index} WHERE project = ? AND label = ? LIMIT {_MOST_COUNTED}"
        return int(db.row(f"SELECT count(*) FROM ({some}) AS found", (project, label))[0])

    rarest, *others = sorted(labels, key=count) if len(labels) > 1 else labels
    given = {column: value for column, value in equal.items() if value is not None}
    # Unlike EXISTS, a scalar subquery is never turned into a join that begins with the other table.
    has_label = f"(SELECT count(*) FROM {index} AS other WHERE other.id = {index}.id AND other.label = ?) > 0"
    checks = [has_label] * len(others)
    if columns := " AND ".join([*(f"{column} = ?" for column in given), *more]):
        checks.append(f"(SELECT {columns} FROM {table} WHERE {table}.id = {index}.id)")
    return {"project": project, "label": rarest}, (" AND ".join(checks), [*others, *given.values()])
