import click

from mendflow.api.requests import read_labels
from mendflow.base.values import Json
from mendflow.cli.arguments import JSON, NAME, given
from mendflow.cli.session import FAILED, Session, command


@command
@click.argument("run", type=NAME)
@click.argument("name", type=NAME)
@click.argument("message", type=JSON, required=False, metavar="[JSON]")
async def signal(session: Session, run: str, name: str, message: Json) -> None:
    """Store a message for a run's `wait_for`.

    RUN may also be a label, such as order=A1, which stands for every open run that has it.
    """
    body, by_label = given(message, None), "=" in run
    async with session.engine() as engine:
        api = session.for_reply(engine)
        told = await api.signal_all(read_labels([run]), name, body) if by_label else [await api.signal(run, name, body)]
    whom, them = (f"run {told[0].id}", "it") if len(told) == 1 else (f"{len(told):,} runs", "them")
    text = f"The message is stored for {whom}. If no process has {them}, `{session.spell('drain')}` delivers it."
    session.say(told if by_label else told[0], text)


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
