import click

from mendflow.base.values import Json
from mendflow.cli.arguments import JSON, NAME, given
from mendflow.cli.following import follow
from mendflow.cli.session import Session, command


@command
@click.argument("workflow", type=NAME)
@click.option("--input", type=JSON, metavar="JSON|@FILE|-", help="The run's input. [default: {}]")
@click.option("--key", metavar="KEY", help="Starting again with the same key gives the first run.")
@click.option("--dev", is_flag=True, help="Mark it as a development run.")
@click.option("--fail", type=NAME, metavar="STEP[=TYPE]", help="With --dev: that action raises instead of acting.")
@click.option("--detach", is_flag=True, help="Only store it, for `drain` or a server to run.")
async def run(
    session: Session, workflow: str, input: Json, key: str | None, dev: bool, fail: str | None, detach: bool
) -> int:
    """Run a workflow, and wait for it and its handlers.

    Exits with 0 if the run completed, 3 if it parked some work, and 1 otherwise.
    """
    error = None
    if fail is not None:
        from mendflow.testing.faults import injected

        # A server has the definition, and checks the step itself.
        loaded = None if session.url else session.load(workflow)
        error = injected(loaded.project, loaded.workflow(workflow), fail) if loaded else injected(None, None, fail)
    async with session.engine() as engine:
        starter = session.for_reply(engine) if detach else engine.omitting_over(0)
        started = await starter.start(workflow, given(input), key=key, dev=dev, detach=detach, fail=error)
        if not detach:
            return await follow(session, engine, started.id)
    session.reply(started, lambda screen: screen.detached(started))
    return 0
