"""Queries on the store's format, which another process may raise at any time."""

from pathlib import Path

from mendflow.store.database import Db, StoreError
from mendflow.store.locking import Blind

FILES = sorted((Path(__file__).parents[1] / "migrations").glob("*.sql"))
STORED = "SELECT coalesce(max(version), 0) FROM migrations"


class NewerStore(StoreError):
    """A later release has migrated the store since this process opened it."""


def stored(db: Db) -> int:
    """The number of the last migration that the store has had."""
    return int(db.row(STORED)[0])


def if_newer(db: Db) -> NewerStore | None:
    """The reason to take no more work, if the store's format is one that this release does not know."""
    if (found := stored(db)) <= len(FILES):
        return None
    return NewerStore(
        f"The store now has format {found}, and this Mendflow knows only {len(FILES)}, so this process takes no"
        " more work: upgrade Mendflow and start it again"
    )


def assume_known(db: Blind) -> None:
    """The same check, for work that reads nothing."""
    db.assume(f"({STORED}) <= ?", (len(FILES),))
