"""The idempotency keys of starts. One that holds a secret, or that may be confidential, is stored as a hash.

A key belongs to its workflow, and passes to one that takes that workflow's place: by a rename, or at its address.
"""

import hashlib
from collections.abc import Iterable

from mendflow.definition.tree import Workflow
from mendflow.engine import nexus
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.locking import gate, need
from mendflow.store.queries import flags, predecessors, runs
from mendflow.store.queries.runs import RunRow


def stored(core: TxCore, workflow: Workflow, key: str | None) -> str | None:
    """The key as a new run stores it. A confidential run's is hashed, because a key is often a part of the input."""
    if key is None:
        return None
    holds_secret = not key.startswith(nexus.KEY) and core.vault.for_showing().mask_text(key) != key
    return _hashed(key) if holds_secret or workflow.confidential else key


async def announce_hashing(core: TxCore, workflow: str) -> None:
    """Has the workflow's starts look for both forms of their keys, as a process may not know the secret in one."""
    if (flag := flags.joined(workflow)) not in core.flags[1]:
        await core.transact(lambda tx: flags.put(tx.db, core.project, flag))


async def announce_addresses(core: TxCore, workflows: Iterable[Workflow]) -> None:
    """Stores these workflows' addresses. Those that have had the same one look for each other's keys from now on."""

    def store(tx: Tx) -> None:
        for workflow in new:
            predecessors.add_addresses(tx.db, core.project, workflow.id, workflow.addresses)
            if others := predecessors.at_same_address(tx.db, core.project, workflow.id):
                for id in (workflow.id, *others):  # an older release may still be taking deliveries
                    flags.put(tx.db, core.project, flags.joined(id))

    if new := [each for each in workflows if each.version not in core.addressed and each.addresses]:
        await core.transact(store)
        core.addressed.update(each.version for each in new)


def pass_on(tx: Tx, old: str, version: str, new: str) -> None:
    """Gives the keys that a workflow has, also from its own earlier ids, to its new id."""
    db, project = tx.db, tx.core.project
    latest = predecessors.Rename(old, version, tx.now)
    for rename in (*predecessors.renames(db, project, old), latest):
        predecessors.add_rename(db, project, new, rename)
    flags.put(db, project, flags.joined(new))


def first_run(core: TxCore, db: Db, row: RunRow, key: str | None, *, may_inherit: bool = True) -> RunRow | None:
    """The run that an earlier start with this key made or joined, of this workflow or of one whose place it has."""
    if key is None:
        return None
    return _with_key(db, row.project, row.workflow, key) or (_inherited(core, db, row, key) if may_inherit else None)


def _inherited(core: TxCore, db: Db, row: RunRow, key: str) -> RunRow | None:
    """Only runs from when the other workflow held the place count, as its id may since be used for other work."""
    renames = predecessors.renames(db, row.project, row.workflow)
    others = {*predecessors.at_same_address(db, row.project, row.workflow), *(each.former for each in renames)}
    need(db, *map(gate, others))  # an older release may be storing a run with this key
    addresses = core.catalog.version_in(db, row.version).addresses
    for run in filter(None, (_with_key(db, row.project, other, key) for other in sorted(others))):
        own = (each for each in renames if each.former == run.workflow)
        if any(run.started_at <= each.at or run.version == each.version for each in own):
            return run
        if addresses & core.catalog.version_in(db, run.version).addresses:
            return run
    return None


def _with_key(db: Db, project: str, workflow: str, key: str) -> RunRow | None:
    return runs.by_key(db, project, workflow, key) or runs.by_key(db, project, workflow, _hashed(key))


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
