"""The `vars` that a run's next step reads, and the environment variables that it cannot go on without."""

from collections.abc import Iterable, Mapping

from mendflow.base.errors import Refused, Unavailable
from mendflow.base.values import Json
from mendflow.definition import environment
from mendflow.definition.tree import Workflow
from mendflow.engine.definitions.catalog import Catalog
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import ENVIRONMENT
from mendflow.journal.records import Item
from mendflow.journal.scopes import ScopeRecords
from mendflow.store.database import Db
from mendflow.store.queries import run_samples, runs
from mendflow.store.queries.runs import RunRow


def current(catalog: Catalog, workflow: Workflow) -> Mapping[str, Json]:
    """The project's `vars` of this moment, for a run of that version. The same object is given until they change."""
    project = catalog.project
    if project is None or project.workflows.get(workflow.id) is workflow or workflow.is_fileless:
        return workflow.vars
    return (catalog.newest if catalog.newest and catalog.is_behind else project).settings.vars


def take_up(catalog: Catalog, workflow: Workflow, records: ScopeRecords) -> None:
    """Raises `Unavailable` unless this process has the run's variables, and records those that are new to the run."""
    here, noted = catalog.settings.environment, records.of(WORKFLOW).get(ENVIRONMENT)
    if here.mistakes:
        raise Unavailable(here.mistakes[0])
    if not (noted or here.used or "environment" in workflow.source):
        return
    used = _used(workflow, noted)
    if reason := _lack(used):
        raise Unavailable(reason)
    if not used.issuperset(here.used):
        records.of(WORKFLOW).put(ENVIRONMENT, Item(value=sorted(used.union(here.used))))


def refuse_if_lacking(core: TxCore, db: Db, run: RunRow) -> None:
    """Refuses work that continues or follows a run if this process lacks a variable that the run used."""
    if reason := _lack(_used_by(core, db, run)):
        raise Refused(f"The steps of run {run.id} cannot be run here: {reason}", code="FAILED_PRECONDITION")


def refuse_slots_if_lacking(core: TxCore, db: Db, workflow: Workflow) -> None:
    """Refuses to start past slots without a variable that a production run of the workflow used.

    They would go to the file's value and count as succeeded. A workflow with no runs goes by the project's latest.
    """
    if not (entries := set(map(environment.variable_of, workflow.vars))):
        return
    ids = run_samples.latest_of_each_version(db, core.project, workflow.id, *WORKFLOW.at(ENVIRONMENT))
    for run in [core.run(db, id) for id in ids] or runs.newest(db, core.project, is_dev=False, limit=1):
        if reason := _lack(_used_by(core, db, run) & entries):
            message = f"Past slots of {workflow.id!r} need the variables of run {run.id}: {reason}"
            raise Refused(message, code="FAILED_PRECONDITION")


def _used_by(core: TxCore, db: Db, run: RunRow) -> set[str]:
    return _used(core.catalog.version_in(db, run.version), journals.record(core, db, run.id, WORKFLOW, ENVIRONMENT))


def _used(workflow: Workflow, noted: Item | None) -> set[str]:
    return {*workflow.source.get("environment", ()), *(noted.value if noted and isinstance(noted.value, list) else ())}


def _lack(used: Iterable[str]) -> str | None:
    missing = sorted(set(used).difference(map(environment.variable_of, environment.given())))
    return f"the run used {', '.join(missing)}, which this process's environment lacks" if missing else None
