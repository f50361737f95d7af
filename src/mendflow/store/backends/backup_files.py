"""Makes it safe to put a SQLite backup in a store's place, even beside the write-ahead log of the old store.

SQLite would replay that log into the backup and corrupt it. So a backup carries a label in its header, which can be
read without the log. The label is removed when the backup is first opened.
"""

import contextlib
import sqlite3
from pathlib import Path

LABEL = "PRAGMA user_version = 1"


def is_unopened(path: Path) -> bool:
    """Whether the file is a backup that has not been used as a store yet."""
    uri = f"{path.absolute().as_uri()}?immutable=1"
    with contextlib.suppress(sqlite3.DatabaseError), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        return bool(db.execute("PRAGMA user_version").fetchone()[0])
    return False  # opening it will say what is wrong


def adopt(path: Path) -> None:
    """Sets the old store's log aside and removes the backup's label. The caller holds the write lock.

    The log is kept because the database that it belongs to may have been moved elsewhere.
    """
    if not is_unopened(path):  # another process came first
        return
    with contextlib.suppress(FileNotFoundError):
        Path(f"{path}-wal").replace(f"{path}-wal-before-restore")
    Path(f"{path}-shm").unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = DELETE")  # so that the header changes in the file itself
        db.execute("PRAGMA user_version = 0")
