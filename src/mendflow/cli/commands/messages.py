import click

from mendflow.base.values import Json
from mendflow.cli.arguments import JSON, NAME, given
from mendflow.cli.session import FAILED, Session, command


@command
@click.argument("run", type=NAME)
@click.argument("name", type=NAME)
@click.argument("message", type=JSON, required=False, metavar="[JSON]")
async def signal(session: Session, run: str, name: str, message: Json) -> None:
    """Store a message for a run's `wait_for`."""
    async with session.engine() as engine:
        told = await session.for_reply(engine).signal(run, name, given(message, None))
    text = f"The message is stored for run {told.id}. If no process has it, `{session.spell('drain')}` delivers it."
    session.reply(told, lambda screen: screen.say(text))


@command
@click.argument("run", type=NAME)
@click.argument("name", type=NAME)
@click.argument("message", type=JSON, required=False, metavar="[JSON]")
async def update(session: Session, run: str, name: str, message: Json) -> int:
    """Send a message to a run, and wait for its answer.

    Exits with 1 if the run rejects it.
    """
    async with session.engine() as engine:
        answer = await engine.update(run, name, given(message, None))
        await engine.idle()
    session.reply(answer, lambda screen: screen.answer(answer))
    return FAILED if answer.error else 0
