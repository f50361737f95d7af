"""A marker file beside a SQLite store that was copied elsewhere. If both were used, each would execute the same
runs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mendflow.store.database import StoreError


def _mark(store: Path) -> Path:
    return store.with_name(f"{store.name}-moved")


def notice_of_move(store: Path) -> str | None:
    """The message for whoever opens a store that was copied elsewhere, or None if it was not."""
    if not (mark := _mark(store)).exists():
        return None
    return (
        f"The store {store} was copied to {mark.read_text()}; set MENDFLOW_STORE to that."
        f" To go on here instead, stop all that uses the copy and delete {mark};"
        " if the copy has run anything, then also run `mendflow restored`"
    )


@contextlib.contextmanager
def moving(store: Path, target: str) -> Iterator[None]:
    """Marks the store as moved before the copy begins, so that a crash cannot leave two usable stores.

    The marker is removed if the copy certainly failed.
    """
    _mark(store).write_text(target)
    try:
        yield
    except Exception as error:
        if not (isinstance(error, StoreError) and error.fate_unknown):
            _mark(store).unlink()
        raise
