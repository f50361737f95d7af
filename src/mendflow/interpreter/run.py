"""A run from its first step to its outcome: the steps, then undo, then the workflow's `finalize`."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Literal

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action, Workflow
from mendflow.interpreter import cleanup, doubts, payloads, recollection, remainder, undo, verification
from mendflow.interpreter.frames import Result, Unwind
from mendflow.interpreter.host import Host
from mendflow.interpreter.steps import sequence
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import WORKFLOW, Address, Aside
from mendflow.journal.directives import FAILING, Directive
from mendflow.journal.fields import ANSWER, CHILD_PARKS, DOUBTED, FOCUS, OUTCOME, PARKED, REQUEST, STARTED, UNDO
from mendflow.journal.records import Doubt, Outcome, Reopened, Scope, Started
from mendflow.journal.scopes import ScopeRecords

_STOPS = {
    Directive.CANCEL: Failure("CancelledError", "The run was cancelled", "cancelled"),
    Directive.ABANDON: Failure(
        "CancelledError", "The run was stopped because its parent stopped waiting for it", "cancelled"
    ),
}
_VERIFIED_AT_ONCE = 10


class Interpreter:
    """Walks one run, taking from the journal whatever was done before. Its methods raise `Suspend` to pause."""

    def __init__(
        self, host: Host, workflow: Workflow, run_id: str, given: dict[str, Json], records: ScopeRecords
    ) -> None:
        self._walk = Walk(host, workflow, run_id, given, records, sequence)
        self._root = self._walk.root
        self.tasks = self._walk.tasks
        self.deadline: float | None = None  # when the run must be woken for its timeout

    @property
    def errors(self) -> int:
        """The number of errors that the run has handled so far."""
        return self._walk.tally.errors

    @property
    def has_doubted(self) -> bool:
        """Whether any action of the run has been in doubt."""
        return self._walk.tally.doubts

    async def doubts_left_behind(self) -> list[Doubt] | None:
        """The doubts that the run will fail with at its end. None if it is stopping, or its body answers for them."""
        is_going_on = self._root.halt is None and self._walk.workflow.body is None
        return await doubts.left_behind(self._walk) if is_going_on else None

    def stop(self, request: Literal["cancel", "abandon"]) -> None:
        """Starts no further step, unless the outcome is already decided. `cancel` also leads to a rollback."""
        self._interrupt(Directive(request), _STOPS[Directive(request)])

    def _interrupt(self, directive: Directive, error: Failure) -> None:
        if not self._root.has(OUTCOME):
            self._walk.halt(Unwind(self._walk.root, directive, error), self._walk.root.last_data())

    async def run(self, body: Callable[[Walk], Awaitable[Result]] | None = None) -> Outcome:
        """Runs the steps or a Python `body`, then any rollback and `finalize`, and returns the outcome."""
        walk, workflow, root = self._walk, self._walk.workflow, self._root
        scope = focus.scope if (focus := root.get(FOCUS)) else Scope()
        whole = scope.step is None
        begins = walk.root.halt is None or walk.root.halt.inherited
        if (workflow.timeout or workflow.finalize) and not root.has(STARTED) and begins:
            root.put(STARTED, Started(at=walk.host.now()))
        timer = self._start_timer()
        try:
            if body is not None:
                result = await body(walk)
            else:
                frame, steps = (walk.root, workflow.steps) if whole else await remainder.reach(walk, scope)
                result = await sequence(walk, frame, steps)
            result = walk.root.halt or result
        finally:
            if timer is not None:
                timer.cancel()
        self.deadline = None
        decided = root.get(OUTCOME) or await self._decide(result, whole)
        if walk.tally.doubts and body is None and not root.has(OUTCOME):
            decided = await self._unless_in_doubt(decided)
        finalizes = whole and workflow.finalize and root.has(STARTED)
        if not decided.undo and not finalizes:
            return await self._conclude(decided)

        outcome = copy(root.put(OUTCOME, decided))
        if outcome.undo and (failure := await undo.roll_back(walk, walk.workflow, None, outcome.error)):
            outcome.status, outcome.error, outcome.undo_error = "failed", failure, failure
        if finalizes:
            earlier = outcome.error or (result.error if isinstance(result, Unwind) and not result.inherited else None)
            if failure := await cleanup.finalize(walk, walk.root, workflow.finalize, earlier):
                outcome = Outcome(status="failed", error=failure, origin=WORKFLOW.aside(Aside.FINALIZE))
            outcome = await self._unless_in_doubt(outcome)
        return await self._conclude(outcome)

    async def reopen(self, request: Reopened, current: Workflow) -> Outcome:
        """For a run that has ended: verifies the actions that are asked for, or undoes the steps marked as due."""
        outcome = copy(self._root.need(OUTCOME))
        id = str(self._root.need(REQUEST).value)
        if request.verify:
            left = request.verify[::-1]
            await self.tasks.together([self._verify(left, current, id) for _ in left[:_VERIFIED_AT_ONCE]])
            return outcome
        outcome.undo_error = await undo.roll_back(self._walk, current, id, outcome.error)
        return await self._conclude(outcome)

    async def _verify(self, left: list[Address], current: Workflow, request: str) -> None:
        while left:
            address = left.pop()
            step = ways(current).step(address.step)
            assert isinstance(step, Action)
            frame = await recollection.frame_at(self._walk, address, step, current)
            doubted = frame.get(DOUBTED)  # a rollback may have come first
            if doubted and (answer := await verification.find_out(self._walk, frame, doubted.doubts[0], request)):
                frame.put(ANSWER, answer)

    def _start_timer(self) -> asyncio.TimerHandle | None:
        seconds = self._walk.workflow.timeout
        if seconds is None or not self._root.has(STARTED):
            return None
        self.deadline = self._root.need(STARTED).at + seconds
        if (left := self.deadline - self._walk.host.now()) > 0:
            return asyncio.get_running_loop().call_later(left, self._time_out, seconds)
        self._time_out(seconds)
        return None

    def _time_out(self, seconds: float) -> None:
        if not self.tasks.suspending:  # waits that have already left memory see the halt only at the next waking
            self.deadline = None
        details = {"timeout_type": "run", "last_heartbeat": None}
        error = Failure("TimeoutError", f"The run took longer than {seconds:g}s", "timeout", details=details)
        self._interrupt(Directive(self._walk.workflow.on_failure), error)

    async def _decide(self, result: Json | Unwind, whole: bool) -> Outcome:
        walk = self._walk
        if not isinstance(result, Unwind):
            try:
                if whole and walk.workflow.output is not None:
                    result = walk.render(walk.root, walk.workflow.output)
                await payloads.check(walk, result, "run's output")
            except Failed as failed:
                walk.halt(Unwind(walk.root, Directive.STOP, failed.failure), walk.root.last_data())
                return Outcome(status="failed", error=failed.failure)
            return Outcome(status="completed", value=result)
        if result.directive not in FAILING:
            return Outcome(status="completed")
        unsure = await doubts.standing(walk)
        if result.directive == Directive.CANCEL and unsure:
            return self._failed_with(unsure[0])
        may_owe = walk.tally.owes or self._root.has(FOCUS)  # parked work may lie around other parked work
        return Outcome(
            status="cancelled" if result.directive in _STOPS else "failed",
            error=result.error,
            origin=result.origin,
            undo=result.directive in (Directive.ROLLBACK, Directive.CANCEL) and may_owe and not unsure,
        )

    async def _unless_in_doubt(self, outcome: Outcome) -> Outcome:
        """Fails a run that would end with an action in doubt and no incident, as after an abandoned `try`."""
        halt, unsure = self._root.halt, []
        if outcome.status == "completed":
            unsure = await doubts.unparked(self._walk)
        elif outcome.status == "cancelled" and halt is not None and halt.directive == Directive.CANCEL:
            unsure = await doubts.standing(self._walk)
        return self._failed_with(unsure[0]) if unsure else outcome

    def _failed_with(self, doubt: Doubt) -> Outcome:
        origin = doubt.address if doubt.run == self._walk.run_id else None
        return Outcome(status="failed", error=doubt.error, origin=origin)

    async def _conclude(self, outcome: Outcome) -> Outcome:
        """Adds what the run leaves open."""
        walk, tally = self._walk, self._walk.tally
        if tally.doubts:
            outcome.doubts = await doubts.every(walk)
        if tally.owes:
            outcome.owes = any(owed.state in ("owed", "failed") for _, owed in await walk.host.find(UNDO))
        if tally.parks:
            own = dict(await walk.host.find(PARKED))
            # The redrive of a parked call tries its child's parked work too, so that gets no incident of its own.
            found = [*own.items(), *(each for each in await walk.host.find(CHILD_PARKS) if each[0] not in own)]
            parks = [park for _, record in sorted(found, key=lambda pair: pair[1].seq) for park in record.parks]
            outcome.parks = sorted(parks, key=lambda park: park.at)
        if outcome.status == "completed" and outcome.parks:
            outcome.status = "warning"
        return outcome
