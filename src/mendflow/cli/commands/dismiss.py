from typing import Any

import click

from mendflow.cli.selecting import one_or_many, report_closed, take_selection
from mendflow.cli.session import Session, command


@command
@one_or_many
@click.option("--spare-doubts", is_flag=True, help="In bulk: skip those that have an action in doubt.")
async def dismiss(session: Session, incident: str | None, spare_doubts: bool, **options: Any) -> int:
    """Give an incident up. Nothing is undone.

    In bulk, exits with 3 if any was skipped.
    """
    selection = take_selection(incident, options)
    if spare_doubts and incident is not None:
        raise click.UsageError("--spare-doubts goes with --group, --workflow, --since or --all.")
    async with session.engine() as engine:
        if incident is None:
            with session.progress("Dismissing") as on_progress:
                results = await engine.dismiss_all(on_progress=on_progress, spare_doubts=spare_doubts, **selection)
                await engine.idle()
            return report_closed(session, results, "Dismissed")
        after = await engine.dismiss(incident)
        await engine.idle()
    session.say(after, f"Incident {after.id} is dismissed. Nothing was undone.")
    return 0
