import contextlib
from typing import Any

import click

from mendflow.api.requests import read_labels
from mendflow.base.errors import Refused
from mendflow.cli.arguments import MOMENT, NAME
from mendflow.cli.following import report
from mendflow.cli.options import LABEL, LIMIT, WORKFLOW, most_rows
from mendflow.cli.session import Session, command


@command
@WORKFLOW
@click.option("--status", metavar="STATUS", help="Only those in this status, such as `failed` or `waiting`.")
@LABEL
@click.option("--search", type=NAME, metavar="TEXT", help="Text in the input, labels, key or errors; or a short id.")
@click.option("--since", type=MOMENT, help="Only those started since then, as `2h` or `2030-05-01T09:00Z`.")
@click.option("--until", type=MOMENT, help="Only those started before then.")
@LIMIT
async def runs(session: Session, label: tuple[str, ...], limit: int | None, **filters: Any) -> None:
    """List runs, newest first."""
    most = most_rows(limit, json=session.json)
    async with session.engine(only_reads=True) as engine:
        found = await session.for_reply(engine).runs(labels=read_labels(label), limit=most and most + 1, **filters)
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
        await report(session, engine, run, in_full=full, with_starter=True)
    return None
