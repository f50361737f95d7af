from typing import Any

from mendflow.cli.selecting import one_or_many, report_closed, take_selection
from mendflow.cli.session import Session, command


@command
@one_or_many
async def dismiss(session: Session, incident: str | None, **options: Any) -> int:
    """Give an incident up. Nothing is undone.

    In bulk, exits with 3 if any was skipped.
    """
    selection = take_selection(incident, options)
    async with session.engine() as engine:
        if incident is None:
            with session.progress("Dismissing") as on_progress:
                results = await engine.dismiss_all(on_progress=on_progress, **selection)
                await engine.idle()
            return report_closed(session, results, "Dismissed")
        after = await engine.dismiss(incident)
        await engine.idle()
    session.reply(after, lambda screen: screen.say(f"Incident {after.id} is dismissed. Nothing was undone."))
    return 0
