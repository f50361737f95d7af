"""A workflow's recent runs, as cases for a drill of its draft."""

import asyncio
from dataclasses import replace

from mendflow.base.errors import Refused
from mendflow.definition.layout import same_effect, ways
from mendflow.definition.project import Project
from mendflow.journal.address import from_path
from mendflow.server.served import Served
from mendflow.testing.cases import Case
from mendflow.testing.reading import case_of
from mendflow.testing.recording import recorded_test

_RUNS_OF_EACH_END = 3


async def recent_cases(served: Served, project: Project, id: str) -> tuple[list[Case], list[str]]:
    """Makes cases of recent runs, and says why if none can be used. Completed runs, with most outputs, come first."""
    engine, cases, notes = served.engine, list[Case](), list[str]()
    for status in ("completed", "warning", "failed"):
        for run in await engine.omitting_over(0).runs(workflow=id, status=status, limit=_RUNS_OF_EACH_END):
            try:
                case = await asyncio.to_thread(case_of, project, await recorded_test(engine, project, run.id))
            except Refused as refusal:
                notes.append(served.vault.mask_text(f"Run {run.id} is not used: {refusal}"))
                continue
            ran, now = await served.catalog.version(run.version), project.workflows[id]
            changed = {each for each in ways(now) if same_effect(ran, now, each) is None}  # another action's output
            mocks = {name: replies for name, replies in case.mocks.items() if from_path(name).key not in changed}
            cases.append(replace(case, name=f"run {run.id}", mocks=mocks))
    return cases, [] if cases else notes[:1]
