"""Starts that commit with the application's own rows.

The application's transaction writes one row of `pending_starts`, and an engine makes a run of it after the commit.
Writing the run itself would need the store's write lock, and every run would wait for that transaction.
"""

import msgspec

from mendflow.base.errors import Refused
from mendflow.base.values import Json, decode, encode
from mendflow.definition.tree import Workflow
from mendflow.engine import labels
from mendflow.engine.core import Core
from mendflow.engine.definitions import renames
from mendflow.engine.limits import admission
from mendflow.engine.runs import start_keys, starting
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store import is_postgres
from mendflow.store.lent_connections import LentConnection
from mendflow.store.packing import is_confidential, seal, unseal
from mendflow.store.queries import pending_starts, runs
from mendflow.store.queries.runs import RunRow

_AT_ONCE = 100


async def write(
    core: Core,
    workflow: Workflow,
    input: Json,
    connection: LentConnection,
    key: str | None,
    dev: bool,
    request: Json,
    by: str | None,
) -> tuple[RunRow, Json]:
    """Gives the run to be and its input. If the key has a stored run, gives that, whose `input` is not empty."""
    if not is_postgres(core.store.database.name):
        raise Refused("A start with `connection` needs the store to be in the application's PostgreSQL database")
    if workflow.debounce is not None:
        raise Refused(f"{workflow.id} has `debounce`, so its run's id is not known yet; start it without `connection`")
    row, input = starting.prepare(core, workflow, input, key, dev)
    row.started_by = by
    labels.attach(core.vault, row, workflow, input, request)
    if (theirs := await connection.value(pending_starts.DATABASE)) != await core.store.read(
        lambda db: db.row(pending_starts.DATABASE)[0]
    ):
        name = theirs.rpartition(" of ")[0]
        raise Refused(f"The connection is to a database {name!r} that is not the store, {core.store.database.name}")
    if key is not None:
        await renames.notice(core)
    if first := await _with_key(core, row, key):
        return first, None
    if row.key != key:
        await start_keys.announce_hashing(core, workflow.id)
    if row.version not in core.catalog.stored:
        await core.transact(lambda tx: tx.store_version(row.version), sharing=())
    if not admission.is_free(core.catalog.settings, workflow) and (
        refusal := await core.transact(lambda tx: admission.admit(tx, workflow, detached=True), sharing=())
    ):
        raise starting.counted(core, refusal)
    start = seal(core.vault, encode([msgspec.to_builtins(row), input, request]), is_confidential(row.id)).hex()
    place = row.project, row.workflow, row.key
    stored = await connection.value(pending_starts.ADD, (row.id, *place, start))
    stored = stored or await connection.value(pending_starts.WITH_KEY, place)
    if first := await _with_key(core, row, key):  # an earlier start has become a run meanwhile
        return first, None
    return _read(core, stored)[:2]


async def _with_key(core: Core, row: RunRow, key: str | None) -> RunRow | None:
    return None if key is None else await core.store.read(lambda db: start_keys.first_run(core, db, row, key))


def _read(core: TxCore, start: str) -> tuple[RunRow, Json, Json]:
    row, input, request = decode(unseal(core.vault, bytes.fromhex(start)))
    return msgspec.convert(row, RunRow), input, request


async def accept_committed(core: Core) -> None:
    """Makes queued runs of all starts that have been committed."""
    if is_postgres(core.store.database.name):
        while await core.store.glance(lambda db: pending_starts.exist(db, core.project)):
            await core.transact(_accept, sharing=("pending starts",))


def _accept(tx: Tx) -> None:
    for start in pending_starts.take(tx.db, tx.core.project, _AT_ONCE):
        row, input, request = _read(tx.core, start)
        if row.key is None or runs.by_key(tx.db, row.project, row.workflow, row.key) is None:
            tx.core.catalog.version_in(tx.db, row.version)  # another process may have started it
            row.input = tx.pack(row.id, input)
            row.request = None if request is None else tx.pack(row.id, request)
            tx.insert(row)
