"""What `serve` and `worker` share: they work until a signal comes, and log to standard error."""

import asyncio
import sys
from collections.abc import Callable
from typing import cast

from mendflow.cli.session import Session
from mendflow.secrets import Vault
from mendflow.server import logs
from mendflow.server.projects import Projects
from mendflow.server.workers.plan import Plan
from mendflow.server.workers.supervisor import Supervisor
from mendflow.server.workers.worker import Welcome


def prepare(session: Session, log_level: str) -> tuple[Projects, asyncio.Event]:
    """Gives the projects whose secrets are masked in all output, and an event that the first signal sets."""
    stop, projects = session.stop_event(), Projects()
    session.capture(cast(Vault, projects))
    logs.configure(session.streams.err, projects.mask_text, log_level)
    return projects, stop


async def supervise(session: Session, plan: Plan, workers: int, log_level: str, say: Callable[[Welcome], None]) -> None:
    """Keeps that many workers at work on the plan. `say` is called once they are."""
    projects, stop = prepare(session, log_level)
    command = [sys.executable, "-P", "-m", "mendflow", "worker", *["--json"] * session.json, "--log-level", log_level]
    supervisor = Supervisor(plan, workers, [*command, "--supervisor"], (session.streams.out, session.streams.err))
    try:
        say(await supervisor.start(projects))
        await stop.wait()
        logs.log.info("Stopping; attempts in flight get %g seconds", plan.grace)
    finally:
        await supervisor.stop()
