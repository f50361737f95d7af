import itertools

import click

from mendflow.cli.arguments import DURATION
from mendflow.cli.session import Session, command


@command
@click.option("--wait", type=DURATION, default="0", help="Also wait for work that is due within this time.")
async def drain(session: Session, wait: float) -> None:
    """Carry on queued and interrupted work."""
    async with session.engine() as engine:
        with session.progress("Runs ended") as show:
            counter = itertools.count(1)
            ended = await session.for_reply(engine).drain(wait, on_end=lambda _: show(next(counter), None))
    session.reply(ended, lambda screen: screen.drained(ended))
