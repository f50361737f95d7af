from typing import Literal

import click

from mendflow.cli.arguments import JSON, NAME, given
from mendflow.cli.display.tree import Family
from mendflow.cli.session import FAILED, Session, command
from mendflow.values import Json

_SCREENFUL = 50


@command
@click.option("--all", is_flag=True, help="Also those that were resolved or dismissed.")
@click.option("--groups", is_flag=True, help="Count them by cause.")
@click.option("--group", type=NAME, metavar="GROUP", help="Only this group's.")
@click.option("--workflow", type=NAME, help="Only this workflow's.")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), metavar="N", help="At most so many. [default: 50; with --json, all]"
)
async def incidents(
    session: Session, all: bool, groups: bool, group: str | None, workflow: str | None, limit: int | None
) -> None:
    """List what is broken, oldest first."""
    most = limit or (None if session.json else _SCREENFUL)
    async with session.engine() as engine:
        if groups:
            every = await engine.groups(all=all, limit=None if group or workflow else most and most + 1)
            counted = [each for each in every if group in (None, each.group) and workflow in (None, each.workflow)]
            session.reply(counted[:most], lambda screen: screen.groups(counted[:most], more=counted != counted[:most]))
        else:
            found = await engine.incidents(all=all, group=group, workflow=workflow, limit=most and most + 1)
            session.reply(found[:most], lambda screen: screen.incidents(found[:most], more=found != found[:most]))


@command
@click.argument("incident", type=NAME)
@click.option("--assume", type=click.Choice(["applied", "not-applied"]), help="What became of the actions in doubt.")
@click.option("--output", type=JSON, help="With `applied`: the output that their undo steps see.")
async def rollback(
    session: Session, incident: str, assume: Literal["applied", "not-applied"] | None, output: Json
) -> int:
    """Run an incident's undo steps, then dismiss it.

    Exits with 1 if an undo step fails; the incident then stays open.
    """
    async with session.engine() as engine:
        after = await engine.rollback(incident, assume=assume, output=given(output))
        await engine.idle()
        run = (
            None
            if session.json or after.run is None
            else await session.for_reply(engine).show(after.run, last_steps=200)
        )
        family = Family() if run is None else await Family().gather(engine, run)
    session.reply(after, lambda screen: screen.rolled_back(after, run, family))
    return 0 if after.state == "dismissed" else FAILED


@command
@click.argument("incident", type=NAME)
async def dismiss(session: Session, incident: str) -> None:
    """Give an incident up. Nothing is undone."""
    async with session.engine() as engine:
        after = await engine.dismiss(incident)
        await engine.idle()
    session.reply(after, lambda screen: screen.say(f"Incident {after.id} is dismissed. Nothing was undone."))
