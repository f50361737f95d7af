"""Queries on the incidents that error workflows were told of, for throttling and recovery notices."""

from typing import NamedTuple

from mendflow.store.database import Db
from mendflow.store.locking import need


class Bucket(NamedTuple):
    """Identifies the incidents that share one throttle and one recovery notice of an error workflow."""

    project: str
    handler: str
    bucket: str

    @property
    def lock(self) -> str:
        """The name of the lock on its rows and its timer."""
        return f"alerts {self.handler} {self.bucket}"


_ONE = "project = ? AND handler = ? AND bucket = ?"


def count(db: Db, bucket: Bucket, *, throttled: int, told: int) -> int:
    """Adds to the failures in the throttle's window and to those since the last recovery. Returns the former."""
    found = db.row(
        "INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (project, handler, bucket) DO UPDATE SET"
        " throttled = alerts.throttled + excluded.throttled, told = alerts.told + excluded.told,"
        " payload = excluded.payload RETURNING throttled",
        (*bucket, throttled, told, b"null"),
    )
    return int(found[0])


def keep_payload(db: Db, bucket: Bucket, payload: bytes) -> None:
    """Stores the bucket's latest payload. It must follow `count` in the same transaction."""
    db.execute(f"UPDATE alerts SET payload = ? WHERE {_ONE}", (payload, *bucket))


def reset(db: Db, bucket: Bucket, counter: str) -> tuple[int, bytes]:
    """Sets the counter `throttled` or `told` to zero. Returns its old value and the latest payload."""
    number, payload = db.row(f"SELECT {counter}, payload FROM alerts WHERE {_ONE}", bucket)
    db.execute(f"UPDATE alerts SET {counter} = 0 WHERE {_ONE}", bucket)
    db.execute(f"DELETE FROM alerts WHERE {_ONE} AND throttled = 0 AND told = 0", bucket)
    return number, payload


def end_window(db: Db, bucket: Bucket) -> None:
    """Forgets the failures in the throttle's window."""
    db.execute(f"UPDATE alerts SET throttled = 0 WHERE {_ONE}", bucket)


def note_told(db: Db, incident: str, bucket: Bucket) -> bool:
    """Records that the error workflow was told of an incident. Returns False if it already was."""
    return bool(db.row("INSERT INTO told VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1", (incident, *bucket)))


def is_told(db: Db, bucket: Bucket) -> bool:
    """Whether an incident of the bucket that its handler knows of is still open."""
    return bool(db.row(f"SELECT 1 FROM told WHERE {_ONE} LIMIT 1", bucket))


def forget(db: Db, project: str, incident: str) -> list[Bucket]:
    """Removes a closed incident from its buckets, and returns those in which it was the last open one."""
    query = "DELETE FROM told WHERE incident = ? AND project || '' = ? RETURNING project, handler, bucket"
    buckets = [Bucket(*row) for row in db.rows(query, (incident, project))]
    need(db, *(bucket.lock for bucket in buckets))
    return [bucket for bucket in buckets if not is_told(db, bucket)]
