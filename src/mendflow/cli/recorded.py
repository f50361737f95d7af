"""A stored run as a test, for `test`, `explain` and `drill`."""

import asyncio

from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.cli.session import Session
from mendflow.definition.project import Project
from mendflow.explain.loading import Loaded
from mendflow.testing.cases import Case
from mendflow.testing.reading import case_of
from mendflow.testing.recording import recorded_test


def recorded(session: Session, project: Project, run: str, *, timed: bool = False) -> dict[str, Json]:
    """The test as a file would have it."""

    async def read() -> dict[str, Json]:
        async with session.engine(only_reads=True) as engine:
            return await recorded_test(engine, project, run, timed=timed)

    return asyncio.run(read())


def recorded_case(session: Session, loaded: Loaded, run: str, workflow: str) -> Case:
    """The test, ready to run. A run of another workflow is refused."""
    case = case_of(loaded.project, recorded(session, loaded.project, run))
    if case.workflow != loaded.workflow(workflow).id:
        raise Refused(f"Run {run} is of `{case.workflow}`, not of `{workflow}`")
    case.name = f"run {run}"
    return case
