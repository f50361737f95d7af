from pathlib import Path

import click

from mendflow.cli.session import Session, command


@command
@click.option(
    "--to", envvar="MENDFLOW_STORE", required=True, metavar="URL", help="A postgresql:// URL. [default: MENDFLOW_STORE]"
)
@click.option(
    "--from",
    "source",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A SQLite store. [default: the project's own]",
)
async def copy(session: Session, to: str, source: Path | None) -> None:
    """Copy the SQLite store into PostgreSQL, with its waiting runs and open incidents.

    Stop Mendflow first. Afterwards the SQLite store is refused, as both would carry on the same runs.
    """
    from mendflow.cli.display.text import count
    from mendflow.engine.offline import copy_store

    counts = await copy_store(session.project.resolve(), source, to)
    session.say(
        {"rows": counts},
        f"Copied {count(counts['runs'], 'run')} and {count(counts['incidents'], 'incident')},"
        f" {count(sum(counts.values()), 'row')} in all.",
        "From now on set MENDFLOW_STORE to that URL, and MENDFLOW_KEY to what .mendflow/key holds, if it exists.",
    )
