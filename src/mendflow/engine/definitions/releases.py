"""Which version of a project is the store's newest release, and the incidents that changing it can call for.

Only a deploy, or a process that serves a folder, makes a release. Only making one removes what other releases have
stored, so an older server can run beside a newer one.
"""

from typing import NamedTuple

from mendflow.base.errors import Failure
from mendflow.definition.project import Project
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.dispatch.contract import News
from mendflow.engine import renaming
from mendflow.engine.core import Core
from mendflow.engine.definitions import renames
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.runs import start_keys
from mendflow.engine.scheduling import absence, schedules
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import definitions, flags, incidents, queues, runs
from mendflow.store.queries import schedules as schedule_rows

_BROKEN, _GONE, _UNFIRED = "broken ", "gone ", "unfired "  # prefixes of the conditions' names
_MOST_ERRORS_SHOWN = 5
_LEFT_BEHIND_AFTER = 30
_UNFIRED_AFTER = 300


class _Stuck(NamedTuple):
    workflow: str
    type: str
    message: str


async def deploy(core: Core, project: Project, actor: str) -> None:
    """Makes this version the newest release, for every server and worker on the store to take up."""
    await core.catalog.secrets.load()  # so that a definition that contains a secret is stored encrypted
    async with core.catalog.changing:
        core.catalog.deploy(project)
        await core.transact(lambda tx: _release(tx, actor, "deploy"))
    core.actions.reload_if_changed()
    core.actions.drop_last_good()
    await renames.notice(core)
    core.dispatcher.hear(News(due=True))


class Serving:
    """Releases the changes in a served project's folder, and opens incidents for the work that they block."""

    def __init__(self, core: Core, actor: str) -> None:
        self._core = core
        self._actor = actor
        self._version: str | None = None  # what the folder held when it was last looked at
        self._broken: set[str] = set()

    async def after_check(self) -> None:
        """Releases what the folder holds now, unless the process has just started on an earlier release."""
        core, catalog = self._core, self._core.catalog
        version = catalog.project.version if catalog.project and catalog.checked.partial else None
        broken = _broken(core)

        def record(tx: Tx) -> None:
            if version is not None and version != self._version and catalog.reads_folder:
                is_starting = self._version is None and bool(core.project)
                if not (is_starting and definitions.was_released(tx.db, core.project, version)):
                    _release(tx, self._actor, "serve")
            for name in incidents.conditions(tx.db, core.project, _BROKEN) - broken.keys():
                if name in self._broken or catalog.is_newest(tx.db):
                    conditions.clear(tx, name)
            runs.hasten_faulty(tx.db, core.project, tx.now)  # the change may be what they wait for

        core.left_to_peers.clear()
        await core.transact(record)
        await start_keys.announce_addresses(core, catalog.workflows.values())  # also for runs that 0.2.0 stored
        await renames.notice(core, again=True)
        await catalog.catch_up()
        self._version, self._broken = version or self._version, set(broken)
        core.dispatcher.hear(News(due=True))
        await self.review()

    async def review(self) -> None:
        """Opens and closes the incidents for broken files, workflows that are gone and schedules that nobody fires."""
        core = self._core

        def take_over(tx: Tx) -> None:
            if _is_rolled_back(core, tx.db):
                _release(tx, self._actor, "serve")

        if await core.store.read(lambda db: _is_rolled_back(core, db)):
            await core.transact(take_over)
        if await core.store.read(lambda db: _left_behind(core, db)):
            await core.transact(lambda tx: schedules.forget(tx, _left_behind(core, tx.db)))
        await report(core, serving=True)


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
            due |= _unfired(core, db) | _broken(core)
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


def _release(tx: Tx, actor: str, action: str) -> None:
    catalog = tx.core.catalog
    assert catalog.project is not None
    if tx.core.project and definitions.project_version(tx.db, tx.core.project) is None:
        renaming.report_predecessors(tx)
    catalog.save(tx.db, deployed=action == "deploy")
    catalog.follow_applications_in(tx.db)
    schedules.forget(tx, schedule_rows.every(tx.db, tx.core.project))
    absence.forget_others(tx)
    if tx.core.project:  # a project's own store has no deploys to audit: the folder is its only release
        tx.audit(actor, action, catalog.name, {"version": catalog.project.version})


def _broken(core: Core) -> dict[str, _Stuck]:
    """An incident for each broken workflow. An error that blocks the whole project is filed under the settings file."""
    catalog, checked, found = core.catalog, core.catalog.checked, {}
    for id, errors in (checked.broken if checked.partial else {SETTINGS_FILE: checked.errors}).items():
        what, has_good = (id, catalog.keeps(id)) if checked.partial else ("The project", catalog.project is not None)
        effect = "its last good version stays in use" if has_good else "it cannot start until that is mended"
        shown = "; ".join(map(str, errors[:_MOST_ERRORS_SHOWN]))
        found[_BROKEN + id] = _Stuck(id, "DefinitionError", f"{what} has errors, so {effect}: {shown}")
    return found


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


def _left_behind(core: Core, db: Db) -> list[str]:
    """The schedules of older releases that have stopped running."""
    if core.catalog.checked.partial is None or not core.catalog.is_newest(db):
        return []
    return schedules.others(core, schedules.late(core, db, _LEFT_BEHIND_AFTER))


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


def _is_rolled_back(core: Core, db: Db) -> bool:
    """Whether a person has said, by dismissing its incident, that the newer release is not coming back."""
    if core.catalog.checked.partial is None or core.catalog.is_newest(db):
        return False
    told = (incidents.of_condition(db, core.project, name) for name in _unfired(core, db))
    return any(incident is not None and incident.state == "dismissed" for incident in told)
