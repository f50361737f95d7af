import logging
import os

import click

from mendflow.cli.session import Session, command


@command
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="[default: a free one]")
async def demo(session: Session, port: int) -> None:
    """Serve a sample shop with live orders, and failures to look at and redrive.

    It lives in a temporary folder, and is gone when you stop it with Ctrl-C.
    """
    from mendflow.cli.commands.serve import announce
    from mendflow.demo.traffic import sample_shop
    from mendflow.server import logs
    from mendflow.server.process import serving
    from mendflow.server.workers.worker import Welcome

    for name in list(os.environ):
        if name.startswith("MENDFLOW_"):  # these may lead to a real store
            del os.environ[name]
    stop = session.stop_event()
    logs.configure(session.streams.err, str, "error")
    logging.getLogger("mendflow.incidents").disabled = True  # they are staged, and would bury the link
    with sample_shop() as traffic:
        await traffic.replay_last_day()
        async with serving([traffic.folder], port=port, grace=1) as server:
            server.spawn(traffic.keep_ordering(server.projects.home.engine))
            announce(
                session, Welcome(server.projects.names(), server.url, await server.sign_in_link(), server.new_token)
            )
            session.note(f"Its files are in {traffic.folder}. Ctrl-C stops the shop and removes them.")
            await stop.wait()


demo.params = [each for each in demo.params if each.name != "project"]
