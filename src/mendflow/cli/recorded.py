"""A stored run as a test, for `test` and `drill`."""

import asyncio

from mendflow.base.values import Json
from mendflow.cli.session import Session
from mendflow.definition.project import Project
from mendflow.testing.recording import recorded_test


def recorded(session: Session, project: Project, run: str) -> dict[str, Json]:
    async def read() -> dict[str, Json]:
        async with session.engine(only_reads=True) as engine:
            return await recorded_test(engine, project, run)

    return asyncio.run(read())
