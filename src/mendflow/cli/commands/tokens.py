import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, get_args

import click

from mendflow.api import requests
from mendflow.cli.arguments import NAME
from mendflow.cli.display.lines import table
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.client import Client
    from mendflow.engine.access import Tokens


@command
@click.argument("action", type=click.Choice(["list", "create", "revoke"]), default="list")
@click.argument("name", type=NAME, required=False)
@click.option("--role", type=click.Choice(get_args(requests.Role)), help="Of a new token. [default: viewer]")
async def tokens(session: Session, action: str, name: str | None, role: requests.Role | None) -> None:
    """List, create or revoke the server's tokens.

    They are kept in the store of the project that `serve` is given first.
    """
    if (name is None) != (action == "list"):
        raise click.UsageError("`list` takes no NAME." if name else f"Give the NAME of the token to {action}.")
    if role and action != "create":
        raise click.UsageError("--role goes with `create`.")
    async with _keeper(session) as keeper:
        store = session.store
        if name is None:
            found = await keeper.tokens()
            rows = [[each.name, each.role, f"{each.created_at:%Y-%m-%d}"] for each in found]
            none = f"There are no tokens in {store}."
            session.show(found, table(rows, heads=("name", "role", "created"), if_none=none))
        elif action == "create":
            made = await keeper.create_token(name, role or "viewer")
            session.note(
                f"The token {made.name!r} has the role {made.role}, and is kept in {store}. It is shown only now."
            )
            session.say(made, made.token)
        else:
            await keeper.revoke_token(name)
            session.say({"revoked": name}, f"The token {name!r} is revoked in {store}.")


@contextlib.asynccontextmanager
async def _keeper(session: Session) -> AsyncIterator["Client | Tokens"]:
    if session.url:
        async with session.client() as client:
            yield client
    else:
        async with session.local_engine(only_reads=True) as engine:
            yield engine.hosting.access().tokens(engine.actor)
