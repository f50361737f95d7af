"""OAuth 2 access tokens (RFC 6749), shared by all runs of a project and kept only in memory."""

import asyncio
import base64
import hashlib
import math
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import parse_qsl, quote_plus, urlencode

from mendflow.actions.failures import failed, without
from mendflow.actions.parameters import Fields, about
from mendflow.actions.services import Services
from mendflow.actions.tls import Tls
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.values import Json, encode
from mendflow.secrets import Masker

if TYPE_CHECKING:
    from mendflow.actions.outbound import Outbound

_PATIENCE = 60  # seconds for the token endpoint; the request outlives the attempt that began it


class Grant(Fields, frozen=True):  # type: ignore[misc]
    """Client credentials, or with `refresh_token` that grant."""

    token_url: Annotated[str, about("The token endpoint.")]
    client_id: Annotated[str, about("The client's id.")]
    client_secret: Annotated[str | None, about("The client's secret, unless it is a public client.")] = None
    refresh_token: Annotated[str | None, about("Uses the refresh-token grant, starting from this token.")] = None
    scope: Annotated[str | tuple[str, ...], about("The scopes to ask for.")] = ()
    audience: Annotated[str | None, about("The API that the token is for, where the provider asks.")] = None
    client_auth: Annotated[Literal["basic", "body"], about("Where the client's id and secret are sent.")] = "basic"


@dataclass
class Token:
    value: str
    good_until: float

    @cached_property
    def masker(self) -> Masker:
        return Masker([self.value])


Client = tuple[Grant, Tls | None]  # a provider may bind a token to the certificate that it was fetched with


class Tokens:
    def __init__(self, services: Services, outbound: "Outbound") -> None:
        self._services = services
        self._outbound = outbound
        self._tokens: dict[Client, Token] = {}
        self._fetches: dict[Client, asyncio.Task[Token]] = {}
        self._turns: dict[str, asyncio.Lock] = {}
        self._unsaved: dict[str, str] = {}  # rotated refresh tokens that the store has not taken yet
        self._leases: dict[str, AsyncExitStack] = {}

    async def get(self, client: Client, context: Context, rejected: Token | None = None) -> Token:
        token = self._tokens.get(client)
        if token is not None and token is not rejected and time.time() < token.good_until:
            return token
        if client not in self._fetches:
            self._tokens.pop(client, None)
            self._fetches[client] = fetch = asyncio.create_task(self._fetch(client, context))
            fetch.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            # One caller's timeout must not lose a refresh token that the provider has already rotated.
            return await asyncio.shield(self._fetches[client])
        except Failed as error:
            raise Failed(error.failure.but(outcome_unknown=False)) from None  # the step's own request was not made

    async def close(self) -> None:
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        for name in list(self._leases):
            await self._hand_over(name)

    async def _fetch(self, client: Client, context: Context) -> Token:
        try:
            issued = await (
                self._refresh(client, context) if client[0].refresh_token else self._request(client, context)
            )
            self._tokens[client] = token = Token(issued["access_token"], time.time() + _lifetime(issued))
            return token
        finally:
            del self._fetches[client]

    async def _refresh(self, client: Client, context: Context) -> dict[str, Json]:
        """Under a lease, since a provider that sees a rotating refresh token twice revokes all that followed it."""
        grant = client[0]
        # A new first refresh token, after someone authorised the client again, starts a new line of rotations.
        name = "oauth:" + hashlib.sha256(encode([grant.token_url, grant.client_id, grant.refresh_token])).hexdigest()
        async with self._turns.setdefault(name, asyncio.Lock()):
            await self._hand_over(name)
            await self._take_lease(name)
            try:
                refresh = await self._services.recall(name) or grant.refresh_token
                issued = await self._request(client, context, refresh)
                if issued.get("refresh_token") not in (None, "", refresh):
                    self._unsaved[name] = issued["refresh_token"]
                return issued
            finally:
                await self._hand_over(name)

    async def _take_lease(self, name: str) -> None:
        lease = AsyncExitStack()
        try:
            async with asyncio.timeout(2 * _PATIENCE):
                await lease.enter_async_context(self._services.leased(name))
        except TimeoutError:
            raise failed(
                "ConnectionError", "another process is still renewing the OAuth token", retryable=True
            ) from None
        self._leases[name] = lease

    async def _hand_over(self, name: str) -> None:
        """If the store fails, the lease is kept: other processes must not go on from the token that it still has."""
        if name in self._unsaved:
            await self._services.remember(name, self._unsaved[name])
            del self._unsaved[name]
        if name in self._leases:
            await self._leases.pop(name).aclose()

    async def _request(self, client: Client, context: Context, refresh: str | None = None) -> dict[str, Json]:
        grant, tls = client
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        form = {
            "grant_type": "refresh_token" if refresh else "client_credentials",
            "refresh_token": refresh,
            "scope": grant.scope if isinstance(grant.scope, str) else " ".join(grant.scope),
            "audience": grant.audience,
        }
        if grant.client_secret and grant.client_auth == "basic":
            headers["Authorization"] = basic(quote_plus(grant.client_id), quote_plus(grant.client_secret))
        else:
            form |= {"client_id": grant.client_id, "client_secret": grant.client_secret}
        content = urlencode({name: value for name, value in form.items() if value}).encode()
        hidden = [grant.client_secret, refresh, headers.get("Authorization", "").removeprefix("Basic ")]
        try:
            async with asyncio.timeout(_PATIENCE):
                reply = await self._outbound.send(
                    context, "POST", grant.token_url, headers, content, follow=(), tls=tls
                )
        except TimeoutError:
            raise failed("ConnectionError", f"no OAuth token came within {_PATIENCE} s", retryable=True) from None
        body = reply.body
        issued = body if isinstance(body, dict) else dict(parse_qsl(str(body)))
        token = issued.get("access_token")
        if reply.status < 300 and isinstance(token, str) and token and token.isprintable():
            return issued
        hidden += [str(value) for name, value in issued.items() if name.endswith("_token") and value]
        why = f"no OAuth token was given ({issued.get('error', 'no access_token in the reply')})"
        refused = reply.status < 300 or reply.status == 400
        raise without(hidden, reply.error(why, type="InvalidAccessTokenError" if refused else None))


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _lifetime(issued: dict[str, Json]) -> float:
    """A little less than the provider grants, so that no token expires on its way."""
    try:
        seconds = float(issued["expires_in"])
    except (KeyError, TypeError, ValueError):
        return math.inf
    return seconds - min(30, seconds / 10) if seconds > 0 else math.inf
