"""Keeps the lines in step with the definitions, also when no run comes or goes."""

from mendflow.engine.limits import lines
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.queries import turns


async def update(core: TxCore) -> None:
    """Forms anew the lines of each workflow whose key or limit has changed, and frees places that nobody uses.

    Such a place is left by a process that ended a run before it learnt that the workflow has a key.
    """

    def find(db: Db) -> tuple[list[str], list[str]]:
        stored = turns.rules(db, core.project)
        ids = {*stored, *(id for project in core.catalog.releases for id in project.workflows)}
        changed = [id for id in ids if lines.rule_of(lines.keyed(core.catalog, id)) != stored.get(id)]
        return changed, turns.outstayed(db, core.project) if stored else []

    def mend(tx: Tx) -> None:
        for id in changed:
            tx.lines.workflow(id)
        tx.left_lines.update(outstayed)
        tx.news.due = True

    if core.catalog.project is not None:
        changed, outstayed = await core.store.read(find)
        if changed or outstayed:
            await core.transact(mend)
