import click

from mendflow.base.errors import Refused
from mendflow.cli.session import Session, command


@command
@click.argument("action", type=click.Choice(["forget"]))
@click.option("--yes", is_flag=True, help="Confirm that the key is lost.")
async def key(session: Session, action: str, yes: bool) -> None:
    """Let a store whose key is lost take another.

    Stop Mendflow first. What the lost key encrypted stays unreadable: set each stored secret anew, and terminate the
    runs that are stuck for it.
    """
    from mendflow.engine.offline import forget_key

    session.require_own_store()
    if not yes:
        raise Refused("No other key can read what the store's key encrypted. If that key is really lost, add --yes")
    session.require_project()
    await forget_key(session.project.resolve(), session.user)
    session.say({"forgotten": True}, "The store takes the next key that writes to it. Set each stored secret anew.")
