import click

from mendflow.cli.arguments import DURATION, NAME
from mendflow.cli.display.text import local
from mendflow.cli.session import Session, command

_GROUP = click.argument("group", type=NAME)


@command
@_GROUP
@click.option("--over", is_flag=True, help="Even if someone else has taken it.")
@click.option("--release", is_flag=True, help="Leave it to anyone again.")
async def take(session: Session, group: str, over: bool, release: bool) -> None:
    """Say that you look after a group of incidents."""
    async with session.engine() as engine:
        operations = engine.operations
        after = await (operations.release_group(group) if release else operations.take_group(group, over=over))
    session.say(after, f"Group {group} is taken by {after.taken_by or 'nobody'}.")


@command
@_GROUP
@click.argument("text")
async def note(session: Session, group: str, text: str) -> None:
    """Leave a note on a group of incidents.

    It replaces the earlier one, and an empty TEXT removes that.
    """
    async with session.engine() as engine:
        after = await engine.operations.note_group(group, text)
    session.say(after, f"Group {group} has {'your' if after.note else 'no'} note.")


@command
@_GROUP
@click.argument("duration", type=DURATION)
async def mute(session: Session, group: str, duration: float) -> None:
    """Keep a group's failures from the channels for up to 3 days.

    Its incidents still open, and error workflows still run. When the mute ends, the channels get the count.
    """
    async with session.engine() as engine:
        after = await engine.operations.mute_group(group, duration)
    until = f" until {local(after.muted_until)}" if after.muted_until else ""
    session.say(after, f"Group {group} is muted{until}. Its error workflows still run.")


@command
@_GROUP
async def unmute(session: Session, group: str) -> None:
    """End a group's mute now."""
    async with session.engine() as engine:
        after = await engine.operations.unmute_group(group)
    session.say(after, f"Group {group} is not muted.")
