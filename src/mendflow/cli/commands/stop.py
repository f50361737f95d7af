import asyncio
import contextlib
from typing import TYPE_CHECKING

import click

from mendflow.cli.arguments import NAME
from mendflow.cli.following import report, settle
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.api.protocol import Api

_PATIENCE = 5  # seconds for another process to end the run


@command
@click.argument("run", type=NAME)
async def cancel(session: Session, run: str) -> None:
    """Stop a run, undo its steps and finalize it."""
    async with session.engine() as engine:
        await engine.cancel(run)
        await _see_it_end(session, engine, run)


@command
@click.argument("run", type=NAME)
async def terminate(session: Session, run: str) -> None:
    """End a run at once, with no undo and no finalize."""
    async with session.engine() as engine:
        await engine.terminate(run)
        await _see_it_end(session, engine, run)


async def _see_it_end(session: Session, engine: "Api", id: str) -> None:
    await engine.idle()
    # With nothing running here, a run that is running is another process's. One that waits, as for an undo's retry,
    # is carried on here.
    elsewhere = (await engine.show(id, last_steps=0)).status == "running"
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE if elsewhere else None):
            await settle(engine, id)
    if (await report(session, engine, id)).ended_at is None:
        session.note("The request is stored. The process that holds the run is still carrying it out.")
