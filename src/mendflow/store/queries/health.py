"""The write by which a health check learns whether the store still takes writes."""

from mendflow.store.database import Db


def probe(db: Db, project: str, now: float) -> None:
    """Stores the time of this check."""
    query = "INSERT INTO health_probes VALUES (?, ?) ON CONFLICT (project) DO UPDATE SET at = excluded.at"
    db.execute(query, (project, now))
