"""Which version of a project is the store's newest release.

Only a deploy, or a process that serves a folder, makes a release. Only making one removes what other releases have
stored, so an older server can run beside a newer one.
"""

from mendflow.definition.project import Project
from mendflow.dispatch.contract import News
from mendflow.engine import renaming
from mendflow.engine.core import Core
from mendflow.engine.definitions import blocked_work, renames
from mendflow.engine.runs import start_keys
from mendflow.engine.scheduling import absence, schedules
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import definitions, given_workflows, runs
from mendflow.store.queries import schedules as schedule_rows

_LEFT_BEHIND_AFTER = 30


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
        broken = blocked_work.broken_files(core)

        def record(tx: Tx) -> None:
            if version is not None and version != self._version and catalog.reads_folder:
                is_starting = self._version is None and bool(core.project)
                if not (is_starting and definitions.was_released(tx.db, core.project, version)):
                    _release(tx, self._actor, "serve")
            blocked_work.clear_mended(tx, broken, self._broken)
            runs.hasten_faulty(tx.db, core.project, tx.now)  # the change may be what they wait for

        core.left_to_peers.clear()
        await core.transact(record)
        await start_keys.announce_addresses(core, catalog.workflows.values())  # also for runs that 0.2.0 stored
        await renames.notice(core, again=True)
        await catalog.catch_up()
        self._version, self._broken = version or self._version, broken
        core.dispatcher.hear(News(due=True))
        await self.review()

    async def review(self) -> None:
        """Opens and closes the incidents for broken files, workflows that are gone and schedules that nobody fires."""
        core = self._core

        def take_over(tx: Tx) -> None:
            if blocked_work.is_rolled_back(core, tx.db):
                _release(tx, self._actor, "serve")

        if await core.store.read(lambda db: blocked_work.is_rolled_back(core, db)):
            await core.transact(take_over)
        if await core.store.read(lambda db: blocked_work.given_up(core, db)):
            await core.transact(_forget_given_up)
            await core.catalog.follow_applications()
        if await core.store.read(lambda db: _left_behind(core, db)):
            await core.transact(lambda tx: schedules.forget(tx, _left_behind(core, tx.db)))
        await blocked_work.report(core, serving=True)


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


def _left_behind(core: Core, db: Db) -> list[str]:
    """The schedules of older releases that have stopped running."""
    if core.catalog.checked.partial is None or not core.catalog.is_newest(db):
        return []
    return schedules.others(core, schedules.late(core, db, _LEFT_BEHIND_AFTER))


def _forget_given_up(tx: Tx) -> None:
    """Their schedules are then left behind, like those of an older release."""
    for id in blocked_work.given_up(tx.core, tx.db):
        given_workflows.remove(tx.db, tx.core.project, id)
