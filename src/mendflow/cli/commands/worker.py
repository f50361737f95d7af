import asyncio
import os
from typing import TYPE_CHECKING, cast

import click

from mendflow.cli.arguments import DURATION
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.secrets import Vault


@command
@click.option(
    "--slots", type=click.IntRange(1), metavar="N", help="Runs that it advances at once, with Temporal. [default: 200]"
)
@click.option("--grace", type=DURATION, default="30s", show_default=True, help="For attempts in flight when it stops.")
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
async def worker(session: Session, slots: int | None, grace: float, log_level: str) -> None:
    """Advance runs, timers and schedules until stopped, with no API.

    It works for the project in its folder and for those deployed to its store. Any number may share a store.
    """
    from mendflow.server import logs
    from mendflow.server.projects import Projects

    if slots is not None:
        os.environ["MENDFLOW_SLOTS"] = str(slots)
    stop, projects = asyncio.Event(), Projects()

    def on_signal(_: int) -> bool:
        stop.set()
        return True

    session.takes_signal = on_signal
    session.capture(cast("Vault", projects))
    logs.configure(session.streams.err, projects.mask_text, log_level)
    try:
        await projects.open([session.project], grace)
        names = projects.names()
        session.reply({"projects": names}, lambda _: session.note(f"Working for {', '.join(names)}"))
        reloading = asyncio.create_task(projects.keep_current())
        await stop.wait()
        reloading.cancel()
        await asyncio.gather(reloading, return_exceptions=True)
        logs.log.info("Stopping; attempts in flight get %g seconds", grace)
    finally:
        await projects.close()
