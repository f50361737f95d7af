"""Queries on the server's tokens and sessions, which arrive here as digests."""

from typing import NamedTuple

from mendflow.store.database import Db

_COLUMNS = "digest, name, role, created_at"


class TokenRow(NamedTuple):
    digest: str
    name: str
    role: str
    created_at: float


def add(db: Db, row: TokenRow) -> None:
    db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", row)


def get(db: Db, digest: str) -> TokenRow | None:
    found = db.row(f"SELECT {_COLUMNS} FROM tokens WHERE digest = ?", (digest,))
    return TokenRow(*found) if found else None


def named(db: Db, name: str) -> TokenRow | None:
    found = db.row(f"SELECT {_COLUMNS} FROM tokens WHERE name = ?", (name,))
    return TokenRow(*found) if found else None


def every(db: Db) -> list[TokenRow]:
    return [TokenRow(*row) for row in db.rows(f"SELECT {_COLUMNS} FROM tokens ORDER BY created_at, name")]


def remove(db: Db, digest: str) -> None:
    db.execute("DELETE FROM sessions WHERE token = ?", (digest,))
    db.execute("DELETE FROM tokens WHERE digest = ?", (digest,))


def open_session(db: Db, digest: str, token: str, now: float, expires_at: float) -> None:
    db.execute("DELETE FROM sessions WHERE expires_at <= ?", (now,))
    db.execute("INSERT INTO sessions VALUES (?, ?, ?)", (digest, token, expires_at))


def token_of_session(db: Db, digest: str, now: float) -> str | None:
    found = db.row("SELECT token FROM sessions WHERE digest = ? AND expires_at > ?", (digest, now))
    return found[0] if found else None


def close_session(db: Db, digest: str) -> None:
    db.execute("DELETE FROM sessions WHERE digest = ?", (digest,))
