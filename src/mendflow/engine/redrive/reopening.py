"""Opening a run that has ended again, to verify its actions in doubt or to roll it back."""

from msgspec.structs import replace

from mendflow.base.errors import Refused
from mendflow.definition.tree import Workflow
from mendflow.engine.core import Core
from mendflow.engine.redrive import rehearsing
from mendflow.engine.redrive.history import Past
from mendflow.engine.runs import journals
from mendflow.engine.transaction import Tx
from mendflow.journal.address import WORKFLOW
from mendflow.journal.entries import Changes
from mendflow.journal.fields import REOPENED, REQUEST
from mendflow.journal.records import Item, Reopened, Started
from mendflow.store.queries import runs


def request(id: str, asked: Reopened) -> Changes:
    """The records that tell the interpreter what to do."""
    return {WORKFLOW.at(REQUEST): Item(value=id), WORKFLOW.at(REOPENED): asked}


def reopen(tx: Tx, run: str, incident: str | None, changes: Changes) -> bool:
    """Makes the run due, with these changes to its journal. False if it is open already."""
    if not runs.reopen(tx.db, run, incident, tx.now):
        return False
    for address, record in changes.items():
        if isinstance(record, Started) and record.reopened:
            changes[address] = replace(record, at=tx.now)  # its total timeout starts again
        elif isinstance(record, Reopened) and record.version and record.version not in tx.core.catalog.stored:
            tx.store_version(record.version)
    journals.write(tx, run, changes)
    tx.news.due = True
    return True


async def definition(core: Core, past: Past, original: bool) -> Workflow:
    """The definition that a reopened run takes `undo` and `verify` from: the current one, unless `original` or gone."""
    own = past.workflow
    if original or own.is_fileless:
        return own
    try:
        current = await core.catalog.workflow(own.id)
    except Refused as refusal:
        if refusal.code == "NOT_FOUND":
            return own
        raise Refused(*refusal.errors, "With --original, the run's own definition is used", code=refusal.code) from None
    if own.body is None or current.body is None:
        return current if own.body == current.body else own
    return rehearsing.as_declared_now(core, past, current)
