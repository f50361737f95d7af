"""Which due runs may start. It is decided from rows alone, so it holds however many processes share the store."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

from mendflow.api.views import WaitsFor
from mendflow.definition.tree import Workflow
from mendflow.dispatch.contract import Survey
from mendflow.engine.limits import rates
from mendflow.engine.limits.arrival import USUAL, is_gated
from mendflow.engine.limits.lines import keyed
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db, StoreError
from mendflow.store.locking import LIMITS, gate, need, sharing
from mendflow.store.queries import flags, holds, incidents, queues, runs, turns
from mendflow.store.queries.queues import BEGUN, HELD, NEW, UNASKED, URGENT, Due
from mendflow.store.queries.runs import RunRow

_PLENTY = 2**31
_PEERS_HEAD_START = 2  # seconds for which a due run that this process could not advance is left to others


class Claims:
    """Applies the gates (pauses and limits) at one moment. Each run that is let in leaves less room for the next."""

    def __init__(self, core: TxCore, db: Db, now: float) -> None:
        self._core, self._db, self._now = core, db, now
        self._project = core.project
        self._limits = core.catalog.settings.limits
        self._let_in: Counter[str] = Counter()
        self._rooms: dict[tuple[str, int], int] = {}

    @cached_property
    def permits(self) -> set[str]:
        """The concurrency permits in use, including those of the runs let in so far."""
        return queues.taken_permits(self._db, self._project)

    @cached_property
    def _flags(self) -> frozenset[str]:
        return flags.raised(self._db, self._project, self._now)

    @property
    def free(self) -> int:
        """The number of free permits under `limits.concurrency`."""
        return max(self._limits.concurrency - len(self.permits), 0)

    @property
    def let_in_workflows(self) -> Iterable[str]:
        """The workflows of the runs let in so far."""
        return self._let_in.keys()

    def locks(self, workflows: Iterable[str]) -> set[str]:
        """The locks that claiming runs of these workflows needs.

        The project's concurrency needs none while it is high and far off, as such a limit is not exact in any case.
        """
        catalog, most = self._core.catalog, self._limits.concurrency
        gated = (
            id
            for id in workflows
            if keyed(catalog, id) or ((each := catalog.current(id)) and (each.sequential or each.concurrency))
        )
        return {*map(gate, gated), *([LIMITS] if most < USUAL.concurrency or self.free < most / 2 else [])}

    def room(self, workflow: str, stage: int) -> int:
        """How many more runs the workflow's own gates let in."""
        if (workflow, stage) not in self._rooms:
            self._rooms[workflow, stage] = self._whole_room(workflow, stage)
        return max(self._rooms[workflow, stage] - self._let_in[workflow], 0)

    def closed_until(self, id: str, stage: int) -> WaitsFor | None:
        """What this queue waits for if it is blocked until a person acts, or None if it is not."""
        workflow = self._core.catalog.current(id)
        if stage == HELD:
            return "release"
        if stage == UNASKED and rates.is_spent(self._db, self._project, self._limits.monthly_cost, self._now):
            return "cost_cap"
        if stage >= NEW and flags.paused(id) in self._flags:
            return "unpause"
        if stage >= NEW and workflow and workflow.sequential and incidents.has_parked(self._db, self._project, id):
            return "parked_work"
        if stage >= NEW and workflow and workflow.sequential and holds.runs(self._db, self._project, 1, id):
            return "release"
        return None

    def closed_because(self, id: str, stage: int) -> str | None:
        """The same as `closed_until`, as a sentence."""
        match self.closed_until(id, stage):
            case "release" if stage == HELD:
                return "the store was restored; `mendflow incidents` says how to let its work go on"
            case "release":
                return f"{id} is sequential, and has runs that are held after a restore; `mendflow incidents` says more"
            case "cost_cap":
                return "this month's cost has reached limits.monthly_cost"
            case "unpause":
                return f"{id} is paused; `mendflow unpause {id}` lets it go on"
            case "parked_work":
                return f"{id} is sequential, and has parked work; `mendflow incidents` lists it"
        return None

    def _whole_room(self, id: str, stage: int) -> int:
        if self.closed_until(id, stage):
            return 0
        workflow = self._core.catalog.current(id)
        if stage < BEGUN or workflow is None or not (most := 1 if workflow.sequential else workflow.concurrency):
            return _PLENTY
        if stage >= NEW and workflow.sequential and queues.root_run_under_way(self._db, self._project, id):
            return 0
        return most - queues.running(self._db, self._project, id)

    def in_strict_order(self, id: str, stage: int) -> bool:
        """Whether this queue's runs must start one at a time in order, as a sequential workflow's new runs do."""
        return stage >= NEW and (workflow := self._core.catalog.current(id)) is not None and workflow.sequential

    def let_in(self, run: Due) -> bool:
        """Whether the run may start now. If so, it is counted against the limits."""
        if not self._is_for_this_process(run):
            return False
        if run.stage != URGENT:
            if run.id in self._core.left_to_peers and self._now < run.wake_at + _PEERS_HEAD_START:
                return False
            if not self.room(run.workflow, run.stage) or not (self.free or run.permit in self.permits):
                return False
            if self.in_strict_order(run.workflow, run.stage):
                first = queues.first_in_line(self._db, self._project, run.workflow, self._now)
                if first is None or first.id != run.id:
                    return False
        self.permits.add(run.permit)
        self._let_in[run.workflow] += 1
        return True

    def _is_for_this_process(self, run: Due) -> bool:
        if not (intake := self._core.intake).is_open:
            return False
        try:
            workflow = self._core.catalog.version_in(self._db, run.version)
        except StoreError:
            raise
        except Exception:  # taking the run is what reports this
            return True
        return intake.takes(self._db, run, workflow)


def survey(core: TxCore, db: Db, root_runs: Collection[str] | None, most: int) -> Survey:
    """Finds the runs that may start: up to `most` that need a permit, and those that need none. Begun runs go first."""
    now, project = core.now(), core.project
    every = queues.every(db, project, root_runs) if core.intake.is_open else []
    found = Survey(next_at=min((queue.first_at for queue in every if queue.first_at > now), default=None))
    claims = Claims(core, db, now)
    due = [queue for queue in every if queue.first_at <= now]
    if any(core.catalog.current(queue.workflow) is None for queue in due):
        core.catalog.follow_applications_in(db)  # one may have just brought the workflow, with its limits
    for queue in sorted(due, key=lambda queue: (queue.stage != URGENT, queue.stage >= NEW, queue.first_at)):
        if root_runs is not None and claims.in_strict_order(queue.workflow, queue.stage):
            first = queues.first_in_line(db, project, queue.workflow, now)
            ahead = {queues.root_run_under_way(db, project, queue.workflow), first and first.root_run}
            found.ahead |= {root_run for root_run in ahead if root_run and root_run not in root_runs}
        room = claims.room(queue.workflow, queue.stage)
        permits = Survey.BATCH if queue.stage == URGENT else min(claims.free, most - len(found.due))
        wanted = min(room, permits)
        ready = queues.due(db, project, root_runs, queue, now, wanted) if wanted > 0 else []
        found.due += [run.id for run in ready if claims.let_in(run)]
        found.backlog |= room > 0 and len(ready) >= permits
    found.held_back = bool(due)
    if root_runs and any(each.key_limit for release in core.catalog.releases for each in release.workflows.values()):
        found.ahead |= turns.roots_ahead(db, project, list(root_runs)).difference(root_runs)
    if found.backlog:
        chosen = set(found.due)
        found.due += [
            run.id
            for run in queues.due_with_taken_permits(db, project, now)
            if run.id not in chosen and (root_runs is None or run.root_run in root_runs) and claims.let_in(run)
        ][: Survey.BATCH]
    if found.due:
        found.locks = claims.locks(claims.let_in_workflows)
    return found


def claim(tx: Tx, ids: Collection[str], owner: str, busy: Collection[str]) -> list[RunRow]:
    """Claims for `owner` those of the runs that are due and that their gates allow, unless that lock is `busy`.

    The row of a run that was queued keeps its `wake_at`. This work may be done again, so it must not count the wait.
    """
    core, claims = tx.core, Claims(tx.core, tx.db, tx.now)
    due = sorted(queues.due_among(tx.db, ids, tx.now), key=lambda run: run.stage >= NEW)
    if due := [run for run in due if gate(run.workflow) not in busy]:
        need(tx.db, *claims.locks({run.workflow for run in due}))
    chosen = [run for run in due if claims.let_in(run) and _has_its_key(tx, run)]
    queued = [run for run in chosen if run.status == "queued"]
    if queued:
        queues.add_queued(tx.db, core.project, -len(queued))
    rows = runs.claim(tx.db, [run.id for run in chosen], owner)
    for run, row in zip(chosen, rows, strict=True):
        row.wake_at = run.wake_at if run.status == "queued" else None
        tx.announce("run", row.id, row.workflow, row.status)
    return rows


def _has_its_key(tx: Tx, run: Due) -> bool:
    return (run.line is None and not keyed(tx.core.catalog, run.workflow)) or tx.lines.may_run(run.id, run.workflow)


def next_due(core: TxCore, db: Db, most_faults: int) -> float | None:
    """When the next run that is neither stuck nor held back is due."""
    claims = Claims(core, db, core.now())
    passable = [queue for queue in queues.every(db, core.project, None) if claims.room(queue.workflow, queue.stage)]
    times = (queues.next_sound(db, core.project, queue, most_faults) for queue in passable)
    return min((time for time in times if time is not None), default=None)


def must_wait(tx: Tx, workflow: Workflow, row: RunRow) -> bool:
    """Whether a new error workflow run will have to queue, which the metrics count as deferred."""
    if not is_gated(tx.core.catalog.settings.limits, workflow):
        return flags.paused(workflow.id) in tx.flags
    claims = Claims(tx.core, tx.db, tx.now)
    postponed = row.wake_at is None or row.wake_at > max(tx.now, row.started_at)
    # The failed run has given up its permit, but runs that are already queued come first.
    with sharing(tx.db):  # nothing that is stored depends on the answer
        queued = queues.queued(tx.db, row.project)
        return postponed or not claims.room(workflow.id, row.stage) or claims.free < queued
