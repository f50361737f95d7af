"""The mark beside a SQLite store that was copied elsewhere. Were both used, each would carry on the same runs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mendflow.errors import Refused
from mendflow.store.database import StoreError


def _mark(store: Path) -> Path:
    return store.with_name(f"{store.name}-moved")


def refuse_if_moved(store: Path) -> None:
    """Raises `Refused` if the store bears the mark."""
    if (mark := _mark(store)).exists():
        raise Refused(
            f"The store {store} was copied to {mark.read_text()}; set MENDFLOW_STORE to that."
            f" To go on here instead, make sure that nothing uses the copy, and delete {mark}",
            code="FAILED_PRECONDITION",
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
