import getpass
import os
import sys

import click

from mendflow.base.errors import Refused
from mendflow.cli.arguments import NAME
from mendflow.cli.session import Session, command

_MOST_READ = 1_000_000


@command
@click.argument("action", type=click.Choice(["list", "set", "delete"]), default="list")
@click.argument("name", type=NAME, required=False)
@click.argument("value", required=False)
async def secrets(session: Session, action: str, name: str | None, value: str | None) -> None:
    """List, set or delete the stored secrets.

    Without VALUE, `set` asks for it or reads standard input, which keeps it out of the shell's history.
    """
    if (name is None) != (action == "list"):
        raise click.UsageError("`list` takes no NAME." if name else f"Give the NAME of the secret to {action}.")
    if value is not None and action != "set":
        raise click.UsageError("Only `set` takes a VALUE.")
    if not session.url:
        session.require_project()  # before anybody types a secret
    if action == "set" and value in (None, "-"):
        value = _read(str(name))
    async with session.engine(only_reads=True) as engine:
        store = session.store
        if name is None:
            names = await engine.operations.secrets()
            session.say(names, *names or [f"No secret is stored in {store}."])
        elif value is None:
            await engine.operations.delete_secret(name)
            session.say({"deleted": name}, f"The secret {name} is deleted from {store}.")
        else:
            await engine.operations.set_secret(name, value)
            if f"MENDFLOW_SECRET_{name}" in os.environ:
                session.note(f"MENDFLOW_SECRET_{name} is set, and wins over the stored value.")
            session.say({"set": name}, f"The secret {name} is stored, encrypted, in {store}.")


def _read(name: str) -> str:
    if sys.stdin.isatty():
        return getpass.getpass(f"{name}: ")
    try:
        return sys.stdin.buffer.read(_MOST_READ).decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeError:
        raise Refused("A secret must be UTF-8 text") from None
