from pathlib import Path
from typing import TYPE_CHECKING

import click

from mendflow.cli.arguments import NAME
from mendflow.cli.options import GRACE, LOG_LEVEL
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.server.workers.worker import Welcome


@command
@click.option(
    "--project",
    "folders",
    multiple=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A project's folder; repeat it for more. The first one's store holds the tokens. [default: .]",
)
@click.option("--host", type=NAME, default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to listen.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8420, show_default=True, metavar="PORT", help="0 takes a free one."
)
@click.option("--allow-host", multiple=True, type=NAME, help="A name that callers reach it by, besides public_url's.")
@click.option(
    "--workers", type=click.IntRange(1), default=1, show_default=True, metavar="N", help="Processes on the port."
)
@click.option("--no-worker", is_flag=True, help="Run no steps, and leave all runs to the store's other processes.")
@GRACE
@LOG_LEVEL
async def serve(
    session: Session,
    folders: tuple[Path, ...],
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    workers: int,
    no_worker: bool,
    grace: float,
    log_level: str,
) -> None:
    """Run the API, the console, webhooks, schedules and a worker.

    The admin token is MENDFLOW_TOKEN, or is made and printed at the first start.
    """
    from mendflow.cli.working import supervise
    from mendflow.server.process import listen
    from mendflow.server.workers.plan import Plan

    served = tuple(dict.fromkeys(folder.resolve() for folder in folders or [session.project]))
    plan = Plan(served, grace, () if no_worker else served, listen(host, port).detach(), host, allow_host)
    await supervise(session, plan, workers, log_level, lambda welcome: announce(session, welcome))


def announce(session: Session, welcome: "Welcome") -> None:
    """Prints where the server listens, and how to sign in."""
    from mendflow.cli.display.text import printable
    from mendflow.engine.access import LINK_SECONDS

    lines = [
        f"Serving {', '.join(welcome.projects)} at {welcome.url}",
        f"Sign in to the console (once, within {LINK_SECONDS // 60} minutes): {welcome.sign_in}"
        if welcome.sign_in
        else "Sign in to the console with your own token. There is no link, as no admin's token is named `admin`.",
    ]
    if welcome.token:
        lines.append(f"The admin token, shown only now: {welcome.token}")
    session.reply(
        {"url": welcome.url, "projects": welcome.projects, "sign_in": welcome.sign_in or None, "token": welcome.token},
        lambda _: session.streams.write(session.streams.out, printable("\n".join(lines)) + "\n"),
    )


serve.params = [each for each in serve.params if each.name != "project"]  # it has its own, which may be repeated
