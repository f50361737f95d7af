import asyncio
import gc
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from mendflow.cli.arguments import DURATION, NAME
from mendflow.cli.session import Session, command

if TYPE_CHECKING:
    from mendflow.secrets import Vault
    from mendflow.server.state import Server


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
@click.option("--grace", type=DURATION, default="30s", show_default=True, help="For attempts in flight when it stops.")
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
async def serve(
    session: Session,
    folders: tuple[Path, ...],
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    grace: float,
    log_level: str,
) -> None:
    """Run the API, the console, webhooks, schedules and a worker.

    The admin token is MENDFLOW_TOKEN, or is made and printed at the first start.
    """
    from mendflow.server import logs
    from mendflow.server.process import serving
    from mendflow.server.projects import Projects

    stop, projects = asyncio.Event(), Projects()

    def on_signal(_: int) -> bool:
        stop.set()
        return True

    session.takes_signal = on_signal
    session.capture(cast("Vault", projects))
    logs.configure(session.streams.err, projects.mask_text, log_level)
    async with serving(
        folders or [session.project], host=host, port=port, allowed_hosts=allow_host, grace=grace, projects=projects
    ) as server:
        gc.freeze()  # what is loaded by now stays, and need not be walked by each collection
        await announce(session, server)
        await stop.wait()
        logs.log.info("Stopping; attempts in flight get %g seconds", grace)


async def announce(session: Session, server: "Server") -> None:
    from mendflow.cli.display.text import printable
    from mendflow.engine.access import LINK_SECONDS

    names, link = [each.name for each in server.projects], await server.sign_in_link()
    lines = [
        f"Serving {', '.join(names)} at {server.url}",
        f"Sign in to the console (once, within {LINK_SECONDS // 60} minutes): {link}",
    ]
    if server.new_token:
        lines.append(f"The admin token, shown only now: {server.new_token}")
    session.reply(
        {"url": server.url, "projects": names, "sign_in": link, "token": server.new_token},
        lambda _: session.streams.write(session.streams.out, printable("\n".join(lines)) + "\n"),
    )


serve.params = [each for each in serve.params if each.name != "project"]  # it has its own, which may be repeated
