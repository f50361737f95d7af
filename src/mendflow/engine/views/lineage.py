"""An incident names only its latest run. This finds it from its earlier runs, and from the children that caused it."""

from mendflow.api import views
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.engine.views import viewer
from mendflow.journal.address import WORKFLOW, from_path
from mendflow.journal.fields import STARTED
from mendflow.store.database import Db
from mendflow.store.queries import incidents, runs
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow


def incidents_around(core: TxCore, db: Db, id: str) -> list[views.Incident]:
    """The incidents that the run is a part of and does not list itself, oldest first."""
    row = core.run(db, id)
    tries = _with_redrives(db, id)
    found = _of_runs(db, tries)
    if row.incident is not None and (redriven := incidents.get(db, row.incident)):
        found[redriven.id] = redriven
    shown = [viewer.incident(core, each) for each in found.values()]
    if row.awaited:
        top = _top(db, row)
        above = _of_runs(db, _with_redrives(db, top.id)).values()
        candidates = (viewer.incident(core, each) for each in above if each.id not in found)
        shown += [each for each in candidates if _comes_from(core, db, each, set(tries))]
    own = {each.id for each in incidents.of_run(db, id)}
    return sorted((each for each in shown if each.id not in own), key=lambda each: each.id)


def _with_redrives(db: Db, id: str) -> list[str]:
    lineage = [id]
    for each in lineage:
        lineage += runs.unmended_redrives(db, each)
    return lineage


def _of_runs(db: Db, ids: list[str]) -> dict[str, IncidentRow]:
    return {each.id: each for id in ids for each in incidents.of_run(db, id)}


def _top(db: Db, row: RunRow) -> RunRow:
    while row.awaited and row.parent is not None and (parent := runs.get(db, row.parent)):
        row = parent
    return row


def _comes_from(core: TxCore, db: Db, incident: views.Incident, children: set[str]) -> bool:
    """Whether one of these runs holds one of the incident's doubts, or lies on the way that its error came."""
    if any(doubt.run in children for doubt in incident.doubts):
        return True
    run: str | None = incident.run
    error: views.Error | None = incident.error
    while run is not None and error is not None:
        if error.kind == "child_workflow":
            run = _child(core, db, run, error)
            if run in children:
                return True
        error = error.cause
    return False


def _child(core: TxCore, db: Db, parent: str, error: views.Error) -> str | None:
    if isinstance(error.details, dict):
        return error.details.get("run")
    # A confidential run's errors are stored without their details.
    call = WORKFLOW.inner(error.step or "", from_path(error.path or "").scope)
    started = journals.record(core, db, parent, call, STARTED)
    return started.child if started else None
