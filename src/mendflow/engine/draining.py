"""`drain`: carrying on all work that is due, for a process that does not stay open."""

import asyncio
from collections.abc import Callable

from mendflow.engine.background import BackgroundServices
from mendflow.engine.definitions import blocked_work
from mendflow.engine.incidents import late_alerts
from mendflow.engine.limits import claims, line_repair
from mendflow.engine.runs import stuck
from mendflow.engine.scheduling import correction
from mendflow.engine.watchdog import rounds
from mendflow.store.database import Db
from mendflow.store.queries import runs, timers
from mendflow.store.queries.runs import RunRow


async def drain(services: BackgroundServices, wait: float, on_end: Callable[[str], None] | None) -> list[RunRow]:
    """Works until nothing more is due within `wait` seconds, and gives the runs that ended meanwhile."""
    core = services.core
    ended: dict[str, RunRow] = {}

    def note(row: RunRow) -> None:
        ended[row.id] = row
        if on_end is not None:
            on_end(row.id)

    core.intake.on_passing_on = None  # a run whose code nobody has gets its incident
    core.on_end.append(note)
    try:
        await blocked_work.report(core)
        await late_alerts.check_and_tell(core)
        await correction.correct(core)
        await line_repair.update(core)
        await core.transact(lambda tx: runs.hasten_faulty(tx.db, core.project, tx.now))
        with core.dispatcher.following_everything():
            await _work_while_due(services, wait)
            await rounds.check(core, keeps_time=False)
            await services.idle()
    finally:
        core.on_end.remove(note)
    return list(ended.values())


async def _work_while_due(services: BackgroundServices, wait: float) -> None:
    core = services.core

    def soonest(db: Db) -> float | None:
        times = [claims.next_due(core, db, stuck.TRIES - 1), services.relay.next_due(db)]
        times += [timer.due for timer in timers.earliest(db, core.project, 1)]
        return min((time for time in times if time is not None), default=None)

    while True:
        services.relay.wake()
        await services.idle()
        if (due := await core.store.read(soonest)) is None or (left := due - core.now()) > wait:
            return
        # In a shared store another process may do the work meanwhile, so look again each second.
        await asyncio.sleep(min(max(left, 0.01), 1) if core.store.database.shared else max(left, 0))
