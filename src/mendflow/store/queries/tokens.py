"""Queries on the server's tokens and sessions, which arrive here as digests."""

from typing import NamedTuple

from mendflow.store.database import Db

_COLUMNS = "digest, name, role, created_at"

# A session that was ended has one of these in place of its token, so that its holder can be told why.
REVOKED, USED = "revoked", "used"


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
    """Deletes a token, and ends the sessions that were opened with it."""
    db.execute("UPDATE sessions SET token = ? WHERE token = ?", (REVOKED, digest))
    db.execute("DELETE FROM tokens WHERE digest = ?", (digest,))


def open_session(db: Db, digest: str, token: str, forget_before: float, expires_at: float) -> None:
    """Stores a session for a token, and deletes those that expired before `forget_before`."""
    db.execute("DELETE FROM sessions WHERE expires_at <= ?", (forget_before,))
    db.execute("INSERT INTO sessions VALUES (?, ?, ?)", (digest, token, expires_at))


def session(db: Db, digest: str) -> tuple[str, float] | None:
    """The digest of the token behind a session and the time at which it expires, or None if it is unknown."""
    found = db.row("SELECT token, expires_at FROM sessions WHERE digest = ?", (digest,))
    return (found[0], found[1]) if found else None


def use_up(db: Db, digest: str) -> None:
    """Ends the session of a sign-in link."""
    db.execute("UPDATE sessions SET token = ? WHERE digest = ?", (USED, digest))


def close_session(db: Db, digest: str) -> None:
    """Deletes a session."""
    db.execute("DELETE FROM sessions WHERE digest = ?", (digest,))
