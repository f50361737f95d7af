import click

from mendflow.cli.arguments import NAME
from mendflow.cli.session import Session, command


@command
@click.argument("workflow", type=NAME)
async def pause(session: Session, workflow: str) -> None:
    """Make a workflow's new runs queue.

    Runs that have begun go on, and so do redrives.
    """
    async with session.engine() as engine:
        state = await engine.operations.pause(workflow)
    session.say(state, f"{workflow} is paused. Its new runs queue until you unpause it.")


@command
@click.argument("workflow", type=NAME)
async def unpause(session: Session, workflow: str) -> None:
    """Let a paused workflow's queued runs start."""
    async with session.engine() as engine:
        state = await engine.operations.unpause(workflow)
    text = f"{workflow} is unpaused. A server starts its queued runs; without one, `{session.spell('drain')}` does."
    session.say(state, text)
