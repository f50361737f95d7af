"""Carries a body on: replays what is on record, runs its new calls through the interpreter, and records its end."""

import contextlib
import dataclasses
from collections.abc import Callable
from functools import reduce

from mendflow.actions import given_secrets
from mendflow.actions.python import Function
from mendflow.base.errors import Failed, Unavailable
from mendflow.base.json_forms import Unfit, to_json
from mendflow.base.values import Json, copy_of, merge_patch
from mendflow.code import escapes
from mendflow.code.awaitable import FOR_EVER, UNTIL_REMINDER, BodyCall
from mendflow.code.divergence import Diverged
from mendflow.code.history import History, Recorded, has_begun
from mendflow.code.inputs import input_parameter
from mendflow.code.loop import NotDurable, line_awaiting
from mendflow.code.paused import FEWEST_CALLS, PausedBody
from mendflow.code.replay import Replay
from mendflow.code.targets import callee_of
from mendflow.definition import declared, tree
from mendflow.definition.declared import EACH
from mendflow.definition.layout import ARGUMENTS, ways
from mendflow.interpreter import doubts, effects
from mendflow.interpreter.frames import Frame, Names, Result, Unwind
from mendflow.interpreter.race import Race
from mendflow.interpreter.steps import KINDS
from mendflow.interpreter.tasks import Group, Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.directives import Directive
from mendflow.journal.fields import (
    CARRY,
    CHILD_PARKS,
    DECISION,
    DOUBTED,
    ENDED,
    ESCAPED,
    HALT,
    OUTCOME,
    PARKED,
    STARTED,
)
from mendflow.journal.records import Decision, Ended, Escaped
from mendflow.journal.scopes import ScopeRecords


async def run_body(walk: Walk, find: Callable[[], Function]) -> Result:
    """Gives the body's output, or the halt that ends the run. `find` gives its function, or raises `Unavailable`."""
    root, paused = walk.root, walk.host.take_kept(WORKFLOW)
    if isinstance(paused, PausedBody):
        history = paused.replay.history
    else:
        paused, history = None, History([root.records, *(await _inner_scopes(walk) if any(root.records) else ())])
    result: Result = None
    if not root.has(OUTCOME) and not root.has(ESCAPED) and (root.halt is None or history.calls):
        try:
            result = await _Runner(walk, history, find, paused).run()
        except Unavailable:
            if root.halt is None or root.halt.directive not in (Directive.CANCEL, Directive.ABANDON):
                raise
            await _stop_without_body(walk, history)
    if walk.tally.owes or (history.focus is not None and root.halt):  # its rollback may find that a child owes
        walk.workflow = _with_calls(walk, history)
    return root.halt or result


def begin(replay: Replay, function: Function, input: Json) -> None:
    """Starts the body with its input. One that no longer fits its annotation keeps the run from going on."""
    parameter = input_parameter(function)
    try:
        arguments = function.signature.bind({} if parameter is None else {parameter.name: copy_of(input)})
    except Failed as failed:
        raise Diverged(f"the run's input no longer fits: {failed}") from None
    replay.start(function.function(**arguments))
    halt = replay.history.root.get(HALT)
    if halt is not None and halt.error is not None and halt.origin is None and halt.error.kind != "application":
        replay.stop(halt.seq)


async def _inner_scopes(walk: Walk) -> list[ScopeRecords]:
    records = walk.root.records  # a loop that `--from` runs anew has not started, but its items inherit keys and doubts
    if not any(step.step.startswith(EACH) for step, _ in (*records.each(STARTED), *records.each(CARRY))):
        return []
    scopes = []
    for stored in await walk.host.load_all():
        scopes.append(walk.root.records.beside(stored.scope))
        scopes[-1].fill(stored)
    return scopes


def _with_calls(walk: Walk, history: History) -> tree.Workflow:
    return declared.with_calls(walk.workflow, history.declared, (call.id for call in history.calls))


class _Runner:
    def __init__(self, walk: Walk, history: History, find: Callable[[], Function], paused: PausedBody | None) -> None:
        self.walk, self.history, self.find, self._is_new = walk, history, find, paused is None
        if paused is None:
            self.function = find()
            self.replay = Replay(walk.workflow, history, walk.tally, walk.host.now, walk.run_id)
        else:
            self.function, self.replay = paused.function, paused.resume(walk)
        self.replay.host = walk.host
        self.group = Group(walk.tasks)
        self.running: dict[Recorded, Frame] = {}
        self.left_behind: list[Recorded] = []  # still running when the body ended
        self._suspended: list[Recorded] = []  # that had to leave memory
        self._abandoned = len(self.replay.abandoned)  # how many of the replay's have been told
        self._is_told = self._is_new and walk.root.halt is not None  # of the halt

    async def run(self) -> Result:
        replay = self.replay
        given_secrets.of_body.set(replay.secrets)
        if self._is_new:
            begin(replay, self.function, self.walk.root.names["input"])
        is_kept = False
        try:
            try:
                stalled = await self._until_over()
            except Suspend:
                is_kept = self._keep()
                raise
            if (unfinished := replay.take_unfinished()) or self.running:
                await self._await_the_rest(unfinished)
            return self._end(stalled)
        except Unavailable as reason:
            replay.guard(str(reason))
            await self._await_running()
            raise
        finally:
            self.walk.race = None
            if not is_kept:
                replay.unwind()

    def _keep(self) -> bool:
        """Offers the body to the host if it only waits, and has already had a long replay."""
        walk, history = self.walk, self.history
        only_waits = walk.tasks.wake_at != 0 and walk.root.halt is None and not self.running
        if not only_waits or history.was_empty or len(history.calls) < FEWEST_CALLS:
            return False
        self.replay.start_again(self._suspended)
        walk.host.keep(WORKFLOW, PausedBody(self.replay, self.function, self.find))
        return True

    async def _until_over(self) -> Exception | None:
        """Gives the error of a body that lacks an `await`, or waits for what nothing durable can end."""
        replay, walk = self.replay, self.walk
        while True:
            if not self._is_told and walk.root.halt is not None:
                self._is_told = True
                replay.stop(walk.root.need(HALT).seq)
            is_over = replay.advance()
            if replay.abandoned:
                self._halt_abandoned()
            if is_over:
                break
            calls = [] if walk.tasks.suspending else replay.take_startable()
            for call in calls:
                self._begin(call)
            if walk.race is not None:
                walk.race.open()
            if len(calls) == len(self.running) == 1 and calls[0].recorded in self.running:
                await self._perform(calls[0])  # nothing else can happen meanwhile, so it needs no task
                continue
            jobs = [call for call in calls if call.target.id != EACH]
            for call in jobs:
                self.group.start(self._perform(call))
            if len(calls) > len(jobs):
                continue
            if not self.group.running:
                await self.group.wait()
                if walk.tasks.suspending:
                    raise Suspend
                if self.history.unmet or replay.held():
                    raise replay.divergence()
                place = line_awaiting(list(replay.loop.tasks)[-1])
                return NotDurable(f"The body waits ({place}) for something that no step, timer or message can end")
            await self.group.wait()
        if self.history.unmet and replay.outdated is None:
            raise replay.divergence()
        replay.declare()
        return replay.forgotten

    def _begin(self, call: BodyCall) -> None:
        """Records the call at once, so that a replay knows of it before any later outcome."""
        walk, recorded = self.walk, call.recorded
        assert recorded is not None
        step = call.target.step(walk.workflow, recorded.id)
        if call.is_cleanup and isinstance(step, tree.Effect) and step.undo:
            step = dataclasses.replace(step, undo=())
        if recorded.carry and recorded.carry.items:
            carry = effects.for_items(recorded.carry, self.history.digests_around(call.item))
            recorded.carry = recorded.records.put(CARRY, carry)
        arguments = reduce(merge_patch, recorded.carry.patches, call.arguments) if recorded.carry else call.arguments
        frame = _frame(walk, recorded, step, arguments, call.is_cleanup)
        if self.replay.secrets:
            self.replay.guard(arguments)
        if not frame.has(STARTED):
            started = effects.begin(walk, frame, arguments, recorded.carry)
            started.digest = call.digest
            if self.replay.first_start is not None:
                started.at, self.replay.first_start = self.replay.first_start, None
            if call.seconds is not None and call.seconds != FOR_EVER:
                started.until = started.at + call.seconds
        if call.target.id == EACH:
            self.replay.has_ended(recorded)
        else:
            self.running[recorded] = frame
            if call.seconds is not None:
                walk.race = walk.race or Race(walk.host, walk.tasks)
                walk.race.enter(frame, gives_way=call.target is UNTIL_REMINDER)
            if call.future.cancelled():
                self._halt(frame)

    async def _perform(self, call: BodyCall) -> None:
        walk, recorded = self.walk, call.recorded
        assert recorded is not None
        frame = self.running[recorded]
        try:
            await _perform(walk, frame)
        except Suspend:
            self._suspended.append(recorded)
            raise
        finally:
            del self.running[recorded]
            if walk.race is not None:
                walk.race.pause(frame)
        self.replay.has_ended(recorded, walk.root.halt is None and not self.group.running)

    def _halt_abandoned(self) -> None:
        """As when a run stops: waits are cut short, and an attempt in flight is awaited unless it is expendable."""
        for call in self.replay.abandoned[self._abandoned :]:
            if call.recorded in self.running:
                self._halt(self.running[call.recorded])
        self._abandoned = len(self.replay.abandoned)

    def _halt(self, frame: Frame) -> None:
        frame.halt, self.walk.halts = Unwind(frame, Directive.ABANDON), True
        self.walk.tasks.wake()

    async def _await_the_rest(self, unfinished: list[BodyCall]) -> None:
        """The calls that the body has left behind get their outcomes too."""
        for call in unfinished:
            if call.recorded and call.recorded.records.has(STARTED):
                self._begin(call)
                self.group.start(self._perform(call))
        self.left_behind = list(self.running)
        for frame in self.running.values():
            self._halt(frame)
        await self.group.wait(for_all=True)

    async def _await_running(self) -> None:
        """Before the run is given up as stuck, its attempts in flight are recorded."""
        if self.group.running:
            self.walk.tasks.suspend()
            with contextlib.suppress(Suspend):
                await self.group.wait(for_all=True)

    def _end(self, stalled: Exception | None) -> Result:
        walk, replay = self.walk, self.replay
        if (outdated := replay.outdated) is not None:
            walk.root.put(ESCAPED, Escaped(again=self._cut_short([]), passed_over=[]))
            return effects.outdated(walk, _frame(walk, outdated, tree.Step(id=outdated.id), None))
        raised = stalled or (None if replay.finished else _exception_of(replay))
        for recorded in [*self.left_behind, *(call.recorded for call in replay.abandoned if call.recorded)]:
            replay.note_late(recorded)
        if raised is None and walk.root.halt is None and not (unsure := self._standing_doubts()):
            output = self._output(replay.finished[0] if replay.finished else replay.main.result())
            if not isinstance(output, Failed):
                replay.guard(output)
                return output
            raised = output
        escape = escapes.trace(replay, [raised] if raised else [] if walk.root.halt else unsure, raised and replay.main)
        escape.record.again = self._cut_short(escape.record.again)
        walk.root.put(ESCAPED, escape.record)
        return walk.root.halt or self._fail(escape)

    def _cut_short(self, again: list[Address]) -> list[Address]:
        """Adds the calls that the body still wanted when it ended, and that have not completed."""
        given_up = {call.recorded for call in self.replay.abandoned}
        wanted = [each for each in self.left_behind if each not in given_up and _status(each) != "completed"]
        if self.walk.root.halt is not None:
            wanted += [each for each in self.history.calls if _status(each) == "cancelled"]
        return [*again, *(each.records.address for each in wanted)]

    def _standing_doubts(self) -> list[BaseException]:
        """However the body swallowed them. An action that it went on from and that is safe to repeat is in no doubt."""
        found: list[BaseException] = []
        for recorded in self.history.calls if self.walk.tally.doubts else ():
            doubted, decision = recorded.records.get(DOUBTED), recorded.records.get(DECISION)
            if doubted is None or recorded.records.has(PARKED) or recorded.records.has(CHILD_PARKS):
                continue
            if any(doubt.stands(self.walk.host.now()) for doubt in doubted.doubts):
                found.append(self.replay.doubt_of(recorded, doubted.doubts[0].error))
            elif decision is not None:
                recorded.records.drop(DOUBTED)
        return found

    def _output(self, result: object) -> Json | Failed:
        try:
            return self.function.signature.result.stored(result) if self.replay.finished is None else to_json(result)
        except Failed as failed:
            return Failed(failed.failure.but(outcome_unknown=False))
        except Unfit:  # an item's result need not have a JSON form
            return None

    def _fail(self, escape: escapes.Escape) -> Unwind:
        """Fails the run at the call that the error came from, if there is one."""
        walk, origin = self.walk, next(iter(escape.failed), None)
        for recorded in escape.failed:
            self.replay.decide(recorded, None)
        directive = Directive(walk.workflow.on_failure)
        if origin is not None:
            origin.records.put(DECISION, Decision(directive=directive, error=escape.error))
        given_up = (each for each in self.history.calls if each.records.address.path == escape.error.path)
        at = origin or next(given_up, None)
        unwind = Unwind(walk.root, directive, escape.error, at.records.address if at else None)
        return walk.halt(unwind, copy_of(self.replay.last_output) or walk.root.names["input"])


def _status(call: Recorded) -> str | None:
    return None if (ended := call.ended) is None else ended.status


def _exception_of(replay: Replay) -> BaseException | None:
    try:
        replay.main.result()
    except BaseException as raised:
        return raised
    # A step's error is on the run's record. Any other would vanish with a task that nobody awaited.
    untaken = (task.exception() for task in list(replay.loop.untaken) if task._log_traceback)
    return next((each for each in untaken if isinstance(each, Exception) and id(each) not in replay.raised), None)


def _frame(walk: Walk, recorded: Recorded, step: tree.Step, arguments: Json, is_cleanup: bool = False) -> Frame:
    """No halt of the run reaches a call that the body makes after it."""
    root, records = walk.root, recorded.records
    parent, names = root.part("cleanup") if is_cleanup else root, Names(root.names, {ARGUMENTS: arguments})
    return Frame(records.address, records.records, "step", parent, step, WORKFLOW, names)


async def _perform(walk: Walk, frame: Frame) -> None:
    """Runs one call to its outcome. An error climbs no ladder: the body gets it."""
    step = frame.step
    try:
        if walk.tasks.suspending:
            raise Suspend
        result: Result = frame.halted() if walk.halts and not has_begun(frame.need(STARTED)) else None
        result = result or await KINDS[step.kind](walk, frame, step)
    except Failed as failed:
        in_doubt = any(doubt.stands(walk.host.now()) for doubt in doubts.of(walk, frame))
        error = failed.failure.but(step=step.id, path=frame.path)
        frame.put(ENDED, Ended(at=walk.host.now(), status="failed", error=error, in_doubt=in_doubt))
        return
    if type(result) is Unwind:
        frame.put(ENDED, Ended(at=walk.host.now(), status="cancelled", by=WORKFLOW))
    elif not frame.has(ENDED):
        frame.put(ENDED, Ended(at=walk.host.now(), value=result))


async def _unavailable(**_: object) -> None:
    raise RuntimeError("The run was cancelled while it was stuck")


async def _stop_without_body(walk: Walk, history: History) -> None:
    """Cancels a stuck run. Its children are cancelled, and an attempt that was cut off has an unknown outcome."""
    steps = ways(_with_calls(walk, history))
    for recorded in history.calls:
        started, step = recorded.records.get(STARTED), steps.step(recorded.id)
        if started is not None and recorded.ended is None and has_begun(started):
            if isinstance(step, tree.Action):
                step = dataclasses.replace(step, function=callee_of(_unavailable), verify=None)
            await _perform(walk, _frame(walk, recorded, step, started.value))
