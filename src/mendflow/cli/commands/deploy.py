import os
from pathlib import Path

from mendflow.base.errors import Refused
from mendflow.cli.session import Session, command


@command
async def deploy(session: Session) -> None:
    """Check the project, and store this version of its definitions.

    It goes to the server at MENDFLOW_URL, or else to the store at MENDFLOW_STORE. Its Python modules are not sent:
    install them where it runs.
    """
    from mendflow.definition.settings import SETTINGS_FILE
    from mendflow.definition.step_defaults import needs_python
    from mendflow.engine import Engine
    from mendflow.engine.maintenance.shared_store import required_name

    if not (session.url or os.environ.get("MENDFLOW_STORE")):
        raise Refused("Say where to deploy: set MENDFLOW_URL to a server, or MENDFLOW_STORE to a store that it shares")
    folder, checked = session.project.resolve(), session.check()
    if (project := checked.project) is None or checked.errors:
        raise Refused(*checked.errors, code="INVALID_DEFINITION")
    if not project.workflows:
        raise Refused(f"There is nothing to deploy: {folder} has no workflows", code="NOT_FOUND")
    required_name(folder, project)
    if session.url and (in_python := [id for id, each in project.workflows.items() if needs_python(each)]):
        raise Refused(
            f"`{in_python[0]}` is defined, or gets keys, in Python, which is not sent to a server. "
            "Unset MENDFLOW_URL, and deploy to the server's store with MENDFLOW_STORE"
        )
    if session.url:
        async with session.client() as client:
            await client.deploy(project.name, _texts(folder, [*project.files.values(), SETTINGS_FILE]))
    else:
        async with Engine.deployed(project, home=folder, background=False, actor=session.user):
            pass
    session.say(
        {"project": project.name, "version": project.version, "workflows": list(project.workflows)},
        f"Deployed {project.name}, version {project.version[:12]}.",
    )


def _texts(folder: Path, files: list[str]) -> dict[str, str]:
    return {file: (folder / file).read_text("utf-8-sig") for file in files if (folder / file).exists()}
