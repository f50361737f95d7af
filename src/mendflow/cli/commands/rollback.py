from typing import Any

from mendflow.api.requests import Rollback
from mendflow.cli.display.tree import Relatives
from mendflow.cli.options import BULK_RATE
from mendflow.cli.request_options import options_of
from mendflow.cli.selecting import one_or_many, report_closed, take_selection
from mendflow.cli.session import FAILED, Session, command


@command
@options_of(Rollback)
@one_or_many
@BULK_RATE
async def rollback(session: Session, incident: str | None, **options: Any) -> int:
    """Run an incident's undo steps, then dismiss it.

    Exits with 1 if an undo step fails, and the incident then stays open; in bulk, with 3 if any was skipped.
    """
    selection = take_selection(incident, options)
    async with session.engine() as engine:
        if incident is None:
            with session.progress("Rolling back") as on_progress:
                results = await engine.rollback_all(on_progress=on_progress, **selection, **options)
                await engine.idle()
            return report_closed(session, results, "Rolled back")
        after = await engine.rollback(incident, **options)
        await engine.idle()
        run = (
            None
            if session.json or after.run is None
            else await session.for_reply(engine).show(after.run, last_steps=200)
        )
        relatives = Relatives() if run is None else await Relatives().gather(engine, run)
    session.reply(after, lambda screen: screen.rolled_back(after, run, relatives))
    return 0 if after.state == "dismissed" else FAILED
