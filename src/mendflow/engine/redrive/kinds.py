"""Sends a redrive to the code for its kind of incident, whether a person, a bulk command or an action asks."""

from collections.abc import Awaitable, Callable
from typing import Protocol, Unpack

from msgspec.structs import replace

from mendflow.api import views
from mendflow.api.requests import Progress, Redrive, RedriveOptions
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Refused
from mendflow.base.values import Json
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.maintenance.restoring import releasing
from mendflow.engine.notifications import resending
from mendflow.engine.redrive import bulk, requests
from mendflow.engine.scheduling import missed


class Kind(Protocol):
    """A module that redrives one kind of incident."""

    async def preview(self, core: Core, id: str, options: Redrive) -> views.Preview:
        """Lists what a redrive would do."""

    async def redrive(self, core: Core, id: str, options: Redrive, actor: str, *, wait: bool) -> str:
        """Starts the redrive, and gives its run's id. With `wait`, a kind that starts several runs waits for all."""

    async def from_action(self, core: Core, context: Context, id: str, options: Redrive, *, dry_run: bool) -> Json:
        """Redrives for a `redrive` step, and gives that step's output."""


async def of(core: Core, id: str) -> Kind:
    """Finds the kind: missed slots, lost notifications, a restored store, or else a run that failed or is stuck."""
    if await missed.is_one(core, id):
        return missed
    if await resending.is_one(core, id):
        return resending
    if await releasing.is_one(core, id):
        return releasing
    return requests


async def for_request(core: Core, id: str, options: Redrive) -> tuple[Kind, Redrive]:
    """The kind, and the options to give it. Those without a run take no `revision`, so it is compared here."""
    kind = await of(core, id)
    if kind is requests or options.revision is None:
        return kind, options
    await core.store.read(lambda db: lifecycle.free(core, db, id, options.revision))
    return kind, replace(options, revision=None)


async def redrive(core: Core, id: str, options: Redrive, actor: str, *, wait: bool) -> str:
    """Starts the redrive that a person asks for, and gives its run's id."""
    kind, options = await for_request(core, id, options)
    return await kind.redrive(core, id, options, actor, wait=wait)


async def from_action(core: Core, context: Context, id: str, options: Redrive, *, dry_run: bool) -> Json:
    """Carries out a `redrive` step. A refusal fails the step with a `DataError`."""
    try:
        return await (await of(core, id)).from_action(core, context, id, options, dry_run=dry_run)
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None


async def redrive_all(
    core: Core,
    actor: str,
    largest: int | None,
    wait_for: Callable[[str], Awaitable[views.Run]],
    *,
    group: str | None = None,
    workflow: str | None = None,
    since: float | None = None,
    rate: float | None = None,
    dry_run: bool = False,
    on_progress: Progress | None = None,
    **keywords: Unpack[RedriveOptions],
) -> list[views.Run | views.Preview | views.Skipped]:
    """Redrives the matching incidents that have no run, one by one, and then those that have one, side by side."""
    selection, options = bulk.Selection(group, workflow, since), Redrive(**keywords)
    runless = await missed.redrive_all(core, selection, options, actor, dry_run)
    for id in await resending.open_ones(core, *selection) if options == Redrive() else ():
        if dry_run:
            runless[id] = await resending.preview(core, id, options)
        else:
            runless[id] = await wait_for(await resending.redrive(core, id, options, actor, wait=True))
    others = await bulk.redrive(core, selection, options, actor, rate, dry_run, on_progress, largest)
    return [*runless.values(), *(each for each in others if getattr(each, "incident", None) not in runless)]
