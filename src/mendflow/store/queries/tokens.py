"""Queries on the server's tokens and sessions, which arrive here as digests."""

from typing import NamedTuple

from mendflow.store.database import Db

_COLUMNS = "digest, name, role, created_at"


class TokenRow(NamedTuple):
    """An access token as stored: only its digest is kept."""

    digest: str
    name: str
    role: str
    created_at: float


def add(db: Db, row: TokenRow) -> None:
    """Stores a new token."""
    db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", row)


def get(db: Db, digest: str) -> TokenRow | None:
    """The token with that digest, or None."""
    found = db.row(f"SELECT {_COLUMNS} FROM tokens WHERE digest = ?", (digest,))
    return TokenRow(*found) if found else None


def named(db: Db, name: str) -> TokenRow | None:
    """The token with that name, or None."""
    found = db.row(f"SELECT {_COLUMNS} FROM tokens WHERE name = ?", (name,))
    return TokenRow(*found) if found else None


def every(db: Db) -> list[TokenRow]:
    """All tokens, oldest first."""
    return [TokenRow(*row) for row in db.rows(f"SELECT {_COLUMNS} FROM tokens ORDER BY created_at, name")]


def remove(db: Db, digest: str) -> None:
    """Deletes a token and the sessions that were opened with it."""
    db.execute("DELETE FROM sessions WHERE token = ?", (digest,))
    db.execute("DELETE FROM tokens WHERE digest = ?", (digest,))


def open_session(db: Db, digest: str, token: str, now: float, expires_at: float) -> None:
    """Stores a session for a token, and deletes the expired ones."""
    db.execute("DELETE FROM sessions WHERE expires_at <= ?", (now,))
    db.execute("INSERT INTO sessions VALUES (?, ?, ?)", (digest, token, expires_at))


def token_of_session(db: Db, digest: str, now: float) -> str | None:
    """The digest of the token behind a session, or None if the session is unknown or expired."""
    found = db.row("SELECT token FROM sessions WHERE digest = ? AND expires_at > ?", (digest, now))
    return found[0] if found else None


def close_session(db: Db, digest: str) -> None:
    """Deletes a session."""
    db.execute("DELETE FROM sessions WHERE digest = ?", (digest,))
