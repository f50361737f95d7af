"""Queries on the datastore's tables and their indexes."""

import base64
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mendflow.store.database import Db, marks

_ONE = "project = ? AND tbl = ? AND key = ?"
_LONGEST_CLUE = 200
_PAST_ALL_TEXT = "\U0010ffff" * 2


@dataclass(slots=True)
class IndexRow:
    """An index on a datastore table. `filled_to` is the last key indexed so far while it is being built."""

    id: str
    fields: bytes
    secret: bytes | None  # encrypted; it keys the tokens of encrypted records
    filled_to: str | None


def _as_text(packed: bytes) -> str:
    """Records are text so that the database can search them. What follows the mark of encrypted ones is base64."""
    return (packed[:1] + base64.b64encode(packed[1:]) if packed[:1] in b"!#" else packed).decode()


def _as_packed(text: str) -> bytes:
    return text[:1].encode() + base64.b64decode(text[1:]) if text[:1] in "!#" else text.encode()


def get(db: Db, project: str, table: str, key: str) -> bytes | None:
    """The packed record under that key, or None."""
    found = db.row(f"SELECT content FROM records WHERE {_ONE}", (project, table, key))
    return _as_packed(found[0]) if found else None


def put(db: Db, project: str, table: str, key: str, data: bytes | None) -> None:
    """Inserts or replaces a record. None deletes it."""
    if data is None:
        db.execute(f"DELETE FROM records WHERE {_ONE}", (project, table, key))
    else:
        db.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?)"
            " ON CONFLICT (project, tbl, key) DO UPDATE SET content = excluded.content",
            (project, table, key, _as_text(data)),
        )


def scan(db: Db, project: str, table: str, clues: Sequence[str] = ()) -> Iterable[tuple[str, bytes]]:
    """The records whose JSON contains every string in `clues`, and all encrypted ones. The caller filters further."""
    holds, patterns = _holding(clues)
    query = f"SELECT key, content FROM records WHERE project = ? AND tbl = ? AND {holds} ORDER BY key"
    return ((key, _as_packed(data)) for key, data in db.stream(query, (project, table, *patterns)))


def _holding(clues: Sequence[str]) -> tuple[str, list[str]]:
    patterns = ["%" + re.sub("[%_^]", r"^\g<0>", clue[:_LONGEST_CLUE]) + "%" for clue in clues]
    holds = " AND ".join(["content LIKE ? ESCAPE '^'"] * len(patterns)) or "1 = 1"
    return f"({holds} OR substr(content, 1, 1) IN ('!', '#'))", patterns


def beginning_with(
    db: Db, project: str, table: str, start: str, after: str, clues: Sequence[str], limit: int
) -> list[tuple[str, bytes]]:
    """Up to `limit` of the records that `scan` gives, whose keys begin with `start` and come after `after`."""
    holds, patterns = _holding(clues)
    keys = f"key {'>=' if start > after else '>'} ? AND key < ?"
    query = (
        f"SELECT key, content FROM records WHERE project = ? AND tbl = ? AND {keys} AND {holds} ORDER BY key LIMIT ?"
    )
    rows = db.rows(query, (project, table, max(start, after), start + _PAST_ALL_TEXT, *patterns, limit))
    return [(key, _as_packed(data)) for key, data in rows]


def page(db: Db, project: str, table: str, after: str, limit: int) -> Iterable[tuple[str, bytes]]:
    """Up to `limit` records with keys after `after`, in key order."""
    query = "SELECT key, content FROM records WHERE project = ? AND tbl = ? AND key > ? ORDER BY key LIMIT ?"
    return ((key, _as_packed(data)) for key, data in db.stream(query, (project, table, after, limit)))


def counted(db: Db, project: str) -> list[Any]:
    """Each table's name and number of records."""
    return db.rows("SELECT tbl, count(*) FROM records WHERE project = ? GROUP BY tbl ORDER BY tbl", (project,))


def indexes(db: Db, project: str, table: str) -> list[IndexRow]:
    """The indexes of a table."""
    query = "SELECT id, fields, secret, filled_to FROM record_indexes WHERE project = ? AND tbl = ?"
    return [IndexRow(*row) for row in db.rows(query, (project, table))]


def get_with_indexes(db: Db, project: str, table: str, key: str) -> tuple[bytes | None, list[IndexRow]]:
    """A record and its table's indexes, which a write needs, in one round trip."""
    found = db.rows(
        f"SELECT (SELECT content FROM records WHERE {_ONE}), id, fields, secret, filled_to"
        " FROM (SELECT 1) AS one LEFT JOIN record_indexes ON project = ? AND tbl = ?",
        (project, table, key, project, table),
    )
    return found[0][0] and _as_packed(found[0][0]), [IndexRow(*row) for _, *row in found if row[0]]


def save_index(db: Db, project: str, table: str, row: IndexRow) -> None:
    """Inserts an index, or updates its secret and progress."""
    db.execute(
        "INSERT INTO record_indexes VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (project, tbl, id) DO UPDATE SET secret = excluded.secret, filled_to = excluded.filled_to",
        (project, table, row.id, row.fields, row.secret, row.filled_to),
    )


def with_tokens(db: Db, project: str, table: str, tokens: Sequence[bytes]) -> list[tuple[str, bytes]]:
    """The keys and records that an index files under any of these tokens."""
    # Not a join, which a planner might begin at the records.
    content = "SELECT content FROM records WHERE project = ? AND tbl = ? AND key = t.key"
    query = f"SELECT key, ({content}) FROM record_tokens t WHERE token IN ({marks(tokens)})"
    return [(key, _as_packed(data)) for key, data in db.rows(query, (project, table, *tokens))]


def put_token(db: Db, index: str, key: str, token: bytes | None) -> None:
    """Files a record under a token. None takes it out of the index."""
    if token is None:
        db.execute("DELETE FROM record_tokens WHERE index_id = ? AND key = ?", (index, key))
    else:
        db.execute(
            "INSERT INTO record_tokens VALUES (?, ?, ?) ON CONFLICT (index_id, key)"
            " DO UPDATE SET token = excluded.token WHERE record_tokens.token != excluded.token",
            (index, key, token),
        )
