"""What a redrive does with an action or a call: keeps it, runs it again, or continues its child."""

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.definition.tree import Call, Effect
from mendflow.engine.redrive.occurrences import is_finished, was_undone
from mendflow.engine.redrive.planning import Planning
from mendflow.engine.redrive.refusals import refusal
from mendflow.interpreter.keys import item_digest, with_run_id
from mendflow.journal.address import Address
from mendflow.journal.entries import Fields
from mendflow.journal.fields import ANSWER, CARRY, CHILD_PARKS, DECISION, DOUBTED, ENDED, PARKED, STARTED, UNDO
from mendflow.journal.records import Carry, Edits, PendingUndo


def carry_over(planning: Planning, address: Address, fields: Fields, step: Effect) -> None:
    """Keeps an action or a call whose outcome stands. Any other gets a `Carry` for its next attempt."""
    past, journal, edits = planning.past, planning.journal, planning.edits
    started, earlier, finished = fields.at(STARTED), fields.at(CARRY) or Carry(), is_finished(fields)
    # `run.id` differs in a redrive, and that is no change of parameters.
    runs = [*earlier.runs, past.row.id]
    params = earlier.value if started is None or earlier.recheck else started.value
    undone = was_undone(fields) and past.answers_for(address)
    has_parked_work = finished and CHILD_PARKS in fields and past.park is None
    if planning.stands(address) and not undone and not has_parked_work:
        _keep_effect(planning, address, fields)
        may_differ = earlier.recheck or not planning.changing.isdisjoint(step.params.names)
        if finished and started is not None and may_differ:
            params = with_run_id(params, runs, planning.run_id)
            journal.keep(address, {CARRY: replace(earlier, seq=started.seq, value=params, runs=runs, recheck=True)})
        return

    planning.redo(address)
    carry = Carry(seq=min(record.seq for record in fields.values()), patches=[*earlier.patches], runs=runs)
    carry.value = with_run_id(params, runs, planning.run_id)
    carry.items = {scope: item_digest(item) for scope, item in planning.items_read_anew(address).items()}
    carry.items |= earlier.items if started is None else {}
    if not finished and not past.was_refused(address):
        _keep_key(planning, address, fields, step, carry)
    if doubted := fields.at(DOUBTED):
        # Another item's attempt would end the doubt. One that is not idempotent needs an answer in any case.
        if carry.items and any(doubt.undoable and doubt.idempotent for doubt in doubted.doubts):
            raise refusal(
                f"Nobody knows whether {address.path} took effect, and the new list may have another item in its "
                "place. Look it up, then say so with --assume applied or --assume not-applied"
            )
        journal.keep(address, fields.only(DOUBTED))
    if isinstance(step, Call):
        _continue_child(planning, address, fields, step, carry)
    if address == planning.failed and edits.patch is not UNSET:
        if carry.edits is not None and edits.patch_depth:
            carry.edits.patch, carry.edits.patch_depth = edits.patch, edits.patch_depth - 1
        else:
            carry.patches.append(edits.patch)
            carry.edited = True
            if carry.edits is not None:
                carry.edits.edited_input = True
    if carry.edited and carry.unknown_since is not None:
        planning.result.notes.append(
            f"{address.path} may have taken effect. With other parameters it gets a new idempotency key, "
            "so the service cannot tell that it is a repeat"
        )
    carry.has_happened = (finished and not undone and carry.child is None) or earlier.has_happened
    if carry.child is None and (started or not planning.has_left_its_list(address)):
        may_have = DOUBTED in fields or carry.unknown_since or (started and started.child is not None)
        ran = finished or carry.has_happened or may_have
        (planning.result.repeated if ran else planning.result.run).append(address.path)
    elif carry.child is not None and earlier.has_happened:
        planning.result.notes.append(f"An earlier --from called {address.path} anew, so what is left of it is a repeat")
    journal.keep(address, {CARRY: carry})


def carry_undos(planning: Planning) -> None:
    """No pending undo is dropped: neither with its step's records, nor because the definition has lost it."""
    past, entries = planning.past, planning.journal.entries
    for address, owed in past.entries.each(UNDO):
        is_owed = owed.state == "owed" and past.answers_for(address)
        if kept := entries.at(planning.journal.renamed(address), UNDO):
            was, now = planning.old.find(address.step), planning.new.get(address.step)
            may_be_lost = planning.workflow.body is not None or (isinstance(now, Effect) and not now.undo)
            if is_owed and may_be_lost and owed.child is None and isinstance(was, Effect) and was.undo:
                kept.source = past.row.id
        elif is_owed or (owed.state == "undone" and owed.at is not None):  # or a rollback would take that over again
            entries.update([past.owed_earlier(address, owed)])
            if is_owed and owed.at is None:
                note = f"{address.step} runs again and has not been undone; a later rollback undoes both effects"
                planning.result.notes += [note] * (address.step in planning.new and note not in planning.result.notes)


def _keep_key(planning: Planning, address: Address, fields: Fields, step: Effect, carry: Carry) -> None:
    """The step goes on under the idempotency key that it had, and with what is unknown about it."""
    started, earlier = fields.at(STARTED), fields.at(CARRY) or Carry()
    carry.salt = earlier.salt if started is None else started.salt or planning.past.row.id
    carry.unknown_since, carry.was_unknown = (started or earlier).unknown_since, planning.past.was_unknown(address)
    is_unknown = carry.unknown_since is not None or DOUBTED in fields
    carry.edited = (started is None and earlier.edited) or planning.edited.reaches(address, step, is_unknown=is_unknown)


def _keep_effect(planning: Planning, address: Address, fields: Fields) -> None:
    kept = Fields(fields)
    if not planning.past.answers_for(address):
        kept.pop(DOUBTED, None)
        if UNDO in kept or is_finished(fields):  # a later definition may give it an undo
            kept[UNDO] = replace(kept.at(UNDO) or PendingUndo(seq=kept.need(ENDED).seq), state="elsewhere")
    if is_finished(fields):
        kept.pop(PARKED, None)
        if kept.pop(DECISION, None):  # it had failed, and an answer has finished it
            planning.redo(address)
        if (answer := fields.at(ANSWER)) and answer.blank and (address in planning.settled or DECISION in fields):
            planning.result.blank.append(planning.journal.renamed(address))
        planning.result.kept.append(address.path)
    planning.journal.keep(address, kept)


def _continue_child(planning: Planning, address: Address, fields: Fields, step: Call, carry: Carry) -> None:
    child = planning.past.child_of(address)
    owed = fields.at(UNDO)
    own_undo_ran = owed is not None and owed.child is None and was_undone(fields)
    if child is None or not step.wait or own_undo_ran or planning.is_anew(address):
        return
    edits = Edits(original=planning.edits.original, pass_over=planning.edits.pass_over)
    edits.edited_input = not planning.edited.by_request.isdisjoint(step.params.names)
    edits.new_input = not planning.changing.isdisjoint(step.params.names)
    if address == planning.failed:
        edits.output, edits.start_from = planning.for_child.output, planning.for_child.start_from
    carry.child, carry.edits = child, edits
    planning.result.children.append((address, child, edits))
    if owed is not None and owed.state == "owed":  # in case this run fails before it gets there
        planning.journal.keep(address, {UNDO: owed})
