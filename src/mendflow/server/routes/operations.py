"""Operating a project: workflows, schedules, breakers, stored data, secrets and maintenance."""

import os
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, BinaryIO

from msgspec import Meta
from starlette.responses import Response, StreamingResponse

from mendflow.api import requests, views
from mendflow.api.requests import Name
from mendflow.server import paging
from mendflow.server.call import HttpCall
from mendflow.server.paging import Cursor, Limit
from mendflow.server.routing import PROJECT, WORKFLOW, Router

router = Router("operations")

_CHUNK = 1 << 20


@router.get(f"{PROJECT}/workflows", role="viewer")
async def list_workflows(call: HttpCall, project: str) -> views.WorkflowPage:
    """List the workflows, with how each is doing."""
    return views.WorkflowPage(await call.engine(project).operations.workflows(), None)


@router.post(f"{WORKFLOW}/pause", role="operator")
async def pause_workflow(call: HttpCall, project: str, workflow: str) -> views.Workflow:
    """Let new runs queue."""
    return await call.engine(project).operations.pause(workflow)


@router.post(f"{WORKFLOW}/unpause", role="operator")
async def unpause_workflow(call: HttpCall, project: str, workflow: str) -> views.Workflow:
    """Let queued runs start again."""
    return await call.engine(project).operations.unpause(workflow)


@router.post(f"{WORKFLOW}/backfill", role="operator")
async def backfill_workflow(call: HttpCall, project: str, workflow: str, body: requests.BackfillSpan) -> views.Backfill:
    """Queue runs for a schedule's past slots."""
    since, until = (each.timestamp() if isinstance(each, datetime) else each for each in (body.since, body.until))
    slots = await call.engine(project).operations.backfill(
        workflow, since, until, dry_run=body.dry_run, again=body.again, detach=body.detach
    )
    return views.Backfill(slots)


@router.get(f"{PROJECT}/schedules", role="viewer")
async def list_schedules(call: HttpCall, project: str) -> views.SchedulePage:
    """List the schedules, with their next times."""
    return views.SchedulePage(await call.engine(project).operations.schedules(), None)


@router.get(f"{PROJECT}/breakers", role="viewer")
async def list_breakers(call: HttpCall, project: str) -> views.BreakerPage:
    """List the circuit breakers."""
    return views.BreakerPage(await call.engine(project).operations.breakers(), None)


@router.post(f"{PROJECT}/breakers/probe", role="operator")
async def probe_breaker(call: HttpCall, project: str, body: requests.BreakerHost) -> views.Probe:
    """Find out now whether an open breaker's host is back."""
    return await call.engine(project).operations.probe(body.host)


@router.get(f"{PROJECT}/tables", role="viewer")
async def list_tables(call: HttpCall, project: str) -> views.TablePage:
    """List the datastore's tables."""
    return views.TablePage(await call.engine(project).operations.tables(), None)


@router.get(f"{PROJECT}/records", role="viewer")
async def list_records(
    call: HttpCall,
    project: str,
    table: Name,
    key: Annotated[Name | None, Meta(description="Only those whose key begins with this.")] = None,
    field: Annotated[Name | None, Meta(description="Only those with this value in a field, as NAME=VALUE.")] = None,
    limit: Limit = 50,
    cursor: paging.KeyCursor = None,
) -> views.RecordPage:
    """List a table's records, by key."""
    records = await call.engine(project).operations.records(table, cursor, limit + 1, key=key, field=field)
    return views.RecordPage(records[:limit], records[limit - 1].key if len(records) > limit else None)


@router.get(f"{PROJECT}/audit", role="viewer")
async def list_audit(
    call: HttpCall, project: str, subject: Name | None = None, limit: Limit = 50, cursor: Cursor = None
) -> views.AuditPage:
    """List who did what, newest first."""
    entries = await call.engine(project).audit(subject=subject, limit=limit + 1, before=cursor)
    return views.AuditPage(*paging.page(entries, limit, newest_first=True))


@router.get(f"{PROJECT}/secrets", role="editor")
async def list_secrets(call: HttpCall, project: str) -> views.SecretPage:
    """List the names of the stored secrets. No route gives a value."""
    return views.SecretPage(await call.engine(project).operations.secrets(), None)


@router.put(f"{PROJECT}/secrets/{{name}}", role="admin")
async def set_secret(call: HttpCall, project: str, name: str, body: requests.SecretValue) -> None:
    """Store a secret."""
    await call.engine(project).operations.set_secret(name, body.value)


@router.delete(f"{PROJECT}/secrets/{{name}}", role="admin")
async def delete_secret(call: HttpCall, project: str, name: str) -> None:
    """Remove a secret."""
    await call.engine(project).operations.delete_secret(name)


@router.get(f"{PROJECT}/health", role="viewer")
async def get_health(call: HttpCall, project: str) -> views.Health:
    """Say whether the project's engine is well, and why not."""
    return await call.engine(project).operations.health()


@router.get(f"{PROJECT}/doctor", role="operator")
async def run_doctor(call: HttpCall, project: str) -> views.DiagnosisPage:
    """Examine the settings, the store and the services."""
    return views.DiagnosisPage(await call.engine(project).operations.doctor(), None)


@router.get(f"{PROJECT}/notifications", role="operator")
async def list_channels(call: HttpCall, project: str) -> views.ChannelPage:
    """List the notification channels, without their addresses."""
    return views.ChannelPage(await call.engine(project).operations.channels(), None)


@router.post(f"{PROJECT}/notifications/test", role="operator")
async def test_notifications(call: HttpCall, project: str, entry: int | None = None) -> views.DeliveryPage:
    """Send a test message to each notification channel, or to those of one entry, and give each answer."""
    return views.DeliveryPage(await call.engine(project).operations.test_notifications(entry), None)


@router.post(f"{PROJECT}/prune", role="admin")
async def prune(call: HttpCall, project: str) -> views.Pruned:
    """Remove what is older than `limits.retention` now."""
    return await call.engine(project).operations.prune()


@router.post(f"{PROJECT}/backup", role="admin", replies={200: ("application/octet-stream", str)})
async def download_backup(call: HttpCall, project: str) -> Response:
    """Download a copy of the project's store, as of one moment."""
    # Beside the store, as the system's temporary folder may be small or in memory.
    with tempfile.TemporaryDirectory(prefix="backup-", dir=call.server.projects.state) as folder:
        made = await call.engine(project).operations.backup(Path(folder, "store.db"))
        file = Path(made.path).open("rb")  # noqa: SIM115 (it outlives its name, until it is sent)
    size = {"content-length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(_chunks(file), headers=size, media_type="application/octet-stream")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(_CHUNK), b"")
