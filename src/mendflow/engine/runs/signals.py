"""Messages to all open runs that have some labels, and the `signal` action."""

from collections.abc import Mapping

from mendflow.api.requests import read_labels
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Refused
from mendflow.base.values import Json, decode, encode, encode_sorted, new_id
from mendflow.definition.compile import fingerprint
from mendflow.engine import labels
from mendflow.engine.runs import control
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.locking import need
from mendflow.store.queries import labels as index
from mendflow.store.queries import receipts, runs

MOST_RUNS = 1000  # all get the message in one transaction, for which other work waits


async def send(
    core: TxCore, given: Mapping[str, object], name: str, body: Json, actor: str, key: str | None
) -> list[str]:
    """Stores a message for each open run that has the labels, or for none of them. Returns their ids, oldest first.

    A `key` is kept for as long as the newest of those runs is.
    """
    body = await control.checked(core, name, body)
    receipt = key and f"message {fingerprint(encode_sorted([core.project, labels.wanted(given), key]))}"

    def once(tx: Tx) -> list[str]:
        if receipt and (done := receipts.get(tx.db, receipt)):
            return [id for id in decode(done) if runs.get(tx.db, id)]
        ids = _to_each(tx, _open_runs(tx, given), name, body, actor)
        if receipt:
            receipts.add(tx.db, receipt, ids[-1], encode(ids))
        return ids

    return await core.transact(once, sharing=(f"receipt {receipt}",) if receipt else ())


async def from_action(core: TxCore, context: Context, to: str | Mapping[str, object], name: str, body: Json) -> Json:
    """Carries out a `signal` step. Its messages and its receipt are one transaction, so a repeat sends nothing."""
    sender, receipt = context.run_id, context.idempotency_key

    def once(tx: Tx) -> Json:
        if done := receipts.get(tx.db, receipt):
            return decode(done)
        if isinstance(to, str) and "=" not in to:
            ids = [control.newest(core, tx.db, to, name).id]
        else:  # the sender often has the label too, and would hide that nobody else has
            ids = _open_runs(tx, read_labels([to]) if isinstance(to, str) else to, but=sender)
        output = {"runs": _to_each(tx, ids, name, body, f"run {sender}")}
        receipts.add(tx.db, receipt, sender, encode(output))
        return output

    try:
        body = await control.checked(core, name, body)
        return await core.transact(once, sharing=(f"receipt {receipt}",))
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal), details={"code": refusal.code})) from None


def _to_each(tx: Tx, ids: list[str], name: str, body: Json, actor: str) -> list[str]:
    need(tx.db, *(f"run {id}" for id in ids))
    for id in ids:
        control.deliver(tx, tx.core.run(tx.db, id), new_id(), name, body, actor)
    return ids


def _open_runs(tx: Tx, given: Mapping[str, object], but: str | None = None) -> list[str]:
    core = tx.core
    if not (wanted := labels.wanted(given)):
        raise Refused("Say which runs get the message: give at least one label")
    forms = [labels.digests(wanted)]
    if index.has_open_keyed(tx.db, core.project):  # otherwise the store's key is not needed, and may not exist
        forms.append(labels.keyed_digests(core.vault, wanted))
    found = index.open_runs(tx.db, core.project, list(zip(*forms, strict=True)), MOST_RUNS + 2)
    ids = [id for id in found if id != but]
    spelt = core.vault.mask_text(" and ".join(f"{name}={value}" for name, value in wanted.items()))
    if not ids:
        raise Refused(f"No {'other ' * bool(found)}open run has the label {spelt}", code="NOT_FOUND")
    if len(ids) > MOST_RUNS:
        raise Refused(f"More than {MOST_RUNS:,} open runs have the label {spelt}; add a label that narrows them")
    return ids
