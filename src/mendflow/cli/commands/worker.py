import os

import click

from mendflow.cli.options import GRACE, LOG_LEVEL
from mendflow.cli.session import Session, command


@command
@click.option(
    "--slots", type=click.IntRange(1), metavar="N", help="Runs that it advances at once, with Temporal. [default: 200]"
)
@GRACE
@LOG_LEVEL
@click.option(
    "--supervisor", type=int, hidden=True, help="The file descriptor that leads to the process that started it."
)
async def worker(session: Session, slots: int | None, grace: float, log_level: str, supervisor: int | None) -> None:
    """Advance runs, timers and schedules until stopped, with no API.

    It works for the project in its folder and for those deployed to its store. Any number may share a store.
    """
    from mendflow.cli.working import prepare, supervise
    from mendflow.server.workers.plan import Plan
    from mendflow.server.workers.supervisor import work_for
    from mendflow.server.workers.worker import Welcome

    def say(welcome: Welcome) -> None:
        names = welcome.projects
        session.reply({"projects": names}, lambda _: session.note(f"Working for {', '.join(names)}"))

    if supervisor is not None:
        return await work_for(supervisor, *prepare(session, log_level))
    if slots is not None:
        os.environ["MENDFLOW_SLOTS"] = str(slots)
    folders = (session.project.resolve(),)
    return await supervise(session, Plan(folders, grace, folders), 1, log_level, say)
