from mendflow.cli.session import REFUSED, Session, command


@command
async def check(session: Session) -> int:
    """Report every mistake in the project.

    This imports the Python modules that the workflows call, and runs no step.
    """
    from mendflow.engine.definitions.checking import check_project
    from mendflow.secrets import Vault

    session.capture(vault := Vault(None))
    checked = check_project(session.project.resolve(), vault)
    checked.errors, checked.warnings = session.harmless(checked.errors), session.harmless(checked.warnings)
    session.reply({"errors": checked.errors, "warnings": checked.warnings}, lambda screen: screen.checked(checked))
    return REFUSED if checked.errors else 0
