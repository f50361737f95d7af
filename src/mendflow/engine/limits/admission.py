"""Whether a start that somebody asks for is accepted."""

from mendflow.base.errors import Exhausted
from mendflow.definition.settings import Settings
from mendflow.definition.tree import Workflow
from mendflow.engine.limits import arrival, claims, hosts, rates
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.locking import LIMITS, gate, need
from mendflow.store.queries import breakers, queues
from mendflow.store.queries.runs import RunRow

LONGEST_ACCEPTANCE = 10  # seconds that a start may wait for the store before later ones are refused
_AMPLE_ROOM = 100_000  # in the queue: more than the starts that all processes can be committing at one moment


def is_free(settings: Settings, workflow: Workflow) -> bool:
    """Whether a run may begin while it is being stored, as nothing but a pause can stand in its way."""
    return not (arrival.is_gated(settings.limits, workflow) or (settings.hosts and hosts.guarding(settings, workflow)))


def locks(settings: Settings, workflow: Workflow, *, may_repeat: bool) -> tuple[str, ...]:
    """The locks that queueing a start is likely to need. Asking for them at once saves an attempt."""
    of_project = (LIMITS,) if settings.limits.start_rate or settings.limits.queued <= _AMPLE_ROOM else ()
    return (*of_project, gate(workflow.id)) if may_repeat or workflow.debounce or workflow.key_limit else of_project


def note_waiting(core: TxCore, row: RunRow) -> str:
    """Notes that a start waits for the store. Gives its entry in `core.accepting`, which the caller removes."""
    core.accepting[entry := f"{row.workflow}\n{row.id}"] = row.started_at
    return entry


def overload(core: TxCore, workflow: Workflow) -> Exhausted | None:
    """A refusal if an earlier start of the workflow has waited too long for the store, and otherwise None.

    Those of other workflows do not count, as they may be waiting only for a lock of their own.
    """
    for entry, since in core.accepting.items():
        if core.now() - since < LONGEST_ACCEPTANCE:
            break
        if entry.startswith(f"{workflow.id}\n"):
            message = f"Starts have waited more than {LONGEST_ACCEPTANCE}s for the store; try again shortly"
            return Exhausted(message, "SYSTEM_OVERLOADED", LONGEST_ACCEPTANCE)
    return None


def admit(tx: Tx, workflow: Workflow, *, detached: bool) -> Exhausted | None:
    """Checks a start against the cost cap, the queue's size and the start rate, and counts it against the rate.

    A refusal is returned, because raising it would make the writer repeat the whole batch.
    """
    db, project, limits = tx.db, tx.core.project, tx.core.catalog.settings.limits
    if rates.is_spent(db, project, limits.monthly_cost, tx.now):
        message = f"This month's attempts have cost all that limits.monthly_cost allows ({limits.monthly_cost:g})"
        return Exhausted(message, "COST_CAP", rates.next_month(tx.now) - tx.now)
    if refusal := _full(tx, workflow, detached):
        return refusal
    if limits.start_rate:
        need(db, LIMITS)
        if (wait := rates.next_start(db, project, limits.start_rate, tx.now) - tx.now) > 0:
            message = f"Runs are being started faster than limits.start_rate allows ({limits.start_rate:g}/s)"
            return Exhausted(message, "RPS_LIMIT", wait)
        rates.use_start(db, project, limits.start_rate, tx.now)
    return None


def _full(tx: Tx, workflow: Workflow, detached: bool) -> Exhausted | None:
    db, project, settings = tx.db, tx.core.project, tx.core.catalog.settings
    most = settings.limits.queued
    queued = queues.queued(db, project)
    if most - queued < _AMPLE_ROOM:
        need(db, LIMITS)
    for host in hosts.guarding(settings, workflow):
        breaker = breakers.get(db, project, host)
        if breaker is not None and breaker.opened_at is not None:
            if queued + queues.waiting(db, project, workflow.id, most) < most:
                break
            message = f"The circuit breaker of {host} is open, and limits.queued allows no more waiting runs ({most:,})"
            return Exhausted(message, "CIRCUIT_BREAKER_OPEN", max(breaker.probe_at - tx.now, 1))
    if queued < most:
        return None
    gates = claims.Claims(tx.core, db, tx.now)
    about_to_start = 0 if detached else min(gates.room(workflow.id, queues.NEW), gates.free)
    if queued < most + about_to_start:
        return None
    return Exhausted(f"As many runs are queued as limits.queued allows ({most:,})", "CONCURRENT_LIMIT", 1)
