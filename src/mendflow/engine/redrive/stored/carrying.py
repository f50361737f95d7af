"""Starts the runs of a stored bulk redrive.

An incident is ticked off in the transaction that stores its new run, so no crash and no second process can redrive it
twice. The lease only keeps the rate.
"""

import asyncio
import contextlib
import logging
from functools import partial

from mendflow.api.requests import Redrive
from mendflow.base.errors import Refused, Unavailable
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.maintenance import leases
from mendflow.engine.maintenance.restoring import refusals as restored
from mendflow.engine.redrive import bulk, kinds, requests
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.redrive.stored import progress
from mendflow.engine.runs.rows import read_request
from mendflow.engine.runs.stuck import TRIES
from mendflow.engine.transaction import Tx
from mendflow.engine.views import listings
from mendflow.store.database import Db, StoreError
from mendflow.store.packing import Known
from mendflow.store.queries import bulk_redrives
from mendflow.store.queries import leases as lease_rows
from mendflow.store.queries.bulk_redrives import BulkRow, Item
from mendflow.store.queries.incidents import IncidentRow

log = logging.getLogger("mendflow.engine")

TRIAL = 10  # if that many runs fail again before one is mended, the cause is still there
_TRIED = ("running", "completed", *progress.FAILED, *progress.WAITING)  # a cancelled run shows nothing
_FIRST_LOOK = 0.02
_LONGEST_LOOK = 1
_LATEST_STEPS = 100


async def carry(core: Core, id: str) -> None:
    """Starts its runs until none is left or it is stopped. It returns at once if another process is doing so."""
    lease = f"bulk redrive {id}"
    if await leases.is_taken(core, lease):
        return

    def finish(tx: Tx) -> None:
        bulk_redrives.finish_starting(tx.db, id)
        bulk_redrives.keep_outcomes(tx.db, core.project)
        lease_rows.remove(tx.db, core.project, lease)

    async with leases.leased(core, lease):
        await _Carrier(core, await core.store.read(lambda db: progress.get(core, db, id))).work()
        await core.transact(finish)


class _Carrier:
    def __init__(self, core: Core, row: BulkRow) -> None:
        self._core, self._row = core, row
        self._options = Redrive()
        self._is_on_trial = not row.keep_going
        # The parked items of one run all have its input and its list, which may be large.
        self._held: Known = {}  # keeps them in `core.large` from one redrive to the next

    async def work(self) -> None:
        core, rate = self._core, self._row.rate
        try:
            self._options = read_request(await core.unpack(self._row.options), Redrive)
            await bulk.refresh(core, self._options.original)
        except StoreError:
            raise
        except (Refused, Unavailable) as error:
            await self._halt(f"It could not go on. {error}")
            return
        loop, batch = asyncio.get_running_loop(), bulk.batch_size(rate)
        next_at = loop.time()
        while some := await self._next(batch):
            await self._pause(next_at - loop.time())
            found = await core.store.read(partial(self._still_due, some))
            await bulk.verify(core, [each for each in found if isinstance(each, IncidentRow)], self._options)
            apart = 1 / rate if rate else 0
            next_at = loop.time() + len(some) * apart
            async with asyncio.TaskGroup() as tasks:
                for at, ((incident, _), row) in enumerate(zip(some, found, strict=False)):
                    tasks.create_task(self._take(incident, row, at * apart))

    def _is_stopped(self, db: Db) -> bool:
        return progress.get(self._core, db, self._row.id).state != "starting"

    async def _pause(self, seconds: float) -> None:
        """Ends early if the bulk redrive is stopped."""
        if seconds > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._core.waiters.until((self._row.id,), lambda db: self._is_stopped(db) or None)

    async def _next(self, most: int) -> list[tuple[str, str | None]]:
        """The next incidents. Those after the trial wait for its result."""
        id, pause = self._row.id, _FIRST_LOOK

        def read(db: Db) -> tuple[list[tuple[str, str | None]], list[Item]]:
            tried = bulk_redrives.items(db, id, TRIES, _TRIED, TRIAL) if self._is_on_trial else []
            return [] if self._is_stopped(db) else bulk_redrives.left(db, id, most), tried

        while True:
            left, tried = await self._core.store.read(read)
            self._is_on_trial &= not any(each.outcome == "completed" for each in tried)
            if not (left and self._is_on_trial):
                return left
            if len(tried) < TRIAL:
                return left[: TRIAL - len(tried)]
            if all(each.outcome in progress.FAILED for each in tried):
                await self._halt(f"The first {TRIAL} all failed again, so the cause is probably still there.")
            elif await self._is_promising(tried):
                return left
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_LOOK)

    async def _is_promising(self, tried: list[Item]) -> bool:
        """Whether a run waits for something else than a retry. That may take days, so the rest do not wait for it."""
        for item in tried:
            if item.outcome in progress.WAITING:
                run = await listings.run(self._core, str(item.run), 0, _LATEST_STEPS, with_input=False)
                is_retrying = any(each.last_attempt_failure for each in run.pending or ())
                if run.waits_for == "parked_work" or (run.status == "waiting" and not is_retrying):
                    return True
        return False

    async def _halt(self, reason: str) -> None:
        id, reason = self._row.id, self._core.vault.mask(reason)

        def stop(tx: Tx) -> None:
            if bulk_redrives.stop(tx.db, id, tx.now, reason=reason):
                tx.audit("server", "stop bulk redrive", id, {"reason": reason})

        await self._core.transact(stop)
        log.warning("Bulk redrive %s has stopped by itself. %s", id, reason)

    def _still_due(self, some: list[tuple[str, str | None]], db: Db) -> list[IncidentRow | Refused]:
        """Each incident, or why it is skipped. None at all if the bulk redrive has been stopped."""
        found: list[IncidentRow | Refused] = []
        for id, was in () if self._is_stopped(db) else some:
            try:
                restored.unless_free(db, self._core.project, id)
                found.append(_unless_redriven(lifecycle.free(self._core, db, id), was))
            except Refused as refused:
                found.append(refused)
        return found

    async def _take(self, id: str, incident: IncidentRow | Refused, delay: float) -> None:
        await asyncio.sleep(delay)
        try:
            if isinstance(incident, Refused):
                raise incident
            await self._redrive(incident)
            return
        except StoreError:
            raise
        except (Refused, Unavailable) as error:
            reason = self._core.vault.mask(str(error))
        except Exception:  # or one incident would keep the others from their turn for ever
            log.exception("The redrive of incident %s could not be started", id)
            reason = "Its redrive could not be started; the server's log says why"
        await self._core.transact(
            lambda tx: self._is_stopped(tx.db) or bulk_redrives.take(tx.db, self._row.id, id, reason=reason)
        )

    async def _redrive(self, incident: IncidentRow) -> None:
        core, row, id = self._core, self._row, incident.id
        is_special = incident.kind in ("missed", "stuck")  # these act before their run is stored
        if is_special and await core.store.read(self._is_stopped):
            return
        if is_special and (kind := await kinds.of(core, id)) is not requests:
            # Missed slots and lost notifications are each sent off once, however often this is asked for.
            run = await kind.redrive(core, id, self._options, row.actor, wait=False)
            await core.transact(lambda tx: bulk_redrives.take(tx.db, row.id, id, run=run))
            return
        ready = await requests.prepare(core, id, self._options, verify=not bulk.verifies_ahead(self._options))
        if incident.kind != "stuck":  # whose run has just been terminated, in the name of any earlier incident
            _unless_redriven(ready.incident, incident.run)
        self._held, ready.row.root_run = ready.past.known, row.id

        def tick_off(tx: Tx) -> None:
            if self._is_stopped(tx.db) or not bulk_redrives.take(tx.db, row.id, id, run=ready.row.id):
                raise lifecycle.changed(id)

        await requests.submit(core, ready, row.actor, also=tick_off)


def _unless_redriven(incident: IncidentRow, was: str | None) -> IncidentRow:
    """Refuses an incident that has another run by now. Any answer in the options was given for the earlier one."""
    if incident.run != was:
        raise refusal(f"Incident {incident.id} was redriven meanwhile, and is still open")
    return incident
