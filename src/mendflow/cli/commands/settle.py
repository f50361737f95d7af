import click

from mendflow.api.requests import Assumption
from mendflow.base.values import Json
from mendflow.cli.arguments import JSON, NAME, given
from mendflow.cli.request_options import ASSUMPTION
from mendflow.cli.session import Session, command


@command
@click.argument("incident", type=NAME)
@click.argument("path", type=NAME)
@click.option("--assume", type=ASSUMPTION, required=True, help="Whether the action took effect.")
@click.option("--output", type=JSON, help="With `applied`: its output, which later steps and its undo see.")
async def settle(session: Session, incident: str, path: str, assume: Assumption, output: Json) -> None:
    """Say whether an action in doubt took effect.

    Nothing is run: `redrive` or `rollback` does that next. A later answer replaces this one.
    """
    async with session.engine() as engine:
        after = await engine.settle(incident, path, assume=assume, output=given(output))
    session.reply(after, lambda screen: screen.settled(after, path, assume))
