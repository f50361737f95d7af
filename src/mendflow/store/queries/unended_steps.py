"""Finds the steps of a run that have begun and not ended."""

from collections.abc import Iterable
from typing import Any

from mendflow.store.database import Db


def starts(db: Db, run: str, kind: str, ending: str) -> Iterable[Any]:
    """The journal rows of that kind beside which there is none whose key is longer by `ending`."""
    return db.stream(
        "SELECT scope, key, data FROM journal AS began WHERE run = ? AND kind = ? AND NOT EXISTS"
        " (SELECT 1 FROM journal WHERE run = began.run AND scope = began.scope AND key = began.key || ?)",
        (run, kind, ending),
    )
