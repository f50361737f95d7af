"""Queries on receipts: what a run has done outside its journal, under an id. A receipt lasts as long as its run.

With one, a `datastore` write, a `signal` or a response happens once. A Nexus operation keeps its state in one.
"""

from mendflow.store.database import Db


def get(db: Db, id: str) -> bytes | None:
    """The data of the receipt with that id, or None."""
    found = db.row("SELECT data FROM receipts WHERE id = ?", (id,))
    return found[0] if found else None


def add(db: Db, id: str, run: str, data: bytes) -> None:
    """Stores a new receipt, so that a retry returns its data instead of acting again."""
    db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (id, run, data))


def put(db: Db, id: str, run: str, data: bytes) -> None:
    """Inserts or replaces a receipt."""
    db.execute(
        "INSERT INTO receipts VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET run = excluded.run, data = excluded.data",
        (id, run, data),
    )
