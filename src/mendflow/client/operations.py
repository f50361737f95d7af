"""`client.operations`: the same as `engine.operations`."""

import os
import tempfile
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from types import NoneType
from typing import Unpack
from urllib.parse import unquote

import msgspec

from mendflow.api import requests, views
from mendflow.api.protocol import OperationsApi
from mendflow.base.errors import Refused
from mendflow.client.connection import Connection, Request, bulk_body, path
from mendflow.client.unopened import usable_unopened

_DATA = b"data: "
_LONGEST_WAIT = 10  # seconds for one request


@usable_unopened
class Operations(OperationsApi):
    """`OperationsApi`, carried out by a server."""

    def __init__(self, connection: Connection, at: Callable[..., Awaitable[str]]) -> None:
        self.connection = connection
        self._at = at

    async def _name(self) -> str:
        return unquote((await self._at()).rpartition("/")[2])

    async def workflows(self) -> list[views.Workflow]:
        return await self.connection.items(views.WorkflowPage, await self._at("workflows"))

    async def schedules(self) -> list[views.Schedule]:
        return await self.connection.items(views.SchedulePage, await self._at("schedules"))

    async def backfill(
        self,
        workflow: str,
        since: float,
        until: float,
        *,
        dry_run: bool = False,
        again: bool = False,
        detach: bool = False,
    ) -> list[views.Slot]:
        body = {"since": since, "until": until, "dry_run": dry_run, "again": again, "detach": detach}
        at = await self._at("workflows", workflow, "backfill", workflow=workflow)
        return (await self.connection.ask(views.Backfill, Request("POST", at, body=body, waits=True))).slots

    async def breakers(self) -> list[views.Breaker]:
        return await self.connection.items(views.BreakerPage, await self._at("breakers"))

    async def probe(self, host: str) -> views.Probe:
        request = Request("POST", await self._at("breakers", "probe"), body={"host": host}, waits=True)
        return await self.connection.ask(views.Probe, request)

    async def pause(self, workflow: str) -> views.Workflow:
        return await self._switch(workflow, "pause")

    async def unpause(self, workflow: str) -> views.Workflow:
        return await self._switch(workflow, "unpause")

    async def _switch(self, workflow: str, way: str) -> views.Workflow:
        request = Request("POST", await self._at("workflows", workflow, way, workflow=workflow), repeatable=True)
        return await self.connection.ask(views.Workflow, request)

    async def start_bulk_redrive(self, **options: Unpack[requests.BulkRedriveOptions]) -> "views.BulkRedrive":
        body = bulk_body(requests.BulkRedriveStart, options)
        return await self.connection.ask(views.BulkRedrive, Request("POST", await self._at("redrives"), body=body))

    async def bulk_redrive(self, id: str, *, wait: float = 0, results: bool = True) -> "views.BulkRedrive":
        deadline = time.monotonic() + wait
        while True:
            turn = max(min(deadline - time.monotonic(), _LONGEST_WAIT), 0)
            bulk = await self.connection.get(views.BulkRedrive, path("redrives", id), wait=turn, results=results)
            if bulk.state != "running" or turn < _LONGEST_WAIT:
                return bulk

    async def bulk_redrives(self, *, all: bool = False) -> "list[views.BulkRedrive]":
        page = await self.connection.get(views.BulkRedrivePage, path("redrives"), project=await self._name(), all=all)
        return page.items

    async def stop_bulk_redrive(self, id: str) -> "views.BulkRedrive":
        request = Request("POST", path("redrives", id, "stop"), repeatable=True)
        return await self.connection.ask(views.BulkRedrive, request)

    async def take_group(self, group: str, *, over: bool = False) -> views.Triage:
        return await self._triage(Request("POST", await self._at("groups", group, "take"), {"over": over}))

    async def release_group(self, group: str) -> views.Triage:
        return await self._triage(Request("POST", await self._at("groups", group, "release")))

    async def note_group(self, group: str, text: str) -> views.Triage:
        return await self._triage(Request("PUT", await self._at("groups", group, "note"), body={"text": text}))

    async def mute_group(self, group: str, seconds: float) -> views.Triage:
        return await self._triage(Request("POST", await self._at("groups", group, "mute"), body={"seconds": seconds}))

    async def unmute_group(self, group: str) -> views.Triage:
        return await self._triage(Request("POST", await self._at("groups", group, "unmute")))

    async def _triage(self, request: Request) -> views.Triage:
        return await self.connection.ask(views.Triage, request)

    async def tables(self) -> list[views.Table]:
        return await self.connection.items(views.TablePage, await self._at("tables"))

    async def records(
        self,
        table: str,
        after: str | None = None,
        limit: int = 100,
        *,
        key: str | None = None,
        field: str | None = None,
    ) -> list[views.Record]:
        return await self.connection.pages(
            views.RecordPage,
            await self._at("records"),
            limit,
            after,
            table=table,
            key=key,
            field=field,
            waits=bool(field),
        )

    async def secrets(self) -> list[str]:
        return await self.connection.items(views.SecretPage, await self._at("secrets"))

    async def set_secret(self, name: str, value: str) -> None:
        request = Request("PUT", await self._at("secrets", name), body={"value": value}, repeatable=True)
        await self.connection.ask(NoneType, request)

    async def delete_secret(self, name: str) -> None:
        await self.connection.ask(NoneType, Request("DELETE", await self._at("secrets", name)))

    async def backup(self, path: str | os.PathLike[str]) -> views.Backup:
        target = Path(path).resolve()
        if target.exists():
            raise Refused(f"{target} exists already; a backup goes to a new file", code="FAILED_PRECONDITION")
        try:
            with tempfile.NamedTemporaryFile(prefix=".backup-", dir=target.parent) as draft:
                async with self.connection.stream(Request("POST", await self._at("backup"), waits=True)) as content:
                    async for chunk in content.iter_any():
                        draft.write(chunk)
                draft.flush()
                os.fsync(draft.fileno())
                target.hardlink_to(draft.name)
        except OSError as error:
            raise Refused(f"{target} cannot be written: {error.strerror}") from None
        return views.Backup(str(target), target.stat().st_size)

    async def prune(self) -> views.Pruned:
        request = Request("POST", await self._at("prune"), repeatable=True, waits=True)
        return await self.connection.ask(views.Pruned, request)

    async def health(self) -> views.Health:
        return await self.connection.get(views.Health, await self._at("health"))

    async def doctor(self) -> list[views.Diagnosis]:
        return await self.connection.items(views.DiagnosisPage, await self._at("doctor"))

    async def channels(self) -> list[views.Channel]:
        return await self.connection.items(views.ChannelPage, await self._at("notifications"))

    async def test_notifications(self, entry: int | None = None) -> list[views.Delivery]:
        request = Request("POST", await self._at("notifications", "test"), {"entry": entry}, waits=True)
        return (await self.connection.ask(views.DeliveryPage, request)).items

    async def events(self) -> AsyncGenerator[views.Event, None]:
        """Ends when the server stops."""
        project = await self._name()
        async with self.connection.stream(Request("GET", path("events"), {"project": project})) as content:
            async for line in content:
                if line.startswith(_DATA):
                    yield msgspec.json.decode(line.removeprefix(_DATA), type=views.Event)
