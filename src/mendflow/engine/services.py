"""What the engine does for actions and for its dispatcher."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager

from mendflow.api.requests import Redrive
from mendflow.api.views import Response
from mendflow.base.context import Context
from mendflow.base.values import Json, decode, encode
from mendflow.dispatch.contract import Survey
from mendflow.engine import transaction
from mendflow.engine.core import Core
from mendflow.engine.datastore import tables
from mendflow.engine.incidents import alerts, lifecycle, mutes
from mendflow.engine.limits import claims, hosts
from mendflow.engine.redrive import automatic, drafts
from mendflow.engine.runs import responses
from mendflow.engine.runs.live import LiveRun
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import secrets, triage
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.timers import Timer

_REMEMBERED = "remembered "  # no secret's name has a space


class ActionServices:
    """The engine's side of `Services`, through which built-in actions reach the store and the run."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.vault = core.vault

    @property
    def payload_limit(self) -> int:
        """The project's `limits.payload`, in bytes."""
        return self._core.catalog.settings.limits.payload

    def origins(self, context: Context) -> Collection[str]:
        """The origins that are written in the current project, or in the version that this run has."""
        project, run = self._core.catalog.project, self._core.dispatcher.holding(context.run_id)
        written = project.origins if project else frozenset()
        own = run.workflow.origins if isinstance(run, LiveRun) else written
        return written if own <= written else written | own

    async def datastore(
        self, context: Context, operation: str, table: str, key: str | None, data: Json, where: Json
    ) -> Json:
        """Carries out one operation of the `datastore` action."""
        return await tables.execute(self._core, context, operation, table, key, data, where)

    async def respond(self, context: Context, status: int, headers: dict[str, str], body: Json) -> None:
        """Stores the response of a `respond` step for the waiting webhook request."""
        await responses.give(self._core, context.run_id, Response(status, headers, body))

    async def redrive(self, context: Context, incident: str, options: Redrive, *, dry_run: bool) -> Json:
        """Redrives an incident of any kind for a `redrive` step."""
        from mendflow.engine.redrive import kinds

        return await kinds.from_action(self._core, context, incident, options, dry_run=dry_run)

    async def signal(self, context: Context, to: str | dict[str, Json], name: str, body: Json) -> Json:
        """Sends the message of a `signal` step."""
        from mendflow.engine.runs import signals

        return await signals.from_action(self._core, context, to, name, body)

    async def expect_operation(self, context: Context, endpoint: str) -> tuple[str, str | None]:
        """Prepares a Nexus call. Returns its request id and its callback URL, if any."""
        from mendflow.engine.nexus import calls

        return await calls.expect(self._core, context, endpoint)

    def leased(self, name: str) -> AbstractAsyncContextManager[None]:
        """Holds the named lease for a block, which one process at a time may do."""
        from mendflow.engine.maintenance.leases import leased

        return leased(self._core, name)

    async def recall(self, name: str) -> Json:
        """The value that `remember` stored under that name, or None."""
        core = self._core
        sealed = await core.store.read(lambda db: secrets.get(db, core.project, _REMEMBERED + name))
        return sealed and decode(core.vault.decrypt(sealed))

    async def remember(self, name: str, value: Json) -> None:
        """Stores a value, encrypted, for all of the project's processes."""
        core = self._core
        sealed = core.vault.encrypt(encode(value))
        await core.transact(lambda tx: secrets.put(tx.db, core.project, _REMEMBERED + name, sealed))


class Worker:
    """The engine's side of the dispatcher's `Worker` protocol."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.now = core.now

    @property
    def permits(self) -> int:
        """The project's `limits.concurrency`."""
        return self._core.catalog.settings.limits.concurrency

    def survey(self, db: Db, root_runs: Collection[str] | None = None, most: int = Survey.BATCH) -> Survey:
        """Finds the runs that may start, without claiming them."""
        return claims.survey(self._core, db, root_runs, most)

    def claim(self, db: Db, ids: Collection[str], owner: str, busy: Collection[str]) -> list[RunRow]:
        """Claims for `owner` those of the runs that are due and that their gates allow, unless that lock is `busy`."""
        return claims.claim(Tx(self._core, db, self._core.agreed_now(db)), ids, owner, busy)

    def take(self, row: RunRow) -> LiveRun:
        """Prepares a claimed run for execution."""
        if row.wake_at is not None:
            self._core.meter.queue_wait.observe(max(self._core.now() - row.wake_at, 0))
            row.wake_at = None
        return LiveRun(self._core, row)

    async def fire(self, timer: Timer) -> None:
        """Does a due timer's work: a throttle's summary, a mute's end, an automatic redrive or a breaker's incident."""
        match timer.kind:
            case alerts.SUMMARY_TIMER:
                await self._core.transact(lambda tx: alerts.summarise(tx, timer), sharing=(), patient=False)
            case triage.MUTE_TIMER:
                await self._core.transact(lambda tx: mutes.expire(tx, timer), patient=False)
            case lifecycle.REDRIVE_TIMER:
                await automatic.start(self._core, timer)
            case transaction.DRAFT_TIMER:
                await drafts.remove(self._core, timer)
            case hosts.BREAKER_TIMER:
                await self._core.transact(lambda tx: hosts.still_open(tx, timer), sharing=(), patient=False)
