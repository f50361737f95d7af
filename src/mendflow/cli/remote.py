"""The engine of a command that works through the server at MENDFLOW_URL."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

from mendflow.api.requests import RedriveAllOptions
from mendflow.api.views import Preview, Reply, Run, Skipped
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.client import Client
from mendflow.definition.project import load_project
from mendflow.definition.settings import SETTINGS_FILE

_LOOK_AGAIN = 0.05
_HELD_BACK = 2  # a run that has queued for this many seconds waits at a gate
_LATEST_STEPS = 2000


def _project_name(folder: Path) -> str | None:
    """A project's folder stands for the project of its name, so that a command never lands in another."""
    if (folder / SETTINGS_FILE).exists() or (folder / "workflows").exists():
        return load_project(folder).name
    return None if folder == Path() else folder.resolve().name


class Remote(Client):
    def __init__(self, url: str, folder: Path, on_retry: Callable[[str], None]) -> None:
        if not (token := os.environ.get("MENDFLOW_TOKEN")):
            raise Refused("MENDFLOW_URL is set, so set MENDFLOW_TOKEN too", code="UNAUTHENTICATED")
        super().__init__(url, token, _project_name(folder), on_retry=on_retry)
        self._followed: list[str] = []

    async def wait(self, run: str, *, last_steps: int | None = None) -> Run:
        self._followed.append(run)
        return await super().wait(run, last_steps=last_steps)

    async def update(self, run: str, name: str, body: Json = None) -> Reply:
        self._followed.append(run)
        return await super().update(run, name, body)

    async def redrive_all(self, **options: Unpack[RedriveAllOptions]) -> list[Run | Preview | Skipped]:
        results = await super().redrive_all(**options)
        self._followed += [each.id for each in results if isinstance(each, Run) and each.status != "completed"]
        return results

    async def idle(self) -> None:
        """A server may never be idle, so this waits only for the command's own runs and those that they started."""
        seen = set()
        while self._followed:
            if (id := self._followed.pop()) not in seen:
                seen.add(id)
                run = await self._at_rest(id)
                self._followed += [step.child for step in run.steps or () if step.child]
                self._followed += [*(handler.id for handler in run.handlers or ()), *(run.redrives or ())]

    async def _at_rest(self, id: str) -> Run:
        until = time.monotonic() + _HELD_BACK
        while True:
            run = await self.omitting_over(0).show(id, last_steps=_LATEST_STEPS)
            if run.status != "running" and (run.status != "queued" or time.monotonic() > until):
                return run
            await asyncio.sleep(_LOOK_AGAIN)
