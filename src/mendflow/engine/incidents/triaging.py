"""What a team on call does with a group of open incidents: takes it, leaves a note on it, or mutes it for a time."""

from collections.abc import Callable

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.base.values import Json, iso
from mendflow.engine.incidents import mutes
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import viewer
from mendflow.store.queries import incidents, triage
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.triage import TriageRow

LONGEST_MUTE = 3 * 86_400  # a weekend
LONGEST_NOTE = 2000


async def take(core: TxCore, group: str, actor: str, *, over: bool) -> views.Triage:
    """Names the actor as who looks after the group. Two people who take it at once do not both succeed."""

    def change(tx: Tx, row: TriageRow, _: IncidentRow) -> Json:
        if (earlier := row.taken_by) not in (None, actor) and not over:
            raise Refused(f"{earlier} has taken this group already; you can take it over", code="FAILED_PRECONDITION")
        row.taken_by, row.taken_at = actor, tx.now
        return None if earlier in (None, actor) else {"from": earlier}

    return await _change(core, group, actor, "take", change)


async def release(core: TxCore, group: str, actor: str) -> views.Triage:
    """Leaves the group to anyone."""

    def change(tx: Tx, row: TriageRow, _: IncidentRow) -> Json:
        earlier, row.taken_by, row.taken_at = row.taken_by, None, None
        return {"from": earlier}

    return await _change(core, group, actor, "release", change)


async def note(core: TxCore, group: str, text: str, actor: str) -> views.Triage:
    """Replaces the group's note, or removes it if the text is blank. The audit log keeps each."""
    if len(text := text.strip()) > LONGEST_NOTE:
        raise Refused(f"A note has at most {LONGEST_NOTE:,} characters, and this one has {len(text):,}")

    def change(tx: Tx, row: TriageRow, _: IncidentRow) -> Json:
        row.note, row.noted_by, row.noted_at = (tx.seal(text), actor, tx.now) if text else (None, None, None)
        return {"note": text}

    return await _change(core, group, actor, "note", change)


async def mute(core: TxCore, group: str, seconds: float, actor: str) -> views.Triage:
    """Mutes the group from now on. An earlier mute ends first, so that renewing it cannot hide its count."""
    if not 0 < seconds <= LONGEST_MUTE:
        raise Refused(f"A group is muted for a time, which must be over 0 and at most {LONGEST_MUTE // 86_400} days")

    def change(tx: Tx, row: TriageRow, incident: IncidentRow) -> Json:
        mutes.end(tx, row, incident)
        mutes.begin(tx, row, actor, tx.now + seconds)
        return {"until": iso(tx.now + seconds)}

    return await _change(core, group, actor, "mute", change)


async def unmute(core: TxCore, group: str, actor: str) -> views.Triage:
    """Ends the group's mute now."""
    return await _change(core, group, actor, "unmute", mutes.end)


async def _change(
    core: TxCore, group: str, actor: str, action: str, change: Callable[[Tx, TriageRow, IncidentRow], Json]
) -> views.Triage:
    """`change` gets the group's row and its oldest incident, and gives the details for the audit log."""

    def store(tx: Tx) -> views.Triage:
        if not (group.isalnum() and (found := incidents.oldest(tx.db, core.project, grp=group, limit=1))):
            raise Refused(f"There is no group {group!r} with an open incident", code="NOT_FOUND")
        row = triage.get(tx.db, core.project, group) or TriageRow(core.project, group)
        tx.audit(actor, action, group, change(tx, row, first := found[0]))
        triage.save(tx.db, row)
        tx.announce("incident", first.id, first.workflow, first.state)  # so that colleagues' pages read it again
        return viewer.triage_of(core, tx.db, group)

    return await core.transact(store)
