"""Accepting new runs."""

import asyncio
import logging
from functools import partial

from msgspec import Raw

from mendflow.base import bulky
from mendflow.base.errors import Exhausted, Refused
from mendflow.base.values import Json, decode
from mendflow.definition.tree import Workflow
from mendflow.engine import labels, nexus
from mendflow.engine.core import Core
from mendflow.engine.definitions import renames
from mendflow.engine.limits import admission, pausing, run_keys
from mendflow.engine.limits.claims import Claims
from mendflow.engine.runs import debouncing, inputs, start_keys, trace_context
from mendflow.engine.runs.live import LiveRun
from mendflow.engine.runs.rows import new_run, stored_form
from mendflow.engine.runs.unread_input import reads_input
from mendflow.engine.transaction import Tx
from mendflow.engine.views import queueing
from mendflow.store.packing import Known
from mendflow.store.queries import flags, queues, turns
from mendflow.store.queries.runs import KeyTaken, RunRow

log = logging.getLogger("mendflow.engine")

_LONGEST_KEY = 500


async def start(
    core: Core,
    workflow: Workflow,
    input: Json,
    *,
    key: str | None = None,
    dev: bool = False,
    detach: bool = False,
    request: Json = None,
    linger: bool = False,
    by: str | None = None,
) -> tuple[RunRow, LiveRun | None]:
    """Validates and stores a new run. Returns its row, and its `LiveRun` if it began at once in this process.

    It returns once the run is on disk, or with `linger` once this process has ended or released it. A repeated `key`
    returns the first run.
    """
    known: Known = {}
    if bulky.is_bulky(input):
        input = await bulky.aside(lambda each: _checked(core, workflow, each), input)
        known = await core.packed_ahead((row := _row(core, workflow, key, dev)).id, input)
        row.started_at = row.wake_at = core.now()
    else:
        row, input = prepare(core, workflow, input, key, dev)
    row.started_by, given = by, {"input": input, "request": request}
    labels.attach(core.vault, row, workflow, input, request)
    if workflow.debounce is not None and not (key or "").startswith(nexus.KEY):  # an operation is an awaited call
        debouncing.mark(core, workflow, row, input)
    if key is not None and (workflow.webhooks or workflow.nexus_triggers) and workflow.version not in core.addressed:
        await start_keys.announce_addresses(core, [workflow])
    if key is not None and core.compared is not core.catalog.project:
        await renames.notice(core)
    if is_hashed := row.key != key:
        await start_keys.announce_hashing(core, workflow.id)
    # Only `_queue` knows the keys that are stored apart from their run, in another form, or under another id.
    may_repeat = is_hashed or (key is not None and flags.joined(workflow.id) in core.flags[1])
    if not (detach or may_repeat) and await _may_begin_at_once(core, workflow) and core.dispatcher.reserve(row):
        try:
            return row, await _begin(core, workflow, row, given, known, linger)
        except (KeyTaken, pausing.Paused):
            row = new_run(
                core, workflow, key=row.key, is_dev=row.is_dev, trace=row.trace, labels=row.labels, started_by=by
            )
    entry = admission.note_waiting(core, row)
    try:
        shared = admission.locks(core.catalog.settings, workflow, may_repeat=may_repeat)
        stored = await core.transact(lambda tx: _queue(tx, workflow, row, given, known, key, detach), sharing=shared)
    finally:
        del core.accepting[entry]
    if isinstance(stored, Exhausted):
        raise counted(core, stored)
    if not detach:
        core.dispatcher.follow(stored.root_run)
    return stored, None


def prepare(core: Core, workflow: Workflow, input: Json, key: str | None, dev: bool) -> tuple[RunRow, Json]:
    """Checks a start. Gives the row of its run, which is not stored yet, and a private copy of the input."""
    input = _checked(core, workflow, input)
    return _row(core, workflow, key, dev), input


def _checked(core: Core, workflow: Workflow, input: Json) -> Json:
    inputs.refuse_if_it_would_change(workflow, input)
    input = stored_form(core, input, "input")
    if type(input) is Raw and reads_input(workflow):
        input = decode(bytes(input))
    input, mistakes = inputs.accepted(core, workflow, input)
    if mistakes:
        raise Refused(*mistakes, code="INVALID_INPUT")
    run_keys.refuse_if_missing(core.vault, workflow, input)
    return input


def _row(core: Core, workflow: Workflow, key: str | None, dev: bool) -> RunRow:
    if key is not None and not (0 < len(key) <= _LONGEST_KEY and key.isprintable()):
        raise Refused(f"A key must be printable text of 1 to {_LONGEST_KEY} characters")
    if refusal := admission.overload(core, workflow):
        raise counted(core, refusal)
    stored_key = start_keys.stored(core, workflow, key)
    return new_run(core, workflow, key=stored_key, is_dev=int(dev), trace=trace_context.of_caller())


def counted(core: Core, refusal: Exhausted) -> Exhausted:
    """Adds the refusal to the metrics."""
    core.meter.counts["resource_exhausted", refusal.cause] += 1
    return refusal


async def _may_begin_at_once(core: Core, workflow: Workflow) -> bool:
    if not core.intake.takes_at_once(workflow):
        return False
    if admission.is_free(core.catalog.settings, workflow):
        return not workflow.confidential and flags.paused(workflow.id) not in core.flags[1]
    if not workflow.source.get("fileless"):
        return False
    # A command has its caller's streams, so it runs here and now, or not at all.
    if refusal := await core.transact(lambda tx: admission.admit(tx, workflow, detached=False), sharing=()):
        raise counted(core, refusal)
    return True


async def _begin(
    core: Core, workflow: Workflow, row: RunRow, given: dict[str, Json], known: Known, linger: bool
) -> LiveRun:
    live = LiveRun(core, row)
    live.workflow, live.given = workflow, given
    if known:
        live.recorder.packer.learn(known)
    row.input = live.recorder.packer.pack(given["input"])
    row.request = None if given["request"] is None else live.recorder.packer.pack(given["request"])
    live.stage(lambda tx: _refuse_if_flagged(tx, row))
    core.dispatcher.hold(live)  # first, so that its first step is marked in the commit that stores it
    stop_waiting = partial(core.accepting.pop, admission.note_waiting(core, row))
    accepted = live.recorder.accept(stop_waiting)
    live.left = asyncio.Future(loop=accepted.get_loop()) if linger else None
    try:
        await (live.left or asyncio.shield(accepted))
    finally:
        stop_waiting(None)  # if the store has refused it
    await accepted
    core.meter.queue_wait.counts[0] += 1
    return live


def _refuse_if_flagged(tx: Tx, row: RunRow) -> None:
    pausing.refuse_if_paused(tx, row.workflow)
    if row.key is not None and flags.joined(row.workflow) in tx.flags:
        raise KeyTaken


def _queue(
    tx: Tx, workflow: Workflow, row: RunRow, given: dict[str, Json], known: Known, key: str | None, detached: bool
) -> RunRow | Exhausted:
    """Stores a queued run, or returns the refusal. A repeated key returns the first run, whatever the limits say."""
    may_inherit = key is not None and flags.joined(workflow.id) in tx.flags
    if first := start_keys.first_run(tx.core, tx.db, row, key, may_inherit=may_inherit):
        return first
    tx.known.update(known)
    if row.burst is not None and (joined := debouncing.join(tx, workflow, row, given)):
        return joined
    if refusal := admission.admit(tx, workflow, detached=detached):
        return refusal
    row.input = tx.pack(row.id, given["input"])
    row.request = None if given["request"] is None else tx.pack(row.id, given["request"])
    tx.insert(row)
    return row


async def warn_if_held(core: Core, id: str) -> None:
    """Logs a warning if the run cannot start until a person acts, for a caller who is about to wait for it."""
    row = await core.store.read(lambda db: core.run(db, id))
    if row.turn == turns.WAITING and await core.store.read(lambda db: queueing.is_behind_parked_work(db, row)):
        log.warning("Run %s is queued, as its key has parked work; `mendflow incidents` lists it", row.id)
    elif row.stage >= queues.NEW:
        why = await core.store.read(lambda db: Claims(core, db, core.now()).closed_because(row.workflow, row.stage))
        if why is not None:
            log.warning("Run %s is queued, as %s", row.id, why)
