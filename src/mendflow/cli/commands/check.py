import os

import click

from mendflow.base.errors import Finding, Refused
from mendflow.cli.session import REFUSED, Session, command


@command
@click.option("--open", "open_work", is_flag=True, help="Also try the store's open runs and incidents against it.")
async def check(session: Session, open_work: bool) -> int:
    """Report every mistake in the project.

    This imports the Python modules that the workflows call, and runs no step.
    """
    from mendflow.engine.definitions.checking import check_project
    from mendflow.secrets import Vault

    session.capture(vault := Vault(None))
    checked = check_project(session.project.resolve(), vault)
    if open_work and checked.project is not None and (errors := await _of_open_work(session)):
        checked.errors, checked.project = [*checked.errors, *errors], None
    checked.errors, checked.warnings = session.harmless(checked.errors), session.harmless(checked.warnings)
    session.reply({"errors": checked.errors, "warnings": checked.warnings}, lambda screen: screen.checked(checked))
    return REFUSED if checked.errors else 0


async def _of_open_work(session: Session) -> list[Finding]:
    """A missing store is refused: a wrong folder or setting must not give an all-clear before a deploy."""
    from mendflow.engine.assembly import STATE, STORE_FILE

    if not os.environ.get("MENDFLOW_STORE") and (session.url or not (session.project / STATE / STORE_FILE).exists()):
        raise Refused("--open reads the store itself, and there is none here; set MENDFLOW_STORE", code="NOT_FOUND")
    async with session.local_engine() as engine:
        return await engine.hosting.check_open()
