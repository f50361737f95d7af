"""What an operator can ask of an open engine: `engine.operations`. Seldom-used parts are imported when called."""

import os
from collections.abc import AsyncGenerator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Unpack

from mendflow.api import blocking, requests, views
from mendflow.api.protocol import OperationsApi
from mendflow.engine.background import BackgroundServices
from mendflow.engine.core import Core
from mendflow.engine.limits import hosts, pausing
from mendflow.engine.observability import overview
from mendflow.engine.observability.meter import Meter
from mendflow.engine.runs import responses
from mendflow.store.queries import flags, tables

if TYPE_CHECKING:
    from prometheus_client.registry import Collector


class Linkable(Protocol):
    """Another project's open engine."""

    @property
    def core(self) -> Core:
        """The engine's internal parts."""


class Operations(OperationsApi):
    """`OperationsApi`, and what only the process that has the engine can ask for."""

    def __init__(self, background_services: BackgroundServices, actor: str) -> None:
        self._background_services = background_services
        self._core = background_services.core
        self._actor = actor

    async def keep_time(self) -> None:
        """From now until it closes, this engine fires schedules, checks for absence and applies retention.

        That makes it a server of the project: its folder's version becomes the store's newest release.
        """
        await self._background_services.keep_time(self._actor)

    async def link(self, others: Iterable[Linkable]) -> None:
        """Names the other projects' open engines, whose error workflows may watch this one. Replaces earlier links."""
        self._background_services.link([other.core for other in others if other.core is not self._core])

    async def workflows(self) -> list[views.Workflow]:
        return await self._core.store.read(lambda db: overview.workflows(self._core, db), heavy=True)

    async def schedules(self) -> list[views.Schedule]:
        from mendflow.engine.scheduling import listing

        return await self._core.store.read(lambda db: listing.report(self._core, db), heavy=True)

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
        from mendflow.engine.scheduling.backfill import backfill

        return await backfill(
            self._core, workflow, since, until, self._actor, dry_run=dry_run, again=again, detach=detach
        )

    async def breakers(self) -> list[views.Breaker]:
        return await self._core.store.read(lambda db: hosts.report(self._core, db))

    async def probe(self, host: str) -> views.Probe:
        from mendflow.engine.limits import probing

        return await probing.probe(self._core, host, self._actor)

    async def pause(self, workflow: str) -> views.Workflow:
        return await self._set_paused(workflow, True)

    async def unpause(self, workflow: str) -> views.Workflow:
        return await self._set_paused(workflow, False)

    async def _set_paused(self, id: str, paused: bool) -> views.Workflow:
        from mendflow.engine.definitions import blocked_work

        core = self._core
        raised = await core.store.read(lambda db: flags.raised(db, core.project, core.now()))
        if core.catalog.current(id) is None and flags.paused(id) not in raised:  # a pause outlasts the file
            core.catalog.known(id)
        await core.transact(lambda tx: pausing.set_paused(tx, id, paused, self._actor))
        await blocked_work.report(core)
        return await core.store.read(lambda db: overview.workflows(core, db, [id])[0], heavy=True)

    async def start_bulk_redrive(self, **options: Unpack[requests.BulkRedriveOptions]) -> "views.BulkRedrive":
        return await self.start_bulk_redrive_omitting(None, None, **options)

    async def start_bulk_redrive_omitting(
        self, largest: int | None, key: str | None, **options: Unpack[requests.BulkRedriveOptions]
    ) -> "views.BulkRedrive":
        """As `start_bulk_redrive`. The runs among its results leave values of more than `largest` bytes unread.

        A repeated `key` gives the first bulk redrive.
        """
        from mendflow.engine.redrive.stored import control

        id = await control.start(self._core, self._actor, largest, key, **options)
        self._background_services.carry_bulk_redrive(id)
        return await self.bulk_redrive(id)

    async def bulk_preview_id(self, *, original: bool) -> str:
        """What a bulk redrive names as its `preview`, to be refused if the workflows have changed since."""
        from mendflow.engine.redrive.stored import control

        return await control.preview_id(self._core, original)

    async def bulk_redrive(self, id: str, *, wait: float = 0, results: bool = True) -> "views.BulkRedrive":
        from mendflow.engine.redrive.stored import progress

        return await progress.shown(self._core, id, wait=wait, results=results)

    async def bulk_redrives(self, *, all: bool = False) -> "list[views.BulkRedrive]":
        from mendflow.engine.redrive.stored import progress

        return await progress.listed(self._core, all=all)

    async def stop_bulk_redrive(self, id: str) -> "views.BulkRedrive":
        from mendflow.engine.redrive.stored import control

        await control.stop(self._core, id, self._actor)
        return await self.bulk_redrive(id, results=False)

    async def take_group(self, group: str, *, over: bool = False) -> views.Triage:
        from mendflow.engine.incidents import triaging

        return await triaging.take(self._core, group, self._actor, over=over)

    async def release_group(self, group: str) -> views.Triage:
        from mendflow.engine.incidents import triaging

        return await triaging.release(self._core, group, self._actor)

    async def note_group(self, group: str, text: str) -> views.Triage:
        from mendflow.engine.incidents import triaging

        return await triaging.note(self._core, group, text, self._actor)

    async def mute_group(self, group: str, seconds: float) -> views.Triage:
        from mendflow.engine.incidents import triaging

        return await triaging.mute(self._core, group, seconds, self._actor)

    async def unmute_group(self, group: str) -> views.Triage:
        from mendflow.engine.incidents import triaging

        return await triaging.unmute(self._core, group, self._actor)

    async def tables(self) -> list[views.Table]:
        counted = await self._core.store.read(lambda db: tables.counted(db, self._core.project), heavy=True)
        return [views.Table(*each) for each in counted]

    async def records(
        self,
        table: str,
        after: str | None = None,
        limit: int = 100,
        *,
        key: str | None = None,
        field: str | None = None,
    ) -> list[views.Record]:
        from mendflow.engine.datastore.look_up import page

        return await self._core.store.read(lambda db: page(self._core, db, table, after, limit, key, field), heavy=True)

    async def secrets(self) -> list[str]:
        return await self._core.catalog.secrets.names()

    async def set_secret(self, name: str, value: str) -> None:
        from mendflow.engine.maintenance import secrets

        await secrets.put(self._core, name, value, self._actor)

    async def delete_secret(self, name: str) -> None:
        from mendflow.engine.maintenance import secrets

        await secrets.delete(self._core, name, self._actor)

    async def backup(self, path: str | os.PathLike[str]) -> views.Backup:
        from mendflow.engine.maintenance import backup

        return await backup.copy(self._core, Path(path), self._actor)

    async def prune(self) -> views.Pruned:
        from mendflow.engine.maintenance import retention

        return await retention.prune(self._core)

    async def health(self) -> views.Health:
        return await self._background_services.pulse.health()

    async def doctor(self) -> list[views.Diagnosis]:
        from mendflow.engine.observability import doctor

        return await doctor.examine(self._core, await self.health())

    async def channels(self) -> list[views.Channel]:
        from mendflow.engine.notifications import trial

        return trial.listed(self._core)

    async def test_notifications(self, entry: int | None = None) -> list[views.Delivery]:
        from mendflow.engine.notifications import trial

        return await trial.send_to_all(self._core, self._actor, entry)

    def events(self) -> AsyncGenerator[views.Event, None]:
        return self._background_services.feed.events()

    async def response(self, run_id: str) -> views.Response | None:
        """What the run's first `respond` step says, or said; None once the run has ended, or is stuck, without one."""
        return await responses.of(self._core, run_id)

    async def metrics(self, *, elsewhere: Iterable[Meter] = ()) -> "Collector":
        """The figures of this moment, for this engine and those linked to it. Call it for each scrape."""
        from mendflow.engine.observability import prometheus

        return await prometheus.snapshot([self._core, *self._background_services.others], elsewhere)


class BlockingOperations(blocking.BlockingOperations):
    """`engine.operations` without `await`."""

    keep_time = blocking.unawaited(Operations.keep_time)
    start_bulk_redrive_omitting = blocking.unawaited(Operations.start_bulk_redrive_omitting)
    bulk_preview_id = blocking.unawaited(Operations.bulk_preview_id)
    link = blocking.unawaited(Operations.link)
    response = blocking.unawaited(Operations.response)
    metrics = blocking.unawaited(Operations.metrics)
