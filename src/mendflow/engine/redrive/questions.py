"""What a person needs to know before a redrive or a rollback: its scope, and the facts on each action in doubt."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import UNSET

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.definition.layout import data_read, same_effect, ways
from mendflow.definition.tree import Action, Effect, ForEach, Parallel, Workflow
from mendflow.engine.core import Core
from mendflow.engine.incidents import doubt_lists, lifecycle
from mendflow.engine.incidents.doubt_lists import Place, place_of
from mendflow.engine.redrive import history, reopening
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.reach import moved_scope, reader_of_output
from mendflow.engine.redrive.rollback import undo_reads_output
from mendflow.engine.runs import journals
from mendflow.engine.views.viewer import Viewer
from mendflow.interpreter import undo
from mendflow.journal.address import WORKFLOW, Address, Aside
from mendflow.journal.fields import ANSWER, CARRY, FOCUS, STARTED
from mendflow.journal.records import Doubt, Scope
from mendflow.store.database import Db
from mendflow.store.queries.incidents import IncidentRow


class _Facts(NamedTuple):
    """What the definition says about an action in doubt."""

    has_verify: bool
    read_in_redrive: str | None
    read_in_rollback: str | None


async def details(core: Core, id: str, largest: int | None, *, original: bool) -> views.IncidentDetails:
    """The scope and the questions of an open incident. The journal is read only if it lists actions in doubt."""
    incident, scope = await core.store.read(lambda db: (row := lifecycle.free(core, db, id), _scope(core, db, row)))
    if not doubt_lists.shown(incident.in_doubt, now := core.now()):
        return views.IncidentDetails(scope, [])
    _, past = await history.of_incident(core, id, "settle")
    facts = await _facts(core, past, output_is_read=False, original=original)

    def ask(db: Db, viewer: Viewer, doubt: Doubt, path: str) -> views.Question:
        row, answer = core.run(db, doubt.run), past.answers.get(place_of(doubt))
        given = None if answer is None else "applied" if answer.applied else "not-applied"
        return views.Question(
            path,
            doubt.run,
            doubt.error.idempotency_key,
            given,  # type: ignore[arg-type]
            answer.by if answer else None,
            parameters=viewer.value(row, doubt.address, STARTED) or viewer.value(row, doubt.address, CARRY),
            is_repeatable=doubt.is_repeatable(now),
            is_in_undo=doubt.address.lies_in_aside(Aside.UNDO),
            output=viewer.value(row, doubt.address, ANSWER)
            if answer and answer.applied and not answer.blank
            else UNSET,
            **facts.get(place_of(doubt), _Facts(False, None, None))._asdict(),
        )

    def read(db: Db) -> list[views.Question]:
        viewer, doubts = Viewer(core, db, largest), past.doubts
        named = zip(doubts, doubt_lists.paths(doubts), strict=True)
        return [ask(db, viewer, doubt, path) for doubt, path in named if doubt.stands(now)]

    return views.IncidentDetails(scope, await core.store.read(read, heavy=True))


def _scope(core: Core, db: Db, incident: IncidentRow) -> str | None:
    """Names the parked work that the incident stands for, or that its run was the redrive of."""
    if incident.run is None:
        return None
    parked = lifecycle.park_of(core, db, incident) or journals.record(core, db, incident.run, WORKFLOW, FOCUS)
    if parked is None or parked.scope.step is None:
        return None
    scope: Scope = parked.scope
    step = ways(core.catalog.version_in(db, core.run(db, incident.run).version)).find(parked.scope.step)
    if scope.part is None:
        return f"the step {scope.address.path}"
    if step is None or isinstance(step, ForEach):  # a body in Python parks only items
        return f"item {scope.indexes} of {scope.step}"
    return f"{'branch' if isinstance(step, Parallel) else 'route'} {scope.part + 1} of {scope.address.path}"


async def _facts(core: Core, past: Past, *, output_is_read: bool, original: bool) -> dict[Place, _Facts]:
    own = current = past.workflow
    scope = past.extent
    with suppress(Refused):  # the redrive or the rollback says why
        current = await reopening.definition(core, past, original)
        scope = moved_scope(own, current, scope)
    readers: dict[str, str | None] = {}
    found: dict[Place, _Facts] = {}
    for address, record in past.doubted():
        if (id := address.step) not in readers:
            readers[id] = _reader(current, id, scope, output_is_read)
        if child := past.child_of(address):
            below = await history.recall(core, child)
            found |= await _facts(core, below, output_is_read=bool(readers[id]), original=original)
        else:
            step = same_effect(own, current, id)
            has_verify = isinstance(step, Action) and bool(step.verify)
            found[place_of(record.doubts[0])] = _Facts(has_verify, readers[id], _undo_reader(own, current, address))
    return found


def _reader(workflow: Workflow, id: str, scope: Scope, output_is_read: bool) -> str | None:
    if workflow.body is not None:
        return "the workflow's code"
    return reader_of_output(workflow, id, scope, output_is_read) if id in ways(workflow) else None


def _undo_reader(own: Workflow, current: Workflow, address: Address) -> str | None:
    undone = next((aside.owner for aside in address.asides if aside.kind is Aside.UNDO), None)
    if not isinstance(ways(own).find(id := (undone or address).step), Effect):
        return None
    step, _ = undo.source_of(own, current, id)
    if undone is None:
        return "its undo" if undo_reads_output(step) else None
    return "the rest of that undo" if address.step in data_read(step.undo) else None
