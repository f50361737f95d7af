"""The incidents about definitions that block work: a broken file, a deleted workflow, a schedule that nobody fires."""

from pathlib import PurePath
from typing import NamedTuple

from mendflow.base.errors import Failure, Finding
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.engine.core import Core
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.scheduling import schedules
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.queries import flags, incidents, queues

_BROKEN, _GONE, _UNFIRED = "broken ", "gone ", "unfired "  # prefixes of the conditions' names
_MOST_ERRORS_SHOWN = 5
_UNFIRED_AFTER = 300


class _Stuck(NamedTuple):
    workflow: str
    type: str
    message: str


async def report(core: Core, *, serving: bool = False) -> None:
    """Opens and closes the incidents about definitions. Unless `serving`, only those about deleted workflows."""

    def changes(db: Db) -> tuple[dict[str, _Stuck], set[str]]:
        held = _held_by_a_pause(core, db)
        due = {_GONE + id: _gone(id) for id in held if core.catalog.current(id) is None}
        raised = incidents.conditions(db, core.project, _GONE)
        over = {name for name in raised if name.removeprefix(_GONE) not in held}
        if core.catalog.is_newest(db):  # an older release may well still have the workflow
            over |= raised - due.keys()
        if serving:
            due |= _unfired(core, db) | _unkept(core, db) | _broken(core)
            late = {_UNFIRED + id for id in schedules.late(core, db, _UNFIRED_AFTER)}
            over |= incidents.conditions(db, core.project, _UNFIRED) - late
        # An incident that a person dismissed stays so, until its cause has gone and come again.
        return {name: why for name, why in due.items() if not incidents.of_condition(db, core.project, name)}, over

    def apply(tx: Tx) -> None:
        new, over = changes(tx.db)
        for name, why in new.items():
            error = Failure(why.type, why.message, "server")
            conditions.sound(tx, name, error_workflows.about(core, "stuck", why.workflow, error))
        for name in over:
            conditions.clear(tx, name)

    if any(await core.store.read(changes)):
        await core.transact(apply)


def broken_files(core: TxCore) -> set[str]:
    """The conditions of the files that have errors now."""
    return set(_broken(core))


def clear_mended(tx: Tx, broken: set[str], before: set[str]) -> None:
    """Closes the incidents of the other files. An older release closes only those that it had found broken `before`."""
    for name in incidents.conditions(tx.db, tx.core.project, _BROKEN) - broken:
        if name in before or tx.core.catalog.is_newest(tx.db):
            conditions.clear(tx, name)


def mended(tx: Tx) -> set[str]:
    """The incidents of the files that have no errors any more."""
    over = incidents.conditions(tx.db, tx.core.project, _BROKEN) - broken_files(tx.core)
    return {each.id for name in over if (each := incidents.of_condition(tx.db, tx.core.project, name))}


def is_rolled_back(core: Core, db: Db) -> bool:
    """Whether a person has said, by dismissing its incident, that the newer release is not coming back."""
    if core.catalog.checked.partial is None or core.catalog.is_newest(db):
        return False
    return any(_is_dismissed(core, db, name) for name in _unfired(core, db))


def given_up(core: TxCore, db: Db) -> set[str]:
    """The applications' workflows of which a person has said, by dismissing an incident, that they are gone."""
    return {why.workflow for name, why in _unkept(core, db).items() if _is_dismissed(core, db, name)}


def _broken(core: TxCore) -> dict[str, _Stuck]:
    """An incident for each broken workflow or module. An error that blocks the project is filed under its settings."""
    catalog, checked, found = core.catalog, core.catalog.checked, {}
    for id, errors in (checked.broken if checked.partial else {SETTINGS_FILE: checked.errors}).items():
        what, has_good = (id, catalog.keeps(id)) if checked.partial else ("The project", catalog.project is not None)
        effect = "its last good version stays in use" if has_good else "it cannot start until that is mended"
        found[_BROKEN + id] = _has_errors(id, what, effect, errors)
    for file, errors in checked.broken_modules.items():
        effect = "a workflow that needs it cannot start, unless it has a last good version"
        found[_BROKEN + file] = _has_errors(PurePath(file).name, file, effect, errors)  # an id has no `/`
    return found


def _has_errors(id: str, what: str, effect: str, errors: list[Finding]) -> _Stuck:
    shown = "; ".join(map(str, errors[:_MOST_ERRORS_SHOWN]))
    return _Stuck(id, "DefinitionError", f"{what} has errors, so {effect}: {shown}")


def _held_by_a_pause(core: Core, db: Db) -> set[str]:
    raised = flags.raised(db, core.project, core.now())
    waiting = queues.every(db, core.project, None) if raised and core.catalog.project else ()
    return {queue.workflow for queue in waiting if queue.stage >= queues.NEW and flags.paused(queue.workflow) in raised}


def _gone(id: str) -> _Stuck:
    message = (
        f"{id} was renamed or deleted while it was paused, and runs of it are still queued."
        f" `mendflow unpause {id}` runs them with the definition that they have."
        f" `mendflow runs --workflow {id} --status queued` lists them, and `mendflow cancel RUN` cancels one"
    )
    return _Stuck(id, "WorkflowGoneError", message)


def _unfired(core: Core, db: Db) -> dict[str, _Stuck]:
    """The newest release's schedules that this process does not have, and that no other process fires."""
    if core.catalog.newest is None:
        return {}
    theirs, found = schedules.of_project(core.catalog.newest), {}
    for id in schedules.late(core, db, _UNFIRED_AFTER) & theirs.keys() - schedules.active(core).keys():
        workflow = theirs[id].workflow.id
        message = (
            f"Only a newer release has this schedule of {workflow}, and no process is firing it. Start that release,"
            " or dismiss this incident if it was rolled back for good"
        )
        found[_UNFIRED + id] = _Stuck(workflow, "UnfiredScheduleError", message)
    return found


def _unkept(core: TxCore, db: Db) -> dict[str, _Stuck]:
    """The schedules that only an application has, and that it does not fire."""
    theirs, found = schedules.kept_elsewhere(core), {}
    for id in theirs and schedules.late(core, db, _UNFIRED_AFTER) & theirs.keys():
        workflow = theirs[id].workflow.id
        message = (
            f"Only an application has this schedule of {workflow}, and no process is firing it. Start that application"
            " with `schedules=True`, or dismiss this incident if the workflow was taken out"
        )
        found[_UNFIRED + id] = _Stuck(workflow, "UnfiredScheduleError", message)
    return found


def _is_dismissed(core: TxCore, db: Db, condition: str) -> bool:
    incident = incidents.of_condition(db, core.project, condition)
    return incident is not None and incident.state == "dismissed"
