"""The mark beside a SQLite store that was copied elsewhere. Were both used, each would carry on the same runs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mendflow.store.database import StoreError


def _mark(store: Path) -> Path:
    return store.with_name(f"{store.name}-moved")


def notice_of_move(store: Path) -> str | None:
    """What to tell whoever opens the store, if it bears the mark."""
    if not (mark := _mark(store)).exists():
        return None
    return (
        f"The store {store} was copied to {mark.read_text()}; set MENDFLOW_STORE to that."
        f" To go on here instead, stop all that uses the copy and delete {mark};"
        " if the copy has run anything, then also run `mendflow restored`"
    )


@contextlib.contextmanager
def moving(store: Path, target: str) -> Iterator[None]:
    """Marks it first, so that no crash leaves two usable stores, and unmarks it if the copy surely failed."""
    _mark(store).write_text(target)
    try:
        yield
    except Exception as error:
        if not (isinstance(error, StoreError) and error.fate_unknown):
            _mark(store).unlink()
        raise
