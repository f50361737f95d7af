"""Tokens, their roles, and the console's sessions."""

import asyncio
import hashlib
import re
import secrets
import time
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar, cast, get_args

from mendflow.api import requests, views
from mendflow.base.errors import Refused
from mendflow.engine.core import Core
from mendflow.engine.transaction import Tx
from mendflow.engine.views.viewer import moment
from mendflow.store.database import Db
from mendflow.store.queries import tokens
from mendflow.store.queries.tokens import TokenRow

_RANKS = {role: rank for rank, role in enumerate(get_args(requests.Role))}
SESSION_SECONDS = 14 * 86_400
LINK_SECONDS = 15 * 60
REMEMBERED_SECONDS = 30 * 86_400  # after a session's end, its holder can still be told why it ended
_ADMIN = "admin"
_LINK = "link "  # a sign-in code is stored as a session that no cookie can name, so any worker can take it
_TRUSTED_SECONDS = 0.2  # a look-up is reused this long, and a revocation waits as long before it is reported done

# Why a session or a sign-in link does not work. `replaced` means that MENDFLOW_TOKEN has changed.
Lapse = Literal["unknown", "expired", "used", "revoked", "replaced"]
T = TypeVar("T")


class Caller(NamedTuple):
    """Who has made a request, and with which role."""

    name: str
    role: requests.Role
    token: str  # the token's digest

    def has(self, role: requests.Role) -> bool:
        """Whether the caller has at least that role."""
        return _RANKS[self.role] >= _RANKS[role]

    def require(self, role: requests.Role) -> None:
        """Raises `Refused` unless the caller has at least that role."""
        if not self.has(role):
            raise Refused(
                f"This needs the role {role}, and the token {self.name!r} has {self.role}", code="PERMISSION_DENIED"
            )


def digest(secret: bytes) -> str:
    """The hash under which a token or cookie is stored. They are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


class Tokens:
    """Creates, lists and revokes access tokens, in the name of one actor."""

    def __init__(self, core: Core, actor: str) -> None:
        self._core = core
        self._actor = actor

    async def create_token(self, name: str, role: requests.Role) -> views.IssuedToken:
        """Creates a token with a unique name. Only its digest is stored, so it is shown just this once."""
        if not re.fullmatch(requests.TOKEN_NAME, name):
            raise Refused("A token's name has up to 100 letters, digits and `_.@-`, and starts with a letter or digit")
        token = f"mf_{secrets.token_urlsafe(32)}"
        row = TokenRow(digest(token.encode()), name, role, self._core.now())

        def add(tx: Tx) -> None:
            if tokens.named(tx.db, name):
                raise Refused(f"There is a token {name!r} already; revoke it first", code="ALREADY_EXISTS")
            tokens.add(tx.db, row)
            tx.audit(self._actor, "create_token", name, {"role": role})

        await self._core.transact(add)
        return views.IssuedToken(name, role, moment(row.created_at), token)

    async def tokens(self) -> list[views.Token]:
        """Lists the tokens' names and roles, oldest first."""
        rows = await self._core.store.read(tokens.every)
        return [views.Token(row.name, cast(requests.Role, row.role), moment(row.created_at)) for row in rows]

    async def revoke_token(self, name: str) -> None:
        """Revokes a token. Once this returns, no server accepts it or a session made from it."""

        def remove(tx: Tx) -> None:
            if (row := tokens.named(tx.db, name)) is None:
                raise Refused(f"There is no token {name!r}; `mendflow tokens` lists them", code="NOT_FOUND")
            tokens.remove(tx.db, row.digest)
            tx.audit(self._actor, "revoke_token", name)

        await self._core.transact(remove)
        await asyncio.sleep(_TRUSTED_SECONDS)


class Access:
    """Identifies the caller behind a token, a session cookie or a sign-in link."""

    def __init__(self, core: Core, admin_token: str | None = None) -> None:
        self._core = core
        self._given = Caller(_ADMIN, "admin", digest(admin_token.encode())) if admin_token else None
        self._own_name = _ADMIN  # of the stored token that the server made for itself
        self._recent: dict[str, tuple[Caller, float]] = {}

    def tokens(self, actor: str) -> Tokens:
        """Token management, with `actor` as the name in the audit log."""
        return Tokens(self._core, actor)

    async def first_token(self) -> str | None:
        """Makes an admin token if there is none."""
        if self._given:
            return None
        stored = self.tokens("server")
        roles = {token.name: token.role for token in await stored.tokens()}
        if "admin" in roles.values():
            return None
        self._own_name = f"{_ADMIN}-{secrets.token_hex(3)}" if _ADMIN in roles else _ADMIN
        return (await stored.create_token(self._own_name, "admin")).token

    async def of_token(self, token: bytes) -> Caller | None:
        """The caller that this token stands for, or None."""
        key = digest(token)
        if self._given and key == self._given.token:
            return self._given
        return await self._look_up(key, lambda db: self._holder(db, key))

    async def of_session(self, cookie: str) -> Caller | Lapse:
        """The caller that this session cookie stands for, or why there is none."""
        key = digest(cookie.encode())
        return await self._look_up(f"session {key}", lambda db: self._of_session(db, key))

    async def sign_in(self, caller: Caller) -> str:
        """Opens a session for the caller, and returns its cookie."""
        cookie = secrets.token_urlsafe(32)

        def open(tx: Tx) -> None:
            _open(tx, digest(cookie.encode()), caller, SESSION_SECONDS)
            tx.audit(caller.name, "sign_in", caller.name)

        await self._core.transact(open)
        return cookie

    async def sign_out(self, cookie: str) -> None:
        """Ends the session of this cookie."""
        await self._core.transact(lambda tx: tokens.close_session(tx.db, digest(cookie.encode())))
        self._recent.clear()

    async def link_code(self) -> str | None:
        """Makes a code that allows one sign-in with the server's own token. Gives None if that was revoked."""
        stored = await self._core.store.read(lambda db: tokens.named(db, self._own_name))
        if (admin := self._given or (stored and _caller(stored))) is None or admin.role != "admin":
            return None  # any other admin's token has a person's name
        code = secrets.token_urlsafe(32)
        await self._core.transact(lambda tx: _open(tx, _LINK + digest(code.encode()), admin, LINK_SECONDS))
        return code

    async def of_link(self, code: str) -> Caller | Lapse:
        """Uses up a sign-in code and returns its caller, or why it has none."""
        link = _LINK + digest(code.encode())

        def use(tx: Tx) -> Caller | Lapse:
            if isinstance(found := self._of_session(tx.db, link), Caller):
                tokens.use_up(tx.db, link)
            return found

        found = await self._core.store.read(lambda db: self._of_session(db, link))
        return await self._core.transact(use) if isinstance(found, Caller) else found  # a wrong code costs no write

    def _of_session(self, db: Db, key: str) -> Caller | Lapse:
        token, expires_at = tokens.session(db, key) or (None, 0)
        if token is None:
            return "unknown"
        if token in (tokens.REVOKED, tokens.USED):
            return cast(Lapse, token)
        return "expired" if expires_at <= self._core.now() else self._holder(db, token) or "replaced"

    def _holder(self, db: Db, token: str) -> Caller | None:
        if self._given and token == self._given.token:
            return self._given
        row = tokens.get(db, token)
        return _caller(row) if row else None

    async def _look_up(self, key: str, query: Callable[[Db], Caller | T]) -> Caller | T:
        now, recent = time.monotonic(), self._recent.get(key)
        if recent and now < recent[1]:
            return recent[0]
        if isinstance(caller := await self._core.store.read(query), Caller):
            self._recent[key] = caller, now + _TRUSTED_SECONDS
        return caller


def _open(tx: Tx, key: str, caller: Caller, seconds: float) -> None:
    tokens.open_session(tx.db, key, caller.token, tx.now - REMEMBERED_SECONDS, tx.now + seconds)


def _caller(row: TokenRow) -> Caller:
    return Caller(row.name, cast(requests.Role, row.role), row.digest)
