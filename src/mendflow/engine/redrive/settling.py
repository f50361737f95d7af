"""A person's answers about actions in doubt: finding the action that one is for, and storing it."""

from collections.abc import AsyncIterator

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.api.requests import Assumption, Redrive, Rollback
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.engine.core import Core
from mendflow.engine.incidents import doubt_lists, lifecycle
from mendflow.engine.incidents.doubt_lists import Place, place_of
from mendflow.engine.redrive import history
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import journals, late_results
from mendflow.engine.runs.rows import stored_form
from mendflow.engine.transaction import Tx
from mendflow.journal.fields import ANSWER, ENDED, STARTED, UNDO
from mendflow.journal.records import Answer, Doubt
from mendflow.store.locking import PROJECT, need
from mendflow.store.queries.incidents import IncidentRow

Given = dict[Place, Answer]  # answers that a request brings, and that are not stored yet


async def settle(
    core: Core, id: str, path: str, assume: Assumption, output: Json, actor: str, revision: str | None = None
) -> None:
    """Stores the answer for one action, in place of any earlier one. It runs nothing."""
    refuse_unless_fitting(assume, output)
    output = output if output is UNSET else stored_form(core, output, "output")
    incident, past = await history.of_incident(core, id, "settle")
    lifecycle.refuse_if_changed(incident, revision)
    if (answer := await answer_for(core, past, path, assume == "applied", output)) is None:
        raise not_in_doubt(core, past, path)
    given = {place_of(answer.doubt): answer}
    await refuse_while_running(core, given)

    def store(tx: Tx) -> None:
        current = lifecycle.free(core, tx.db, id, revision)
        if current.run != incident.run:
            raise lifecycle.changed(id)
        write(tx, current, past.doubts, given)
        lifecycle.save(tx, current)
        tx.audit(actor, "settle", id, {"path": path, "assume": assume, "output": answer.value})

    await core.transact(store)


async def from_request(core: Core, past: Past, options: Redrive | Rollback, step: str | None) -> Given:
    """Turns the options into answers, and adds them to `past`. `output` is ignored if it fits no doubt."""
    assume, output, given = options.assume, options.output, await each_answer(core, past, options)
    left = past.unsettled(core.now())
    if output is not UNSET:
        if step is None and len(left) > 1:
            raise Refused(f"Several actions are in doubt ({past.names_of(left)}); say which with --step")
        if step is None and left:
            given[place_of(left[0])] = answer(left[0], True, output)
        elif (path := step or _answered_failure(past)) and (made := await answer_for(core, past, path, True, output)):
            given[place_of(made.doubt)] = made
    for doubt in left if assume is not None else ():
        given.setdefault(place_of(doubt), answer(doubt, assume == "applied"))
    await refuse_while_running(core, given)
    give(past, given)
    return given


def _answered_failure(past: Past) -> str | None:
    """The path of the failed step, if it has an answer that a new output would replace."""
    failed = failed_step(past)
    return failed.path if failed and past.at(failed, ANSWER) else None


async def each_answer(core: Core, past: Past, options: Redrive | Rollback) -> Given:
    """The `answers` of a request. Raises `Refused` unless each is for another action in doubt."""
    if not options.answers:
        return {}
    if options.output is not UNSET:
        raise Refused("With `answers`, each output goes into its action's answer")
    doubts = past.doubts
    listed = dict(zip(doubt_lists.paths(doubts), doubts, strict=True))
    given: Given = {}
    for each in options.answers:
        applied, doubt = each.assume == "applied", listed.get(each.path)
        if not applied and each.output is not UNSET:
            raise Refused(f"{each.path} is said not to have happened, so it has no output")
        made = (
            answer(doubt, applied, each.output)
            if doubt
            else await answer_for(core, past, each.path, applied, each.output)
        )
        if made is None:
            raise not_in_doubt(core, past, each.path)
        if given.setdefault(place_of(made.doubt), made) is not made:
            raise Refused(f"There are two answers for {each.path}")
    return given


def refuse_unless_fitting(assume: str | None, output: Json, step: str | None = None) -> None:
    """Raises `Refused` if `--assume`, `--output` and `--step` are invalid or contradict each other."""
    if assume not in (None, "applied", "not-applied"):
        raise Refused(f"--assume is `applied` or `not-applied`, not {assume!r}")
    if assume == "not-applied" and output is not UNSET and step is None:
        raise Refused("An action that did not happen has no output; --output goes with `applied`")
    if step is not None and output is UNSET:
        raise Refused("--step says which action --output is for, so it needs --output")


def not_in_doubt(core: Core, past: Past, path: str) -> Refused:
    """The refusal for a path that is not in doubt, which lists those that are."""
    left = past.unsettled(core.now())
    return Refused(f"{path} is not in doubt" + (f"; these are: {past.names_of(left)}" if left else ""))


def answer(doubt: Doubt, applied: bool, output: Json = UNSET) -> Answer:
    """A person's answer to a doubt."""
    blank = output is UNSET
    return Answer(doubt=doubt, applied=applied, by="person", blank=blank, value=None if blank else output)


async def answer_for(core: Core, past: Past, path: str, applied: bool, output: Json) -> Answer | None:
    """Builds the answer for the action at this path. None unless it is in doubt or its answer can be replaced."""
    if doubt := _named(past.doubts, path):
        return answer(doubt, applied, output)
    if doubt := _named([doubt async for doubt in replaceable(core, past)], path):
        return replace(answer(doubt, applied, output), state="revised")
    return None


def _named(doubts: list[Doubt], path: str) -> Doubt | None:
    named = list(zip(doubts, doubt_lists.paths(doubts), strict=True))
    exact = [doubt for doubt, name in named if path in (name, doubt.via + name)]
    if not exact and (similar := [name for doubt, name in named if doubt.address.path == path]):
        raise Refused(f"Several actions have the path {path}; say which: {', '.join(similar[:20])}")
    return next(iter(exact), None)


async def replaceable(core: Core, past: Past, via: str = "") -> AsyncIterator[Doubt]:
    """The actions, also in children, whose answer was acted on, and that were neither undone nor run since."""
    for step, record in past.entries.each(ANSWER):
        if record.state != "given" and past.answers_for(step):
            ended, owed = past.at(step, ENDED), past.at(step, UNDO)
            ran_since = record.state == "used" and not record.applied and ended and ended.status == "completed"
            if not ran_since and not (owed and owed.state in ("undone", "elsewhere")):
                yield replace(record.doubt, run=past.row.id, address=step, via=via)
    for address, started in past.entries.each(STARTED):
        if started.child and past.answers_for(address):
            child = await history.of_ended_child(core, started.child)
            if child is not None:
                async for doubt in replaceable(core, child, f"{via}{address.path}/"):
                    yield doubt


def give(past: Past, given: Given) -> Past:
    """Adds the request's answers to `past`, in memory only, and returns it."""
    past.answers.update(given)
    past.entries.change({address.at(ANSWER): each for (run, address), each in given.items() if run == past.row.id})
    return past


async def refuse_while_running(core: Core, given: Given) -> None:
    """Refuses the answers if one of their attempts is still running in a thread."""
    for each in given.values():
        key = each.doubt.error.idempotency_key
        if key is not None and await late_results.is_awaited(core, key):
            raise refusal(
                f"The attempt of {each.doubt.address.path} timed out, but still runs in a thread, so it may yet take "
                "effect. Its result will settle the doubt; after 5 minutes without one, a person can"
            )


def write(tx: Tx, incident: IncidentRow, doubts: list[Doubt], given: Given) -> None:
    """Stores the answers and enters them in the incident's row, which the caller saves."""
    if given:  # an answer reaches the journals and the incidents of several runs
        need(tx.db, PROJECT)
    for run in {doubt.run for doubt in doubts} | {run for run, _ in given}:
        if tx.core.run(tx.db, run).is_open:
            raise refusal(f"Run {run} is being verified, rolled back or stopped; try again when that is done")
    for (run, address), each in given.items():
        journals.write(tx, run, {address.at(ANSWER): each})
    for run in {run for run, _ in given}:  # other incidents may list the same action
        own = {place: each for place, each in given.items() if place[0] == run}
        lifecycle.enter_answers(tx, run, own, but=incident.id)
    if doubt_lists.is_current(incident.in_doubt):
        incident.in_doubt = doubt_lists.answered(incident.in_doubt, given)
    else:
        incident.in_doubt = doubt_lists.encoded(tx.core, tx.db, doubts)
