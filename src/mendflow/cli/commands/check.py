import os
from typing import TYPE_CHECKING

import click

from mendflow.base.errors import Finding, Refused
from mendflow.cli.session import REFUSED, Session, command

if TYPE_CHECKING:
    from mendflow.definition.project import Checked


@command
@click.option("--open", "open_work", is_flag=True, help="Also try the store's open runs and incidents against it.")
async def check(session: Session, open_work: bool) -> int:
    """Report every mistake in the project.

    This imports the Python modules that the workflows call, and runs no step.
    """
    checked = session.check()
    if open_work and checked.project is not None:
        await _try_open_work(session, checked)
    checked.errors, checked.warnings = session.harmless(checked.errors), session.harmless(checked.warnings)
    session.reply({"errors": checked.errors, "warnings": checked.warnings}, lambda screen: screen.checked(checked))
    return REFUSED if checked.errors else 0


async def _try_open_work(session: Session, checked: "Checked") -> None:
    """Adds the errors that the store's open runs and incidents would meet. It makes or upgrades no store."""
    from mendflow.engine.assembly import STATE, STORE_FILE
    from mendflow.engine.offline import refuse_older_format

    if not os.environ.get("MENDFLOW_STORE"):
        if session.url:
            raise Refused("--open reads the store itself; set MENDFLOW_STORE to the server's")
        if not (session.project / STATE / STORE_FILE).exists():
            checked.warnings.append(Finding("there is no store here, so nothing was tried; is MENDFLOW_STORE set?"))
            return
    await refuse_older_format(session.project)
    async with session.local_engine() as engine:
        if errors := await engine.hosting.check_open():
            checked.errors, checked.project = [*checked.errors, *errors], None
