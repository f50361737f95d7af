"""Starting a redrive: planning it and storing its run, for a person or for a `redrive` step."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from mendflow.api import views
from mendflow.api.requests import Redrive
from mendflow.base import bulky
from mendflow.base.context import Context
from mendflow.base.errors import Refused
from mendflow.base.values import Json, merge_patch, new_id
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action, Workflow
from mendflow.engine import labels
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.limits import run_keys
from mendflow.engine.maintenance.restoring import refusals as restored
from mendflow.engine.redrive import (
    alike_items,
    drafts,
    history,
    left_children,
    previews,
    rehearsing,
    settling,
    stuck_runs,
    takeover,
    undone_steps,
    verifying,
)
from mendflow.engine.redrive.body_plan import plan
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.redrive.reach import moved_scope, reader_of_output
from mendflow.engine.redrive.refusals import needs_output, refusal, refuse_if_unsettled
from mendflow.engine.redrive.settling import Given
from mendflow.engine.runs import awaiting, inputs, journals, links, variables
from mendflow.engine.runs.rows import new_run, read_request, stored_form
from mendflow.engine.transaction import Tx
from mendflow.engine.views import viewer
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import EDITED, FOCUS, REDRIVEN, STARTED
from mendflow.journal.records import Doubt, Edited, Edits, Item
from mendflow.store.database import Db
from mendflow.store.queries import journal, messages, runs, timers
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.timers import Timer


@dataclass(slots=True)
class Ready:
    """A planned redrive, which `submit` stores."""

    incident: IncidentRow
    row: RunRow
    input: Json
    plan: Plan
    edits: Json
    preview: views.Preview
    doubts: list[Doubt]
    given: Given
    past: Past
    taken: list[takeover.TakenOver]


async def prepare(
    core: Core, id: str, options: Redrive, *, reload: bool = False, dry_run: bool = False, verify: bool = True
) -> Ready:
    """Plans a redrive, or raises `Refused`. It stores nothing but what any `verify` finds."""
    settling.refuse_unless_fitting(options.assume, options.output, options.step)
    written = stored_form(core, options, "redrive's options")
    options = read_request(written, Redrive)
    if reload and not options.original:
        await core.refresh()
    if (found := await stuck_runs.find(core, id)) is None:
        incident, run, park = await history.free_incident(core, id, "redrive")
        past = await (
            alike_items.recall(core, run, park, options.start_from) if dry_run else history.recall(core, run, park)
        )
    elif dry_run:
        incident, past = found[0], await stuck_runs.recall(core, found[1], original=options.original)
    else:
        seen = (await prepare(core, id, options, dry_run=True)).preview  # a refusal must leave the run as it is
        if seen.in_doubt:
            raise refusal(
                f"Nobody knows whether {', '.join(seen.in_doubt)} took effect. Look it up, then say so with"
                " --assume applied or --assume not-applied"
            )
        rehearsing.refuse_to_pass_over(seen, options)
        return await prepare(
            core, await stuck_runs.stop(core, id), msgspec.structs.replace(options, preview=None, revision=None)
        )
    lifecycle.refuse_if_changed(incident, options.revision)
    await core.store.read(lambda db: variables.refuse_if_lacking(core, db, past.row))
    await core.store.read(lambda db: undone_steps.refuse(core, db, past))
    workflow = await _definition(core, past, options.original)
    preview = previews.begin(core, incident, workflow, options.preview)
    input = past.input
    if options.input is not UNSET:
        input, mistakes = inputs.accepted(core, workflow, merge_patch(input, options.input))
        if mistakes:
            raise Refused(*mistakes, code="INVALID_INPUT")
    run_keys.refuse_if_missing(core.vault, workflow, input)

    if verify and not dry_run:
        incident, past = await verifying.verify_first(core, incident, past, options)
    doubts, given = past.doubts, await settling.from_request(core, past, options, options.step)
    risky = past.risky(core.now())
    if dry_run:
        await previews.add_doubts(core, preview, past, risky, original=options.original)
    else:
        refuse_if_unsettled(past, risky)

    if options.input is not UNSET:
        await history.add_finished_items(core, past)
    row = _new_run(core, past, workflow, id)
    labels.attach(core.vault, row, workflow, input, past.request, kept=past.row.labels)
    edits = await _edits(core, past, options, given)
    taken: list[takeover.TakenOver] = []
    made = await _plan(core, _Planning(past, workflow, row.id, edits, input), given, preview, taken)
    if not dry_run:
        rehearsing.refuse_to_pass_over(preview, options)
    written.pop("preview", None)
    written.pop("revision", None)
    made.entries[WORKFLOW.at(EDITED)] = Edited(seq=1, value=written)
    return Ready(incident, row, input, made, written, preview, doubts, given, past, taken)


def _new_run(core: Core, past: Past, workflow: Workflow, incident: str) -> RunRow:
    # A run that a remediation workflow once redrove is no handler itself, so its failures are reported again.
    handles = past.row.error_handler_for if workflow.error_trigger else None
    return new_run(
        core,
        workflow,
        is_dev=past.row.is_dev,
        error_handler_for=handles,
        redrive_of=past.row.id,
        incident=incident,
        fence=past.row.fence,
    )


async def _edits(core: Core, past: Past, options: Redrive, given: Given) -> Edits:
    """The edits that the options ask for. `--output` goes to the failed step, unless an action in doubt took it."""
    output = UNSET if any(not answer.blank for answer in given.values()) else options.output
    failed = failed_step(past)
    if output is not UNSET and options.step not in (None, failed and failed.path):
        raise settling.not_in_doubt(core, past, str(options.step))
    return Edits(
        patch=options.patch,
        patch_depth=0 if options.patch is UNSET else await _calls_down(core, past) or 0,
        output=output,
        start_from=options.start_from,
        original=options.original,
        pass_over=options.pass_over,
        edited_input=options.input is not UNSET,
    )


async def _definition(core: Core, past: Past, original: bool) -> Workflow:
    # A workflow in Python that this process lacks may be an application's own.
    is_elsewhere = past.workflow.body is not None and core.catalog.in_releases(past.row.workflow) is None
    if original or is_elsewhere or past.workflow.is_fileless:
        return past.workflow
    return await core.catalog.for_redrive(past.row.workflow, "Add --original to use the definition that the run had")


class _Planning(NamedTuple):
    """One run of those that a redrive goes on from: the incident's own, or a child."""

    past: Past
    workflow: Workflow
    run: str
    edits: Edits
    input: Json
    under: str = ""  # the paths of the calls that lead to it
    output_is_read: bool = False


async def _plan(
    core: Core, each: _Planning, given: Given, preview: views.Preview, taken: list[takeover.TakenOver]
) -> Plan:
    """Plans a run and the children that it continues, so that the preview and any refusal cover them too."""
    past, workflow = await takeover.put_back(core, each.past), each.workflow
    planning = partial(plan, past, workflow, each.run, each.edits, each.input)
    made = await asyncio.to_thread(planning) if len(past.entries) > journal.LONG else planning()  # so that runs go on
    if is_python := workflow.body is not None:
        rehearsing.try_plan(core, workflow, each.input, made)
    await left_children.refuse(core, made, workflow)
    taken += await takeover.find(core, past, made, given)
    scope = past.extent if is_python else moved_scope(past.workflow, workflow, past.extent)
    for id, address in {address.step: address for address in made.blank if not is_python}.items():
        if reader := reader_of_output(workflow, id, scope, each.output_is_read):
            raise needs_output(each.under + address.path, reader)
    for name in ("kept", "run", "repeated", "passed_over"):
        preview[name].extend(each.under + path for path in alike_items.listed(past, getattr(made, name)))
    preview.notes += [] if each.under else made.notes
    if steps := ", ".join(each.under + id for id in made.by_item):
        preview.notes.append(
            f"If an item is parked and rolled back, what {steps} did before is undone only for that very item. "
            "It stays in effect for an item that has changed or left its list, and for a round that began anew"
        )
    for call, child, edits in made.children:
        earlier = settling.give(await alike_items.recall(core, child, None, edits.start_from), given)
        current = await _definition(core, earlier, edits.original)
        is_read = bool(
            earlier.answers and (is_python or reader_of_output(workflow, call.step, scope, each.output_is_read))
        )
        below = _Planning(earlier, current, new_id(), edits, earlier.input, f"{each.under}{call.path}/", is_read)
        await _plan(core, below, given, preview, taken)
    return made


async def _calls_down(core: Core, past: Past) -> int | None:
    """How many calls lie between the run and the action that it failed in; None if it failed in none."""
    if (failed := failed_step(past)) is None:
        return None
    if isinstance(ways(past.workflow).step(failed.step), Action):
        return 0
    started = past.at(failed, STARTED)
    below = await _calls_down(core, await history.recall(core, started.child)) if started and started.child else None
    return None if below is None else below + 1


async def submit(
    core: Core, ready: Ready, actor: str | None, timer: Timer | None = None, also: Callable[[Tx], None] | None = None
) -> None:
    """Stores the new run and marks the incident as busy. Refuses if the incident has changed since the planning.

    An automatic redrive passes its `timer`, and does nothing if another process has taken that. `also` joins the
    transaction, and may refuse it.
    """
    row, entries = ready.row, ready.plan.entries
    known, is_long = ready.past.known.copy(), len(entries) > journal.LONG
    for value in [ready.input, *(() if is_long else (each.value for each in entries.values()))] if bulky.held else ():
        known |= await core.packed_ahead(row.id, value, known)
    draft = await drafts.write(core, row.id, entries, known) if is_long else None

    def start(tx: Tx) -> None:
        if timer is not None and not timers.take(tx.db, timer):
            return
        incident = lifecycle.free(core, tx.db, ready.incident.id)
        if incident != ready.incident:
            raise lifecycle.changed(incident.id)
        undone_steps.refuse(core, tx.db, ready.past)  # a rollback may have begun since the planning
        if also is not None:
            also(tx)
        settling.write(tx, incident, ready.doubts, ready.given)
        incident.busy = row.id
        incident.redrives += timer is not None
        lifecycle.stop_retrying(tx, incident)
        lifecycle.save(tx, incident)
        tx.known.update(known)
        row.input = tx.pack(row.id, ready.input)
        row.request = None if ready.past.request is None else tx.pack(row.id, ready.past.request)
        tx.insert(row)
        if draft is None:
            journals.write(tx, row.id, entries)
        else:
            drafts.adopt(tx, draft)
        if (park := ready.past.park) is not None:
            journals.write(tx, park.run, {park.sequel.at(REDRIVEN): Item(value=row.id)})
        takeover.write(tx, ready.taken, row)
        links.retire(tx, row, ready.plan.old_links, ready.plan.old_waits)
        if WORKFLOW.at(FOCUS) not in entries:  # parked work takes only those that it waits for
            messages.hand_on(tx.db, str(row.redrive_of), row.id)
        if actor is not None:
            tx.audit(actor, "redrive", incident.id, {"run": row.id, "options": ready.edits})

    try:
        await core.transact(
            start, sharing=None if ready.taken else (f"incident {ready.incident.id}",), patient=timer is None
        )
    except Refused:
        if draft is not None:
            await drafts.remove(core, draft)
        raise
    core.dispatcher.follow(row.root_run)


async def preview(core: Core, id: str, options: Redrive) -> views.Preview:
    """Lists what a redrive would keep, run and repeat."""
    return (await prepare(core, id, options, reload=True, dry_run=True)).preview


async def redrive(core: Core, id: str, options: Redrive, actor: str, *, wait: bool) -> str:
    """Starts the new run, and gives its id."""
    ready = await prepare(core, id, options, reload=True)
    await submit(core, ready, actor)
    return ready.row.id


async def from_action(core: Core, context: Context, id: str, options: Redrive, *, dry_run: bool) -> Json:
    """Redrives for a `redrive` step, and waits for the new run.

    The step's idempotency key becomes the run's key, so an attempt after a crash finds the run that it started.
    """
    key = context.idempotency_key

    def read(db: Db) -> tuple[RunRow, RunRow | None]:
        return core.run(db, context.run_id), runs.by_key(db, core.project, lifecycle.get(core, db, id).workflow, key)

    caller, row = await core.store.read(read)
    if row is None:
        await core.store.read(lambda db: restored.unless_free(db, core.project, id))
        ready = await prepare(core, id, options, reload=True, dry_run=dry_run)
        if dry_run:
            return ready.preview
        row = ready.row
        row.key, row.root_run, row.permit = key, caller.root_run, caller.permit
        row.error_handler_for = caller.error_handler_for or row.error_handler_for
        await submit(core, ready, f"run {caller.id}")
    ended = await awaiting.ending_of(core, row.id)
    return await core.store.read(lambda db: viewer.Viewer(core, db).listed(ended))
