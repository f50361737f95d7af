"""Compares the waiting work with what the last round saw, which is stored so that all processes agree."""

from mendflow.base.errors import Failure
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.limits import line_repair
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.watchdog import waiting
from mendflow.engine.watchdog.waiting import Stall
from mendflow.store.queries import incidents, stalls

EVERY = 15
_AFTER_DISMISSAL = 3600  # seconds until a dismissed stall that continues is reported again


async def check(core: TxCore, *, keeps_time: bool) -> None:
    """Runs one round of the watchdog. Schedules are reported only if `keeps_time` says that this process fires them."""
    if core.catalog.project is None:
        return
    await line_repair.update(core)
    found, seen = await core.store.read(
        lambda db: (list(waiting.find(core, db, keeps_time=keeps_time)), stalls.every(db, core.project)), heavy=True
    )
    if found or seen:
        await core.transact(lambda tx: _compare(tx, found))


def _compare(tx: Tx, found: list[Stall]) -> None:
    project = tx.core.project
    seen = stalls.every(tx.db, project)
    for name in seen.keys() - {stall.name for stall in found}:
        stalls.forget(tx.db, project, name)
        conditions.clear(tx, _condition(name))
    for stall in found:
        position, since = seen.get(stall.name, (None, tx.now))
        if position != stall.position or since > tx.now:
            stalls.put(tx.db, project, stall.name, stall.position, tx.now)
            conditions.clear(tx, _condition(stall.name))
        elif tx.now - since >= stall.patience:
            _report(tx, stall, tx.now - since)


def _report(tx: Tx, stall: Stall, seconds: float) -> None:
    earlier = incidents.of_condition(tx.db, tx.core.project, _condition(stall.name))
    if earlier is None or (earlier.closed_at is not None and tx.now - earlier.closed_at >= _AFTER_DISMISSAL):
        message = f"Work of {stall.workflow} is due and has not moved for {seconds // 60:.0f} minutes: {stall.why}"
        error = Failure("StuckError", message, "server", details=stall.run and {"run": stall.run})
        conditions.sound(tx, _condition(stall.name), error_workflows.about(tx.core, "stuck", stall.workflow, error))


def _condition(name: str) -> str:
    return f"stall {name}"
