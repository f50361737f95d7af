"""Starting and stopping a stored bulk redrive."""

from typing import Unpack

from mendflow.api.requests import Redrive, RedriveOptions
from mendflow.base.errors import Refused
from mendflow.base.values import encode, new_id
from mendflow.definition.compile import fingerprint
from mendflow.engine.core import Core
from mendflow.engine.redrive import bulk, settling
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.redrive.stored import progress
from mendflow.engine.runs.rows import read_request, stored_form
from mendflow.engine.transaction import Tx
from mendflow.store.packing import seal
from mendflow.store.queries import bulk_redrives, incidents
from mendflow.store.queries.bulk_redrives import BulkRow


async def start(
    core: Core,
    actor: str,
    largest: int | None,
    key: str | None,
    *,
    group: str | None = None,
    workflow: str | None = None,
    since: float | None = None,
    rate: float | None = None,
    keep_going: bool = False,
    **keywords: Unpack[RedriveOptions],
) -> str:
    """Stores a bulk redrive of the open incidents that match now, and gives its id.

    A repeated `key` gives the first one's. The option `preview` is what `preview_id` gave for a dry run.
    """
    previewed, start_key = keywords.pop("preview", None), key and fingerprint(encode(key))
    written = stored_form(core, Redrive(**keywords), "redrive's options")
    options = read_request(written, Redrive)
    settling.refuse_unless_fitting(options.assume, options.output, options.step)
    if rate is not None and not rate > 0:
        raise Refused(f"The rate is the number of starts a second, so it must be over 0, and {rate} is not")
    await bulk.refresh(core, options.original)
    found = await core.store.read(
        lambda db: incidents.oldest(db, core.project, since=since, grp=group, workflow=workflow), heavy=True
    )
    is_confidential = bool(written) and any(core.is_confidential(each.run, each.workflow) for each in found)
    sealed = seal(core.vault, encode(written), is_confidential)
    row = BulkRow(new_id(), core.project, actor, sealed, rate, int(keep_going), largest, core.now(), group, start_key)

    def store(tx: Tx) -> str:
        if start_key and (earlier := bulk_redrives.with_key(tx.db, core.project, start_key)):
            return earlier
        if previewed not in (None, _version(core)):
            raise refusal("The project's workflows have changed since that preview; look at it again")
        bulk_redrives.add(tx.db, row, [(each.id, each.run) for each in found])
        tx.audit(actor, "bulk redrive", row.id, {"incidents": len(found), "group": group, "workflow": workflow})
        return row.id

    return await core.transact(store)


async def preview_id(core: Core, original: bool) -> str:
    """Names the definitions that a dry run is about to use."""
    await bulk.refresh(core, original)
    return _version(core)


def _version(core: Core) -> str:
    return fingerprint(encode(sorted(each.version for each in core.catalog.workflows.values())))


async def stop(core: Core, id: str, actor: str) -> None:
    """Once this returns, the bulk redrive starts no further run."""

    def store(tx: Tx) -> None:
        if bulk_redrives.stop(tx.db, progress.get(core, tx.db, id).id, tx.now, by=actor):
            tx.audit(actor, "stop bulk redrive", id)
            tx.changed.append(id)

    await core.transact(store)
