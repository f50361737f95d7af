from pathlib import Path

import click

from mendflow.cli.session import Session, command


@command
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
async def backup(session: Session, file: Path) -> None:
    """Copy the store to a new file, while it is in use."""
    async with session.engine(only_reads=True) as engine:
        made = await engine.operations.backup(file)
    session.say(
        made,
        f"The store is copied to {made.path} ({made.bytes:,} bytes).",
        "The key is not in it: keep .mendflow/key, or MENDFLOW_KEY, in another safe place.",
    )
