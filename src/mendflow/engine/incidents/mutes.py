"""A muted group's failures go to no channel. They are counted, and the channels get the count when the mute ends."""

from mendflow.engine.notifications import events
from mendflow.engine.transaction import Tx
from mendflow.store.locking import need, sharing
from mendflow.store.queries import flags, incidents, timers, triage
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.timers import Timer
from mendflow.store.queries.triage import MUTE_TIMER, TriageRow


def begin(tx: Tx, row: TriageRow, actor: str, until: float) -> None:
    """Mutes a group that is not muted. The caller saves the row."""
    row.muted_by, row.muted_failures = actor, 0
    flags.put(tx.db, row.project, triage.muted_flag(row.grp))
    tx.set_timer(MUTE_TIMER, row.grp, until)


def end(tx: Tx, row: TriageRow, incident: IncidentRow, *, reminds: bool = False) -> None:
    """Ends any mute. The channels are told if they missed anything, or with `reminds`. The caller saves the row."""
    if row.muted_by is None:
        return
    if row.muted_failures or reminds:
        events.after_mute(tx, incident, row.muted_by, row.muted_failures)
    row.muted_by, row.muted_failures = None, 0
    flags.drop(tx.db, row.project, triage.muted_flag(row.grp))
    timers.cancel(tx.db, row.project, MUTE_TIMER, row.grp)


def expire(tx: Tx, timer: Timer) -> None:
    """Ends a mute whose time is over. Its group is still open, or the mute would have ended with it."""
    if timers.take(tx.db, timer) and (row := triage.get(tx.db, timer.project, timer.subject)) is not None:
        end(tx, row, incidents.oldest(tx.db, row.project, grp=row.grp, limit=1)[0], reminds=True)
        triage.save(tx.db, row)


def after_failure(tx: Tx, group: str) -> None:
    """Counts a failure if its group is muted."""
    if triage.muted_flag(group) not in tx.flags:
        return
    with sharing(tx.db, f"group {group}"):
        if (timer := timers.get(tx.db, tx.core.project, MUTE_TIMER, group)) is None:
            return
        if timer.due <= tx.now:  # no process was running when the time was over
            expire(tx, timer)
        elif (row := triage.get(tx.db, timer.project, group)) is not None:
            row.muted_failures += 1
            triage.save(tx.db, row)


def after_leaving(tx: Tx, incident: IncidentRow) -> None:
    """Ends a group's triage with its last open incident, so that a relapse is neither muted nor thought to be taken."""
    if (row := triage.get(tx.db, incident.project, incident.grp)) is None:
        return
    need(tx.db, f"group {row.grp}")
    if not incidents.is_group_open(tx.db, row.project, row.grp):
        end(tx, row, incident)
        triage.remove(tx.db, row.project, row.grp)
