"""What both databases share: a query's result as JSON, and files as bytes."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from mendflow.actions.failures import too_large, unfit
from mendflow.base.errors import Failed
from mendflow.base.files import file_bytes, to_file
from mendflow.base.values import Json, LongNumber, encode


class Rows:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._size = 0
        self._rows: list[dict[str, Json]] = []
        self._count = 0

    def add(self, columns: Sequence[str], rows: Iterable[Sequence[Any]], changed: int = 0) -> None:
        """One statement's rows, or if it gives none, how many it changed."""
        names: list[str] = []
        for position, column in enumerate(columns, 1):
            names.append(f"{column}_{position}" if column in names else column)
        before = len(self._rows)
        for values in rows:
            row = dict(zip(names, map(_as_json, values), strict=True))
            self._size += len(encode(row))
            if self._size > self._limit:
                raise too_large("the query's result", self._size, self._limit)
            self._rows.append(row)
        self._count += len(self._rows) - before if columns else max(changed, 0)

    def output(self) -> dict[str, Json]:
        return {"rows": self._rows, "count": self._count}


def _as_json(value: object) -> Json:
    if isinstance(value, bytes):
        return to_file(value)
    if isinstance(value, list):
        return list(map(_as_json, value))
    return msgspec.to_builtins(value, builtin_types=(LongNumber,), enc_hook=str)


def blob(name: str, file: Json) -> bytes:
    """The bytes to bind for the file in the parameter of that name."""
    try:
        return file_bytes(file)
    except ValueError as error:
        raise unfit(f"`params.{name}`: {error}") from None


def left_open() -> Failed:
    return unfit("the query left a transaction open, so it was rolled back: each sql step commits by itself")
