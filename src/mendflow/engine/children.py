"""Child runs, as their parent starts, asks and hears of them."""

from collections.abc import Callable

from mendflow.definition.inputs import input_mistakes
from mendflow.engine import confidential, ledger
from mendflow.engine.core import Core, Tx
from mendflow.engine.redrive import history, rollback
from mendflow.engine.redrive.plan import plan
from mendflow.engine.rows import new_run
from mendflow.errors import Failed, Failure, Refused
from mendflow.interpreter.host import ChildRequest
from mendflow.interpreter.records import Edits, Outcome
from mendflow.store import messages, runs
from mendflow.store.database import Db
from mendflow.store.packing import is_confidential
from mendflow.store.runs import RunRow

DEEPEST = 32


async def prepare(core: Core, parent: RunRow, request: ChildRequest) -> tuple[str, Callable[[Tx], None]]:
    """The child's id, and the work that stores it."""
    if parent.depth >= DEEPEST:
        raise Failed(Failure("LimitExceededError", f"Calls nest at most {DEEPEST} deep", details={"max": DEEPEST}))
    past = await history.recall(core, request.continues) if request.continues else None
    if past is not None and past.row.workflow != request.workflow:
        past = None
    edits = request.edits or Edits()
    try:
        workflow = past.workflow if past and edits.original else await core.catalog.mended(str(request.workflow))
        if mistakes := input_mistakes(workflow, request.input):
            raise Refused(*(f"{workflow.id}: {mistake}" for mistake in mistakes))
        row = new_run(
            core,
            workflow,
            family=parent.family,
            slot=parent.slot if request.awaited else None,
            is_dev=parent.is_dev,
            parent=parent.id,
            redrive_of=past.row.id if past else None,
            awaited=int(request.awaited),
            depth=parent.depth + 1,
            error_handler_for=parent.error_handler_for,
        )
        seed = plan(past, workflow, row.id, edits).entries if past else {}
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None
    if past is not None:
        row.fence = past.row.fence

    def insert(tx: Tx) -> None:
        row.input = tx.pack(row.id, request.input)
        tx.insert(row)
        if past is not None:
            ledger.write(tx, row.id, seed)
            messages.hand_on(tx.db, past.row.id, row.id)

    return row.id, insert


async def asking(core: Core, child: str, request: str) -> Callable[[Tx], object]:
    if request != "rollback":
        return lambda tx: tx.poke(child, ask=request)
    changes = rollback.make_due(await history.recall(core, child))
    return lambda tx: rollback.reopen(tx, child, None, changes)


def outcome(core: Core, db: Db, child: str) -> Outcome | None:
    row = runs.get(db, child)
    if row is None or row.is_open:
        return None
    found = ledger.outcome(core, db, child)
    return confidential.outcome(found) if is_confidential(child) and not is_confidential(row.parent) else found
