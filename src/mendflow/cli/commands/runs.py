import contextlib

import click

from mendflow.base.errors import Refused
from mendflow.cli.arguments import NAME
from mendflow.cli.following import report
from mendflow.cli.session import Session, command

_SCREENFUL = 50


@command
@click.option("--workflow", type=NAME, help="Only this workflow's.")
@click.option("--status", metavar="STATUS", help="Only those in this status, such as `failed` or `waiting`.")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), metavar="N", help="At most so many. [default: 50; with --json, all]"
)
async def runs(session: Session, workflow: str | None, status: str | None, limit: int | None) -> None:
    """List runs, newest first."""
    most = limit or (None if session.json else _SCREENFUL)
    async with session.engine(only_reads=True) as engine:
        found = await session.for_reply(engine).runs(workflow=workflow, status=status, limit=most and most + 1)
    shown = found[:most]
    session.reply(shown, lambda screen: screen.runs(shown, more=len(found) > len(shown)))


@command
@click.argument("run", type=NAME)
@click.option("--full", is_flag=True, help="Every step and item, with its parameters, output and logs.")
async def show(session: Session, run: str, full: bool) -> None:
    """Show one run, step by step.

    RUN may also be an incident's id, which stands for its latest run.
    """
    async with session.engine(only_reads=True) as engine:
        with contextlib.suppress(Refused):
            incident = await engine.incident(run)
            if incident.run is None:
                return session.reply(incident, lambda screen: screen.incident(incident))
            run = incident.run
        await report(session, engine, run, in_full=full)
    return None
