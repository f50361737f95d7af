"""`rollback`: opening a run that has ended again, to undo what it still owes."""

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.engine import incidents, ledger
from mendflow.engine.core import Core, Tx
from mendflow.engine.redrive import history
from mendflow.engine.redrive.history import Past
from mendflow.engine.rows import stored_form
from mendflow.errors import Refused
from mendflow.interpreter.records import Doubted, Ended, Item, Outcome, Owed, Record, Spot, Started, Tally
from mendflow.store import incidents as incident_rows
from mendflow.store import journal, runs
from mendflow.values import Json, new_id

Changes = dict[Spot, Record | None]


def make_due(past: Past) -> Changes:
    """Marks each undo that is owed. One that failed goes on from the step that it failed at.

    One that is itself in doubt stays failed until a person has settled that.
    """
    request = new_id()
    changes: Changes = {Spot("", ":rollback"): Item(value=request)}
    unsure = [spot for spot, record in past.entries.items() if isinstance(record, Doubted) and "!undo" in spot.key]
    failed = set()
    for spot, record in past.entries.items():
        if isinstance(record, Owed) and record.state in ("owed", "failed") and past.answers_for(spot):
            aside = spot.key.removesuffix(":owed") + "!undo"
            if any(doubt.key.startswith(aside) and doubt.scope.startswith(spot.scope) for doubt in unsure):
                changes[spot] = replace(record, request=request)
                continue
            changes[spot] = replace(record, state="due", error=None, request=request)
            if record.state == "failed":
                failed.add(Spot(spot.scope, aside))
    for undo in failed:
        changes |= _reopened(past, undo)
    return changes


def _reopened(past: Past, aside: Spot) -> Changes:
    changes: Changes = {Spot(aside.scope, f"{aside.key}:halt"): None}
    for spot, ended in past.entries.items():
        if not isinstance(ended, Ended) or not spot.scope.startswith(aside.scope) or not spot.key.startswith(aside.key):
            continue
        step = Spot(spot.scope, spot.key.removesuffix(":end"))
        decision = past.at(step, "decision")
        escaped = decision is not None and (decision.directive == "escape" or decision.by == aside)
        if escaped or ended.by == aside:
            changes[Spot(step.scope, f"{step.key}:decision")] = None
            if ended.status != "completed" or ended.by is not None:
                changes[spot] = None
            if isinstance(started := past.at(step), Started) and ended.error is not None:
                changes[step] = replace(started, used=0, crashes=0, until=None, since=None)
    return changes


def reopen(tx: Tx, run: str, incident: str | None, changes: Changes) -> None:
    if not runs.reopen(tx.db, run, incident, tx.now):
        if incident is None:
            return  # its parent waits for the rollback that is under way
        raise Refused(f"Run {run} is being rolled back; try again when that is done", code="FAILED_PRECONDITION")
    if incident is None:
        _adopt(tx, run)
    for spot, record in changes.items():
        if isinstance(record, Started):
            changes[spot] = replace(record, at=tx.now)  # its total timeout starts again
    ledger.write(tx, run, changes)
    tx.news.due = True


def _adopt(tx: Tx, child: str) -> None:
    """The run that waits for a child's rollback may be a redrive of its parent, which must then hear of its end."""
    lineage = [str(tx.core.run(tx.db, child).parent)]
    for id in lineage:
        lineage += runs.redrives_of(tx.db, id)
    asking = [row for id in lineage if (row := tx.core.run(tx.db, id)).is_open]
    if len(asking) > 1:  # redrives of different parked work
        asking = [row for row in asking if _waits_for_undo(tx, row.id, child)]
    for row in asking:
        runs.hand_over(tx.db, child, row)


def _waits_for_undo(tx: Tx, run: str, child: str) -> bool:
    records = ledger.entries(tx.core.unpacker(tx.db), journal.of_kinds(tx.db, run, ["owed"])).values()
    return any(isinstance(owed, Owed) and (owed.child, owed.state) == (child, "asked") for owed in records)


async def _settle(core: Core, past: Past, assume: str, output: Json, changes: dict[str, Changes]) -> None:
    """Ends each doubt as a person says, also in children. An action that happened is finished, and owes its undo."""
    own = changes.setdefault(past.row.id, {})
    for spot, record in past.entries.items():
        if not isinstance(record, Doubted) or not past.answers_for(spot):
            continue
        own[spot] = None
        step = Spot(spot.scope, spot.key.removesuffix(":doubt"))
        started: Started = past.at(step) or Started(at=core.now())
        if started.child is not None:
            await _settle(core, await history.recall(core, started.child), assume, output, changes)
        elif assume == "applied":
            own[Spot(step.scope, f"{step.key}:end")] = Ended(seq=record.seq, at=core.now(), value=output)
            if history.has_undo(past, step):
                own[Spot(step.scope, f"{step.key}:owed")] = Owed(
                    seq=record.seq, value=record.value | {step.step: output}
                )
    tally = past.entries.get(Spot("", ":tally"))
    own[Spot("", ":tally")] = replace(tally if isinstance(tally, Tally) else Tally(), owes=True)
    if isinstance(outcome := past.entries.get(Spot("", ":outcome")), Outcome):
        own[Spot("", ":outcome")] = replace(outcome, doubts=[], owes=True)
    past.entries = {spot: record for spot, record in (past.entries | own).items() if record is not None}


async def request(core: Core, id: str, assume: str | None, output: Json, actor: str) -> None:
    row, park = await core.store.read(
        lambda db: (row := incidents.free(core, db, id), incidents.park_of(core, db, row))
    )
    if row.kind not in ("failed", "incomplete") or row.run is None:
        raise Refused(f"A {row.kind} incident has nothing to roll back", code="FAILED_PRECONDITION")
    if assume not in (None, "applied", "not-applied") or (output is not UNSET and assume != "applied"):
        raise Refused("--assume is `applied` or `not-applied`, and --output goes with `applied`")
    past = await history.recall(core, row.run, park)
    standing = [(spot, record) for spot, record in past.entries.items() if isinstance(record, Doubted)]
    doubts = [doubt.spot.path for spot, record in standing if past.answers_for(spot) for doubt in record.doubts]
    changes: dict[str, Changes] = {}
    if doubts and assume is None:
        raise Refused(
            f"Nobody knows whether {', '.join(doubts)} took effect. "
            "Find out, then give --assume applied or --assume not-applied",
            code="FAILED_PRECONDITION",
        )
    if doubts and assume is not None:
        await _settle(core, past, assume, None if output is UNSET else stored_form(core, output, "output"), changes)
    own = changes.pop(row.run, {}) | make_due(past)

    def begin(tx: Tx) -> None:
        current = incidents.free(core, tx.db, id)
        if current != row:
            raise Refused(f"Incident {id} has just changed; look at it again", code="FAILED_PRECONDITION")
        current.busy, current.in_doubt = past.row.id, "[]"
        incidents.stop_retrying(tx, current)
        incident_rows.save(tx.db, current)
        for child, edits in changes.items():
            ledger.write(tx, child, edits)
        reopen(tx, past.row.id, id, own)
        tx.audit(actor, "rollback", id, {"assume": assume, "output": None if output is UNSET else output})

    await core.transact(begin)
    core.dispatcher.follow(past.row.family)
    await core.watchers.until((id,), lambda db: incidents.get(core, db, id).busy is None or None)
