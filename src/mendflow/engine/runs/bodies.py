"""A workflow in Python has no steps of its own. Each of its runs has those that its body has called."""

from mendflow.definition import declared
from mendflow.definition.expressions.template import Style, Value
from mendflow.definition.layout import ways
from mendflow.definition.tree import Sleep, WaitFor, Workflow
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import WORKFLOW
from mendflow.journal.entries import Entries
from mendflow.journal.fields import DECLARED, STARTED
from mendflow.journal.records import Carry, Declared, Ended, Started


def with_calls(workflow: Workflow, entries: Entries) -> Workflow:
    """The workflow with a step for each call in these records. One from a file is given as it is."""
    if workflow.body is None:
        return workflow
    stored = entries.at(WORKFLOW, DECLARED)
    firsts = sorted((each.seq, at) for at, each in entries.items() if isinstance(each, Started | Carry | Ended))
    ids = (address.step for _, address in firsts if address.step and not address.asides)
    return declared.with_calls(workflow, stored.value if stored else {}, ids)


async def of_run(core: TxCore, run: str, workflow: Workflow) -> Workflow:
    """Like `with_calls`, for the run's records in the store."""
    return with_calls(workflow, await _records(core, run, workflow))


async def to_draw(core: TxCore, run: str, workflow: Workflow) -> Workflow:
    """Like `of_run`, and each wait has the length that it was given, and the name of its message."""
    if workflow.body is None:
        return workflow
    workflow = with_calls(workflow, entries := await _records(core, run, workflow))
    for address, started in entries.each(STARTED):
        length = None if started.until is None else Value(round(started.until - started.at, 3), Style())
        if isinstance(step := ways(workflow).find(address.step), WaitFor):
            step.message, step.timeout = Value(started.value, Style()), length
        elif isinstance(step, Sleep) and length is not None:
            step.seconds = length
    return workflow


async def _records(core: TxCore, run: str, workflow: Workflow) -> Entries:
    kinds = Declared, Started, Carry, Ended
    return await core.store.read(
        lambda db: journals.of_kinds(journals.unpacker_for(core, db, workflow), db, run, *kinds)
    )
