"""Whether a run that offered an operation has left work behind, so that its caller must not take it for undone."""

from mendflow.definition.builtins import sends_key
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action
from mendflow.engine.runs import bodies, journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import ENDED, OUTCOME, STARTED, UNDO
from mendflow.journal.records import Carry, Declared, Ended, PendingUndo, Started
from mendflow.store.database import Db
from mendflow.store.queries import runs
from mendflow.store.queries.runs import RunRow


def is_left(core: TxCore, db: Db, row: RunRow) -> bool:
    """A failed run's incident answers for its finished steps. A cancelled run has none, and may be started anew."""
    outcome = journals.record(core, db, row.id, WORKFLOW, OUTCOME)
    if outcome is not None and any(doubt.stands(core.now()) for doubt in outcome.doubts):
        return True
    return row.status == "cancelled" and _has_standing_effect(core, db, row)


def _has_standing_effect(core: TxCore, db: Db, row: RunRow) -> bool:
    """Whether it or a child has finished an action that was not undone, and that a new run could not safely repeat."""
    workflow = core.catalog.version_in(db, row.version)
    unpacker = journals.unpacker_for(core, db, workflow)
    entries = journals.of_kinds(unpacker, db, row.id, Declared, Started, Carry, Ended, PendingUndo)
    steps = ways(bodies.with_calls(workflow, entries))
    for address, started in entries.each(STARTED):
        step, ended, owed = steps.find(address.step), entries.at(address, ENDED), entries.at(address, UNDO)
        if address.asides or (owed and owed.state == "undone" and owed.child is None):
            continue
        if started.child and (child := runs.get(db, started.child)) and _has_standing_effect(core, db, child):
            return True
        if isinstance(step, Action) and ended and ended.status == "completed":
            params = started.value
            if not step.idempotent(params) or sends_key(step.action, params):  # a new run has other keys
                return True
    return False
