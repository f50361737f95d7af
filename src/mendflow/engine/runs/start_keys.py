"""The idempotency keys of starts. One that holds a secret, or that may be confidential, is stored as a hash."""

import hashlib

from mendflow.definition.tree import Workflow
from mendflow.engine import nexus
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.queries import flags, runs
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


def first_run(db: Db, row: RunRow, key: str | None) -> RunRow | None:
    """The run that an earlier start with this key made or joined, in whichever form that stored it."""
    forms = () if key is None else (key, _hashed(key))
    return next(filter(None, (runs.by_key(db, row.project, row.workflow, form) for form in forms)), None)


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
