"""Seeing a run through: waiting for it and for what it sets off, and reporting how it ended."""

import contextlib
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from mendflow.api.views import Run
from mendflow.base.values import encode
from mendflow.cli.display.tree import Relatives
from mendflow.cli.session import FAILED, Session

if TYPE_CHECKING:
    from mendflow.api.protocol import Api

_WORST_FIRST = (FAILED, 3, 0)
_LATEST_STEPS = 2000  # of those inside loops, people are shown only the latest


def exit_status(runs: Iterable[Run], passed_on: Container[str] = ()) -> int:
    """The exit status of the run that ended worst. Those that were left to another process do not count."""
    statuses = ({"completed": 0, "warning": 3}.get(run.status, FAILED) for run in runs if run.id not in passed_on)
    return min(statuses, key=_WORST_FIRST.index, default=0)


async def settle(engine: "Api", id: str) -> Run:
    """Waits for the run and its handlers, and for what they started until that ends or waits."""
    engine = engine.omitting_over(0)
    run = await engine.wait(id, last_steps=0)
    for handler in run.handlers or ():
        await engine.wait(handler.id, last_steps=0)
    await engine.idle()
    return run


async def follow(session: Session, engine: "Api", id: str) -> int:
    """Shows the run live until it has settled, and gives its exit status."""

    session.after_interruption = lambda: leave(session, id)
    async with contextlib.nullcontext() if session.json else session.screen.live(engine, id):
        await settle(engine, id)
    run = await report(session, engine, id, settled=True)
    return exit_status([run], session.passed_on)


async def leave(session: Session, id: str) -> int:
    """Says how far the run had come when the command was interrupted and its engine closed."""
    async with session.engine() as engine:
        run = await report(session, engine, id)
    session.note(f"Interrupted. What is left of run {id} is stored, and `{session.spell('drain')}` carries it on.")
    return exit_status([run])


async def report(
    session: Session,
    engine: "Api",
    id: str,
    *,
    in_full: bool = False,
    with_starter: bool = False,
    settled: bool = False,
) -> Run:
    """Prints the run. Whoever has waited until it `settled` gets its output as the answer."""

    async def show(engine: "Api", last_steps: int | None = None) -> Run:
        return await (engine.wait if settled else engine.show)(id, last_steps=last_steps)

    if session.json or in_full:
        run = await show(engine)
    else:
        run = await show(engine.omitting_over(0), last_steps=_LATEST_STEPS)
        if b'"$omitted"' in encode(run.output):  # the one value whose start people are shown
            run.output = (await show(engine, last_steps=0)).output
    relatives = Relatives(in_full) if session.json else await Relatives(in_full, with_starter).gather(engine, run)
    session.reply(run, lambda screen: screen.run(run, relatives))
    return run
