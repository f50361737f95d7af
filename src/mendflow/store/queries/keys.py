"""Queries on the fingerprint of the key that the store's data is encrypted with."""

import base64

from mendflow.store.database import Db

_LENGTH = 4  # every encrypted value begins with the fingerprint of its key
# Where format 3 kept encrypted values: after the marks that `packing` describes, or with no mark.
_MARKED = {
    "alerts": ("payload",),
    "blobs": ("data",),
    "definitions": ("source",),
    "incidents": ("error", "detail"),
    "journal": ("data",),
    "messages": ("body", "reply"),
    "outbox": ("body",),
    "projects": ("source",),
    "receipts": ("data",),
    "record_indexes": ("fields",),
    "runs": ("input", "request", "output", "error"),
}
_UNMARKED = {"record_indexes": "secret", "secrets": "data"}
_MARKS = (b"!", b"#", b"&!", b"&#", b"+!", b"+#")


def fingerprints(db: Db) -> frozenset[bytes]:
    """The fingerprints of the store's keys: none at first, then one. Only a store from format 3 can have more."""
    return frozenset(found for (found,) in db.rows("SELECT fingerprint FROM key_fingerprints"))


def add(db: Db, fingerprint: bytes) -> None:
    """Records a key as the store's."""
    db.execute("INSERT INTO key_fingerprints VALUES (?)", (fingerprint,))


def forget(db: Db) -> None:
    """Leaves the store with no key."""
    db.execute("DELETE FROM key_fingerprints")


def found_in_format_3(db: Db) -> set[bytes]:
    """Reads the fingerprints off the encrypted data, since whoever upgrades the store may have the wrong key."""
    found = set()
    for table, columns in _MARKED.items():
        for column in columns:
            marked = f"substr({column}, 1, 1) IN (?, ?) OR substr({column}, 1, 2) IN (?, ?, ?, ?)"
            for (head,) in db.rows(f"SELECT DISTINCT substr({column}, 1, 6) FROM {table} WHERE {marked}", _MARKS):
                found.add(head.lstrip(b"&+")[1 : 1 + _LENGTH])
    for table, column in _UNMARKED.items():
        heads = db.rows(f"SELECT DISTINCT substr({column}, 1, {_LENGTH}) FROM {table} WHERE {column} IS NOT NULL")
        found.update(head for (head,) in heads)
    in_base64 = db.rows("SELECT DISTINCT substr(content, 2, 6) FROM records WHERE substr(content, 1, 1) IN ('!', '#')")
    return found | {base64.b64decode(head + "==") for (head,) in in_base64}
