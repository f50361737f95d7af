"""Workflows that only an application's `Engine(workflows=...)` has. Any process may queue runs for it."""

from mendflow.base.errors import Refused
from mendflow.definition.tree import Workflow
from mendflow.dispatch.contract import News
from mendflow.engine.core import Core
from mendflow.engine.definitions import renames
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.queries import given_workflows, runs


async def announce(core: Core) -> None:
    """Stores the definitions of the workflows that this engine was given, and drops those that it has no more."""
    catalog = core.catalog
    if not (catalog.finder.given and catalog.project and core.store.database.shared):
        return
    ids = {getattr(each, "id", None) for each in catalog.finder.given}
    own = [each for id, each in catalog.project.workflows.items() if id in ids and id not in catalog.checked.blocked]
    known = await core.store.read(lambda db: given_workflows.every(db, core.project))
    earlier = [await catalog.version(version) for each in own for version in known.get(each.id, [])[1:]]
    left_out = {each.id: each for each in earlier if each.id in catalog.foreign() and each.id not in ids}
    kept = await _run_elsewhere(core, list(left_out.values()))  # one kind of process may have an error workflow alone
    handlers = [each.version for each in (*own, *kept) if each.error_trigger]
    versions = {each.id: [each.version, *(() if each.error_trigger else handlers)] for each in own}
    new = [each for each in own if known.get(each.id) != versions[each.id]]
    gone = _taken_out(core, own) | (left_out.keys() - {each.id for each in kept})

    def store(tx: Tx) -> None:
        for id in gone:
            given_workflows.remove(tx.db, core.project, id)
        for workflow in new:
            tx.store_version(workflow.version)
            given_workflows.put(tx.db, core.project, workflow.id, versions[workflow.id])

    await renames.notice(core)  # a command that starts one of them cannot see its code
    if new or gone:
        await core.transact(store)
        await catalog.follow_applications()
    if await core.store.read(lambda db: runs.faulty(db, core.project)):  # they may have waited for this code
        await core.transact(lambda tx: runs.hasten_faulty(tx.db, core.project, tx.now))
        core.dispatcher.hear(News(due=True))


async def _run_elsewhere(core: Core, workflows: list[Workflow]) -> list[Workflow]:
    """Those that another live process has."""
    if workflows:
        await core.exchange_functions(offer=False)
    return [each for each in workflows if each.body in core.intake.offered]


def _taken_out(core: Core, own: list[Workflow]) -> set[str]:
    """Those that one of this application's modules had, and has no more. Any other may be another application's."""
    modules = set(map(_module_of, own)) - {"__main__"}
    left = {id for id, each in core.catalog.foreign().items() if _module_of(each) in modules}
    return left and left - renames.defined_beside(core, own)


def _module_of(workflow: Workflow) -> str:
    return str(workflow.body).partition(":")[0]


async def find(core: TxCore, id: str, refusal: Refused) -> Workflow:
    """An application's workflow, in place of one that this process has refused as unknown."""
    if refusal.code != "NOT_FOUND":
        raise refusal
    await core.catalog.follow_applications()
    if (workflow := core.catalog.given(id)) is None:
        raise refusal
    # This process may be able to import its function, but lacks what the application has set up for it.
    core.intake.leave_to_others(workflow)
    return workflow
